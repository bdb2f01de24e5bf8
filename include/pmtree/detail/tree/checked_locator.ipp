#include "pmtree/detail/tree/checked_locator.hpp"

#include <optional>

#include "pmtree/detail/data/node_validator.hpp"
#include "pmtree/detail/search/art_checksum.hpp"
#include "pmtree/detail/search/art_image.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
CheckedLocator<Layout>::CheckedLocator(Tree<Layout>& tree) : tree_(tree), storage_(tree.storage()) {
  tree.locate_with(this);
}

template <NodeLayout Layout>
CheckedLocator<Layout>::~CheckedLocator() {
  tree_.locate_with(nullptr);
}

template <NodeLayout Layout>
auto CheckedLocator<Layout>::sound(Ref ref) const -> const Node& {
  static_cast<void>(sound_node<Layout>(storage_, ref, tree_.owner()));
  return tree_.node_at(ref);
}

template <NodeLayout Layout>
Ref CheckedLocator<Layout>::locate(typename Layout::Key key) {
  Ref ref = search(typename Layout::LookupKey(key).bytes());
  for (std::unordered_set<Ref> dead; sound(ref).dead(); ref = tree_.node_at(ref).prev.load()) {
    if (!dead.insert(ref).second) storage_.fail_at(ref, "unlinked data nodes form a ring");
  }
  if (Layout::anchor(tree_.node_at(ref)) > key)
    storage_.fail_at(ref, "the search layer does not agree with the data layer");
  Ref right = successor(ref);
  for (; right != 0 && Layout::anchor(tree_.node_at(right)) <= key; right = successor(ref)) ref = right;

  const Ref left = tree_.node_at(ref).prev.load();
  if ((left != 0 ? successor(left) : tree_.index_root().head.load()) != ref) {
    storage_.fail_at(ref, "the list of data nodes is broken");
  }
  for (const Ref touched : {left, ref, right}) {
    if (touched != 0) require_sound_records(touched);
  }
  return ref;
}

template <NodeLayout Layout>
Ref CheckedLocator<Layout>::search(std::string_view key) const {
  std::size_t visited = 0;
  return tree_.art().floor_around_damage(key, [&](Ref tagged) {
    // A search goes down at most two paths, and each node on one spells a byte.
    if (++visited > 2 * (kMaxKeyBytes + 1)) storage_.fail_at(untagged(tagged), "search nodes form a ring");
    return is_sound_art_node(storage_, tagged) && is_trusted_art_node(storage_, tagged);
  });
}

template <NodeLayout Layout>
Ref CheckedLocator<Layout>::successor(Ref ref) const {
  const Node& node = sound(ref);
  const Ref next = node.next.load();
  const Node* const after = next != 0 ? &sound(next) : nullptr;
  if ((after != nullptr && (after->prev.load() != ref || Layout::anchor(*after) <= Layout::anchor(node))) ||
      node.high.load() != Layout::bound(node, after)) {
    storage_.fail_at(ref, "the list of data nodes is broken");
  }
  return next;
}

template <NodeLayout Layout>
void CheckedLocator<Layout>::require_sound_records(Ref ref) {
  const Ref next = successor(ref);
  const Node& node = tree_.node_at(ref);
  const Version version = node.lock.peek();
  // Nobody would ever release it.
  if (version.locked() && !version.abandoned(storage_.generation()))
    storage_.fail_at(ref, "a data node's lock is damaged");
  if (trusted_.contains(ref)) return;

  StrictInspector inspector(storage_);
  NodeValidator<Layout>(tree_.schema(), inspector)
      .validate(ref, node, slots_in_use<Layout>(node, ref, storage_.id()),
                next != 0 ? std::optional(Layout::anchor(tree_.node_at(next))) : std::nullopt);
  trusted_.insert(ref);
}

}  // namespace pmtree::detail
