// What a store that is out of the page cache asks its disk for.
#include <sys/mman.h>
#include <sys/resource.h>

#include <chrono>
#include <ranges>
#include <thread>

#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/storage/read_around.hpp"
#include "storage/real_disks.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kRecords = 150'000;

Strings load(const fs::path& dir) {
  const std::string value(200, 'v');
  Strings index = Strings::open(dir);
  index.bulk_load(std::views::iota(std::uint64_t{0}, kRecords) | std::views::transform([&](std::uint64_t number) {
                    return std::pair(key_for<Strings>(number), std::string_view(value));
                  }));
  return index;
}

std::string scattered_key(std::uint64_t number) { return std::to_string(detail::mix(number)); }

constexpr std::uint64_t kScatteredBytes = 32 * kMiB;

/// In random order, through many drains. The writer drains for itself, so that every run has the same layout. Returns
/// the number of records.
std::uint64_t scatter(const fs::path& dir, std::size_t value_bytes) {
  auto index = open_small<Strings>(dir, {.durability = Durability::deferred, .write_buffer_bytes = 4 * kMiB},
                                   {.background = false});
  const std::string value(value_bytes, 'v');
  const std::uint64_t count = kScatteredBytes / (value_bytes + 20);
  for (std::uint64_t number = 0; number < count; ++number) index.put(scattered_key(number), value);
  return count;
}

void evict(const fs::path& dir) {
  for (const fs::directory_entry& file : fs::directory_iterator(dir)) {
    detail::File(file.path(), detail::File::Mode::read).drop_cached_pages();
  }
}

/// As a shortage of memory would, under a store that is open.
void evict(const Strings& index) {
  const detail::PoolSet& pools = detail::engine_of(index).storage().pools();
  for (std::size_t number = 0; number < pools.size(); ++number) {
    pools[number].sync_for_reading();
    madvise(pools[number].bytes().data(), pools[number].bytes().size(), MADV_DONTNEED);
  }
  evict(pools.path());
}

Strings open_cold(const fs::path& dir, const Options& options = {}) {
  evict(dir);
  return Strings::open(dir, options);
}

/// How often the calling thread has waited for a page that nobody had asked for.
long waits() {
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_majflt;
}

/// The same for all threads, during `work`.
template <class F>
long all_waits_in(const F& work) {
  rusage before = {};
  rusage after = {};
  getrusage(RUSAGE_SELF, &before);
  work();
  getrusage(RUSAGE_SELF, &after);
  return after.ru_majflt - before.ru_majflt;
}

bool is_all_v(std::string_view value) { return value.find_first_not_of('v') == std::string_view::npos; }

TEST(ReadAhead, ColdLookupsWaitForTheirDataNodesAndForFewSearchNodes) {
  on_real_disks([](const fs::path& disk) {
    load(disk / "store");
    const Strings index = open_cold(disk / "store");
    constexpr long kLookups = 300;
    const long before = waits();
    for (std::uint64_t number = 0; number < kRecords; number += kRecords / kLookups) {
      ASSERT_TRUE(index.contains(key_for<Strings>(number)));
    }
    EXPECT_GE(waits() - before, kLookups);
    EXPECT_LT(waits() - before, kLookups + 40);
  });
}

TEST(ReadAhead, ALongScanWaitsForFewPagesAndMayEndAnywhere) {
  on_real_disks([](const fs::path& disk) {
    load(disk / "store");
    for (const std::uint64_t limit : {kRecords, kRecords / 2}) {
      const Strings index = open_cold(disk / "store", {.read_only = limit != kRecords});
      const long before = waits();
      EXPECT_EQ(index.scan("", limit, [](auto, auto) {}), limit);
      EXPECT_LT(waits() - before, 800) << "it reads over 8,000";
    }
  });
}

