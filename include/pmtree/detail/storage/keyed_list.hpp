#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <vector>

#include "pmtree/detail/platform/bytes.hpp"

namespace pmtree::detail {

/// Items in the order in which they were added, found by their `key` member. Most lists are a split's few items and
/// are searched in turn; a batch's thousands get a hash index.
template <class Item>
class KeyedList {
 public:
  explicit KeyedList(std::pmr::memory_resource* memory) : items_(memory), index_(memory) {}

  [[nodiscard]] const Item* find(std::uint64_t key) const noexcept {
    if (index_.empty()) {
      for (const Item& item : items_) {
        if (item.key == key) return &item;
      }
      return nullptr;
    }
    catch_up();
    for (std::size_t bucket = mix(key); position_in(bucket) != 0; ++bucket) {
      if (const Item& item = items_[position_in(bucket) - 1]; item.key == key) return &item;
    }
    return nullptr;
  }
  [[nodiscard]] Item* find(std::uint64_t key) noexcept {
    return const_cast<Item*>(static_cast<const KeyedList&>(*this).find(key));
  }

  /// After this, one `add` cannot fail.
  void make_room() {
    if (items_.size() == items_.capacity()) items_.reserve(std::max<std::size_t>(8, 2 * items_.size()));
    if (items_.size() < kMostUnindexed || 2 * items_.size() < index_.size()) return;
    index_.assign(4 * items_.size(), 0);
    indexed_ = 0;
  }

  /// No item has its key yet.
  void add(const Item& item) {
    make_room();
    items_.push_back(item);
  }

  [[nodiscard]] const std::pmr::vector<Item>& items() const noexcept { return items_; }

 private:
  static constexpr std::size_t kMostUnindexed = 16;  // A power of two, as the index's size must be.

  [[nodiscard]] std::uint32_t& position_in(std::size_t bucket) const noexcept {
    return index_[bucket & (index_.size() - 1)];
  }

  /// Items are indexed only when one is sought, since the cache misses for many at once overlap.
  void catch_up() const noexcept {
    while (indexed_ < items_.size()) {
      std::size_t bucket = mix(items_[indexed_].key);
      while (position_in(bucket) != 0) ++bucket;
      position_in(bucket) = ++indexed_;
    }
  }

  std::pmr::vector<Item> items_;
  mutable std::pmr::vector<std::uint32_t> index_;  // Positions from 1; 0 is an empty bucket.
  mutable std::uint32_t indexed_ = 0;
};

}  // namespace pmtree::detail
