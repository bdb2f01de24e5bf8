#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>

#include "pmtree/detail/storage/health.hpp"
#include "pmtree/detail/storage/pool_set.hpp"

namespace pmtree::detail {

/// Syncs pools on behalf of all waiting threads at once. A thread needs a round that starts after it arrives, and runs
/// one itself if nobody else is.
class FileSync {
 public:
  FileSync(const PoolSet& pools, Health& health) noexcept : pools_(pools), health_(health) {}

  [[nodiscard]] const PoolSet& pools() const noexcept { return pools_; }

  /// The next round shall sync the pool that holds this address.
  void mark(const void* address) noexcept;
  void sync_marked();
  void sync_all();
  /// Runs `sync`, which syncs another of the store's files, or part of one. Its failure is the store's: a later sync
  /// might succeed without having written the pages that this one lost.
  void sync_other(const std::function<void()>& sync);

 private:
  void run_round() noexcept;
  [[nodiscard]] bool attempt(const std::function<void()>& sync) noexcept;
  [[nodiscard]] bool needs_its_cache() const noexcept;

  const PoolSet& pools_;
  Health& health_;
  std::array<std::atomic<bool>, kMaxPools> marked_{};
  std::mutex mutex_;
  std::condition_variable round_ended_;
  std::uint64_t started_ = 0;
  std::uint64_t ended_ = 0;
};

}  // namespace pmtree::detail
