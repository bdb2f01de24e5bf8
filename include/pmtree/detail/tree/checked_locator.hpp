// Finds data nodes in a tree that may be damaged.
#pragma once

#include <string_view>
#include <unordered_set>

#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

/// While one exists, the tree's writers find their nodes through it. It reads only the search path, the node and its
/// neighbours. No other thread may be writing to the tree, nor the updater be running during a call: a node that it had
/// just freed would look like damage.
template <NodeLayout Layout>
class CheckedLocator {
 public:
  explicit CheckedLocator(Tree<Layout>& tree);
  CheckedLocator(const CheckedLocator&) = delete;
  CheckedLocator& operator=(const CheckedLocator&) = delete;
  ~CheckedLocator();

  /// The node that covers `key`, once all that a change to it could touch is known to be sound. Throws `corrupt`.
  [[nodiscard]] Ref locate(typename Layout::Key key);

 private:
  using Node = typename Layout::Node;

  [[nodiscard]] Ref search(std::string_view key) const;
  /// The node after the live one at `ref`, or null, if the two agree with each other.
  [[nodiscard]] Ref successor(Ref ref) const;
  void require_sound_records(Ref ref);
  [[nodiscard]] const Node& sound(Ref ref) const;

  Tree<Layout>& tree_;
  const Storage& storage_;
  std::unordered_set<Ref> trusted_;
};

}  // namespace pmtree::detail
