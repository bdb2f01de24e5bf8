#include "tree/wary_locator.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "search/art_image.hpp"
#include "smo/updater.hpp"
#include "tree/tree_audit.hpp"

namespace pmtree::detail {
namespace {

ArtImage sound_image(const Store& store, Ref tagged) {
  if (!is_sound_art_node(store, tagged)) store.fail_at(untagged(tagged), "a search node is damaged");
  return {store.at<ArtNode>(untagged(tagged)), tagged, [](const Word& word) { return word.load(); }};
}

}  // namespace

template <class Layout>
WaryLocator<Layout>::WaryLocator(Tree<Layout>& tree) : tree_(tree), store_(tree.store()) {
  tree.updater().stop();  // A node that it had just freed would look like damage.
  tree.locate_with(this);
}

template <class Layout>
WaryLocator<Layout>::~WaryLocator() {
  tree_.locate_with(nullptr);
  tree_.updater().resume();
}

template <class Layout>
Ref WaryLocator<Layout>::locate(typename Layout::Key key) {
  Ref ref = search(typename Layout::Needle(key).bytes());
  for (std::unordered_set<Ref> dead; sound_node<Layout>(store_, ref).dead(); ref = tree_.node_at(ref).prev.load()) {
    if (!dead.insert(ref).second) store_.fail_at(ref, "unlinked data nodes form a ring");
  }
  if (Layout::anchor(tree_.node_at(ref)) > key)
    store_.fail_at(ref, "the search layer does not agree with the data layer");
  Ref right = successor(ref);
  for (; right != 0 && Layout::anchor(tree_.node_at(right)) <= key; right = successor(ref)) ref = right;

  const Ref left = tree_.node_at(ref).prev.load();
  if ((left != 0 ? successor(left) : tree_root(store_).head.load()) != ref) {
    store_.fail_at(ref, "the list of data nodes is broken");
  }
  for (const Ref touched : {left, ref, right}) {
    if (touched != 0) require_sound_records(touched);
  }
  return ref;
}

/// As `Art::floor`.
template <class Layout>
Ref WaryLocator<Layout>::search(std::string_view key) const {
  Ref to_the_left = 0;
  Ref here = tree_root(store_).art.load();
  while (is_inner(here)) {
    const ArtImage image = sound_image(store_, here);
    if (const int order = key.substr(0, image.prefix.size()).compare(image.prefix); order != 0) {
      if (order < 0) here = 0;
      break;
    }
    key.remove_prefix(image.prefix.size());
    if (image.terminal != 0) to_the_left = image.terminal;
    here = 0;
    if (key.empty()) break;
    for (const auto [byte, child] : image.children()) {
      if (byte < static_cast<std::uint8_t>(key.front())) to_the_left = child;
      if (byte == static_cast<std::uint8_t>(key.front())) here = child;
    }
    key.remove_prefix(1);
  }
  if (here == 0) here = to_the_left;
  for (std::size_t depth = 0; is_inner(here); ++depth) {
    if (depth > kMaxKeyBytes) store_.fail_at(untagged(here), "search nodes form a ring");
    const ArtImage image = sound_image(store_, here);
    here = image.count != 0 ? image.children().back().ref : image.terminal;
  }
  return here;
}

template <class Layout>
Ref WaryLocator<Layout>::successor(Ref ref) const {
  const Node& node = sound_node<Layout>(store_, ref);
  const Ref next = node.next.load();
  const Node* const after = next != 0 ? &sound_node<Layout>(store_, next) : nullptr;
  if ((after != nullptr && (after->prev.load() != ref || Layout::anchor(*after) <= Layout::anchor(node))) ||
      node.high.load() != Layout::bound(node, after)) {
    store_.fail_at(ref, "the list of data nodes is broken");
  }
  return next;
}

template <class Layout>
void WaryLocator<Layout>::require_sound_records(Ref ref) {
  const Ref next = successor(ref);
  const Node& node = tree_.node_at(ref);
  const Version version = node.lock.peek();
  // Nobody would ever release it.
  if (version.locked() && !version.abandoned(store_.generation())) store_.fail_at(ref, "a data node's lock is damaged");
  if (trusted_.contains(ref)) return;

  const std::uint64_t bitmap = version.locked() ? Tree<Layout>::settled_bitmap(node, store_.id()) : node.bitmap.load();
  if (!Layout::slots_are_sound(node, bitmap)) store_.fail_at(ref, "a data node's records overlap or overrun");
  std::vector<typename Layout::Key> keys;
  for (std::uint64_t rest = bitmap; rest != 0; rest &= rest - 1) {
    if constexpr (!Layout::kFixedSize) {
      if (const PackedLayout::Stored stored(node, lowest_bit(rest)); stored.overflows())
        require_sound_chain(stored.overflow());
    }
    const auto key = keys.emplace_back(Layout::record(store_.addresses(), node, lowest_bit(rest)).key);
    // With a wrong fingerprint, a write to the key would add it a second time.
    if (key < Layout::anchor(node) || (next != 0 && key >= Layout::anchor(tree_.node_at(next))) ||
        typename Layout::Needle(key).fingerprint() != node.fingerprints[lowest_bit(rest)]) {
      store_.fail_at(ref, "a key is damaged");
    }
  }
  std::sort(keys.begin(), keys.end());
  if (std::adjacent_find(keys.begin(), keys.end()) != keys.end()) store_.fail_at(ref, "a key occurs twice");
  trusted_.insert(ref);
}

/// It ends, since each piece leaves less of the value to the next.
template <class Layout>
void WaryLocator<Layout>::require_sound_chain(Ref ref) const {
  for (std::optional<std::size_t> remaining; remaining != 0; ref = store_.at<OverflowPiece>(ref).next) {
    const std::size_t bytes = store_.block_bytes(ref, Layer::overflow);
    const OverflowPiece* const piece = bytes >= sizeof(OverflowPiece) ? &store_.at<OverflowPiece>(ref) : nullptr;
    if (piece == nullptr || !piece_is_sound(*piece, bytes, remaining)) {
      store_.fail_at(ref, "an overflow record is damaged");
    }
    remaining = piece->value_bytes - piece->value().size();
  }
}

template class WaryLocator<WordLayout>;
template class WaryLocator<PackedLayout>;

}  // namespace pmtree::detail
