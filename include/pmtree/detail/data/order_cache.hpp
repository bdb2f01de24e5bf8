// Remembers the slot order of scanned nodes, in DRAM, so that it is never flushed and a scan dirties no page of the
// store. A node's entry is found from its address alone, and can be fetched together with the node. No memory is
// taken for a part of the store until that has been scanned often. On persistent memory
// that is at most an eighth of the store. A disk can be far larger than DRAM, so there only the first pools have
// entries.
#pragma once

#include <array>
#include <atomic>

#include "pmtree/detail/data/data_node.hpp"
#include "pmtree/detail/data/slot_order.hpp"
#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {

class OrderCache {
 public:
  class alignas(2 * kLineBytes) Entry {
   public:
    /// Copies the order if it is that of version `seen`.
    [[nodiscard]] bool read(Version seen, SlotOrder& order) const noexcept;
    /// Keeps an order that was made from version `seen`, unless the node has moved on or another reader is at it.
    void publish(const VersionLock& lock, Version seen, const SlotOrder& order) noexcept;

   private:
    friend OrderCache;
    static constexpr std::uint64_t kBusy = 1;  // Odd, so no version that a reader has seen.

    Word tag_;  // The version that the order belongs to.
    SlotOrder order_;
  };

  explicit OrderCache(const Storage& storage) noexcept : storage_(storage) {}
  OrderCache(const OrderCache&) = delete;
  OrderCache& operator=(const OrderCache&) = delete;
  ~OrderCache();

  /// Null as long as its pool has none.
  [[nodiscard]] Entry* entry_for(Ref node) const noexcept {
    Entry* const table = tables_[pool_of(node)].load(std::memory_order_acquire);
    return table != nullptr ? &table[offset_of(node) / kLeastNodeBytes] : nullptr;
  }
  void prefetch_entry(Ref node) const noexcept {
    if (const Entry* const entry = entry_for(node)) prefetch(entry, sizeof(Entry));
  }

  /// Counts a sort of the node, and gives the entry that is to keep its order, if any. The kernel clears a page of
  /// entries at its first use, which takes as long as many sorts, and is wasted on nodes that are scanned only once.
  [[nodiscard]] Entry* note_sort(Ref node) noexcept;

  /// For a new node, whose versions will repeat those of its block's last user.
  void forget(Ref node) noexcept;

 private:
  [[nodiscard]] std::size_t table_size(std::size_t pool) const noexcept;
  void add_table(std::size_t pool) noexcept;

  const Storage& storage_;
  std::array<std::atomic<Entry*>, kMaxPools> tables_{};
  std::array<std::atomic<std::uint32_t>, 256> sorts_{};  // By a hash of the page of entries.
};

}  // namespace pmtree::detail
