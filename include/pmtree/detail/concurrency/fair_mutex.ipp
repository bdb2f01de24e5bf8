#include "pmtree/detail/concurrency/fair_mutex.hpp"

namespace pmtree::detail {

void FairMutex::lock_in_turn() {
  const std::uint32_t rounds = rounds_;  // First, so that it does not yet count the round of the waiters seen below.
  if (waiters_ != 0 && Clock::now() - round_began_.load() > kRound) rounds_.wait(rounds);
  if (mutex_.try_lock()) return;
  if (waiters_ == 0) round_began_ = Clock::now();
  ++waiters_;
  mutex_.lock();
  if (--waiters_ != 0) return;
  ++rounds_;
  rounds_.notify_all();
}

}  // namespace pmtree::detail
