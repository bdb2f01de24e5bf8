#include "pmtree/detail/search/art.hpp"

#include <algorithm>

#include "pmtree/detail/concurrency/backoff.hpp"
#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/search/art_bucket.hpp"

namespace pmtree::detail {
namespace {

constexpr auto kLoad = [](const Word& word) { return word.load(); };

}  // namespace

/// Outside that namespace, since the lambdas of Art's templates capture its result.
template <class C>
auto entering_with(const C& check) noexcept {
  return [&check](Ref tagged) {
    check(tagged);
    return true;
  };
}

[[gnu::flatten]] Ref Art::floor_in_bucket(const ArtNode& node, Ref tagged, std::string_view rest) noexcept {
  return ArtBucket(node, tagged).floor(rest);
}

/// As a rule the key lies below all that its byte leads to, and the answer is under a neighbour on the left.
template <class C>
Ref Art::floor_of_any_shape(std::uint64_t key, const ArtNode* large, std::uint64_t rest, C check) const {
  if (large != nullptr) {
    std::size_t slot = (rest >> 8 & 0xff) + 1;
    Ref child = large->slot(slot).load();
    if (has_tag(child, ArtTag::kSorted)) {
      check(child);
      const ArtNode& small = *addresses_.tagged_at<ArtNode, ArtTag::kSorted>(child);
      if (small.bytes[0] > static_cast<std::uint8_t>(rest) && small.terminal.load() == 0) child = 0;
    }
    if (child == 0) {
      while (child == 0 && slot != 0) child = large->slot(--slot).load();
      if (const Ref found = last_under(child, entering_with(check))) return found;
    }
  }
  return floor(WordBytes(key).first(8), check);
}

/// They serve only to be prefetched, so a subtree that is deep or wide just ends the list.
template <class C>
std::size_t Art::following(const Search& search, const Search& above, std::string_view key, std::span<Ref> nodes,
                           C check) const {
  if (is_bucket(search.parent)) {
    const ArtBucket bucket(*addresses_.at<ArtNode>(untagged(search.parent)), search.parent);
    return 1 + bucket.following(key.substr(search.depth), nodes.subspan(1));
  }
  std::size_t count = 1;
  // Returns whether it has taken the rest of the node.
  const auto take_from = [&](Ref tagged, unsigned slot) {
    const ArtNode& node = *addresses_.at<ArtNode>(untagged(tagged));
    for (; slot <= node.count; ++slot) {
      const Ref child = node.slot(slot).load();
      if (is_inner(child) || count == nodes.size()) return false;
      if (child != 0) nodes[count++] = child;
    }
    return count != nodes.size();
  };
  if ((search.parent & ArtTag::kKind) != ArtTag::kSorted) return count;
  if (const unsigned slot = next_slot(search, key); slot != 0 && !take_from(search.parent, slot)) return count;
  // A search that has had to start again has left no note of its last step.
  const Ref uncle = above.parent != search.parent ? next_child(above, key) : 0;
  if ((uncle & ArtTag::kKind) == ArtTag::kSorted) {
    check(uncle);
    take_from(uncle, 0);
  } else if (uncle != 0 && !is_inner(uncle)) {
    nodes[count++] = uncle;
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

/// Null if the updater moved a node's last child while it was being read.
template <class F>
Ref Art::last_under(Ref child, const F& may_enter) const {
  for (; is_inner(child); child = child_below(child, 256)) {
    if (!may_enter(child)) return 0;
    if (is_bucket(child)) return ArtBucket(*addresses_.at<ArtNode>(untagged(child)), child).last();
  }
  return child;
}

/// Only a damaged node stays empty. The first data node is then as right an answer as any.
template <class F>
Ref Art::keep_searching(const F& search) const {
  constexpr unsigned kMostTries = 64;
  Backoff backoff;
  for (unsigned tried = 0; tried < kMostTries; ++tried, backoff.wait()) {
    if (const Ref found = search()) return found;
  }
  return root_.head.load();
}

template <class C>
Ref Art::last_with(C check) const {
  return keep_searching([&] { return last_under(root_.art.load(), entering_with(check)); });
}

/// `here`, which the first `depth` bytes lead to, has no child at `byte`.
template <class C>
Ref Art::floor_nearby(std::string_view key, Ref here, Ref parent, Way way, C check) const {
  return floor_under(child_below(here, way.byte), key, parent, way.depth, check);
}

/// The key leaves the prefix of `here`, or ends there, or is below all of a bucket.
template <class C>
Ref Art::floor_beside(std::string_view key, Ref here, Ref parent, std::size_t depth, C check) const {
  return floor_under(last_subtree_at_most(here, key.substr(depth), entering_with(check)), key, parent, depth, check);
}

/// The last data node under `lower`, or with none under the child of `parent` that is left of the key's way.
template <class C>
Ref Art::floor_under(Ref lower, std::string_view key, Ref parent, std::size_t depth, C check) const {
  if (lower == 0 && parent != 0) lower = child_below(parent, static_cast<std::uint8_t>(key[depth - 1]));
  const Ref found = last_under(lower, entering_with(check));
  return found != 0 ? found : floor_thoroughly(key, check);
}

template <class C>
Ref Art::floor_thoroughly(std::string_view key, C check) const {
  const auto may_enter = entering_with(check);
  return keep_searching([&] { return last_under(last_subtree_at_most(root_.art.load(), key, may_enter), may_enter); });
}

Ref Art::floor_around_damage(std::string_view key, FunctionRef<bool(Ref)> is_sound) const {
  const Ref found = last_under(last_subtree_at_most(root_.art.load(), key, is_sound), is_sound);
  return found != 0 ? found : root_.head.load();
}

/// Follows the key from `here` as far as it goes, remembering the closest subtree that lies wholly to its left.
template <class F>
Ref Art::last_subtree_at_most(Ref here, std::string_view key, const F& may_enter) const {
  Ref to_the_left = 0;
  while (is_inner(here)) {
    if (!may_enter(here)) return to_the_left;
    const ArtNode& node = *addresses_.at<ArtNode>(untagged(here));
    if (is_bucket(here)) {
      here = floor_in_bucket(node, here, key);
      continue;
    }
    const std::string_view prefix = node.prefix();
    // Not `memcmp`: its wide load of a word's bytes from the stack would wait for the last write's fence.
    if (const auto [own, other] = std::ranges::mismatch(key, prefix); other != prefix.end()) {
      const bool is_above = own != key.end() && static_cast<std::uint8_t>(*own) > static_cast<std::uint8_t>(*other);
      return is_above ? here : to_the_left;
    }
    key.remove_prefix(prefix.size());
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
