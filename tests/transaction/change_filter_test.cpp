#include "pmtree/detail/history/change_filter.hpp"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace pmtree::detail {
namespace {

class ChangeFilters : public ::testing::Test {
 protected:
  ChangeFilters() {
    filter_.allocate(0);
    filter_.restart(0);
  }
  [[nodiscard]] bool may_have_changed(std::uint32_t hash, Time since) const {
    ListedSnapshot snapshot;
    snapshot.time = since;
    return filter_.may_have_changed(hash, snapshot);
  }

  ChangeFilter filter_;
};

// The drainer adds its stamps out of order. The second run crosses the last date.
TEST_F(ChangeFilters, ASnapshotIsToldOfEveryLaterWrite) {
  std::mt19937 random(1);
  for (const Time first : {Time{1}, (Time{1} << 40) - 2000}) {
    filter_.restart(0);
    std::vector<std::pair<std::uint32_t, Time>> writes;
    for (unsigned count = 0; count < 4000; ++count) {
      const auto [hash, stamp] = writes.emplace_back(random(), first + random() % 4000);
      filter_.add(hash, stamp);
    }
    for (const auto& [hash, stamp] : writes) {
      ASSERT_TRUE(may_have_changed(hash, stamp - 1)) << stamp;
      ASSERT_TRUE(may_have_changed(hash, 0)) << stamp;
    }
  }
}

TEST_F(ChangeFilters, AYoungSnapshotIsNotToldOfLongPastWrites) {
  constexpr std::uint32_t kHash = 0x12345678;
  filter_.add(kHash, 100);
  EXPECT_TRUE(may_have_changed(kHash, 99));
  EXPECT_FALSE(may_have_changed(kHash, 1000));
  filter_.add(kHash, 1001);
  EXPECT_TRUE(may_have_changed(kHash, 1000));
}

}  // namespace
}  // namespace pmtree::detail
