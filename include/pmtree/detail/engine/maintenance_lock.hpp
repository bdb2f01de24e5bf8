#pragma once

#include <filesystem>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

namespace pmtree::detail {

/// Keeps a store's long operations apart. Drops, backups and compactions hold it alone, and checks and bulk loads share
/// it.
///
/// Sharers that come later wait behind one who wants it alone. A bulk load runs the caller's range while it holds a
/// share, so a thread that asks a second time is refused with `invalid_argument`, and does not wait for itself.
class MaintenanceLock {
 public:
  /// `store` must outlive it.
  explicit MaintenanceLock(const std::filesystem::path& store) noexcept : store_(store) {}

  void lock();
  void unlock() { mutex_.unlock(); }
  void lock_shared();
  void unlock_shared();

  [[nodiscard]] bool is_shared_by_caller() const;

 private:
  void require_no_share() const;

  const std::filesystem::path& store_;
  std::mutex turnstile_;
  std::shared_mutex mutex_;
  mutable std::mutex listing_;
  std::vector<std::thread::id> sharers_;
};

}  // namespace pmtree::detail