TEST(ReadAhead, AScanThatIsMergedWithBufferedWritesWaitsForFewPages) {
  on_real_disks([](const fs::path& disk) {
    const std::uint64_t records = scatter(disk / "store", 200);
    Strings index = open_cold(disk / "store", {.durability = Durability::deferred});
    constexpr std::uint64_t kBuffered = 10'000;
    for (std::uint64_t number = 0; number < kBuffered; ++number) index.put(scattered_key(records + number), "buffered");
    const long before = waits();
    EXPECT_EQ(index.scan("", SIZE_MAX, [](auto, auto) {}), records + kBuffered);
    EXPECT_LT(waits() - before, 1500) << "it reads over 8,000";
  });
}

// The values lie in their nodes, in blocks that drains write, in blocks of their own, and in extents.
class ScatteredStore : public ::testing::TestWithParam<std::size_t> {};
INSTANTIATE_TEST_SUITE_P(ValueBytes, ScatteredStore, ::testing::Values(200, 1000, 12'000, 16'384));

TEST_P(ScatteredStore, ALongScanOrACheckWaitsForFewPages) {
  on_real_disks([](const fs::path& disk) {
    const std::uint64_t records = scatter(disk / "store", GetParam());
    const auto waits_of_scan = [&](const Strings& index, bool forward) {
      const long before = waits();
      std::uint64_t count = 0;
      auto cursor = index.cursor();
      for (forward ? cursor.seek_first() : cursor.seek_last(); cursor.valid(); forward ? cursor.next() : cursor.prev())
        count += is_all_v(cursor.value()) ? 1 : 0;
      EXPECT_EQ(count, records);
      return waits() - before;
    };
    constexpr long kFew = 1500;  // Of over 8,000.
    for (const bool forward : {true, false}) {
      SCOPED_TRACE(forward ? "forward" : "backward");
      EXPECT_LT(waits_of_scan(open_cold(disk / "store", {.read_only = true}), forward), kFew);
      const Strings index = open_cold(disk / "store");
      EXPECT_LT(waits_of_scan(index, forward), kFew);
      evict(index);
      EXPECT_LT(waits_of_scan(index, forward), kFew) << "once all is verified";
    }

    // A check reads no seal of a chunk that has been touched, so it finds such nodes as cold as in a huge store.
    const Strings index = open_cold(disk / "store");
    const detail::PoolSet& pools = detail::engine_of(index).storage().pools();
    for (std::size_t number = 0; number < pools.size(); ++number) {
      for (std::size_t chunk = 0; chunk < pools[number].table().size(); ++chunk) {
        if (pools[number].table()[chunk].allocated_blocks() != 0) pools.touch(pools[number].chunk_ref(chunk));
      }
    }
    evict(index);
    EXPECT_LT(all_waits_in([&] { EXPECT_TRUE(index.check().ok()); }), kFew);
  });
}

TEST(ReadAhead, ShortScansOfOneCursorReadNothingAround) {
  on_real_disks([](const fs::path& disk) {
    scatter(disk / "store", 1000);
    for (const bool read_only : {false, true}) {
      const Strings index = open_cold(disk / "store", {.read_only = read_only});
      auto cursor = index.cursor();
      constexpr std::uint64_t kScans = 40;
      constexpr std::uint64_t kSteps = 20;
      const long before = waits();
      for (std::uint64_t scan = 0; scan < kScans; ++scan) {
        cursor.seek(std::to_string(20 + 2 * scan));
        for (std::uint64_t step = 0; step < kSteps; ++step, cursor.next()) ASSERT_TRUE(is_all_v(cursor.value()));
      }
      const detail::PoolSet& pools = detail::engine_of(index).storage().pools();
      long cached = 0;
      for (std::size_t number = 0; number < pools.size(); ++number) {
        for (std::uint64_t at = 0; at < pools[number].bytes().size(); at += detail::kPageBytes)
          cached += pools[number].is_cached({at, at + 1}) ? 1 : 0;
      }
      EXPECT_LT(cached, waits() - before + 400);
    }
  });
}

