// Snapshots and transactions in a store with the write buffer, whose writers save no old values. Only the test drains.
#include <random>

#include "buffer/fixture.hpp"
#include "index/freed_node.hpp"
#include "pmtree/detail/engine/snapshot_state.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "storage/counted_new.hpp"
#include "transaction/fixture.hpp"

namespace pmtree::testing {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

class BufferedPast : public ::testing::TestWithParam<Durability>, protected TwoIndexes {
 protected:
  struct Past {
    Snapshot snapshot;
    ModelOf<Strings> model;
  };

  BufferedPast() { start_over(buffered(16 * kMiB, GetParam())); }

  void put(std::uint64_t number, std::string value) {
    strings_.put(padded(number), value);
    model_[padded(number)] = std::move(value);
  }
  /// As one batch, so that `sync` stays quick.
  void put_all(std::uint64_t first, std::uint64_t end, const std::string& value) {
    Strings::Batch batch;
    for (std::uint64_t number = first; number < end; ++number)
      batch.put(padded(number), model_[padded(number)] = value);
    strings_.apply(batch);
  }
  [[nodiscard]] Past remember() { return {store_.snapshot(), model_}; }
  void expect_shows(const Past& past, std::uint64_t keys) {
    const Strings::View view = strings_.at(past.snapshot);
    ASSERT_EQ(listed(view.all()), Pairs(past.model.begin(), past.model.end()));
    ASSERT_EQ(listed(view.all().reversed()), Pairs(past.model.rbegin(), past.model.rend()));
    for (std::uint64_t number = 0; number < keys; ++number) {
      const auto found = past.model.find(padded(number));
      ASSERT_EQ(view.get(padded(number)), found != past.model.end() ? std::optional(found->second) : std::nullopt);
    }
  }

  [[nodiscard]] detail::WriteBuffer& buffer() { return buffer_of(strings_); }
  [[nodiscard]] detail::History& history() { return *detail::engine_of(store_).history(); }

