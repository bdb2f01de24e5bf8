#pragma once

#include "pmtree/detail/storage/audit.hpp"
#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

/// Verifies every invariant of the tree. It takes no node's lock and trusts no pointer or length. Writers are paused,
/// and the updater has caught up and is held.
template <NodeLayout Layout>
void audit_tree(Audit& audit, Tree<Layout>& tree);

}  // namespace pmtree::detail
