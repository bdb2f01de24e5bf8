#include "pmtree/detail/storage/file_sync.hpp"

#include <string>

#include "pmtree/error.hpp"

namespace pmtree::detail {

/// Whether the store keeps its writes in no order, and has a device that the kernel would read a forgotten page from.
bool FileSync::needs_its_cache() const noexcept {
  if ((pools_.root().super.state.load() & Superblock::kNeedsBoot) == 0) return false;
  for (std::size_t number = 0; number < pools_.size(); ++number) {
    if (!pools_[number].on_tmpfs()) return true;
  }
  return false;
}

bool FileSync::attempt(const std::function<void()>& sync) noexcept {
  try {
    try {
      sync();
      return true;
    } catch (const Error& error) {
      std::string_view remedy = "; the store takes no writes until it is reopened";
      if (needs_its_cache()) {
        // The kernel may now forget any page that failed, which is as bad as a power loss.
        pools_.root().super.boot.store(Superblock::kNoBoot);
        remedy = "; the store takes no more writes, and must be copied with `pmtree salvage`";
      }
      throw Error(Errc::io, std::string(error.what()).append(remedy));
    }
  } catch (...) {
    health_.record_failure();
    return false;
  }
}

void FileSync::sync_other(const std::function<void()>& sync) {
  if (!health_.failed()) static_cast<void>(attempt(sync));
  health_.require_writable();
}

void FileSync::persist_in_superblock(const Persistence& persistence, Site site, std::span<const Word> words) {
  if (!persistence.syncs_files()) return persistence.persist(site, words.data(), words.size_bytes());
  sync_superblock();
}

void FileSync::sync_superblock() {
  const std::lock_guard guard(syncing_first_pool_);
  sync_other([&] { pools_[0].sync(pools_[0].bytes().subspan(kArenaOffset, kRootStartBytes)); });
}

void FileSync::mark(const void* address) noexcept {
  if (const std::optional<Ref> ref = pools_.ref_to(address))
    marked_[pool_of(*ref)].store(true, std::memory_order_release);
}

void FileSync::await_round() {
  commits_.await(++requests_, [&] {
    const std::uint64_t covered = requests_.load();
    if (!health_.failed()) run_round();
    health_.require_writable();
    return covered;
  });
  health_.require_writable();
}

void FileSync::sync_all() {
  put_off_ = false;
  for (std::size_t number = 0; number < pools_.size(); ++number) marked_[number].store(true);
  sync_marked();
}

void FileSync::run_round() noexcept {
  for (std::size_t number = 0; number < pools_.size(); ++number) {
    if (!marked_[number].exchange(false)) continue;
    std::unique_lock lock(syncing_first_pool_, std::defer_lock);
    if (number == 0) lock.lock();
    if (attempt([&] { pools_[number].sync(); })) continue;
    if (!needs_its_cache()) pools_[number].distrust_cache();  // Otherwise the cache is the best copy to salvage.
    return;
  }
}

}  // namespace pmtree::detail
