// The write buffer's limits, faults, damage and threads. Linearizability is in tests/concurrency, for every mode.
#include <atomic>
#include <cerrno>
#include <functional>
#include <random>
#include <thread>

#include "buffer/fixture.hpp"
#include "pmtree/detail/salvage/salvage.hpp"

namespace pmtree::testing {
namespace {

class Buffer : public BufferFixture {
 protected:
  /// Scattered batches until one is refused. Every one before it must be kept, by a close or after a kill.
  template <class Store>
  void expect_no_space_only_at_a_write(Store& index, const Options& options) {
    ModelOf<Store> model;
    std::optional<Error> error;
    bool was_buffered = false;
    for (std::uint64_t count = 0; !error;) {
      typename Store::Batch batch;
      ModelOf<Store> added;
      for (int puts = 0; puts < 100; ++puts) {
        added[key_for<Store>(detail::mix(count) >> 35)] = value_for<Store>(count, count % 300);
        ++count;
      }
      for (const auto& [key, value] : added) batch.put(key, value);
      error = error_of([&] { index.apply(batch); });
      if (error) break;
      for (const auto& [key, value] : added) model[key] = value;
      if (index.stats().buffer_bytes == 0) continue;
      was_buffered = true;
      if (count % 5000 != 0 || PMTREE_TSAN) continue;
      copy_as_killed();
      ASSERT_EQ(open_killed<Store>({.max_bytes = options.max_bytes}).size(), model.size());
    }
    EXPECT_TRUE(was_buffered);
    EXPECT_EQ(error->code(), Errc::no_space);
    EXPECT_LE(file_bytes(), 10 * kMiB);
    EXPECT_EQ(index.stats().file_bytes / kMiB, file_bytes() / kMiB);
    for (int erases = 0; erases < 200; ++erases) ASSERT_TRUE(index.erase(model.extract(model.begin()).key()));
    index.close();
    EXPECT_TRUE(is_whole(open<Store>(options), model));
  }

