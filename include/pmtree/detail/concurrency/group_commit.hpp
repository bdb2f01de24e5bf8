#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "pmtree/detail/platform/at_exit.hpp"

namespace pmtree::detail {

/// Lets one sync serve every thread that waits for it. Changes have rising numbers. While one thread syncs, the others
/// wait, and one of those that its sync did not cover then runs the next.
class GroupCommit {
 public:
  /// Every change up to this one is durable.
  [[nodiscard]] std::uint64_t durable() const noexcept { return durable_.load(std::memory_order_acquire); }
  /// The same, for those who watch it.
  [[nodiscard]] const std::atomic<std::uint64_t>& durable_word() const noexcept { return durable_; }

  /// Returns once change `number`, which has been made, is durable. `sync()` makes all changes so far durable, and
  /// returns the number that was the last when it started. If it throws, the next waiting thread runs its own.
  template <class Sync>
  void await(std::uint64_t number, const Sync& sync) {
    if (durable() >= number) return;
    std::unique_lock lock(mutex_);
    sync_ended_.wait(lock, [&] { return !syncing_ || durable() >= number; });
    if (durable() >= number) return;
    syncing_ = true;
    lock.unlock();
    const AtExit hand_over([&] {
      lock.lock();
      syncing_ = false;
      lock.unlock();
      sync_ended_.notify_all();
    });
    durable_.store(sync(), std::memory_order_release);
  }

 private:
  std::atomic<std::uint64_t> durable_ = 0;
  std::mutex mutex_;
  std::condition_variable sync_ended_;
  bool syncing_ = false;
};

}  // namespace pmtree::detail
