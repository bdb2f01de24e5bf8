#include "pmtree/detail/concurrency/fair_mutex.hpp"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace pmtree::detail {
namespace {

constexpr unsigned kThreads = 8;

// A plain mutex would go straight back to the thread that has just let go of it.
TEST(FairMutex, ThoseWhoHaveWaitedForARoundComeBeforeANewcomer) {
  FairMutex mutex;
  for (unsigned round = 0; round < 5; ++round) {
    unsigned served = 0;
    std::vector<std::jthread> threads;
    std::unique_lock lock(mutex);
    // Threads that come late to a round wait for the next, so there may be fewer waiters than threads.
    while (threads.size() < kThreads) {
      threads.emplace_back([&] {
        const std::lock_guard guard(mutex);
        ++served;
      });
    }
    while (mutex.waiters() == 0) std::this_thread::yield();
    std::this_thread::sleep_for(2 * FairMutex::kRound);
    const unsigned waiters = mutex.waiters();
    lock.unlock();
    lock.lock();
    EXPECT_GE(served, waiters);
  }
}

TEST(FairMutex, ExcludesAndWakesEveryoneOverManyRounds) {
  constexpr unsigned kTurns = 5000;
  FairMutex mutex;
  unsigned count = 0;
  std::vector<std::jthread> threads;
  while (threads.size() < kThreads) {
    threads.emplace_back([&] {
      for (unsigned turn = 0; turn < kTurns; ++turn) {
        const std::lock_guard guard(mutex);
        const unsigned before = count;
        if (before % 2000 == 0) std::this_thread::sleep_for(2 * FairMutex::kRound);
        count = before + 1;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(count, kThreads * kTurns);
}

}  // namespace
}  // namespace pmtree::detail
