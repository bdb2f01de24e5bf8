// The order of a node's slots by key: the permutation array, with sentinels over it.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "pmtree/detail/data/layout.hpp"
#include "pmtree/detail/data/slot_intent.hpp"

namespace pmtree::detail {

struct SlotOrder {
  static constexpr unsigned kStride = 8;

  /// Sentinel i is the sort word of the key at position 8 * (i + 1). A seek learns from them which few records to read.
  std::array<std::uint64_t, kSlots / kStride - 1> sentinels;
  std::array<std::uint8_t, kSlots> slots;
};

/// The sort words of some slots' keys.
struct SlotWords {
  SlotWords() noexcept { std::memset(&by_slot, 0, unbounded(sizeof by_slot)); }

  template <std::invocable<unsigned> WordAt>
  void read(std::uint64_t slots, const WordAt& word_at) {
    bitmap = slots;
    std::uint64_t low = UINT64_MAX;  // Members would be loaded again after each store of a word.
    std::uint64_t high = 0;
    for (; slots != 0; slots &= slots - 1) {
      const std::uint64_t word = by_slot[lowest_bit(slots)] = word_at(lowest_bit(slots));
      low = std::min(low, word);
      high = std::max(high, word);
    }
    least = low;
    span = high - low;
  }

  std::uint64_t bitmap = 0;
  std::uint64_t least = 0;
  std::uint64_t span = 0;  ///< From the least to the greatest.
  std::array<std::uint64_t, kSlots> by_slot;
};

/// Orders the slots by the leading 25 bits in which their words differ, and returns whether any two tie in those.
[[nodiscard]] bool sort_roughly(const SlotWords& words, SlotOrder& order) noexcept;

/// Orders the slots in `bitmap`. `key_of(slot)` gives each one's key.
template <NodeLayout Layout, std::invocable<unsigned> KeyOf>
void sort_slots(const KeyOf& key_of, std::uint64_t bitmap, SlotOrder& order) {
  if (bitmap == 0) return;
  SlotWords words;
  const auto read_words = [&](std::size_t skipped) {
    words.read(bitmap, [&](unsigned slot) { return Layout::sort_word(key_of(slot), skipped); });
  };
  read_words(0);
  // A node has a prefix as a rule, and then the keys' first words tell them apart.
  if (!Layout::kFixedSize && words.span >> 24 == 0) {
    const auto first = key_of(lowest_bit(bitmap));
    std::size_t skipped = SIZE_MAX;
    for (std::uint64_t rest = bitmap; rest != 0; rest &= rest - 1)
      skipped = std::min(skipped, Layout::skippable(first, key_of(lowest_bit(rest))));
    read_words(skipped);
  }
  if (!sort_roughly(words, order)) return;

  // An insertion sort, since only those that tie can be out of place.
  const auto precedes = [&](unsigned a, unsigned b) {
    return words.by_slot[a] <= words.by_slot[b] && (words.by_slot[a] != words.by_slot[b] || key_of(a) < key_of(b));
  };
  for (unsigned at = 1, count = count_bits(bitmap); at < count; ++at) {
    for (unsigned to = at; to != 0 && precedes(order.slots[to], order.slots[to - 1]); --to)
      std::swap(order.slots[to], order.slots[to - 1]);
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
