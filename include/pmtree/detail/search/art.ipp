#include "pmtree/detail/search/art.hpp"

#include "pmtree/detail/concurrency/backoff.hpp"
#include "pmtree/detail/platform/bytes.hpp"

namespace pmtree::detail {
namespace {

constexpr auto kLoad = [](const Word& word) { return word.load(); };
constexpr auto kUnchecked = [](Ref /*tagged*/) noexcept {};

}  // namespace

Ref Art::floor_of_any_shape(std::uint64_t key) const noexcept { return floor(WordBytes(key).first(8)); }

std::size_t Art::floor_and_following(std::string_view key, std::span<Ref> nodes) const noexcept {
  Search search = start();
  while (is_inner(search.here)) step(search, key);
  nodes[0] = search.here;
  if ((search.parent & ArtTag::kKind) != ArtTag::kSorted) return 1;
  const ArtNode& parent = *addresses_.at<ArtNode>(untagged(search.parent));
  unsigned slot = count_at_most(parent.bytes.data(), parent.count, static_cast<std::uint8_t>(key[search.depth - 1]));
  std::size_t count = 1;
  for (; count < nodes.size() && ++slot <= parent.count; ++count) {
    nodes[count] = parent.slot(slot).load();
    if (nodes[count] == 0 || is_inner(nodes[count])) break;
  }
  return count;
}

/// The last child whose byte is less than `limit`, or else the terminal, or else null.
Ref Art::child_below(Ref tagged, unsigned limit) const noexcept {
  const ArtNode& node = *addresses_.at<ArtNode>(untagged(tagged));
  if ((tagged & ArtTag::kKind) == ArtTag::kIndexed) {
    for (unsigned byte = limit; byte-- > 0;) {
      const unsigned slot = ArtNode::slot_in(node.index_word(byte).load(), byte);
      if (const Ref child = slot != 0 ? node.slot(slot).load() : 0) return child;
    }
    return node.terminal.load();
  }
  unsigned slot = limit;
  if ((tagged & ArtTag::kKind) == ArtTag::kSorted && limit != 0) {
    slot = count_at_most(node.bytes.data(), node.count, static_cast<std::uint8_t>(limit - 1));
  }
  for (;; --slot) {
    if (const Ref child = node.slot(slot).load(); child != 0 || slot == 0) return child;
  }
}

/// Null only if the updater moved a node's last child while it was being read.
template <class Check>
Ref Art::last_under(Ref child, const Check& check) const {
  for (; is_inner(child); child = child_below(child, 256)) check(child);
  return child;
}

Ref Art::last() const noexcept {
  for (Backoff backoff;; backoff.wait()) {
    if (const Ref found = last_under(root_.load(), kUnchecked)) return found;
  }
}

/// `here`, which the first `depth` bytes lead to, has no child at `byte`.
Ref Art::floor_nearby(std::string_view key, Ref here, std::uint8_t byte, Ref parent, std::size_t depth) const noexcept {
  Ref lower = child_below(here, byte);
  if (lower == 0 && parent != 0) lower = child_below(parent, static_cast<std::uint8_t>(key[depth - 1]));
  const Ref found = last_under(lower, kUnchecked);
  return found != 0 ? found : floor_thoroughly(key);
}

Ref Art::floor_thoroughly(std::string_view key) const noexcept {
  for (Backoff backoff;; backoff.wait()) {
    if (const Ref found = last_under(last_subtree_at_most(key, kUnchecked), kUnchecked)) return found;
  }
}

Ref Art::checked_floor(std::string_view key, FunctionRef<void(Ref)> check) const {
  return last_under(last_subtree_at_most(key, check), check);
}

/// Follows the key as far as it goes, remembering the closest subtree that lies wholly to its left.
template <class Check>
Ref Art::last_subtree_at_most(std::string_view key, const Check& check) const {
  Ref to_the_left = 0;
  Ref here = root_.load();
  while (is_inner(here)) {
    check(here);
    const ArtNode& node = *addresses_.at<ArtNode>(untagged(here));
    if (const int order = key.substr(0, node.prefix_bytes).compare(node.prefix()); order != 0) {
      return order > 0 ? here : to_the_left;
    }
    key.remove_prefix(node.prefix_bytes);
    const auto byte = static_cast<std::uint8_t>(key.empty() ? 0 : key.front());
    if (const Ref lower = child_below(here, byte)) to_the_left = lower;
    if (key.empty()) return to_the_left;
    key.remove_prefix(1);
    const unsigned slot = node.slot_for(here, byte, kLoad);
    here = slot != 0 ? node.slot(slot).load() : 0;
  }
  return here != 0 ? here : to_the_left;
}

}  // namespace pmtree::detail
