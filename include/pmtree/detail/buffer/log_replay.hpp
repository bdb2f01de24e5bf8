#pragma once

#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

/// Moves whatever a crash left in the write log into the tree, and removes the log. It runs at every open, in any mode.
template <NodeLayout Layout>
void replay_write_log(Tree<Layout>& tree);

}  // namespace pmtree::detail
