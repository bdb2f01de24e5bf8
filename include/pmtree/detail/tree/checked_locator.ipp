#include "pmtree/detail/tree/checked_locator.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "pmtree/detail/search/art_image.hpp"
#include "pmtree/detail/smo/updater.hpp"
#include "pmtree/detail/tree/tree_audit.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
CheckedLocator<Layout>::CheckedLocator(Tree<Layout>& tree) : tree_(tree), storage_(tree.storage()) {
  tree.updater().stop();  // A node that it had just freed would look like damage.
  tree.locate_with(this);
}

template <NodeLayout Layout>
CheckedLocator<Layout>::~CheckedLocator() {
  tree_.locate_with(nullptr);
  tree_.updater().resume();
}

template <NodeLayout Layout>
Ref CheckedLocator<Layout>::locate(typename Layout::Key key) {
  Ref ref = search(typename Layout::LookupKey(key).bytes());
  for (std::unordered_set<Ref> dead; sound_node<Layout>(storage_, ref).dead(); ref = tree_.node_at(ref).prev.load()) {
    if (!dead.insert(ref).second) storage_.fail_at(ref, "unlinked data nodes form a ring");
  }
  if (Layout::anchor(tree_.node_at(ref)) > key)
    storage_.fail_at(ref, "the search layer does not agree with the data layer");
  Ref right = successor(ref);
  for (; right != 0 && Layout::anchor(tree_.node_at(right)) <= key; right = successor(ref)) ref = right;

  const Ref left = tree_.node_at(ref).prev.load();
  if ((left != 0 ? successor(left) : tree_root(storage_).head.load()) != ref) {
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
  return tree_.art().checked_floor(key, [&](Ref tagged) {
    if (!is_sound_art_node(storage_, tagged)) storage_.fail_at(untagged(tagged), "a search node is damaged");
    // A search goes down at most two paths, and each node on one spells a byte.
    if (++visited > 2 * (kMaxKeyBytes + 1)) storage_.fail_at(untagged(tagged), "search nodes form a ring");
  });
}

template <NodeLayout Layout>
Ref CheckedLocator<Layout>::successor(Ref ref) const {
  const Node& node = sound_node<Layout>(storage_, ref);
  const Ref next = node.next.load();
  const Node* const after = next != 0 ? &sound_node<Layout>(storage_, next) : nullptr;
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

  const std::uint64_t bitmap =
      version.locked() ? Tree<Layout>::settled_bitmap(node, storage_.id()) : node.bitmap.load();
  if (!Layout::slots_are_sound(node, bitmap)) storage_.fail_at(ref, "a data node's records overlap or overrun");
  std::vector<typename Layout::Key> keys;
  for (std::uint64_t rest = bitmap; rest != 0; rest &= rest - 1) {
    if constexpr (!Layout::kFixedSize) {
      if (const PackedLayout::Stored stored(node, lowest_bit(rest)); stored.overflows())
        require_sound_chain(stored.overflow());
    }
    const auto key = keys.emplace_back(Layout::record(storage_.addresses(), node, lowest_bit(rest)).key);
    // With a wrong fingerprint, a write to the key would add it a second time.
    if (key < Layout::anchor(node) || (next != 0 && key >= Layout::anchor(tree_.node_at(next))) ||
        typename Layout::LookupKey(key).fingerprint() != node.fingerprints[lowest_bit(rest)]) {
      storage_.fail_at(ref, "a key is damaged");
    }
  }
  std::sort(keys.begin(), keys.end());
  if (std::adjacent_find(keys.begin(), keys.end()) != keys.end()) storage_.fail_at(ref, "a key occurs twice");
  trusted_.insert(ref);
}

/// It ends, since each piece leaves less of the value to the next.
template <NodeLayout Layout>
void CheckedLocator<Layout>::require_sound_chain(Ref ref) const {
  for (std::optional<std::size_t> remaining; remaining != 0; ref = storage_.at<OverflowPiece>(ref).next) {
    const std::size_t bytes = storage_.block_bytes(ref, Layer::overflow);
    const OverflowPiece* const piece = bytes >= sizeof(OverflowPiece) ? &storage_.at<OverflowPiece>(ref) : nullptr;
    if (piece == nullptr || !piece_is_sound(*piece, bytes, remaining)) {
      storage_.fail_at(ref, "an overflow record is damaged");
    }
    remaining = piece->value_bytes - piece->value().size();
  }
}

}  // namespace pmtree::detail
