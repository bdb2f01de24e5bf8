// The order of a node's slots by key: the permutation array, with sentinels over it.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <span>

#include "pmtree/detail/data/layout.hpp"
#include "pmtree/detail/data/slot_intent.hpp"

namespace pmtree::detail {

struct SlotOrder {
  static constexpr unsigned kStride = 8;

  /// Sentinel i is the sort word of the key at position 8 * (i + 1). A seek learns from them which few records to read.
  std::array<std::uint64_t, kSlots / kStride - 1> sentinels;
  std::array<std::uint8_t, kSlots> slots;
};

/// Sorts up to 64 distinct numbers below 2^31 by counting, for each, those less than it. That has no branch to
/// mispredict, and at this size beats any comparison sort. `numbers` must be padded to 64 with anything.
void rank_sort(const std::array<std::int32_t, kSlots>& numbers, unsigned count,
               std::array<std::int32_t, kSlots>& sorted) noexcept;

/// Orders the slots in `bitmap`. `key_of(slot)` gives each one's key.
template <NodeLayout Layout, std::invocable<unsigned> KeyOf>
void sort_slots(const KeyOf& key_of, std::uint64_t bitmap, SlotOrder& order) {
  if (bitmap == 0) return;
  std::array<std::int32_t, kSlots> numbers = {};
  std::array<std::uint64_t, kSlots> words;
  unsigned count = 0;
  std::uint64_t least = 0;
  std::uint64_t most = 0;
  const auto read_words = [&](std::size_t skipped) {
    count = 0;
    least = UINT64_MAX;
    most = 0;
    for (std::uint64_t rest = bitmap; rest != 0; rest &= rest - 1, ++count) {
      const std::uint64_t word = Layout::sort_word(key_of(lowest_bit(rest)), skipped);
      numbers[count] = static_cast<std::int32_t>(lowest_bit(rest));
      words[count] = word;
      least = std::min(least, word);
      most = std::max(most, word);
    }
  };
  read_words(0);
  // A node has a prefix as a rule, and then the keys' first words tell them apart.
  if (!Layout::kFixedSize && (most - least) >> 24 == 0) {
    const auto first = key_of(lowest_bit(bitmap));
    std::size_t skipped = SIZE_MAX;
    for (std::uint64_t rest = bitmap; rest != 0; rest &= rest - 1)
      skipped = std::min(skipped, Layout::skippable(first, key_of(lowest_bit(rest))));
    read_words(skipped);
  }

  // The leading 25 bits in which the keys differ, and then the slot.
  const int shift = std::max(0, 39 - std::countl_zero(most - least));
  for (unsigned at = 0; at < count; ++at) numbers[at] |= static_cast<std::int32_t>((words[at] - least) >> shift << 6);
  std::array<std::int32_t, kSlots> sorted = {};
  rank_sort(numbers, count, sorted);

  // Over all 64, which takes a few vector instructions and no branch.
  for (unsigned at = 0; at < kSlots; ++at) order.slots[at] = sorted[at] & 63;
  unsigned ties = 0;
  for (unsigned at = 1; at < count; ++at) ties += sorted[at] >> 6 == sorted[at - 1] >> 6 ? 1 : 0;
  if (ties == 0) return;
  for (unsigned first = 0, end = 1; end < count; first = end++) {
    while (end < count && sorted[end] >> 6 == sorted[first] >> 6) ++end;
    if (end - first == 1) continue;
    std::sort(order.slots.data() + first, order.slots.data() + end,
              [&](unsigned a, unsigned b) { return key_of(a) < key_of(b); });
  }
}

template <NodeLayout Layout>
void sort_slots(const std::array<typename Layout::Record, kSlots>& records, std::uint64_t bitmap, SlotOrder& order) {
  sort_slots<Layout>([&](unsigned slot) { return records[slot].key; }, bitmap, order);
}

/// `word_at(slot)` gives the sort word of each of the `count` keys.
template <class WordAt>
void set_sentinels(SlotOrder& order, unsigned count, const WordAt& word_at) {
  order.sentinels.fill(UINT64_MAX);
  for (unsigned at = SlotOrder::kStride; at < count; at += SlotOrder::kStride) {
    order.sentinels[at / SlotOrder::kStride - 1] = word_at(order.slots[at]);
  }
}

/// The order of a node that is sorted. It has no sentinels.
inline void order_as_stored(std::uint64_t bitmap, SlotOrder& order) noexcept {
  for (std::size_t at = 0; bitmap != 0; bitmap &= bitmap - 1)
    order.slots[at++] = static_cast<std::uint8_t>(lowest_bit(bitmap));
}

/// Some positions in an order, from `first` up to `end`.
struct Positions {
  unsigned first;
  unsigned end;
};

/// Of `count` keys, those before the result are less than any key with this sort word, and those after it greater.
[[nodiscard]] inline Positions undecided(const SlotOrder& order, unsigned count, std::uint64_t word) noexcept {
  Positions positions = {0, SlotOrder::kStride};
  for (const std::uint64_t sentinel : order.sentinels) {
    positions.first += sentinel < word ? SlotOrder::kStride : 0;
    positions.end += sentinel <= word ? SlotOrder::kStride : 0;
  }
  return {positions.first, std::min(positions.end, count)};
}

}  // namespace pmtree::detail
