// pmtree-sharing's counts, on code whose sharing is known. It is instrumented, and so does without GoogleTest.
#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>

#include "tally.hpp"

namespace {

constexpr std::uint64_t kRounds = 1000;

struct alignas(128) Line {
  std::atomic<std::uint64_t> count = 0;
};
Line common;
Line own[2];
alignas(128) std::mutex mutex;

void work(Line& line) {
  for (std::uint64_t round = 0; round < kRounds; ++round) {
    for (unsigned step = 0; step < 3; ++step) ++common.count;
    const std::lock_guard guard(mutex);
    ++line.count;
    sharing::begin_divisible();
    for (unsigned step = 0; step < 4; ++step) ++line.count;
    sharing::end_divisible();
  }
}

bool expect(const char* what, std::uint64_t found, std::uint64_t wanted) {
  if (found != wanted) std::printf("%s: %lu instead of %lu\n", what, found, wanted);
  return found == wanted;
}

}  // namespace

int main() {
  sharing::start_counting();
  for (Line& line : own) std::jthread(work, std::ref(line)).join();
  const sharing::Counts counts = sharing::stop_counting(kRounds);
  // A lock and an unlock are each a write, and the second is made while the mutex is held.
  const bool holds = expect("shared lines", counts.lines.size(), 2) && expect("mutexes", counts.mutexes.size(), 1) &&
                     expect("writes to the counter", counts.lines[0].uses, 6 * kRounds) &&
                     expect("writes to the mutex", counts.lines[1].uses, 4 * kRounds) &&
                     expect("locks", counts.mutexes[0].uses, 2 * kRounds) &&
                     expect("work under the mutex", counts.mutexes[0].work, 4 * kRounds) &&
                     expect("all work, in rounds", counts.work / (2 * kRounds), 10);
  return holds ? 0 : 1;
}
