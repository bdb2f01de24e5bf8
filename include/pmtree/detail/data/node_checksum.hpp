// A data node's checksum lies in its intent word, and changes only under its lock. It covers all that the lock does,
// but for the free slots and the link to the next node. The links have guards, since a drain changes them with no lock.
#pragma once

#include <cstddef>
#include <cstdint>

#include "pmtree/detail/data/layout.hpp"

namespace pmtree::detail {

/// The words of a node's header as a change is about to leave them.
struct NodeState {
  std::uint64_t bitmap;
  std::uint64_t high;
  ChecksumIntent intent;
};

/// The intent word that gives the node at `ref` a checksum. `node` may be a copy.
template <NodeLayout Layout>
[[nodiscard]] std::uint64_t checksum_word(const typename Layout::Node& node, Ref ref, NodeState state) noexcept;

/// For a node that nobody can reach yet, or whose torn write has been settled.
template <NodeLayout Layout>
void give_checksum(typename Layout::Node& node, Ref ref) noexcept {
  node.intent.store(
      checksum_word<Layout>(node, ref, {node.bitmap.load(), node.high.load(), ChecksumIntent::of(node.is_sorted())}));
}

/// Safe whatever the node's bytes are, if `room` of them can be read.
template <NodeLayout Layout>
[[nodiscard]] Checksum node_checksum(const typename Layout::Node& node, Ref ref, std::size_t room) noexcept;

}  // namespace pmtree::detail
