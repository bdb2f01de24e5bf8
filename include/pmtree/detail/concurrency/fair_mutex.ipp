#include "pmtree/detail/concurrency/fair_mutex.hpp"

#include "pmtree/detail/platform/cpu.hpp"

namespace pmtree::detail {

/// A sleeper costs the holder a system call, which takes longer than most turns. The tries are spaced out, since each
/// takes the mutex's cache line from the holder.
bool FairMutex::try_briefly() {
  constexpr unsigned kTries = 8;
  constexpr Clock::duration kGap = std::chrono::microseconds(1);
  for (unsigned tries = 1; !mutex_.try_lock(); ++tries) {
    if (tries == kTries) return false;
    for (const Clock::time_point end = Clock::now() + kGap; Clock::now() < end;) cpu_relax();
  }
  return true;
}

void FairMutex::lock_in_turn() {
  const std::uint32_t rounds = rounds_;  // First, so that it does not yet count the round of the waiters seen below.
  if (waiters_ != 0 && Clock::now() - round_began_.load() > kRound) rounds_.wait(rounds);
  if (try_briefly()) return;
  if (waiters_ == 0) round_began_ = Clock::now();
  ++waiters_;
  mutex_.lock();
  if (--waiters_ != 0) return;
  ++rounds_;
  rounds_.notify_all();
}

}  // namespace pmtree::detail
