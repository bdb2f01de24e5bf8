#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "pmtree/detail/data/overflow.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/tree/write.hpp"

namespace pmtree::detail {

[[noreturn]] void fail_too_large(std::string_view place, std::size_t key_bytes, std::size_t value_bytes);

/// `place` is called only to name the store in the error.
template <NodeLayout Layout, class Place>
[[gnu::always_inline]] inline void require_within_limits([[maybe_unused]] const typename Layout::Record& record,
                                                         [[maybe_unused]] const Place& place) {
  if constexpr (!Layout::kFixedSize) {
    if (record.key.size() > kMaxKeyBytes || record.value.size() > kMaxValueBytes) [[unlikely]] {
      fail_too_large(place(), record.key.size(), record.value.size());
    }
  }
}

/// Puts `writes` in key order, and leaves only the last write to each key.
template <NodeLayout Layout>
void keep_last_writes(std::vector<Write<Layout>>& writes);

/// Writes, with copies of their bytes.
template <NodeLayout Layout>
class WriteList {
 public:
  void add(const Write<Layout>& write) {
    require_within_limits<Layout>(write.record, [] { return "batch"; });
    reporting_memory("batch", [&] {
      if constexpr (Layout::kFixedSize) {
        items_.push_back(write);
      } else {
        const std::size_t start = bytes_.size();
        bytes_.append(write.record.key).append(write.record.value);
        items_.push_back({start, static_cast<std::uint32_t>(write.record.value.size()),
                          static_cast<std::uint16_t>(write.record.key.size()), write.erase});
      }
    });
  }

  [[nodiscard]] std::size_t size() const noexcept { return items_.size(); }
  [[nodiscard]] std::size_t memory_bytes() const noexcept { return bytes_.size() + items_.size() * sizeof(Item); }
  void clear() noexcept {
    items_.clear();
    bytes_.clear();
  }

  /// Good until the list changes.
  [[nodiscard]] Write<Layout> operator[](std::size_t index) const noexcept {
    const Item& item = items_[index];
    if constexpr (Layout::kFixedSize) {
      return item;
    } else {
      const char* const key = bytes_.data() + item.start;
      return {{{key, item.key_bytes}, {key + item.key_bytes, item.value_bytes}}, item.erase};
    }
  }

  /// In the order given. `scratch` holds the result unless the list itself can.
  [[nodiscard]] std::span<const Write<Layout>> view(std::vector<Write<Layout>>& scratch) const {
    if constexpr (Layout::kFixedSize) {
      return items_;
    } else {
      reporting_memory("batch", [&] { scratch.resize(size()); });
      for (std::size_t index = 0; index < size(); ++index) scratch[index] = (*this)[index];
      return scratch;
    }
  }

 private:
  struct Span {
    std::size_t start;
    std::uint32_t value_bytes;
    std::uint16_t key_bytes;
    bool erase;
  };
  using Item = std::conditional_t<Layout::kFixedSize, Write<Layout>, Span>;

  std::vector<Item> items_;
  std::string bytes_;
};

}  // namespace pmtree::detail
