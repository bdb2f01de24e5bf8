// Which writes are drained early, and kept to a small part of the log.
#include <atomic>
#include <pmtree/store.hpp>

#include "buffer/fixture.hpp"

namespace pmtree::testing {
namespace {

class Streaming : public BufferFixture {
 protected:
  static constexpr std::uint64_t kStreamBytes = 4096;
  /// They take twenty times that, and far less than a ripe set.
  static constexpr std::uint64_t kWrites = 600;
  static constexpr std::size_t kValueBytes = 100;
  static constexpr std::size_t kRangeEntries = 16;

  [[nodiscard]] static detail::Environment environment(detail::Probe* probe = nullptr, bool background = false) {
    detail::Environment own = watched_by(probe, background);
    own.stream_bytes = kStreamBytes;
    own.drain_piece_bytes = 512;
    own.buffer_range_entries = kRangeEntries;
    return own;
  }
  [[nodiscard]] bool ascending_writes_drain(Strings& index) {
    const std::uint64_t before = drained(index);
    fill(index, model_, next_, next_ + kWrites, kValueBytes);
    next_ += kWrites;
    return drained(index) != before;
  }

  std::uint64_t next_ = 1000;
};

TEST_F(Streaming, AscendingWritesKeepToAFewTimesItsSize) {
  auto index = open(buffered(kMiB), environment());
  for (std::uint64_t count = 1; count <= 1000; ++count) {
    fill(index, model_, count, count + 1, kValueBytes);
    ASSERT_LE((count - drained(index)) * kValueBytes, 8 * kStreamBytes);
  }
  EXPECT_TRUE(is_whole(index, model_));
}

TEST_F(Streaming, AnyOtherWriteGivesItsSetTheWholeLog) {
  auto index = open(buffered(kMiB), environment());
  const auto streams_after = [&](const auto& write) {
    EXPECT_TRUE(buffer_of(index).drain());
    fill(index, model_, next_, next_ + 40);
    next_ += 40;
    write();
    return ascending_writes_drain(index);
  };
  EXPECT_FALSE(streams_after([&] { fill(index, model_, next_ - 1, next_); })) << "the last key again";
  EXPECT_FALSE(streams_after([&] {
    const std::string key = key_for<Strings>(next_ - 40 + kRangeEntries - 1) + "+";
    index.put(key, model_[key] = "value");
  })) << "the greatest key of an earlier range";
  EXPECT_FALSE(streams_after([&] {
    fill(index, model_, next_, next_ + 1, 10'000);
    ++next_;
  })) << "a value that the log points to";
  EXPECT_TRUE(streams_after([] {}));
  EXPECT_TRUE(is_whole(index, model_));
}

TEST_F(Streaming, TwoIndexesDoNotStream) {
  Store store = detail::open_store(dir_, buffered(kMiB), environment());
  auto first = store.index<std::string, std::string>("first");
  auto second = store.index<std::string, std::string>("second");
  second.put("key", "value");
  EXPECT_FALSE(ascending_writes_drain(first));
}

TEST_F(Streaming, SyncDoesNotStream) {
  auto index = open(buffered(kMiB, Durability::sync), environment());
  for (int drains = 0; drains < 2; ++drains) {
    EXPECT_FALSE(ascending_writes_drain(index));
    ASSERT_TRUE(buffer_of(index).drain());
  }
}

TEST_F(Streaming, AScatteredDrainStopsItUntilADenseOne) {
  auto index = open(buffered(kMiB), environment());
  ASSERT_TRUE(ascending_writes_drain(index));
  ASSERT_TRUE(buffer_of(index).drain());
  for (std::uint64_t key = next_ - kWrites; key < next_; key += 30) fill(index, model_, key, key + 1);
  ASSERT_TRUE(buffer_of(index).drain());
  EXPECT_FALSE(ascending_writes_drain(index));
  ASSERT_TRUE(buffer_of(index).drain());
  EXPECT_TRUE(ascending_writes_drain(index));
}

TEST_F(Streaming, ASetThatHasGrownKeepsItsRoomWhenStreamingResumes) {
  detail::Environment in_steps = environment();
  in_steps.drain_group_writes = kWrites / 2;
  auto index = open(buffered(kMiB), in_steps);
  fill(index, model_, 0, 1);
  ASSERT_TRUE(buffer_of(index).drain());
  ASSERT_FALSE(ascending_writes_drain(index));
  buffer_of(index).drain_step();
  ASSERT_FALSE(ascending_writes_drain(index));
  buffer_of(index).drain_step();
  ASSERT_EQ(drained(index), 1 + kWrites);
  EXPECT_FALSE(ascending_writes_drain(index));
}

TEST_F(Streaming, AFullStoreLogsErasesBeyondIt) {
  struct Refusing final : detail::Probe {
    bool allocating(std::size_t /*bytes*/) override { return !is_full; }
    bool is_full = false;
  } probe;
  auto index = open(buffered(kMiB), environment(&probe));
  fill(index, model_, 0, 1, kValueBytes);
  probe.is_full = true;
  ASSERT_TRUE(fails(Errc::no_space, "", [&] { fill(index, model_, 1, kWrites, kValueBytes); }));
  Strings::Batch erases;
  for (const std::uint64_t number : {100U, 101U}) {
    erases.erase(key_for<Strings>(number));
    model_.erase(key_for<Strings>(number));
  }
  index.apply(erases);
  probe.is_full = false;
  index.close();
  EXPECT_TRUE(is_whole(open({}), model_));
}

TEST_F(Streaming, TheThreadDrainsEarlyAndSyncsNoLogBesideAReader) {
  std::atomic<unsigned> log_syncs = 0;
  FileWatch watch([&](FileOp operation, const fs::path& file) {
    log_syncs += is_log_sync(operation, file) ? 1 : 0;
    return 0;
  });
  Options options = buffered(kMiB);
  options.sync_interval = 1h;
  auto index = open(options, environment(&watch, true));
  fill(index, model_, 0, 80, kValueBytes);
  EXPECT_TRUE(eventually([&] { return drained(index) != 0; }));

  std::atomic<std::uint64_t> written = 80;
  {
    const std::jthread reader([&](const std::stop_token& stop) {
      for (std::uint64_t back = 0; !stop.stop_requested(); back = (back + 7) % 80) {
        const std::uint64_t number = written - 1 - back;
        EXPECT_EQ(index.get(key_for<Strings>(number)), value_for<Strings>(number, kValueBytes));
      }
    });
    for (; written < 4000; written += 80) {
      Strings::Batch batch;
      for (std::uint64_t number = written; number < written + 80; ++number) {
        const std::string key = key_for<Strings>(number);
        batch.put(key, model_[key] = value_for<Strings>(number, kValueBytes));
      }
      index.apply(batch);
    }
  }
  index.close();
  EXPECT_EQ(log_syncs, 0U);
  EXPECT_TRUE(is_whole(open({}), model_));
}

}  // namespace
}  // namespace pmtree::testing
