// When a drain in `deferred` may do without a sync of the log. The crash test shows that what it leaves is a prefix.
#include <atomic>
#include <fstream>
#include <pmtree/store.hpp>

#include "buffer/fixture.hpp"

namespace pmtree::testing {
namespace {

class WriteOrder : public BufferFixture {
 protected:
  static constexpr std::size_t kGroupWrites = 10;

  [[nodiscard]] detail::Environment environment(bool background = false) {
    detail::Environment own = watched_by(&watch_, background);
    own.drain_group_writes = kGroupWrites;
    own.drain_piece_bytes = 1;
    own.drain_leaves = 4;
    return own;
  }
  void put_batch(Strings& index, std::uint64_t first, std::uint64_t end) {
    Strings::Batch batch;
    for (std::uint64_t number = first; number < end; ++number) {
      const std::string key = key_for<Strings>(number);
      batch.put(key, model_[key] = value_for<Strings>(number, 100));
    }
    index.apply(batch);
  }
  [[nodiscard]] bool drain_syncs_log(Strings& index) {
    const unsigned before = log_syncs_;
    EXPECT_TRUE(buffer_of(index).drain());
    EXPECT_TRUE(is_whole(index, model_));
    return log_syncs_ != before;
  }

  std::atomic<unsigned> log_syncs_ = 0;
  std::function<int(FileOp, const fs::path&)> fault_ = [](FileOp, const fs::path&) { return 0; };
  FileWatch watch_{[this](FileOp operation, const fs::path& file) {
    log_syncs_ += is_log_sync(operation, file) ? 1 : 0;
    return fault_(operation, file);
  }};
};

TEST_F(WriteOrder, AnAscendingLoadAndItsCloseNeverSyncTheLog) {
  auto index = open(buffered(), environment());
  for (std::uint64_t first = 0; first < 3000; first += 30) {
    put_batch(index, first, first + 27);
    fill(index, model_, first + 27, first + 30);
  }
  EXPECT_GT(drained(index), 2000U);
  index.close();
  EXPECT_EQ(log_syncs_, 0U);
  EXPECT_TRUE(is_whole(open({}), model_));
}

TEST_F(WriteOrder, AnyOtherDrainSyncsIt) {
  auto index = open(buffered(kMiB), environment());
  put_batch(index, 0, 1000);
  EXPECT_FALSE(drain_syncs_log(index));

  fill(index, model_, 2000, 2050);
  fill(index, model_, 1990, 1991);
  EXPECT_TRUE(drain_syncs_log(index)) << "a lower key";
  fill(index, model_, 3000, 3050);
  fill(index, model_, 3049, 3050, 30);
  EXPECT_TRUE(drain_syncs_log(index)) << "the last key again";
  put_batch(index, 0, 1000);
  EXPECT_TRUE(drain_syncs_log(index)) << "a batch that reaches more nodes than a step";
  fill(index, model_, 4000, 4001, 10'000);
  EXPECT_TRUE(drain_syncs_log(index)) << "a value that the log points to";

  fill(index, model_, 5000, 5050);
  EXPECT_FALSE(drain_syncs_log(index));
}

TEST_F(WriteOrder, ABatchThatTwoStepsShareIsSyncedBeforeTheFirst) {
  Store store = detail::open_store(dir_, buffered(kMiB), environment());
  auto first = store.index<std::uint64_t, std::uint64_t>("first");
  auto second = store.index<std::uint64_t, std::uint64_t>("second");
  first.put(0, 0);  // It is the first piece, and a later one ends with its index.
  store.transact([&](Transaction& transaction) {
    for (std::uint64_t key = 1; key < kGroupWrites; ++key) {
      first.in(transaction).put(key, key);
      second.in(transaction).put(key, key);
    }
  });
  buffer_of(first).drain_step();
  EXPECT_EQ(drained(first), 0U);
  EXPECT_EQ(log_syncs_, 1U);
}

TEST_F(WriteOrder, OneStepTakesManyPiecesButNoMoreThanAGroup) {
  auto index = open(buffered(kMiB), environment());
  fill(index, model_, 0, 2 * kGroupWrites + 1);
  for (int steps = 0; steps < 3; ++steps) {
    EXPECT_EQ(drained(index), 0U);
    buffer_of(index).drain_step();
  }
  EXPECT_EQ(drained(index), model_.size());
  EXPECT_EQ(log_syncs_, 0U);
  EXPECT_TRUE(is_whole(index, model_));
}

// The kernel has failed to write a page, and has since read its older bytes back.
TEST_F(WriteOrder, ARecordThatTheCacheHasLostReachesNoTree) {
  auto index = open(buffered(), environment());
  index.put("a", "kept");
  index.put("b", "lost");
  const fs::path log = dir_ / detail::kLogFileName;
  const std::size_t second_value = 2 * sizeof(detail::LogRecord) + 8 + 1;
  std::fstream(log, std::ios::in | std::ios::out | std::ios::binary).seekp(second_value).write("junk", 4);
  ASSERT_EQ(index.get("b"), "junk");
  fault_ = [](FileOp operation, const fs::path& file) { return is_log_sync(operation, file) ? EIO : 0; };
  EXPECT_TRUE(fails(Errc::io, "log", [&] { index.close(); }));
  EXPECT_TRUE(is_whole(open({}), {{"a", "kept"}}));
}

TEST(WriteOrderAlone, AnOlderRecordInTheSamePlaceIsNoticed) {
  constexpr std::uint64_t kSalt = 7;
  detail::LogRecord record = {};
  const auto write_as = [&](detail::Sequence sequence) {
    record.sequence = sequence;
    record.checksum = record.expected_checksum(kSalt);
  };
  detail::WriteOrder order(99, kSalt);
  write_as(100);
  ASSERT_TRUE(order.take({&record, false}));
  EXPECT_TRUE(order.verify());
  write_as(101);
  ASSERT_TRUE(order.take({&record, false}));
  write_as(1);
  EXPECT_FALSE(order.verify());
}

TEST_F(WriteOrder, ALongCloseKeepsTheSyncInterval) {
  Options options = buffered(kMiB);
  options.sync_interval = 200ms;
  std::atomic<bool> delays = false;
  fault_ = [&](FileOp operation, const fs::path&) {
    if (operation == FileOp::sync && delays.exchange(false)) std::this_thread::sleep_for(options.sync_interval);
    return 0;
  };
  auto index = open(options, environment(true));
  fill(index, model_, 0, 3 * kGroupWrites);
  delays = true;
  index.close();
  EXPECT_NE(log_syncs_, 0U);
}

TEST_F(WriteOrder, ADrainPutsOffTheTimedSync) {
  Options options = buffered(kMiB);
  options.sync_interval = 400ms;
  auto index = open(options, environment(true));
  fill(index, model_, 0, 1);
  std::this_thread::sleep_for(options.sync_interval * 0.6);
  const auto before_drain = std::chrono::steady_clock::now();
  ASSERT_TRUE(buffer_of(index).drain());
  const unsigned before = log_syncs_;
  fill(index, model_, 1, 2);
  EXPECT_TRUE(eventually([&] { return log_syncs_ != before; }));
  EXPECT_GE(std::chrono::steady_clock::now() - before_drain, options.sync_interval);
}

TEST_F(WriteOrder, ASlowDrainDoesNotPutItOffForTheWritesMeanwhile) {
  Options options = buffered(kMiB);
  options.sync_interval = 200ms;
  detail::Environment streaming = environment(true);
  streaming.stream_bytes = 4096;
  std::atomic<bool> holds = false;
  std::atomic<bool> is_held = false;
  fault_ = [&](FileOp operation, const fs::path& file) {
    if (operation != FileOp::sync || is_log_sync(operation, file) || !holds) return 0;
    is_held = true;
    holds.wait(true);
    return 0;
  };
  auto index = open(options, streaming);
  fill(index, model_, 0, 1);
  holds = true;
  put_batch(index, 1, 40);
  EXPECT_TRUE(eventually([&] { return is_held.load(); }));
  const unsigned before = log_syncs_;
  fill(index, model_, 40, 41);
  std::this_thread::sleep_for(options.sync_interval);
  holds = false;
  holds.notify_all();
  index.close();
  EXPECT_NE(log_syncs_, before);
}

TEST_F(WriteOrder, ACloseThatFailsBeforeItHasDrainedSyncsTheLog) {
  struct Failing final : detail::Probe {
    bool allocating(std::size_t /*bytes*/) override { return is_armed ? throw Error(Errc::io, "planted") : true; }
    int file_operation(FileOp operation, const fs::path& file) override {
      has_synced_log = has_synced_log || is_log_sync(operation, file);
      return 0;
    }
    bool is_armed = false;
    bool has_synced_log = false;
  } probe;
  auto index = open(buffered(), watched_by(&probe));
  fill(index, model_, 0, 10);
  probe.is_armed = true;
  EXPECT_TRUE(fails(Errc::io, "planted", [&] { index.close(); }));
  EXPECT_TRUE(probe.has_synced_log);
}

}  // namespace
}  // namespace pmtree::testing