  ModelOf<Strings> model_;
  std::mt19937_64 random_{1};
};
INSTANTIATE_TEST_SUITE_P(, BufferedPast, ::testing::Values(Durability::deferred, Durability::sync, Durability::adr),
                         [](const auto& test) { return std::string(to_string(test.param)); });

TEST_P(BufferedPast, OnlyASnapshotThatOutlivesADrainHasOldValuesSaved) {
  put_all(0, 500, "first");
  ASSERT_TRUE(buffer().drain());
  {
    const Past brief = remember();
    put_all(0, 500, "second");
    expect_shows(brief, 500);
  }
  const Past held = remember();
  ASSERT_TRUE(buffer().drain());
  put_all(250, 750, "third");
  EXPECT_EQ(history().used_bytes(), 0U);
  ASSERT_TRUE(buffer().drain());
  EXPECT_GT(history().used_bytes(), 500 * sizeof(detail::UndoRecord));
  expect_shows(held, 750);
}

// The keys are so few that their ranges keep dropping superseded writes. The log only points to the largest values.
TEST_P(BufferedPast, EachSnapshotKeepsItsVersionOfAHotKeyThroughEveryStepOfADrain) {
  constexpr std::uint64_t kKeys = 40;
  std::vector<Past> pasts;
  for (std::uint64_t step = 0; step < 1500 && !HasFailure(); ++step) {
    const std::uint64_t number = random_() % (random_() % 2 == 0 ? 3 : kKeys);
    if (random_() % 5 == 0) {
      ASSERT_EQ(strings_.erase(padded(number)), model_.erase(padded(number)) == 1);
    } else {
      put(number, std::to_string(step).append(random_() % 100 == 0 ? 70'000 : random_() % 300, 'v'));
    }
    if (random_() % 20 == 0) pasts.push_back(remember());
    if (pasts.size() > 8) pasts.erase(pasts.begin() + 1 + static_cast<int>(random_() % 8));
    if (step % 400 >= 390) buffer().drain_step();
    if (!pasts.empty() && step % 4 == 0) expect_shows(pasts[random_() % pasts.size()], kKeys);
  }
  ASSERT_TRUE(buffer().drain());
  for (const Past& past : pasts) expect_shows(past, kKeys);
  EXPECT_TRUE(is_whole(strings_, model_));
}

TEST_P(BufferedPast, AHotKeyCostsTheBufferNoMoreBesideASnapshot) {
  put(0, "first");
  const Past held = remember();
  const std::uint64_t before = store_.stats().buffer_bytes;
  for (std::uint64_t count = 0; count < 1000; ++count) put(0, "later");
  EXPECT_LT(store_.stats().buffer_bytes, before + 1024);
  expect_shows(held, 1);
}

TEST_P(BufferedPast, ACommitConflictsWithJustWhatItHasReadWhereverTheWriteLiesByThen) {
  put_all(0, 200, "first");
  words_.put(0, 0);
  for (unsigned round = 0; round < 300; ++round) {
    const std::uint64_t low = random_() % 200;
    const std::uint64_t high = low + (round % 2 == 0 ? 1 : 1 + random_() % 80);
    const std::uint64_t written = std::array{low - 1, low, (low + high) / 2, high - 1, high}.at(random_() % 5) % 1000;
    Transaction txn = store_.begin();
    if (round % 2 == 0) {
      static_cast<void>(strings_.in(txn).get(padded(low)));
    } else {
      static_cast<void>(listed(strings_.in(txn).range(padded(low), padded(high))));
    }
    words_.in(txn).put(0, round);

    random_() % 3 == 0 ? static_cast<void>(strings_.erase(padded(written)), put(written, "")) : put(written, "second");
    // These rearrange the ranges around, and are not read.
    for (std::uint64_t count = random_() % 3; count != 0; --count) put_all(high, high + 30, "beyond");
    for (std::uint64_t steps = random_() % 4 == 0 ? random_() % 6 : 0; steps != 0; --steps) buffer().drain_step();
    const bool was_read = written >= low && written < high;
    ASSERT_EQ(code_of([&] { txn.commit(); }), was_read ? std::optional(Errc::conflict) : std::nullopt) << round;
  }
}

TEST_P(BufferedPast, ASnapshotThatIsHeldForEverCostsAtMostTheBudget) {
  Options options = buffered(16 * kMiB, GetParam());
  options.history_bytes = kMiB;
  start_over(options);
  for (std::uint64_t first = 0; first < 3000; first += 100) put_all(first, first + 100, std::string(1000, 'a'));
  const Past held = remember();
  for (std::uint64_t first = 0; first < 3000; first += 100) put_all(first, first + 100, "b");
  expect_shows(held, 10);
  const Past young = remember();
  put(0, "c");
  for (const detail::Sequence last = buffer().completed(); buffer().drained() != last;) {
    buffer().drain_step();
    ASSERT_LE(history().used_bytes(), kMiB);
  }
  EXPECT_EQ(code_of([&] { return strings_.at(held.snapshot).get(padded(2999)); }), Errc::expired);
  expect_shows(young, 10);
}

TEST_P(BufferedPast, AValueLargerThanTheBudgetExpiresOnlyTheSnapshotsThatSeeIt) {
  Options options = buffered(16 * kMiB, GetParam());
  options.history_bytes = kMiB;
  start_over(options);
  put(0, std::string(2 * kMiB, 'v'));
  ASSERT_TRUE(buffer().drain());
  const Past old = remember();
  put_all(0, 10, "a value that takes room");
  const Past young = remember();
  put_all(0, 10, "");
  ASSERT_TRUE(buffer().drain());
  EXPECT_EQ(code_of([&] { return strings_.at(old.snapshot).get(padded(5)); }), Errc::expired);
  expect_shows(young, 10);
}

TEST_P(BufferedPast, ADrainSavesAgainOnceTheCommitThatHeldTheBudgetHasEnded) {
  Options options = buffered(16 * kMiB, GetParam());
  options.history_bytes = kMiB;
  start_over(options);
  const std::string value(1000, 'a');
  for (std::uint64_t first = 0; first < 3000; first += 100) put_all(first, first + 100, value);
  ASSERT_TRUE(buffer().drain());
  detail::SnapshotState committing(detail::engine_of(store_));
  committing.status = detail::ListedSnapshot::Status::spared;  // As during a commit, so it cannot expire.
  put_all(0, 2900, "b");
  const Snapshot young = store_.snapshot();
  put(1500, "c");
  put_all(2900, 3000, "c");

  while (detail::engine_of(strings_).undo_tree().find(padded(1500)) == nullptr) buffer().drain_step();
  ASSERT_GT(history().used_bytes(), kMiB);
  committing.status = detail::ListedSnapshot::Status::alive;
  committing.release();
  ASSERT_TRUE(buffer().drain());
  EXPECT_EQ(strings_.at(young).get(padded(2950)), value);
}

TEST_P(BufferedPast, ALaterDrainSavesNothingTwice) {
  put_all(0, 4, std::string(10'000, 'a'));
  const Past held = remember();
  for (const char letter : {'b', 'c', 'd'}) {
    put_all(0, 4, std::string(10'000, letter));
    ASSERT_TRUE(buffer().drain());
    EXPECT_LT(history().used_bytes(), 50'000U);
  }
  expect_shows(held, 4);
}

// If the drain took quadratic time, the test would not end within its limit.
TEST_F(BufferFixture, ManySnapshotsOfOneCounterKeepLittleAndDrainQuickly) {
  constexpr std::uint64_t kAdds = PMTREE_ASAN ? 100'000 : 1'000'000;
  for (const std::uint64_t between : {kAdds / 1000, std::uint64_t{2}}) {
    fs::remove_all(dir_);
    Store store = detail::open_store(dir_, buffered(128 * kMiB), watched_by(nullptr));
    Words words = store.index<std::uint64_t, std::uint64_t>("words");
    std::vector<Snapshot> snapshots;
    for (std::uint64_t count = 0; count < kAdds; ++count) {
      words.put(1, count);
      if (count % between == 0) snapshots.push_back(store.snapshot());
    }
    EXPECT_LT(store.stats().buffer_bytes, 256 * snapshots.size());
    ASSERT_TRUE(buffer_of(words).drain());
    for (const std::size_t at : {std::size_t{0}, snapshots.size() / 3, snapshots.size() - 1})
      EXPECT_EQ(words.at(snapshots[at]).get(1), at * between);
  }
}

// A step that copied them all would hold up the log's sync.
TEST_P(BufferedPast, LargeOldValuesAreSavedAFewAtATime) {
  const std::string large(kMiB, 'v');
  for (std::uint64_t number = 0; number < 12; ++number) put(number, large);
  ASSERT_TRUE(buffer().drain());
  const Past held = remember();
  put_all(0, 12, "");
  buffer().drain_step();
  EXPECT_GT(history().used_bytes(), kMiB);
  EXPECT_LT(history().used_bytes(), 6 * kMiB);
  ASSERT_TRUE(buffer().drain());
  EXPECT_LT(history().used_bytes(), 13 * kMiB);
  expect_shows(held, 12);
}

TEST_P(BufferedPast, ADrainThatLacksMemoryLosesNoOldValue) {
  static thread_local unsigned allowed;
  put_all(0, 300, std::string(300, 'd'));
  ASSERT_TRUE(buffer().drain());
  std::vector<Past> pasts;
  for (const char letter : {'a', 'b', 'c'}) {
    pasts.push_back(remember());
    put_all(0, 300, std::string(300, letter));
  }
  unsigned failures = 0;
  for (const detail::Sequence last = buffer().completed(); buffer().drained() != last;) {
    allowed = failures;
    new_shall_fail = []() noexcept { return allowed-- == 0; };
    try {
      buffer().drain_step();
    } catch (const std::bad_alloc&) {
      ++failures;
    }
    new_shall_fail = nullptr;
    ASSERT_EQ(strings_.at(pasts[failures % 3].snapshot).get(padded(failures)),
              pasts[failures % 3].model[padded(failures)]);
  }
  EXPECT_GT(failures, 10U);
  for (const Past& past : pasts) expect_shows(past, 300);
}

TEST_P(BufferedPast, LookupsThatKeepPassingOverNewerWritesEarnACopy) {
  detail::Environment environment = single_threaded();
  environment.changes_before_copy = 128;
  start_over(buffered(16 * kMiB, GetParam()), environment);
  const auto has_copy_after_reads = [&](const Past& past) {
    for (int round = 0; round < 10; ++round) expect_shows(past, 300);
    detail::engine_of(store_).copier().run();
    return history().copies().bytes() != 0;
  };
  put_all(0, 300, "first");
  const Past held = remember();
  put_all(0, 100, "second");
  EXPECT_FALSE(has_copy_after_reads(held)) << "few keys have changed";
  const Past young = remember();
  put_all(0, 300, "third");
  EXPECT_FALSE(has_copy_after_reads(young)) << "the oldest comes first, and nobody has read that";
  EXPECT_TRUE(has_copy_after_reads(held));
  ASSERT_TRUE(buffer().drain());
  expect_shows(held, 300);
  expect_shows(young, 300);
}

// There a drain takes writes out of turn and frees superseded values, and the clock ticks while writes are buffered.
TEST_P(BufferedPast, SnapshotsOfAllAgesOutlastAFullStore) {
  Options options = buffered(kMiB, GetParam());
  options.max_bytes = 9 * kMiB;
  start_over(options, small_environment());
  std::vector<Past> pasts;
  std::uint64_t keys = 0;
  unsigned refusals = 0;
  for (unsigned step = 0; refusals < 60 && !HasFailure(); ++step) {
    const std::uint64_t number = random_() % 3 == 0 ? keys++ : keys - std::min(keys, random_() % 40);
    const std::optional<Errc> code = code_of([&] {
      if (refusals != 0 && random_() % 3 == 0) {
        ASSERT_EQ(strings_.erase(padded(number)), model_.erase(padded(number)) == 1);
      } else if (random_() % 2 == 0) {
        put(number, std::to_string(step).append(20'000, 'v'));
      } else {
        for (std::uint64_t more = 0; more < 8; ++more) put(number + more, std::to_string(step).append(1500, 'v'));
      }
    });
    ASSERT_TRUE(!code || code == Errc::no_space);
    refusals += code ? 1 : 0;
    if (random_() % (refusals != 0 ? 6 : 30) == 0) pasts.push_back(remember());
    if (pasts.size() > 4) pasts.erase(pasts.begin() + static_cast<int>(random_() % pasts.size()));
    if (code) expect_shows(pasts.at(random_() % pasts.size()), 0);
  }
  for (const Past& past : pasts) expect_shows(past, keys + 8);
  EXPECT_EQ(strings_.erase_range("", "z"), model_.size());
  for (const Past& past : pasts) expect_shows(past, keys + 8);
  EXPECT_TRUE(is_whole(strings_, {}));
}

// A drain searches for several keys at once, and unpins before it reads their old values.
TEST_F(BufferFixture, ADrainReadsNoOldValueFromANodeThatHasBeenFreedSinceItsSearch) {
  Interruption probe;
  Store store = detail::open_store(dir_, buffered(kMiB, Durability::adr), lagging(&probe));
  Words words = store.index<std::uint64_t, std::uint64_t>("words");
  auto& engine = detail::engine_of(words);
  for (std::uint64_t key = 0; key < 1000; ++key) words.put(key, key);
  ASSERT_TRUE(buffer_of(words).drain());
  engine.tree().forest().updater().catch_up();
  ASSERT_EQ(words.erase_range(400, 600), 200U);
  ASSERT_TRUE(buffer_of(words).drain());
  words.put(500, 7);
  ASSERT_TRUE(buffer_of(words).drain());
  const detail::Ref unlinked = engine.tree().floor(500);
  ASSERT_TRUE(engine.storage().at<detail::DataNode>(unlinked).dead());

  const Snapshot held = store.snapshot();
  words.put(500, 1);
  probe.act = [&] { free_and_overwrite(engine.tree(), unlinked); };
  ASSERT_TRUE(buffer_of(words).drain());
  EXPECT_EQ(probe.act, nullptr);
  EXPECT_EQ(words.at(held).get(500), 7U);
}

TEST_F(BufferFixture, ATransactionReadsNoValueThatAFullStoreHasFreed) {
  Options options = buffered(kMiB);
  options.max_bytes = 9 * kMiB;
  Store store = detail::open_store(dir_, options, watched_by(nullptr));
  Strings strings = store.index<std::string, std::string>("strings");
  const std::string large(5000, 'v');  // No other block has its size, so its chunk becomes free with it.
  std::uint64_t number = 0;
  const auto fill_up = [&](std::size_t bytes) {
    return code_of([&] {
      for (;;) strings.put(padded(number++), std::string(bytes, 'f'));
    });
  };
  ASSERT_EQ(fill_up(150'000), Errc::no_space);
  ASSERT_EQ(strings.erase_range(padded(0), padded(2)), 2U);
  ASSERT_TRUE(buffer_of(strings).drain());
  detail::engine_of(strings).storage().reclaim();
  strings.put("key", large);
  Transaction held = store.begin();  // Its `get` asks the history last.
  strings.put("key", "small");
  ASSERT_TRUE(buffer_of(strings).completed() == buffer_of(strings).drained() + 2);

  // The drain needs the superseded value's chunk for nodes, and still cannot finish.
  ASSERT_EQ(fill_up(200), Errc::no_space);
  EXPECT_EQ(strings.in(held).get("key"), large);
}

TEST_F(BufferFixture, ADamagedOldValueExpiresItsSnapshotAndIsReplaced) {
  const std::string value = "the start of the value" + std::string(100'000, 'v');
  Store store = detail::open_store(dir_, buffered(kMiB), watched_by(nullptr));
  store.index<std::string, std::string>("strings").put("key", value);
  store.close();
  const fs::path pool = dir_ / "pool-0000";
  overwrite(pool, read_file(pool).find(value) + 50'000, "damage");

  store = detail::open_store(dir_, buffered(kMiB), watched_by(nullptr));
  Strings strings = store.index<std::string, std::string>("strings");
  const Snapshot held = store.snapshot();
  strings.put("key", "sound");
  EXPECT_EQ(code_of([&] { return strings.at(held).get("key"); }), Errc::corrupt);
  ASSERT_TRUE(buffer_of(strings).drain());
  EXPECT_EQ(code_of([&] { return strings.at(held).get("key"); }), Errc::expired);
  EXPECT_EQ(strings.get("key"), "sound");
}

}  // namespace
}  // namespace pmtree::testing
