#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>

#include "pmtree/detail/concurrency/background_job.hpp"
#include "pmtree/detail/concurrency/group_commit.hpp"
#include "pmtree/detail/storage/health.hpp"
#include "pmtree/detail/storage/pool_set.hpp"

namespace pmtree::detail {

/// Syncs pools on behalf of all waiting threads at once, in rounds. A thread needs one that starts after it arrives.
class FileSync {
 public:
  FileSync(const PoolSet& pools, Health& health, bool background)
      : pools_(pools), health_(health), ahead_(background, [this] { await_round(); }) {}

  [[nodiscard]] const PoolSet& pools() const noexcept { return pools_; }

  /// The next round shall sync the pool that holds this address.
  void mark(const void* address) noexcept;
  void sync_marked() {
    if (!put_off_) await_round();
  }
  /// Has another thread run a round, so that the device works while the caller goes on writing. Merely starting the
  /// write-back would not do: a virtual disk may keep it all in its cache until it is told to flush.
  void sync_ahead() noexcept { ahead_.request(); }
  void stop_syncing_ahead() noexcept { ahead_.stop(); }
  /// Until the next `sync_all`, marks only add up. For a store that a crash would discard whatever it held.
  void put_off() noexcept { put_off_ = true; }
  void sync_all();
  /// Syncs only the start of the root.
  void sync_superblock();
  /// Makes these words of it durable. On a disk a fence would wait for everything else that is being written too.
  void persist_in_superblock(const Persistence& persistence, Site site, std::span<const Word> words);
  /// Runs `sync`, which syncs another of the store's files. Its failure is the store's: a later sync
  /// might succeed without having written the pages that this one lost.
  void sync_other(const std::function<void()>& sync);

 private:
  void await_round();
  void run_round() noexcept;
  [[nodiscard]] bool attempt(const std::function<void()>& sync) noexcept;
  [[nodiscard]] bool needs_its_cache() const noexcept;

  const PoolSet& pools_;
  Health& health_;
  std::array<std::atomic<bool>, kMaxPools> marked_{};
  std::atomic<bool> put_off_ = false;
  std::atomic<std::uint64_t> requests_ = 0;
  GroupCommit commits_;
  // The kernel reports a failure to one sync of a file only. Another must not end before that has been recorded.
  std::mutex syncing_first_pool_;
  BackgroundJob ahead_;
};

}  // namespace pmtree::detail