TEST(ReadAhead, AGetOfALargeValueAsksForAllItsPagesAtOnce) {
  on_real_disks([](const fs::path& disk) {
    const std::uint64_t records = scatter(disk / "store", kMiB);
    for (const bool read_only : {false, true}) {
      const Strings index = open_cold(disk / "store", {.read_only = read_only});
      for (const char* const when : {"first", "once it is verified"}) {
        const long before = waits();
        for (std::uint64_t number = 0; number < records; ++number)
          ASSERT_TRUE(is_all_v(index.get(scattered_key(number)).value()));
        EXPECT_LT(waits() - before, 200) << when << "; it reads nearly 8,000";
        evict(index);
      }
    }
  });
}

TEST(ColdPageSampler, AsksAboutQuickReadsByTheClockAndAboutSlowOnesByTheirCount) {
  using std::chrono::steady_clock;
  detail::ColdPageSampler sampler;
  const auto asks_in = [&](int reads) {
    long asks = 0;
    while (reads-- != 0) asks += sampler.is_due() ? 1 : 0;
    return asks;
  };
  const auto start = steady_clock::now();
  const long asks = asks_in(1000 * 255);
  EXPECT_LE(asks, 1 + (steady_clock::now() - start) / std::chrono::microseconds(250));
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_EQ(asks_in(254), 0);
    EXPECT_EQ(asks_in(1), 1);
  }
}

TEST(ReadAhead, ACloseWaitsForFewOfThePagesThatHaveBeenEvictedSinceTheyWereWritten) {
  on_real_disks([](const fs::path& disk) {
    Strings index = load(disk / "store");
    evict(disk / "store");
    EXPECT_LT(all_waits_in([&] { index.close(); }), 800) << "its seals cover over 8,000";
  });
}

/// Its one pool is as large as the disk allows, and has a chunk table of over 60 pages.
void make_large_pool(const fs::path& dir) {
  open_small<Strings>(dir, {}, {.first_pool_bytes = 2048 * kMiB}).put("key", "value");
}

TEST(ReadAhead, WhateverReadsAWholeChunkTableAsksForItAtOnce) {
  on_real_disks([](const fs::path& disk) {
    make_large_pool(disk / "store");
    constexpr long kFew = 20;
    Strings index = open_cold(disk / "store");
    EXPECT_LT(all_waits_in([&] { index.put("key", "another"), index.close(); }), kFew);
    index = open_cold(disk / "store");
    EXPECT_LT(all_waits_in([&] { EXPECT_TRUE(index.check().ok()); }), kFew);
  });
}

TEST(ReadAhead, ReadingChunksAheadWaitsForFewPagesOfTheirTable) {
  on_real_disks([](const fs::path& disk) {
    make_large_pool(disk / "store");
    const Strings index = open_cold(disk / "store");
    const detail::Pool& pool = detail::engine_of(index).storage().pools()[0];
    const long before = waits();
    for (std::size_t chunk = 0; chunk < pool.table().size(); ++chunk)
      pool.read_used_ahead(pool.geometry().chunks(chunk, 1));
    EXPECT_LT(waits() - before, 20);
  });
}

TEST(ReadAhead, ACheckAndABackupWaitForFewPages) {
  on_real_disks([](const fs::path& disk) {
    load(disk / "store");
    const auto waits_of = [&](const auto& pass) {
      Strings index = open_cold(disk / "store");
      const long before = waits();
      pass(index);
      return waits() - before;
    };
    // Each reads over 8,000.
    EXPECT_LT(waits_of([](Strings& index) { EXPECT_TRUE(index.check().ok()); }), 800);
    EXPECT_LT(waits_of([&](Strings& index) { index.backup(disk / "copy"); }), 800);
    EXPECT_EQ(Strings::open(disk / "copy").size(), kRecords);
  });
}

}  // namespace
}  // namespace pmtree::testing
