#pragma once

#include <memory_resource>
#include <vector>

#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

/// The data nodes that one restructuring holds. They are locked in key order, so no two runs wait for each other. A
/// sole writer has no rival: it holds its nodes by right, and puts off locking them until it stores. The caller is
/// pinned.
template <NodeLayout Layout>
class LockedRun {
 public:
  using Key = typename Layout::Key;
  using Node = typename Layout::Node;

  LockedRun(Tree<Layout>& tree, Participant& self, Role role, std::pmr::memory_resource* scratch) noexcept
      : tree_(tree), self_(self), role_(role), held_(scratch), versions_(scratch) {}
  LockedRun(const LockedRun&) = delete;
  LockedRun& operator=(const LockedRun&) = delete;
  ~LockedRun() { unlock_all(); }

  /// The node follows every one that is held.
  void lock(Ref ref);
  /// `key` lies beyond every node held. `with_left` adds the left neighbour, which owns the link to the node.
  [[nodiscard]] Ref lock_covering(Key key, bool with_left);
  void take_deferred_locks();

  /// Starts to fetch all of the node, and the neighbour that a split would change.
  void prefetch_whole(const Node& node) const noexcept {
    prefetch(&node, Layout::kScanBytes);
    if (const Ref right = node.next.load(); right > DataNode::kDead)
      prefetch(&tree_.storage().template at<Node>(right));
  }

  /// The node locked last, or null.
  [[nodiscard]] Ref last() const noexcept { return held_.empty() ? 0 : held_.back(); }
  /// For the node locked last. The head's own lock serves as its left neighbour's.
  [[nodiscard]] bool holds_left_of(Ref ref) const;

  void unlock_last() noexcept;
  void unlock_all() noexcept;

 private:
  void take_lock(Ref ref);

  Tree<Layout>& tree_;
  Participant& self_;
  const Role role_;
  std::pmr::vector<Ref> held_;
  std::pmr::vector<Version> versions_;  // Of those that are really locked. A lock's line is slow to read once flushed.
};

}  // namespace pmtree::detail
