// Finds data nodes in a store that may be damaged, for the writes that `open` itself must make.
#pragma once

#include <string_view>
#include <unordered_set>

#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

/// While one exists, the tree's sole writer and its merges find their nodes through it, and the updater's thread is
/// stopped. It reads only the search path, the node and its neighbours. No other thread may be using the tree.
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
  void require_sound_chain(Ref ref) const;

  Tree<Layout>& tree_;
  const Storage& storage_;
  std::unordered_set<Ref> trusted_;
};

}  // namespace pmtree::detail
