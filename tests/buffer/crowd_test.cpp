#include "pmtree/detail/buffer/crowd.hpp"

#include <gtest/gtest.h>

namespace pmtree::detail {
namespace {

using std::chrono::seconds;

/// Threads from `first` up to `end` come one after another, each while those before it still nap. Returns how many do.
unsigned naps_among(Crowd& crowd, unsigned first, unsigned end, seconds time) {
  if (first == end) return 0;
  unsigned naps = 0;
  crowd.make_way(first, Crowd::Clock::time_point(time), [&](Crowd::Clock::duration nap) {
    EXPECT_LE(nap, std::chrono::milliseconds(5));
    naps = 1 + naps_among(crowd, first + 1, end, time);
  });
  return naps != 0 ? naps : naps_among(crowd, first + 1, end, time);
}

TEST(Crowds, AWriterMakesWayOnlyIfItOftenFindsTheLockTaken) {
  const auto ever_makes_way = [](unsigned free_for_each_taken) {
    Participant self;
    for (unsigned round = 0; round < 1000; ++round) {
      Crowd::note_taken(self);
      if (Crowd::is_felt_by(self)) return true;
      for (unsigned count = 0; count < free_for_each_taken; ++count) Crowd::note_free(self);
    }
    return false;
  };
  EXPECT_TRUE(ever_makes_way(1));
  EXPECT_FALSE(ever_makes_way(4));
}

TEST(Crowds, NobodyNapsWhileThereAreCoresEnough) {
  Crowd crowd(8);
  for (unsigned round = 0; round < 3; ++round) EXPECT_EQ(naps_among(crowd, 0, 8, seconds(1)), 0U);
}

TEST(Crowds, AWriterStaysAwakeForEachCoreButOneAndThoseThatHaveLeftAreForgotten) {
  Crowd crowd(8);
  static_cast<void>(naps_among(crowd, 0, 40, seconds(1)));
  EXPECT_EQ(naps_among(crowd, 0, 40, seconds(1)), 40U - 7);
  EXPECT_EQ(naps_among(crowd, 0, 8, seconds(2)), 0U);
}

}  // namespace
}  // namespace pmtree::detail
