// Where a bulk merge cuts a run of records into nodes. They are full, and none crosses a page, so each costs one read.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <span>

#include "pmtree/detail/data/packed_layout.hpp"
#include "pmtree/detail/data/word_layout.hpp"
#include "pmtree/detail/tree/next_cut.hpp"

namespace pmtree::detail {

struct PageCut {
  std::size_t count;  ///< Of the records that the next node takes.
  std::size_t block_bytes;
  std::size_t prefix_bytes = 0;
};

/// What the records add to a node's size.
template <NodeLayout Layout>
[[nodiscard]] std::size_t record_bytes(std::span<const typename Layout::Record> records) noexcept {
  return Layout::written_for({}, records) - Layout::written_for({}, {});
}

[[nodiscard]] inline PageCut page_cut(std::uint64_t /*anchor*/, std::span<const WordLayout::Record> records,
                                      std::size_t /*bytes*/) noexcept {
  const std::size_t nodes = (records.size() + kTightFill - 1) / kTightFill;
  return {next_cut<WordLayout>(records, nodes > 2, false), sizeof(WordLayout::Node)};
}

/// `bytes` is the `record_bytes` of them all.
[[nodiscard]] inline PageCut page_cut(std::string_view anchor, std::span<const PackedLayout::Record> records,
                                      std::size_t bytes) noexcept {
  const std::size_t header = PackedLayout::written_for(anchor, {});
  const auto block_for = [](std::size_t used) {
    return used <= kPageBytes ? std::max(std::bit_ceil(used), kLeastNodeBytes) : used;
  };
  if (records.empty()) return {0, block_for(header)};

  // The largest block that the slots could nearly fill. One with a very long anchor cannot keep to a page.
  const std::size_t all_slots = header + bytes * kSlots / records.size();
  const std::size_t room =
      header > kPageBytes / 4
          ? kPageBytes
          : std::clamp(std::bit_floor(all_slots + all_slots / 8), 2 * kLeastNodeBytes, kPageBytes) - header;
  // The last two nodes share what is left, so that neither is nearly empty.
  const bool is_last = bytes <= room && records.size() <= kSlots;
  const bool shares = !is_last && bytes <= room + room / 2 && records.size() <= kSlots + kSlots / 2;
  const std::size_t most = std::min<std::size_t>(shares ? (records.size() + 1) / 2 : records.size(), kSlots);
  std::size_t count = 0;
  for (std::size_t used = 0; count < most && (used += PackedLayout::stored_bytes(records[count], 0)) <= room;) {
    ++count;
  }
  // A shorter anchor for the next node keeps the ART shallow, and is worth a few records.
  const auto separator = [&](std::size_t cut) {
    return PackedLayout::separator_bytes(records[cut - 1].key, records[cut].key);
  };
  for (std::size_t cut = count, least = count - count / 8; count < records.size() && cut-- > least;) {
    if (separator(cut) < separator(count)) count = cut;
  }
  return {count, block_for(header + record_bytes<PackedLayout>(records.first(count)))};
}

}  // namespace pmtree::detail
