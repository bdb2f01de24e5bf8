#pragma once

#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

/// The node at `ref`, whatever `ref` is, once it is certain that its header and anchor can be read.
template <NodeLayout Layout>
[[nodiscard]] const typename Layout::Node& sound_node(const Storage& storage, Ref ref) {
  const std::size_t bytes = storage.block_bytes(ref, Layer::data);
  if (bytes == 0 || !Layout::anchor_is_sound(storage.at<typename Layout::Node>(ref), bytes)) {
    storage.fail_at(ref, "a data node is damaged");
  }
  return storage.at<typename Layout::Node>(ref);
}

/// Verifies every invariant of the tree. It takes no node's lock and trusts no pointer or length. Writers are paused.
template <NodeLayout Layout>
[[nodiscard]] CheckReport audit_tree(Tree<Layout>& tree);

}  // namespace pmtree::detail
