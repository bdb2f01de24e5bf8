// The order of a node's slots by key: the permutation array, with sentinels over it.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "pmtree/detail/data/layout.hpp"
#include "pmtree/detail/data/slot_intent.hpp"

namespace pmtree::detail {

struct SlotOrder {
  static constexpr unsigned kStride = 8;

  /// Sentinel i is the sort word of the key at position 8 * (i + 1), so that a seek compares at most a few whole keys.
  std::array<std::uint64_t, kSlots / kStride - 1> sentinels;
  std::array<std::uint8_t, kSlots> slots;
};

/// Sorts up to 64 distinct numbers below 2^31 by counting, for each, those less than it. That has no branch to
/// mispredict, and at this size beats any comparison sort. `numbers` must be padded to 64 with anything.
void rank_sort(const std::array<std::int32_t, kSlots>& numbers, unsigned count,
               std::array<std::int32_t, kSlots>& sorted) noexcept;

/// Orders the slots in `bitmap`, given each one's record.
template <NodeLayout Layout>
void sort_slots(const std::array<typename Layout::Record, kSlots>& records, std::uint64_t bitmap,
                SlotOrder& order) noexcept {
  order.sentinels.fill(UINT64_MAX);
  if (bitmap == 0) return;
  const auto for_each_slot = [&](const auto& visit) {
    for (std::uint64_t rest = bitmap; rest != 0; rest &= rest - 1) visit(lowest_bit(rest));
  };
  const typename Layout::Key any = records[lowest_bit(bitmap)].key;
  std::size_t skipped = SIZE_MAX;
  for_each_slot([&](unsigned slot) { skipped = std::min(skipped, Layout::skippable(any, records[slot].key)); });

  std::array<std::uint64_t, kSlots> words;
  std::uint64_t least = UINT64_MAX;
  std::uint64_t most = 0;
  for_each_slot([&](unsigned slot) {
    words[slot] = Layout::sort_word(records[slot].key, skipped);
    least = std::min(least, words[slot]);
    most = std::max(most, words[slot]);
  });

  // The leading 25 bits in which the keys differ, and then the slot.
  const int shift = std::max(0, 39 - std::countl_zero(most - least));
  std::array<std::int32_t, kSlots> numbers = {};
  std::array<std::int32_t, kSlots> sorted;
  unsigned count = 0;
  for_each_slot(
      [&](unsigned slot) { numbers[count++] = static_cast<std::int32_t>((words[slot] - least) >> shift << 6 | slot); });
  rank_sort(numbers, count, sorted);

  for (unsigned at = 0; at < count; ++at) order.slots[at] = sorted[at] & 63;
  for (unsigned first = 0, end = 1; end < count; first = end++) {
    while (end < count && sorted[end] >> 6 == sorted[first] >> 6) ++end;
    if (end - first == 1) continue;
    std::sort(order.slots.data() + first, order.slots.data() + end,
              [&](unsigned a, unsigned b) { return records[a].key < records[b].key; });
  }
  for (unsigned at = SlotOrder::kStride; at < count; at += SlotOrder::kStride) {
    order.sentinels[at / SlotOrder::kStride - 1] = words[order.slots[at]];
  }
}

/// The order of a node that is sorted. It has no sentinels.
inline void order_as_stored(std::uint64_t bitmap, SlotOrder& order) noexcept {
  for (std::size_t at = 0; bitmap != 0; bitmap &= bitmap - 1)
    order.slots[at++] = static_cast<std::uint8_t>(lowest_bit(bitmap));
}

/// How many of the `count` keys are less than `key` (or, with `or_equal`, at most `key`). `key_at(slot)` gives each.
template <NodeLayout Layout, class KeyAt>
[[nodiscard]] unsigned count_before(const SlotOrder& order, unsigned count, typename Layout::Key key, bool or_equal,
                                    const KeyAt& key_at) noexcept {
  if (count == 0) return 0;
  const auto first = key_at(order.slots[0]);
  const std::size_t skipped = Layout::skippable(first, key_at(order.slots[count - 1]));
  if (Layout::skippable(first, key) < skipped) return key < first ? 0 : count;
  const std::uint64_t word = Layout::sort_word(key, skipped);
  unsigned position = 0;
  for (const std::uint64_t sentinel : order.sentinels) position += sentinel < word ? SlotOrder::kStride : 0;
  for (; position < count; ++position) {
    const auto other = key_at(order.slots[position]);
    if (or_equal ? key < other : key <= other) break;
  }
  return position;
}

}  // namespace pmtree::detail