  template <class Store>
  void expect_replay_to_survive_damaged_pages();
};

TEST_F(Buffer, BadOptionsAreRefusedBeforeAnythingIsCreated) {
  for (const std::uint64_t bytes : {std::uint64_t{0}, kLeastBuffer - 1, 4096 * kMiB + 1}) {
    EXPECT_TRUE(fails(Errc::invalid_argument, "write_buffer_bytes", [&] { return open(buffered(bytes)); }));
  }
  for (const std::chrono::milliseconds interval : {-1ms, 0ms, 24h + 1ms}) {
    EXPECT_TRUE(fails(Errc::invalid_argument, "sync_interval", [&] { return open({.sync_interval = interval}); }));
  }
  EXPECT_TRUE(fails(Errc::unsupported, "needs the write buffer",
                    [&] { return open({.durability = Durability::deferred, .write_buffer = false}); }));
  EXPECT_FALSE(fs::exists(dir_));
}

TEST_F(Buffer, TheLogOfACreationThatWasKilledIsNoObstacleEvenAfterARefusedOpen) {
  FileWatch watch([&](FileOp operation, const fs::path& file) {
    if (operation == FileOp::create && file.filename() == detail::kMarkerName) copy_as_killed();
    return 0;
  });
  open(buffered(), watched_by(&watch)).close();
  ASSERT_TRUE(fs::exists(killed_ / detail::kLogFileName));
  EXPECT_EQ(code_of([&] { return open_killed({.durability = Durability::adr}); }), Errc::unsupported);
  EXPECT_TRUE(is_whole(open_killed({.write_buffer = false}), {}));
  EXPECT_FALSE(fs::exists(killed_ / detail::kLogFileName));
}

TEST_F(Buffer, ACappedStoreOfStringsRefusesAWriteAndKeepsAllBeforeIt) {
  Options options = buffered(128 * kMiB);
  options.max_bytes = 10 * kMiB;
  auto index = open(options);
  expect_no_space_only_at_a_write(index, options);
}

TEST_F(Buffer, AFullDiskOfWordsRefusesAWriteAndKeepsAllBeforeIt) {
  FileWatch full([](FileOp operation, const fs::path& file) {
    const bool grows = operation == FileOp::allocate && fs::exists(file.parent_path() / detail::kLogFileName);
    return grows ? ENOSPC : 0;
  });
  auto index = open<Words>(buffered(kMiB), watched_by(&full));
  expect_no_space_only_at_a_write(index, buffered(kMiB));
}

TEST_F(Buffer, ScatteredErasesFromAFullStoreDrainAndReplay) {
  Options options = buffered(kMiB);
  options.max_bytes = 9 * kMiB;
  auto index = open(options);
  for (std::uint64_t next = 0; !error_of([&] { fill(index, model_, next, next + 1, 300); });) ++next;
  const std::uint64_t count = model_.size();
  bool was_buffered = false;
  for (std::uint64_t at = 0; at < count; ++at) {
    ASSERT_TRUE(index.erase(model_.extract(key_for<Strings>(at * 104'729 % count)).key()));
    was_buffered = was_buffered || index.stats().buffer_bytes != 0;
    if (at % (count / 3) != count / 4) continue;
    copy_as_killed();
    ASSERT_TRUE(is_whole(open_killed(options), model_));
  }
  EXPECT_TRUE(was_buffered);
  EXPECT_TRUE(is_whole(index, {}));
}

// With its log, the store has no room under the cap for a second pool. Without, it has.
TEST_F(Buffer, ALogThatIsBeingReplayedCountsTowardsTheCap) {
  Options options = buffered(2 * kMiB);
  options.max_bytes = 17 * kMiB;
  auto index = open(options);
  fill(index, model_, 0, 2000);
  copy_as_killed();
  std::atomic<unsigned> pools_begun = 0;
  FileWatch watch([&](FileOp operation, const fs::path& file) {
    pools_begun += operation == FileOp::create && file.stem() == "pool-0001" ? 1 : 0;
    if (operation == FileOp::sync) std::this_thread::sleep_for(2ms);  // Lets the grower go first.
    return 0;
  });
  EXPECT_TRUE(is_whole(open_small<Strings>(killed_, options, watched_by(&watch, true)), model_));
  EXPECT_EQ(pools_begun, 0U);

  copy_as_killed();
  auto unbuffered = open_killed({.durability = Durability::process, .max_bytes = options.max_bytes});
  fill(unbuffered, model_, 0, 40, 100'000);
  EXPECT_EQ(unbuffered.stats().pools, 2U);
}

// A kill could otherwise leave the intent cleared in the cache alone, with no abandoned lock to make anybody flush it.
TEST_F(Buffer, TheDrainerDropsAnIntentOnlyUnderItsNodesLock) {
  struct Watch final : detail::Probe {
    void stored(const void* word) override {
      if (node == nullptr || word != &node->intent) return;
      EXPECT_TRUE(node->lock.peek().locked());
      node = nullptr;
    }
    const detail::DataNode* node = nullptr;
  } watch;
  open<Words>({.durability = Durability::adr, .emulate_pmem = true}).put(1, 1);
  auto index = open<Words>(buffered(kMiB, Durability::adr), watched_by(&watch));
  const detail::Storage& store = detail::engine_of(index).storage();
  watch.node = &store.at<detail::DataNode>(detail::tree_root(store).built_in.head.load());
  ASSERT_NE(watch.node->intent.load(), 0U);
  index.put(2, 2);
  buffer_of(index).drain_step();
  EXPECT_EQ(watch.node, nullptr);
}

TEST_F(Buffer, WithoutRoomForALogWritesGoToTheTree) {
  FileWatch full([](FileOp operation, const fs::path& file) {
    return operation == FileOp::allocate && file.stem() == detail::kLogFileName ? ENOSPC : 0;
  });
  auto index = open(buffered(8 * kMiB), watched_by(&full));
  fill(index, model_, 0, 200);
  EXPECT_EQ(index.stats().buffer_bytes, 0U);
  EXPECT_LT(file_bytes(), 8 * kMiB + kLeastBuffer);
  EXPECT_TRUE(is_whole(index, model_));
}

TEST_F(Buffer, MemoryAndLogStayWithinTheBudgetUnderChurn) {
  for (const Durability mode : {Durability::deferred, Durability::adr}) {
    auto index = open(buffered(kLeastBuffer, mode));
    std::mt19937_64 random(1);
    Stats most;
    for (std::uint64_t writes = 0; writes < 20'000; ++writes) {
      const std::uint64_t number = random() % 2 == 0 ? random() % 10 : random() % 5000;
      fill(index, model_, number, number + 1, random() % 150);
      if (writes % 5 == 0) index.erase(model_.extract(key_for<Strings>(number)).key());
      const Stats stats = index.stats();
      most.buffer_bytes = std::max(most.buffer_bytes, stats.buffer_bytes);
      most.log_bytes = std::max(most.log_bytes, stats.log_bytes);
    }
    EXPECT_LE(most.buffer_bytes, kLeastBuffer);
    EXPECT_GT(most.buffer_bytes, 0U);
    EXPECT_EQ(most.log_bytes, kLeastBuffer);
    EXPECT_EQ(fs::file_size(dir_ / "log"), kLeastBuffer);
    EXPECT_TRUE(is_whole(index, model_));
    index.close();
    EXPECT_FALSE(fs::exists(dir_ / "log"));
  }
}

TEST_F(Buffer, ABurstSplitsARangeInMoreWays) {
  const auto most_ways = [&](bool multiple_split) {
    detail::Environment environment = watched_by(nullptr);
    environment.multiple_split = multiple_split;
    auto index = open<Words>(buffered(kMiB), environment);
    const auto ranges = [&] { return detail::engine_of(index).own_buffer()->memtables()[0]->ranges(); };
    std::uint64_t most = 0;
    for (std::uint64_t key = 0; key < 3000; ++key) {
      const std::uint64_t before = key == 0 ? 1 : ranges();
      index.put(3000 - key, key);
      most = std::max(most, 1 + ranges() - before);
    }
    return most;
  };
  EXPECT_EQ(most_ways(false), 2U);
  EXPECT_EQ(most_ways(true), 8U);
}

TEST_F(Buffer, ADrainStepChangesNoMoreNodesThanAllowed) {
  struct Counter final : detail::Probe {
    bool flushing(detail::Site site, std::span<const std::byte> /*bytes*/) override {
      nodes += site == detail::Site::applied_word ? 1 : 0;  // Once for each node whose bitmap is set.
      return true;
    }
    std::size_t nodes = 0;
  } counter;
  for (const std::size_t leaves : {2U, 5U}) {
    fs::remove_all(dir_);
    detail::Environment environment = watched_by(&counter);
    environment.drain_leaves = leaves;
    auto index = open<Words>(buffered(kMiB, Durability::adr), environment);
    ModelOf<Words> model;
    fill(index, model, 0, 5000);
    ASSERT_TRUE(index.check().ok());
    for (std::uint64_t key = 0; key < 5000; key += 70) model.erase(key), index.erase(key);
    std::size_t most = 0;
    for (const std::uint64_t before = drained(index); drained(index) == before; most = std::max(most, counter.nodes)) {
      counter.nodes = 0;
      buffer_of(index).drain_step();
    }
    EXPECT_EQ(most, leaves);
    EXPECT_TRUE(is_whole(index, model));
  }
}

TEST_F(Buffer, OnFilesADrainWritesFullPagesAndLeavesTheOldNodesAlone) {
  auto index = open(buffered(8 * kMiB));
  const auto put_scattered = [&](std::uint64_t first) {
    for (std::uint64_t count = first; count < first + 10'000; ++count) {
      const std::uint64_t number = detail::mix(count) >> 40;
      fill(index, model_, number, number + 1, 100);
    }
    ASSERT_TRUE(is_whole(index, model_));
  };
  put_scattered(0);
  const detail::Storage& storage = detail::engine_of(index).storage();
  const auto head = [&] { return detail::tree_root(storage).built_in.head.load(); };
  const detail::Ref old_head = head();
  auto read_page = [&](detail::Ref ref) {
    std::string page(detail::kPageBytes, '\0');
    detail::racy_copy(page.data(), &storage.at<char>(ref), page.size());
    return page;
  };
  const std::string before = read_page(old_head);
  put_scattered(10'000);
  EXPECT_NE(head(), old_head);
  EXPECT_EQ(read_page(old_head), before);
  for (detail::Ref ref = head(); ref != 0; ref = storage.at<detail::DataNode>(ref).next.load()) {
    ASSERT_LE(ref % detail::kPageBytes + storage.block_bytes(ref, detail::Layer::data), detail::kPageBytes);
  }
  EXPECT_LT(index.stats().used_bytes, model_.size() * (model_.begin()->first.size() + 100) * 5 / 4);
}

// Each operation of the log's life fails in turn. A write that threw may or may not have happened.
TEST_F(Buffer, NoFailedFileOperationLosesAWriteThatReturned) {
  open(buffered()).close();
  const Files empty = folder_.read();
  for (const Durability mode : {Durability::sync, Durability::deferred}) {
    std::size_t failing = 0;
    for (bool struck = true; struck; ++failing) {
      folder_.restore(empty);
      std::optional<std::size_t> seen;
      // A hole that cannot be punched costs only space, and is no error.
      FileWatch faults(
          [&](FileOp op, const fs::path&) { return seen && op != FileOp::punch && (*seen)++ == failing ? EIO : 0; });
      auto index = open(buffered(kLeastBuffer, mode), watched_by(&faults));
      seen = 0;
      std::vector<std::uint64_t> returned;
      std::size_t errors = 0;
      const auto attempt = [&](const std::function<void()>& call) {
        const std::optional<Error> error = error_of(call);
        errors += error ? 1 : 0;
        EXPECT_EQ(error ? error->code() : Errc::io, Errc::io) << failing;
        return !error;
      };
      for (std::uint64_t number = 0; number < 7; ++number) {
        const std::string value = value_for<Strings>(number, number == 4 ? 5000 : 20);
        if (attempt([&] { index.put(key_for<Strings>(number), value); })) returned.push_back(number);
        if (number == 1) attempt([&] { index.sync(); });
        if (number == 2) attempt([&] { buffer_of(index).drain_step(); });
      }
      attempt([&] { index.close(); });
      struck = *seen > failing;
      EXPECT_EQ(errors != 0, struck) << failing;
      const auto reopened = open(buffered());
      for (const std::uint64_t number : returned) EXPECT_TRUE(reopened.contains(key_for<Strings>(number))) << failing;
      EXPECT_TRUE(reopened.check().ok()) << failing;
    }
    EXPECT_GT(failing, 15U);
  }
}

TEST_F(Buffer, AReplayThatFailsCanBeRepeated) {
  auto index = open(buffered());
  fill(index, model_, 0, 300);
  for (std::size_t failing = 0, seen = 1; seen > failing; ++failing) {
    copy_as_killed();
    seen = 0;
    FileWatch faults([&](FileOp, const fs::path&) { return seen++ == failing ? EIO : 0; });
    const auto error = error_of([&] { open_small<Strings>(killed_, buffered(), watched_by(&faults)).close(); });
    EXPECT_EQ(error ? error->code() : Errc::io, Errc::io);
    ASSERT_TRUE(is_whole(open_killed(), model_)) << failing;
    seen += seen > failing ? 1 : 0;
  }
}

TEST_F(Buffer, InProcessModeSyncWritesOutTheLogAndCloseReportsAFailure) {
  FileWatch failing([](FileOp operation, const fs::path& file) { return is_log_sync(operation, file) ? EIO : 0; });
  auto index = open(buffered(kLeastBuffer, Durability::process), watched_by(&failing));
  fill(index, model_, 0, 10);
  EXPECT_TRUE(fails(Errc::io, "log", [&] { index.sync(); }));
  EXPECT_TRUE(fails(Errc::io, "log", [&] { index.close(); }));
  EXPECT_TRUE(is_whole(open({}), model_));
}

TEST_F(Buffer, TheBackgroundSyncsAndReportsItsFailure) {
  std::atomic<unsigned> syncs = 0;
  std::atomic<int> outcome = 0;
  FileWatch watch([&](FileOp operation, const fs::path& file) {
    const int error = outcome;
    syncs += is_log_sync(operation, file) ? 1 : 0;
    return is_log_sync(operation, file) ? error : 0;
  });
  Options options = buffered();
  options.sync_interval = 1ms;
  auto index = open(options, watched_by(&watch, true));
  for (unsigned round = 0; round < 3; ++round) {
    fill(index, model_, round, round + 1);
    ASSERT_TRUE(eventually([&] { return syncs > round; }));
  }
  EXPECT_EQ(syncs, 3U);
  outcome = EIO;
  fill(index, model_, 3, 4);
  ASSERT_TRUE(eventually([&] { return detail::engine_of(index).storage().health().failed(); }));
  outcome = 0;
  EXPECT_TRUE(fails(Errc::io, "log", [&] { index.put("later", "write"); }));
  EXPECT_TRUE(fails(Errc::io, "log", [&] { index.sync(); }));
  EXPECT_EQ(contents(index), model_);
  EXPECT_TRUE(fails(Errc::io, "log", [&] { index.close(); }));
  EXPECT_TRUE(is_whole(open(options), model_));
}

// The first writer's sync lasts until all the others are waiting, so one more must serve them.
TEST_F(Buffer, WaitingWritersShareOneSync) {
  constexpr std::uint64_t kWriters = 16;
  std::atomic<unsigned> syncs = 0;
  std::optional<Words> index;
  FileWatch slow([&](FileOp operation, const fs::path& file) {
    if (is_log_sync(operation, file) && syncs++ == 0) {
      EXPECT_TRUE(eventually([&] { return index->size() == kWriters; }));
    }
    return 0;
  });
  index = open<Words>(buffered(kLeastBuffer, Durability::sync), watched_by(&slow));
  {
    std::vector<std::jthread> writers;
    writers.reserve(kWriters);
    for (std::uint64_t key = 0; key < kWriters; ++key) writers.emplace_back([&, key] { index->put(key, key); });
  }
  EXPECT_GE(syncs, 1U);
  EXPECT_LE(syncs, 2U);
  index.reset();
}

TEST_F(Buffer, WritesAfterALongRunOfDrainedOnesInTheirSegmentAreReplayed) {
  auto index = open(buffered(32 * kMiB));
  fill(index, model_, 0, 2000, 150);
  ASSERT_TRUE(index.check().ok());
  fill(index, model_, 2000, 2010);
  ASSERT_EQ(index.stats().log_bytes, kMiB / 2);
  copy_as_killed();
  EXPECT_TRUE(is_whole(open_killed(), model_));
}

TEST_F(Buffer, DamageToTheLargestRecordIsNotTakenForATornEnd) {
  auto index = open(buffered(32 * kMiB, Durability::adr));  // In a file mode the log would only point to the value.
  fill(index, model_, 0, 1, 130'000);
  fill(index, model_, 1, 2);
  copy_as_killed();
  overwrite(killed_ / "log", 1000, "?");
  EXPECT_TRUE(fails(Errc::corrupt, killed_ / "log", [&] { return open_killed(); }));
}

TEST_F(Buffer, AMissingShortOrDamagedLogIsCorruptAndNamed) {
  const fs::path log = killed_ / "log";
  const std::vector<std::function<void()>> harms = {
      [&] { fs::remove(log); },
      [&] { fs::resize_file(log, 0); },
      [&] { fs::resize_file(log, kLeastBuffer / 2); },
      [&] { overwrite(log, 0, std::string(4096, '\0')); },
      [&] { overwrite(log, 2048 + 30, "?"); },
  };
  for (const Durability mode : {Durability::sync, Durability::deferred, Durability::adr}) {
    auto index = open(buffered(kLeastBuffer, mode));
    fill(index, model_, 0, 200);
    index.sync();
    fill(index, model_, 200, 201);
    for (const auto& harm : harms) {
      copy_as_killed();
      harm();
      EXPECT_TRUE(fails(Errc::corrupt, log, [&] { return open_killed(); }));
      // The refusal has discarded nothing.
      fs::copy_file(dir_ / "log", log, fs::copy_options::overwrite_existing);
      EXPECT_TRUE(is_whole(open_killed(), model_));
    }
  }
}

TEST_F(Buffer, AnOpenLoadsTheLogAndTheFirstWriteDrainsIt) {
  auto index = open(buffered(kMiB));
  fill(index, model_, 0, 1000);
  copy_as_killed();
  auto recovered = open_killed(buffered(kMiB));
  EXPECT_EQ(detail::engine_of(recovered).storage().stats().splits, 0U);
  EXPECT_EQ(contents(recovered), model_);
  fill(recovered, model_, 1000, 1001);
  EXPECT_EQ(drained(recovered), 1000U);
  EXPECT_TRUE(is_whole(recovered, model_));
}

// Puts are blind until the first `size`, and again after each drain.
TEST_F(Buffer, SizeIsExactWhereverTheDrainStands) {
  detail::Environment environment = watched_by(nullptr);
  environment.drain_leaves = 2;
  auto index = open(buffered(kMiB), environment);
  std::mt19937_64 random(1);
  for (int round = 0; round < 6000; ++round) {
    const std::uint64_t number = random() % 1500;
    if (random() % 4 != 0) {
      fill(index, model_, number, number + 1, random() % 100);
    } else {
      ASSERT_EQ(index.erase(key_for<Strings>(number)), model_.erase(key_for<Strings>(number)) == 1);
    }
    if (random() % 40 == 0) buffer_of(index).drain_step();
    if (random() % 150 == 0) {
      ASSERT_EQ(index.size(), model_.size()) << round;
    }
  }
  EXPECT_GT(drained(index), 0U);
}

TEST_F(Buffer, ALostValueEndsTheLogUnlessItWasDurable) {
  for (const auto& [synced, bytes] : {std::pair(false, 20'000U), {true, 20'000U}, {false, 16'384U}, {true, 16'384U}}) {
    fs::remove_all(dir_);
    auto index = open(buffered(kMiB));
    index.put("before", "kept");
    const std::string large(bytes, '!');
    index.put("large", large);
    if (synced) index.sync();
    index.put("after", "lost");
    copy_as_killed();
    const fs::path copy = folder_.path() / ((synced ? "synced" : "unsynced") + std::to_string(bytes));
    EXPECT_EQ(detail::salvage(killed_, copy, {}).records, 3U);
    EXPECT_TRUE(open_small<Strings>(copy).get("large") == large);

    const fs::path pool = killed_ / "pool-0000";
    overwrite(pool, read_file(pool).find(large) + 10'000, "?");
    if (synced) {
      EXPECT_TRUE(fails(Errc::corrupt, killed_ / "log", [&] { return open_killed(); }));
    } else {
      EXPECT_TRUE(is_whole(open_killed(), {{"before", "kept"}}));
    }
  }
}

TEST_F(Buffer, SupersededValuesGiveTheirRoomBack) {
  auto index = open(buffered(kMiB));
  for (std::uint64_t round = 0; round < 600; ++round) fill(index, model_, round % 2, round % 2 + 1, 50'000 + round);
  EXPECT_EQ(index.stats().pools, 1U);
  EXPECT_TRUE(is_whole(index, model_));
  EXPECT_LT(index.stats().used_bytes, 200'000U);
}

/// The log's writes reach every node. Each page of nodes is harmed in turn; a signal or a hang fails the test.
template <class Store>
void Buffer::expect_replay_to_survive_damaged_pages() {
  constexpr std::size_t kPage = Content::kPageBytes;
  detail::Environment environment = watched_by(nullptr);
  environment.help_updater = false;
  auto index = open<Store>(buffered(kMiB), environment);
  const auto write = [&](std::uint64_t first, std::uint64_t step) {
    for (std::uint64_t number = first; number < 1500; number += step) {
      index.put(key_for<Store>(number), value_for<Store>(number, number % 40 == 0 ? 400 : 10));
    }
  };
  write(0, 2);
  ASSERT_TRUE(index.check().ok());
  index.erase_range(key_for<Store>(600), key_for<Store>(900));  // The search layer still leads to the dead nodes.
  write(0, 5);
  for (std::uint64_t number = 100; number < 400; ++number) index.erase(key_for<Store>(number));

  Folder scratch;
  Files sound = folder_.read();
  const auto pool =
      std::ranges::max_element(sound, {}, [](auto& file) { return file.second ? file.second->size() : 0; });
  std::mt19937_64 random(1);
  std::size_t refusals = 0;
  for (std::size_t page = detail::Storage::kClientRoot; page < pool->second->size(); page += kPage) {
    std::array<std::uint64_t, kPage / 8> words = {};
    std::memcpy(words.data(), pool->second->at(page), kPage);
    std::vector<std::size_t> used;
    for (std::size_t at = 0; at < words.size(); ++at) {
      if (words[at] != 0) used.push_back(at);
    }
    for (int harm = 0; harm < (PMTREE_TSAN ? 6 : 16) && !used.empty(); ++harm) {
      auto harmed = words;
      if (harm < 3) std::ranges::generate(harmed, [&] { return harm == 0 ? random() : harm == 1 ? 0 : UINT64_MAX; });
      for (int changes = 0; changes < (harm < 3 ? 0 : 12); ++changes) {
        std::uint64_t& word = harmed[used[random() % used.size()]];
        word = harm % 2 == 0 ? words[used[random() % used.size()]] : word ^ detail::bit(random() % 64);
      }
      Files files = sound;
      files[pool->first]->write(page, std::as_bytes(std::span(harmed)));
      scratch.restore(files);
      const auto error = error_of([&] {
        return open_small<Store>(scratch.path() / "store", buffered(), watched_by(nullptr, harm % 4 == 0)).check();
      });
      ASSERT_EQ(error ? error->code() : Errc::corrupt, Errc::corrupt) << error->what();
      refusals += error ? 1 : 0;
    }
  }
  EXPECT_GT(refusals, 5U);
}

TEST_F(Buffer, ReplayIntoDamagedWordsIsRefusedOrCompletes) { expect_replay_to_survive_damaged_pages<Words>(); }
TEST_F(Buffer, ReplayIntoDamagedStringsIsRefusedOrCompletes) { expect_replay_to_survive_damaged_pages<Strings>(); }

}  // namespace
}  // namespace pmtree::testing
