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
    const std::uint32_t position = index_[bucket_for(key)];
    return position == 0 ? nullptr : &items_[position - 1];
  }
  [[nodiscard]] Item* find(std::uint64_t key) noexcept {
    return const_cast<Item*>(static_cast<const KeyedList&>(*this).find(key));
  }

  /// After this, one `add` cannot fail.
  void make_room() {
    if (items_.size() == items_.capacity()) items_.reserve(std::max<std::size_t>(8, 2 * items_.size()));
    if (items_.size() < kMostUnindexed || 2 * items_.size() < index_.size()) return;
    index_.assign(4 * items_.size(), 0);
    for (std::uint32_t at = 0; at < items_.size(); ++at) index_[bucket_for(items_[at].key)] = at + 1;
  }

  void add(const Item& item) {
    make_room();
    items_.push_back(item);
    if (!index_.empty()) index_[bucket_for(item.key)] = static_cast<std::uint32_t>(items_.size());
  }

  [[nodiscard]] const std::pmr::vector<Item>& items() const noexcept { return items_; }

 private:
  static constexpr std::size_t kMostUnindexed = 16;  // A power of two, as the index's size must be.

  [[nodiscard]] std::size_t bucket_for(std::uint64_t key) const noexcept {
    for (std::size_t bucket = mix(key);; ++bucket) {
      const std::uint32_t position = index_[bucket & (index_.size() - 1)];
      if (position == 0 || items_[position - 1].key == key) return bucket & (index_.size() - 1);
    }
  }

  std::pmr::vector<Item> items_;
  std::pmr::vector<std::uint32_t> index_;  // Positions from 1; 0 is an empty bucket.
};

}  // namespace pmtree::detail
