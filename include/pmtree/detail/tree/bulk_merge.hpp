// How a drain or a bulk load changes the trees on a disk. It merges its writes with runs of neighbouring nodes, cuts
// each run anew into full nodes of one page, and writes those in key order. The same atomic update frees the old nodes
// and changes the ART.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/tree/tree_writes.hpp"

namespace pmtree::detail {

class AtomicUpdate;

enum class MergeOf : std::uint8_t {
  /// A disk charges for every page that is dirtied, so the old nodes are not even marked dead. A reader who reaches one
  /// sees the tree as it was before. That is sound only because the writes stay in their memtables until the merge has
  /// returned, and a reader looks there before it starts its search.
  buffered_writes,
  /// Readers see them only once they are durable, and then in the tree alone.
  new_writes,
};

struct Merged {
  std::span<AnyTreeWrites> parts_left;  ///< The first may have been shortened.
  std::size_t old_nodes;                ///< How many were replaced.
};

/// For a sole writer. Applies the first of the writes, as far as they reach about `most_nodes` nodes.
/// - `lengthen` is called whenever they run out. It may add to the last part, moving it if need be, and says how many.
/// - `before_commit` learns whether all are taken, once they have been read. It may add to the atomic update.
///
/// If either throws, nothing has changed.
[[nodiscard]] Merged merge_first(Forest& forest, Participant& self, std::span<AnyTreeWrites> parts,
                                 std::size_t most_nodes, MergeOf what, FunctionRef<std::size_t()> lengthen,
                                 FunctionRef<void(AtomicUpdate&, bool)> before_commit);

}  // namespace pmtree::detail
