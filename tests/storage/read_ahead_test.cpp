// What a store that is out of the page cache asks its disk for.
#include <sys/resource.h>

#include <ranges>
#include <thread>

#include "pmtree/detail/storage/pool_set.hpp"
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

void evict(const fs::path& dir) {
  for (const fs::directory_entry& file : fs::directory_iterator(dir)) {
    detail::File(file.path(), detail::File::Mode::read).drop_cached_pages();
  }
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

TEST(ReadAhead, ACloseWaitsForFewOfThePagesThatHaveBeenEvictedSinceTheyWereWritten) {
  on_real_disks([](const fs::path& disk) {
    Strings index = load(disk / "store");
    evict(disk / "store");
    const long before = waits();
    index.close();
    EXPECT_LT(waits() - before, 800) << "its seals cover over 8,000";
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
