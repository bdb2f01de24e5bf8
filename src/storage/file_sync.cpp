#include "storage/file_sync.hpp"

#include <string>

#include "pmtree/error.hpp"

namespace pmtree::detail {

bool attempt_sync(Health& health, const std::function<void()>& sync) noexcept {
  try {
    try {
      sync();
      return true;
    } catch (const Error& error) {
      throw Error(Errc::io, std::string(error.what()) + "; the store takes no writes until it is reopened");
    }
  } catch (...) {
    health.record_failure();
    return false;
  }
}

void FileSync::mark(const void* address) noexcept {
  for (std::size_t number = pools_.size(); number-- > 0;) {
    const std::span<std::byte> bytes = pools_[number].bytes();
    if (reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(bytes.data()) < bytes.size()) {
      marked_[number].store(true, std::memory_order_release);
      return;
    }
  }
}

void FileSync::sync_marked() {
  std::unique_lock lock(mutex_);
  for (const std::uint64_t needed = started_ + 1; ended_ < needed && !health_.failed();) {
    if (started_ != ended_) {
      round_ended_.wait(lock);
      continue;
    }
    ++started_;
    lock.unlock();
    run_round();
    lock.lock();
    ++ended_;
    round_ended_.notify_all();
  }
  health_.require_writable();
}

void FileSync::sync_all() {
  for (std::size_t number = 0; number < pools_.size(); ++number) marked_[number].store(true);
  sync_marked();
}

void FileSync::run_round() noexcept {
  for (std::size_t number = 0; number < pools_.size(); ++number) {
    if (!marked_[number].exchange(false)) continue;
    if (attempt_sync(health_, [&] { pools_[number].sync(); })) continue;
    pools_[number].distrust_cache();
    return;
  }
}

}  // namespace pmtree::detail
