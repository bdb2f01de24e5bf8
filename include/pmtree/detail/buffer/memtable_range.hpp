// How a memtable's ranges lie in its arena.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>

#include "pmtree/detail/buffer/memtable.hpp"

namespace pmtree::detail {

[[nodiscard]] constexpr std::uint8_t print_of(std::uint32_t hash) noexcept {
  return static_cast<std::uint8_t>(hash >> 24);
}

/// A superseded write that someone can still see. It never changes.
struct Memtable::Kept {
  const Kept* older;
  Sequence sequence;
  std::uint32_t place;
  bool erase;
};

/// A byte of each entry's hash follows, and then the entries. Its bounds are keys in the log.
struct alignas(kLineBytes) Memtable::Range : Fences::Range {
  /// What only a rearrangement changes.
  struct Shape {
    const char* high;  // Null in the last range.
    std::uint16_t high_bytes;
    std::uint16_t skipped;  // Bytes of each key before its sort word.

    [[nodiscard]] std::optional<std::string_view> high_key() const noexcept {
      return high != nullptr ? std::optional(std::string_view(high, high_bytes)) : std::nullopt;
    }
  };

  std::atomic<std::uint32_t> size = 0;
  std::atomic<std::uint32_t> sorted = 0;  // So many entries at the front ascend strictly.
  std::atomic<Sequence> rearranged = 0;   // During which write.
  Shape shape = {};
  std::atomic<KeptList*> kept = nullptr;  // The list behind each entry, if the range has ever had one.

  // How its last two splits went, for LodgeTree's hotness-aware multiple split. Time is counted in writes.
  std::uint32_t interval = 0;
  unsigned ways = 2;
};

}  // namespace pmtree::detail
