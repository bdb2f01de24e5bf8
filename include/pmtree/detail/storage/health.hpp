#pragma once

#include <atomic>
#include <exception>
#include <mutex>

namespace pmtree::detail {

/// Remembers the failed sync after which a store takes no more writes.
class Health {
 public:
  [[nodiscard]] bool failed() const noexcept { return failed_.load(std::memory_order_acquire); }

  /// A writer calls this after it has locked. The lock's last holder may have failed to make its change durable, and
  /// building on that change could overwrite what the media still holds to be live.
  void require_writable() const {
    if (failed()) [[unlikely]] {
      std::rethrow_exception(cause_);
    }
  }

  /// Records the exception that is being handled, unless there was an earlier one.
  void record_failure() noexcept {
    const std::lock_guard guard(mutex_);
    if (failed()) return;
    cause_ = std::current_exception();
    failed_.store(true, std::memory_order_release);
  }

 private:
  std::atomic<bool> failed_ = false;
  std::exception_ptr cause_;
  std::mutex mutex_;
};

}  // namespace pmtree::detail
