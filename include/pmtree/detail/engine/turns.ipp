#include "pmtree/detail/engine/turns.hpp"

#include <algorithm>
#include <utility>

namespace pmtree::detail {

Turns::Turn::Turn(std::shared_ptr<Turns> turns, Claim claim, Clock::duration lease) : turns_(std::move(turns)) {
  Turns& all = *turns_;
  std::unique_lock lock(all.mutex_);
  ticket_ = all.next_ticket_++;
  while (all.serving_ != ticket_) {
    if (all.holder_ == std::thread::id()) {
      all.changed_.wait_for(lock, kShortLease);
    } else if (const Clock::time_point deadline = all.deadline_; Clock::now() < deadline) {
      all.changed_.wait_until(lock, deadline);
    } else {
      all.serve_next();
    }
  }
  all.holder_ = std::this_thread::get_id();
  all.deadline_ = Clock::now() + lease;
  all.is_claimed_ = claim.all || !claim.tables.empty();
  all.claim_ = std::move(claim);
}

Turns::Turn::~Turn() {
  if (turns_->stamp_.inherited()) return;
  const std::lock_guard guard(turns_->mutex_);
  if (turns_->serving_ == ticket_) turns_->serve_next();
}

void Turns::Turn::renew(Clock::duration lease) {
  const std::lock_guard guard(turns_->mutex_);
  if (turns_->serving_ == ticket_) turns_->deadline_ = Clock::now() + lease;
}

void Turns::serve_next() noexcept {
  ++serving_;
  holder_ = {};
  is_claimed_ = false;
  changed_.notify_all();
}

bool Turns::is_claimed(std::span<Table* const> tables) {
  const std::lock_guard guard(mutex_);
  if (!is_claimed_ || holder_ == std::this_thread::get_id()) return false;
  return claim_.all || std::ranges::find_first_of(tables, claim_.tables) != tables.end();
}

}  // namespace pmtree::detail
