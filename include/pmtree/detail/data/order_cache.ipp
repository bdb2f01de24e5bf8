#include "pmtree/detail/data/order_cache.hpp"

#include <sys/mman.h>

#include "pmtree/detail/platform/zeroed_pages.hpp"
#include "pmtree/detail/storage/pool_set.hpp"

namespace pmtree::detail {

static_assert(sizeof(OrderCache::Entry) == 2 * kLineBytes);

bool OrderCache::Entry::read(Version seen, SlotOrder& order) const noexcept {
  if (tag_.load() != seen.bits()) return false;
  racy_copy(&order, &order_, sizeof order);
  thread_fence<std::memory_order_acquire>();
  return tag_.load() == seen.bits();
}

void OrderCache::Entry::publish(const VersionLock& lock, Version seen, const SlotOrder& order) noexcept {
  const std::uint64_t before = tag_.load();
  if (before == kBusy || before == seen.bits() || !tag_.compare_exchange(before, kBusy)) return;
  thread_fence<std::memory_order_release>();
  // A tag must never come back after another has replaced it, or a slow reader could accept a mixture of the two.
  if (!lock.validate(seen)) return tag_.store(0);
  order_ = order;
  tag_.store(seen.bits());
}

OrderCache::~OrderCache() {
  for (std::size_t pool = 0; pool < storage_.pools().size(); ++pool)
    unmap_zeroed(tables_[pool].load(), table_size(pool));
}

OrderCache::Entry* OrderCache::note_sort(Ref node) noexcept {
  constexpr std::uint64_t kBytesPerPage = kHugePageBytes / sizeof(Entry) * kLeastNodeBytes;
  std::atomic<std::uint32_t>& sorts = sorts_[mix(node / kBytesPerPage) % sorts_.size()];
  const std::uint32_t before = sorts.load(std::memory_order_relaxed);
  if (before < storage_.environment().sorts_before_caching) {
    sorts.store(before + 1, std::memory_order_relaxed);  // A count that is lost only delays it.
    return nullptr;
  }
  if (entry_for(node) == nullptr) add_table(pool_of(node));
  return entry_for(node);
}

void OrderCache::forget(Ref node) noexcept {
  // A page of the table takes memory only once it is written.
  if (Entry* const entry = entry_for(node); entry != nullptr && entry->tag_.load() != 0) entry->tag_.store(0);
}

std::size_t OrderCache::table_size(std::size_t pool) const noexcept {
  return storage_.pools()[pool].bytes().size() / kLeastNodeBytes;
}

void OrderCache::add_table(std::size_t pool) noexcept {
  constexpr std::size_t kMostBytesOnDisk = std::size_t{64} << 20;
  std::size_t total = 0;
  for (std::size_t earlier = 0; storage_.pools()[pool].is_sparse() && earlier <= pool; ++earlier) {
    total += table_size(earlier) * sizeof(Entry);
    if (total > kMostBytesOnDisk) return;
  }
  const std::size_t entries = table_size(pool);
  auto* const table = map_zeroed<Entry>(entries);
  if (table == nullptr) return;
  if (storage_.environment().huge_pages) madvise(table, entries * sizeof(Entry), MADV_HUGEPAGE);
  Entry* earlier = nullptr;
  if (!tables_[pool].compare_exchange_strong(earlier, table)) unmap_zeroed(table, entries);
}

}  // namespace pmtree::detail
