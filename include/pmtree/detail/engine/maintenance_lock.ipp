#include "pmtree/detail/engine/maintenance_lock.hpp"

#include <algorithm>

#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {

bool MaintenanceLock::is_shared_by_caller() const {
  const std::lock_guard guard(listing_);
  return std::ranges::find(sharers_, std::this_thread::get_id()) != sharers_.end();
}

void MaintenanceLock::require_no_share() const {
  if (!is_shared_by_caller()) return;
  fail(Errc::invalid_argument, store_, "bulk_load's range calls backup, check, drop or bulk_load",
       "call it after the load");
}

void MaintenanceLock::lock() {
  require_no_share();
  const std::lock_guard turn(turnstile_);
  mutex_.lock();
}

void MaintenanceLock::lock_shared() {
  require_no_share();
  {
    const std::lock_guard guard(listing_);
    sharers_.push_back(std::this_thread::get_id());
  }
  const std::lock_guard turn(turnstile_);
  mutex_.lock_shared();
}

void MaintenanceLock::unlock_shared() {
  mutex_.unlock_shared();
  const std::lock_guard guard(listing_);
  std::erase(sharers_, std::this_thread::get_id());
}

}  // namespace pmtree::detail
