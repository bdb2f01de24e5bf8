#include "pmtree/detail/concurrency/group_commit.hpp"

#include <gtest/gtest.h>

#include <stdexcept>
#include <thread>
#include <vector>

namespace pmtree::detail {
namespace {

constexpr std::uint64_t kThreads = 6;

TEST(GroupCommit, ChangesThatAreMadeDuringOneSyncShareTheNext) {
  GroupCommit commits;
  std::atomic<std::uint64_t> made = 0;
  std::atomic<unsigned> started = 0;
  unsigned ended = 0;  // Plain, so that ThreadSanitizer sees two syncs at once.
  const auto write = [&] {
    const std::uint64_t number = ++made;
    commits.await(number, [&] {
      const std::uint64_t covered = made;
      ++started;
      while (made < kThreads) std::this_thread::yield();
      ++ended;
      return covered;
    });
    EXPECT_GE(commits.durable(), number);
  };
  std::vector<std::jthread> threads;
  threads.emplace_back(write);
  while (started == 0) std::this_thread::yield();
  while (threads.size() < kThreads) threads.emplace_back(write);
  threads.clear();
  EXPECT_EQ(ended, 2U);
}

TEST(GroupCommit, AFailedSyncCoversNothingAndHoldsUpNobody) {
  GroupCommit commits;
  const auto write = [&] {
    EXPECT_THROW(commits.await(1, []() -> std::uint64_t { throw std::runtime_error("failed"); }), std::runtime_error);
  };
  std::vector<std::jthread> threads;
  while (threads.size() < kThreads) threads.emplace_back(write);
  threads.clear();
  EXPECT_EQ(commits.durable(), 0U);
}

}  // namespace
}  // namespace pmtree::detail
