// Remembers the slot order of scanned nodes, in DRAM, so that it is never flushed and a scan dirties no page of the
// store. A node's entry is found from its address alone, and can be fetched together with the node. No memory is
// taken until the first scan, and then only for the parts of the store that are scanned. On persistent memory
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

  /// Null if there is no memory for it; the scan then sorts for itself.
  [[nodiscard]] Entry* entry_for(Ref node) noexcept {
    Entry* table = tables_[pool_of(node)].load(std::memory_order_acquire);
    if (table == nullptr) table = add_table(pool_of(node));
    return table != nullptr ? &table[offset_of(node) / kLeastNodeBytes] : nullptr;
  }

  void prefetch_entry(Ref node) const noexcept {
    const Entry* const table = tables_[pool_of(node)].load(std::memory_order_acquire);
    if (table != nullptr) prefetch(&table[offset_of(node) / kLeastNodeBytes], sizeof(Entry));
  }

  /// For a new node, whose versions will repeat those of its block's last user.
  void forget(Ref node) noexcept;

 private:
  [[nodiscard]] std::size_t table_bytes(std::size_t pool) const noexcept;
  Entry* add_table(std::size_t pool) noexcept;

  const Storage& storage_;
  std::array<std::atomic<Entry*>, kMaxPools> tables_{};
};

}  // namespace pmtree::detail
