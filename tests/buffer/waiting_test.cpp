// Who waits for whom beside the write buffer. The times themselves are in the benchmark.
#include <pthread.h>

#include <atomic>
#include <ctime>
#include <future>

#include "buffer/fixture.hpp"

namespace pmtree::testing {
namespace {

using Waiting = BufferFixture;

// The pin stands for a scan that is stalled in a page fault.
TEST_F(Waiting, AStalledReaderHoldsUpNoReaderWriterOrDrain) {
  auto index = open(buffered(kMiB));
  fill(index, model_, 0, 500);
  detail::Storage& storage = detail::engine_of(index).storage();
  const detail::Epochs::Pin stalled(storage.epochs(), storage.participants().self());
  std::async(std::launch::async, [&] {
    fill(index, model_, 250, 1000, 30);
    EXPECT_EQ(contents(index), model_);
    EXPECT_TRUE(is_whole(index, model_));
    EXPECT_EQ(drained(index), 1250U);
  }).get();
}

TEST_F(Waiting, AStalledWriterHoldsUpNoReaderAndShowsNoneOfItsBatch) {
  struct Stall final : detail::Probe {
    void reached(detail::Moment moment) override {
      if (moment == detail::Moment::prepared && meanwhile)
        std::async(std::launch::async, std::exchange(meanwhile, {})).get();
    }
    std::function<void()> meanwhile;
  } stall;
  auto index = open(buffered(kMiB), watched_by(&stall));
  fill(index, model_, 0, 10);
  Strings::Batch batch;
  batch.put(key_for<Strings>(1), "new");
  batch.erase(key_for<Strings>(2));
  stall.meanwhile = [&] {
    EXPECT_EQ(contents(index), model_);
    for (const auto& [key, value] : model_) EXPECT_EQ(index.get(key), value);
  };
  index.apply(batch);
  EXPECT_FALSE(stall.meanwhile);
  EXPECT_EQ(index.get(key_for<Strings>(1)), "new");
}

/// How long the threads have run, in all.
std::chrono::nanoseconds processor_time(std::vector<std::jthread>& threads) {
  std::chrono::nanoseconds total = {};
  for (std::jthread& thread : threads) {
    clockid_t clock = 0;
    timespec time = {};
    EXPECT_TRUE(pthread_getcpuclockid(thread.native_handle(), &clock) == 0 && clock_gettime(clock, &time) == 0);
    total += std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }
  return total;
}

// With more writers than cores, any that polled would keep the one that they wait for off its core.
TEST_F(Waiting, WritersSleepBehindOneThatHasLostItsCore) {
  struct Stall final : detail::Probe {
    void reached(detail::Moment moment) override {
      if (moment == detail::Moment::prepared && is_armed.exchange(false)) meanwhile();
    }
    std::atomic<bool> is_armed = false;
    std::function<void()> meanwhile;
  } stall;
  constexpr unsigned kOthers = 7;
  auto index = open(buffered(kMiB), watched_by(&stall));
  index.put("first", "");
  std::atomic<unsigned> begun = 0;
  std::vector<std::jthread> others;
  stall.meanwhile = [&] {
    while (others.size() < kOthers) others.emplace_back([&] { index.put(std::to_string(begun++), ""); });
    bool are_asleep = false;
    for (int polls = 0; polls < 500 && !are_asleep; ++polls) {
      const bool have_begun = begun == kOthers;
      const std::chrono::nanoseconds before = processor_time(others);
      std::this_thread::sleep_for(50ms);
      are_asleep = have_begun && processor_time(others) == before;
    }
    EXPECT_TRUE(are_asleep);
  };
  stall.is_armed = true;
  index.put("stalled", "");
  others.clear();
  EXPECT_EQ(index.size(), 2 + kOthers);
}

// Either stall stands for a writer that has lost its core.
TEST_F(Waiting, AWriterThatIsStalledInItsValueOrItsPauseHoldsUpNoOther) {
  struct Stall final : detail::Probe {
    int file_operation(FileOp operation, const fs::path& /*file*/) override {
      if (operation == FileOp::write) run(in_write);
      return 0;
    }
    void reached(detail::Moment moment) override {
      if (moment == detail::Moment::pausing) run(in_pause);
    }
    void run(std::function<void()>& meanwhile) const {
      if (std::this_thread::get_id() == writer && meanwhile)
        std::async(std::launch::async, std::exchange(meanwhile, {})).get();
    }
    std::thread::id writer = std::this_thread::get_id();
    std::function<void()> in_write;
    std::function<void()> in_pause;
  } stall;
  auto index = open(buffered(kMiB), watched_by(&stall, true));
  index.put("first", "");
  stall.in_write = [&] { index.put("beside a value", ""); };
  index.put("large", std::string(100'000, 'v'));
  EXPECT_TRUE(index.contains("beside a value"));

  // With the drain held up, the writer is soon paced.
  stall.in_pause = [&] { index.put("beside a pause", ""); };
  const auto no_drain = detail::engine_of(index).buffer()->hold_drain();
  for (std::uint64_t key = 0; stall.in_pause && key < 800; ++key) {
    if (key == 600) std::this_thread::sleep_for(100ms);
    index.put(key_for<Strings>(key), std::string(1000, 'v'));
  }
  EXPECT_TRUE(index.contains("beside a pause"));
}

TEST_F(Waiting, AWriterThatMissesTheEndOfADrainByAMomentDoesNotStartTheNext) {
  struct Stall final : detail::Probe {
    void reached(detail::Moment moment) override {
      if (moment == detail::Moment::out_of_room && meanwhile) std::exchange(meanwhile, {})();
    }
    void syncing(std::span<const std::byte> /*bytes*/) override { ++syncs; }
    std::function<void()> meanwhile;
    unsigned syncs = 0;
  } stall;
  detail::Environment environment = watched_by(&stall);
  environment.drain_leaves = 1;
  auto index = open(buffered(kMiB), environment);
  fill(index, model_, 0, 2000, 100);
  ASSERT_TRUE(buffer_of(index).drain());
  fill(index, model_, 0, 2000, 90);
  buffer_of(index).drain_step();
  ASSERT_EQ(drained(index), 2000U);

  stall.meanwhile = [&] {
    while (drained(index) == 2000) buffer_of(index).drain_step();
    stall.syncs = 0;
  };
  for (std::uint64_t key = 2000; stall.meanwhile; ++key) fill(index, model_, key, key + 1, 100);
  EXPECT_EQ(stall.syncs, 0U);
  EXPECT_EQ(drained(index), 4000U);
  EXPECT_TRUE(is_whole(index, model_));
}

TEST_F(Waiting, APutThatAddsAPoolWaitsForNoSyncOfEarlierValues) {
  struct Syncs final : detail::Probe {
    void syncing(std::span<const std::byte> bytes) override { most_bytes = std::max(most_bytes, bytes.size()); }
    std::size_t most_bytes = 0;
  } syncs;
  auto index = open(buffered(128 * kMiB), watched_by(&syncs));
  index.put("first", "");
  syncs.most_bytes = 0;
  const detail::PoolSet& pools = detail::engine_of(index).storage().pools();
  for (unsigned key = 0; pools.size() < 3; ++key) index.put(std::to_string(key), std::string(100'000, 'v'));
  EXPECT_EQ(syncs.most_bytes, detail::kRootStartBytes);
}

TEST_F(Waiting, APoolIsAddedAheadOfNeedAndWritersGoOnDuringItsSyncs) {
  std::atomic<bool> is_held = false;
  std::atomic<bool> holds = true;
  FileWatch watch([&, writer = std::this_thread::get_id()](FileOp operation, const fs::path& file) {
    if (operation != FileOp::sync || file.filename() != "pool-0001.new") return 0;
    EXPECT_NE(std::this_thread::get_id(), writer);
    is_held = true;
    if (std::this_thread::get_id() != writer) holds.wait(true);
    return 0;
  });
  detail::Environment environment = watched_by(&watch, true);
  environment.sparse_on_tmpfs = true;
  environment.first_pool_bytes = environment.largest_pool_bytes = 32 * kMiB;
  auto index = open(buffered(128 * kMiB), environment);
  // Each takes a chunk. The pool has 220, and runs low with 64 left.
  fill(index, model_, 0, 180, 66'000);
  EXPECT_TRUE(eventually([&] { return is_held.load(); }));
  fill(index, model_, 180, 210, 66'000);
  holds = false;
  holds.notify_all();
  fill(index, model_, 210, 240, 66'000);
  EXPECT_EQ(index.stats().pools, 2U);
  EXPECT_TRUE(is_whole(index, model_));
}

TEST_F(Waiting, TheLogIsSyncedAheadOfItsDrain) {
  std::atomic<unsigned> syncs = 0;
  FileWatch watch([&](FileOp operation, const fs::path& file) {
    syncs += is_log_sync(operation, file) ? 1 : 0;
    return 0;
  });
  Options options = buffered(kMiB);
  options.sync_interval = 1h;
  auto index = open(options, watched_by(&watch, true));
  index.put("first", "");
  const unsigned before = syncs;
  for (unsigned key = 0; key < 200; ++key) index.put(std::to_string(key), std::string(1000, 'v'));
  EXPECT_TRUE(eventually([&] { return syncs > before; }));
  EXPECT_EQ(drained(index), 0U);
}

TEST_F(Waiting, NeighbouringNodesOfABulkLoadShareASystemCall) {
  std::atomic<std::size_t> writes = 0;
  FileWatch watch([&](FileOp operation, const fs::path& /*file*/) {
    writes += operation == FileOp::write ? 1 : 0;
    return 0;
  });
  auto index = open({.durability = Durability::sync, .write_buffer = false}, watched_by(&watch, true));
  for (unsigned key = 0; key < 20'000; ++key) model_[std::to_string(key)] = std::string(100, 'v');
  const std::size_t before = writes;
  index.bulk_load(model_);
  const std::size_t pages = model_.size() * 100 / detail::kPageBytes;
  EXPECT_GT(writes - before, 0U);
  EXPECT_LT(writes - before, pages / 3);
}

// Nobody waits for that sync, and the next might succeed without the pages that it has lost.
TEST_F(Waiting, AFailedSyncAheadOfABulkLoadFailsTheLoad) {
  std::atomic<bool> has_failed = false;
  std::atomic<int> writes_left = -1;
  FileWatch watch([&, loader = std::this_thread::get_id()](FileOp operation, const fs::path& /*file*/) {
    if (operation == FileOp::write && writes_left > 0 && writes_left.fetch_sub(1) == 1) {
      EXPECT_TRUE(eventually([&] { return has_failed.load(); }));
    }
    const bool is_ahead = operation == FileOp::sync && std::this_thread::get_id() != loader && writes_left >= 0;
    return is_ahead && !has_failed.exchange(true) ? EIO : 0;
  });
  detail::Environment environment = watched_by(&watch, true);
  environment.sync_ahead_bytes = 1;
  // With no room for another pool, no other thread builds or syncs one.
  auto index = open({.durability = Durability::sync, .max_bytes = 8 * kMiB, .write_buffer = false}, environment);
  for (unsigned key = 0; key < 2000; ++key) model_[std::to_string(key)] = std::string(200, 'v');
  writes_left = 4;
  EXPECT_EQ(code_of([&] { index.bulk_load(model_); }), Errc::io);
  EXPECT_TRUE(has_failed);
}

TEST_F(Waiting, ALargeValueAndARangeEraseDrainNothing) {
  auto index = open(buffered(32 * kMiB));
  fill(index, model_, 0, 10'000);
  fill(index, model_, 10'000, 10'001, 600'000);
  EXPECT_EQ(index.erase_range("zy", "zz"), 0U);
  EXPECT_EQ(index.erase_range(key_for<Strings>(100), key_for<Strings>(9000)), 8900U);
  model_.erase(model_.find(key_for<Strings>(100)), model_.find(key_for<Strings>(9000)));
  EXPECT_EQ(drained(index), 0U);
  EXPECT_TRUE(is_whole(index, model_));
}

// The buffer is far from full, so only the scans can have asked for the drain.
TEST_F(Waiting, ScansThatTripOverErasesHaveThemDrained) {
  auto queue = open<Words>(buffered(32 * kMiB), watched_by(nullptr, true));
  for (std::uint64_t key = 0; key <= 5000; ++key) queue.put(key, key);
  for (std::uint64_t key = 0; key < 5000; ++key) queue.erase(key);
  EXPECT_EQ(drained(queue), 0U);
  auto cursor = queue.cursor();
  EXPECT_TRUE(eventually([&] {
    cursor.seek_first();
    return cursor.key() == 5000 && drained(queue) != 0;
  }));
}

/// How long a writer waits at most, if it would fill the room in a tenth of the time that the drain takes. The drain's
/// last sync takes `overdue` on top of that.
std::chrono::nanoseconds longest_wait(std::chrono::nanoseconds drain, std::chrono::nanoseconds overdue = {}) {
  constexpr std::uint64_t kRoom = 64 * kMiB;
  constexpr std::uint64_t kWrite = 1024;
  const detail::Pacer::Clock::time_point start;
  detail::Pacer pacer;
  pacer.start_drain(start);
  std::chrono::nanoseconds now = {};
  std::chrono::nanoseconds longest = {};
  for (std::uint64_t room = kRoom; now < drain + overdue; room -= kWrite) {
    if (room == 0) return drain + overdue - now;
    now += drain / 10 / (kRoom / kWrite);
    if (!pacer.is_due(kWrite, room)) continue;
    const double done = std::min(1.0, static_cast<double>(now * 8 / drain) / 8);
    const std::chrono::nanoseconds wait = pacer.delay(start + now, room, done);
    longest = std::max(longest, wait);
    now += wait;
  }
  return longest;
}

TEST(Pacer, SpreadsTheWaitForADrainOverManyWrites) {
  EXPECT_LT(longest_wait(1s), 10ms);
  EXPECT_LT(longest_wait(20s), 100ms);
}

TEST(Pacer, KeepsRoomForADrainWhoseLastSyncIsSlow) { EXPECT_LT(longest_wait(200ms, 600ms), 100ms); }

TEST(Pacer, LetsWritersUseHalfOfTheRoomDuringAShortDrain) {
  const detail::Pacer::Clock::time_point start;
  detail::Pacer pacer;
  pacer.start_drain(start);
  for (std::uint64_t used = 1; used < 50; ++used) {
    ASSERT_TRUE(pacer.is_due(kMiB, (100 - used) * kMiB));
    EXPECT_EQ(pacer.delay(start + used * 1ms, (100 - used) * kMiB, 0), 0ms);
  }
}

TEST(Pacer, LetsWhoeverWritesDuringAPauseWaitForItsEnd) {
  const detail::Pacer::Clock::time_point start;
  detail::Pacer pacer;
  pacer.start_drain(start);
  ASSERT_TRUE(pacer.is_due(kMiB, kMiB));
  const auto pause = pacer.delay(start + 1s, kMiB, 0.125);
  ASSERT_GT(pause, 10ms);
  ASSERT_TRUE(pacer.is_due(1, kMiB));
  EXPECT_EQ(pacer.delay(start + 1s + 10ms, kMiB, 0.5), pause - 10ms);
  ASSERT_TRUE(pacer.is_due(1, kMiB));
  EXPECT_EQ(pacer.delay(start + 1s + pause, kMiB, 0.5), 0ms);
  EXPECT_FALSE(pacer.is_due(1, kMiB));
}

TEST(Pacer, EndsAPauseWithItsDrain) {
  int asked = 0;
  detail::Pacer::pause(1h, [&] { return ++asked == 3; });
  EXPECT_EQ(asked, 3);
}

TEST(Pacer, CountsWhatWritersWouldHaveWrittenWhileTheyWaited) {
  const detail::Pacer::Clock::time_point start;
  detail::Pacer pacer;
  pacer.start_drain(start);
  ASSERT_TRUE(pacer.is_due(1000, 1000));
  EXPECT_DOUBLE_EQ(pacer.demand_bytes(start + 1s), 1000);
  ASSERT_GT(pacer.delay(start + 1s, 1000, 0.125), 0ms);
  ASSERT_TRUE(pacer.is_due(500, kMiB));
  ASSERT_EQ(pacer.delay(start + 4s, kMiB, 0.5), 0ms);
  EXPECT_DOUBLE_EQ(pacer.demand_bytes(start + 4s), 6000);

  pacer.start_drain(start + 5s);
  EXPECT_DOUBLE_EQ(pacer.demand_bytes(start + 5s), 0);
}

TEST_F(Waiting, WritersAreSlowedAndNotStoppedWhileASyncKeepsADrainFromStarting) {
  std::atomic<bool> holds = false;
  std::atomic<bool> is_held = false;
  FileWatch watch([&](FileOp operation, const fs::path& file) {
    if (holds && is_log_sync(operation, file)) is_held = true, holds.wait(true);
    return 0;
  });
  Options options = buffered(kMiB);
  options.sync_interval = 1ms;
  auto index = open(options, watched_by(&watch, true));
  index.put("", "");
  holds = true;
  EXPECT_TRUE(eventually([&] { return index.put("", ""), is_held.load(); }));

  std::atomic<std::uint64_t> puts = 0;
  std::jthread writer([&] {
    for (; holds; ++puts) index.put(key_for<Strings>(puts), std::string(200, 'v'));
  });
  std::this_thread::sleep_for(100ms);  // At full speed the log would long be full.
  const std::uint64_t so_far = puts;
  EXPECT_TRUE(eventually([&] { return puts > so_far; }));
  holds = false;
  holds.notify_all();
}

}  // namespace
}  // namespace pmtree::testing
