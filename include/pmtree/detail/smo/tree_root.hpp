#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {

/// Tells the search layer of one structural change. `sequence` commits it, as a step of that change's atomic update.
struct SmoEntry {
  static constexpr Ref kDropped = 1;  ///< On a node: it has been unlinked. Without: it has been linked.
  static constexpr Ref kList = 2;     ///< On the first: it is a block that holds a count and then that many nodes.
  static constexpr std::size_t kMostListed = 8000;  ///< So that freeing them all fits the store's reserve.

  Word sequence;
  std::array<Ref, 3> nodes;  ///< Null where unused.
};

inline constexpr std::size_t kSmoLanes = 32;
inline constexpr std::size_t kSmoLaneEntries = 128;

/// An index's part of the store's root. Only atomic updates change its words.
struct TreeRoot {
  Word head;  ///< The first data node. Belongs to that node's lock.
  Word art;
  std::array<Word, 6> unused;
  Word replayed;  ///< The entries up to this number are in the ART, and their places free.
  std::array<Word, 503> unused_too;
  std::array<std::array<SmoEntry, kSmoLaneEntries>, kSmoLanes> logs;
};
static_assert(sizeof(SmoEntry) == 32 && sizeof(TreeRoot) == 132 << 10 && sizeof(TreeRoot) <= Storage::kClientRootBytes);

inline constexpr Ref kArtRoot = Storage::kClientRoot + offsetof(TreeRoot, art);

[[nodiscard]] inline TreeRoot& tree_root(const Storage& storage) noexcept {
  return storage.at<TreeRoot>(Storage::kClientRoot);
}

}  // namespace pmtree::detail
