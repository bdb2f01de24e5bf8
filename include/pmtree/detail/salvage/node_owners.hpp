#pragma once

#include <map>
#include <vector>

#include "pmtree/detail/salvage/damaged_store.hpp"

namespace pmtree::detail {

/// Which tree each node of a damaged store belongs to. It knows the nodes that the chunk tables hold to be allocated.
class NodeOwners {
 public:
  /// Starts from what each node says of itself.
  explicit NodeOwners(DamagedStore& source);

  /// Gives the ordered tree at `root` the nodes on its list. One flipped bit can make a node name another tree, and
  /// links that lead both ways are better evidence.
  void claim_list(Ref root);

  /// Whether the node is known, and is not of the tree at `root`.
  [[nodiscard]] bool is_foreign(Ref node, Ref root) const;
  /// The nodes of which nothing tells are under null.
  [[nodiscard]] std::map<Ref, std::vector<Ref>> by_root() const;

 private:
  struct Node {
    Ref prev;
    Ref next;
    Ref root;
  };

  DamagedStore& source_;
  std::map<Ref, Node> nodes_;
};

}  // namespace pmtree::detail
