#include "pmtree/detail/tree/locked_run.hpp"

#include <utility>

#include "pmtree/detail/storage/pool_set.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
void LockedRun<Layout>::take_lock(Ref ref) {
  while (!tree_.storage().try_lock(ref, tree_.node_at(ref).lock, tree_.await_version(ref))) {
  }
  versions_.push_back(tree_.node_at(ref).lock.peek());
}

template <NodeLayout Layout>
void LockedRun<Layout>::lock(Ref ref) {
  PMTREE_ASSERT(self_.is_pinned(), "a node is locked only under a pin");
  if (held_.size() == held_.capacity()) held_.reserve(2 * held_.size() + 4);
  versions_.reserve(held_.capacity());
  if (role_ == Role::sole_writer) {
    (void)tree_.await_version(ref);
    tree_.storage().pools().touch(ref);
  } else {
    take_lock(ref);
  }
  held_.push_back(ref);
  tree_.storage().persistence().reached(Moment::locked);
}

template <NodeLayout Layout>
void LockedRun<Layout>::take_deferred_locks() {
  while (versions_.size() < held_.size()) take_lock(held_[versions_.size()]);
}

template <NodeLayout Layout>
void LockedRun<Layout>::unlock_all() noexcept {
  while (!held_.empty()) unlock_last();
}

template <NodeLayout Layout>
void LockedRun<Layout>::unlock_last() noexcept {
  if (held_.size() == versions_.size()) {
    tree_.storage().template at<Node>(held_.back()).lock.unlock(versions_.back());
    versions_.pop_back();
  }
  held_.pop_back();
}

/// The search waits for no lock, and never leads to one that is out of order.
template <NodeLayout Layout>
Ref LockedRun<Layout>::lock_covering(Key key, bool with_left) {
  const std::size_t held_before = held_.size();
  const Ref last = this->last();
  bool tried = false;
  for (Backoff backoff;; backoff.wait()) {
    const Ref ref = tree_.locate(self_, key);
    // Only a rival can make a search fail in a sound list, and a sole writer has none.
    if (std::exchange(tried, true) && role_ == Role::sole_writer)
      tree_.storage().fail_at(ref, "the list of data nodes is broken");
    if (last != 0 && Layout::anchor(tree_.node_at(ref)) <= Layout::anchor(tree_.node_at(last))) continue;
    const Node& node = tree_.node_at(ref);
    // An edit in place needs only a few of the node's lines.
    if (!with_left) {
      Layout::prefetch_header(node, typename Layout::LookupKey(key));
    } else {
      prefetch_whole(node);
    }
    const Ref left = node.prev.load();
    if (with_left && left != 0 && left != last) {
      if (last != 0 && Layout::anchor(tree_.node_at(left)) <= Layout::anchor(tree_.node_at(last))) continue;
      lock(left);
    }
    if (!with_left || left == 0 || tree_.node_at(left).next.load() == ref) {
      lock(ref);
      if (Layout::covers(tree_.storage(), node, key) && (!with_left || holds_left_of(ref))) return ref;
    }
    while (held_.size() > held_before) unlock_last();
  }
}

template <NodeLayout Layout>
bool LockedRun<Layout>::holds_left_of(Ref ref) const {
  const Ref left = tree_.node_at(ref).prev.load();
  return left == 0 || (held_.size() > 1 && held_[held_.size() - 2] == left);
}

}  // namespace pmtree::detail
