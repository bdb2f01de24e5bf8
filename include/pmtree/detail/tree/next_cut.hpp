// Where a run of records is cut into nodes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "pmtree/detail/data/layout.hpp"
#include "pmtree/detail/data/slot_intent.hpp"

namespace pmtree::detail {

/// How full new nodes are made. A run that is only being extended will see no more inserts, and is packed tightly.
inline constexpr std::size_t kLooseFill = 48;
inline constexpr std::size_t kTightFill = 58;
/// How far a cut may move to find a shorter anchor, which keeps the ART shallow.
inline constexpr std::size_t kCutSlack = 6;

/// How many of the remaining `records` the next node takes.
template <NodeLayout Layout>
[[nodiscard]] std::size_t next_cut(std::span<const typename Layout::Record> records, bool appending, bool prepending) {
  const std::size_t count = records.size();
  if (count <= kTightFill) return count;
  std::size_t ideal = count / ((count + kLooseFill - 1) / kLooseFill);
  if (appending) ideal = kTightFill;
  if (prepending) ideal = (count - 1) % kTightFill + 1;
  const auto cost = [&](std::size_t cut) {
    const std::size_t distance = cut > ideal ? cut - ideal : ideal - cut;
    return Layout::separator_bytes(records[cut - 1].key, records[cut].key) * kSlots + distance;
  };
  std::size_t best = ideal;
  std::size_t least = cost(ideal);
  // A node that was born full would at once be split again.
  const std::size_t end = std::min({ideal + kCutSlack + 1, count, std::size_t{kSlots}});
  for (std::size_t cut = ideal > kCutSlack ? ideal - kCutSlack : 1; cut < end; ++cut) {
    const std::size_t own = cost(cut);
    best = own < least ? cut : best;
    least = std::min(least, own);
  }
  return best;
}

}  // namespace pmtree::detail
