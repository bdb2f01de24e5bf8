#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "pmtree/detail/storage/format.hpp"
#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {

/// The time between two replays, counted from 1.
using Round = std::uint64_t;

/// Tells the search layer of one structural change. `round` commits it, as a step of that change's atomic update.
struct SmoEntry {
  using Stamp = GuardedWord<bit(48) - 1>;

  static constexpr Ref kDropped = 1;  ///< On a node: it has been unlinked. Without: it has been linked.
  static constexpr Ref kList = 2;     ///< On the first: it is a block that holds a count and then that many nodes.
  static constexpr std::size_t kMostListed = 8000;  ///< So that freeing them all fits the store's reserve.

  Stamp round;
  std::array<Ref, 3> nodes;  ///< Null where unused.
};

inline constexpr std::size_t kSmoLaneEntries = 128;
using SmoLane = std::array<SmoEntry, kSmoLaneEntries>;

/// The trees' part of the store's root. Only atomic updates change its words, but for `counts_from`.
struct TreeRoot {
  IndexRoot built_in;
  SmoEntry::Stamp replayed;  ///< The SMO entries up to this round are in the ARTs, and their places free.
  SmoEntry::Stamp indexed;   ///< Those up to this one are in the ARTs too, but may have blocks yet to free.
  std::array<Word, 6> unused;
  IndexRoot catalogue;  ///< All zero until the first index is listed in it.
  Word dropped;         ///< The first of the roots that have been dropped and are still to be freed.
  Word counts_from;     ///< The generation that followed the last crash. Counts of entries from before it are void.
  LaneLinks log_groups;
  std::array<Word, 358> unused_too;
  std::array<SmoLane, kLanes> logs;
};
static_assert(sizeof(SmoEntry) == 32 && sizeof(TreeRoot) == 132 << 10 && sizeof(TreeRoot) <= Storage::kClientRootBytes);

static_assert(offsetof(TreeRoot, replayed) == 64 &&
              Storage::kClientRoot + offsetof(TreeRoot, catalogue) == kCatalogueRoot);

/// The word from which the ART of the index at `root` hangs.
[[nodiscard]] constexpr Ref art_word(Ref root) noexcept { return root + offsetof(IndexRoot, art); }

[[nodiscard]] inline TreeRoot& tree_root(const Storage& storage) noexcept {
  return storage.at<TreeRoot>(Storage::kClientRoot);
}

}  // namespace pmtree::detail
