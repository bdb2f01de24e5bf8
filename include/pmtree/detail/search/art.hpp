// Searching the ART. It changes only by single words and copies, so a pinned reader needs no lock. What a
// word leads to always spells the same bytes: a search may be out of date, but never returns an anchor above its key.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/search/art_node.hpp"
#include "pmtree/detail/storage/index_root.hpp"

namespace pmtree::detail {

class Art {
 public:
  /// The tree must always hold the empty anchor.
  Art(const AddressMap& addresses, const IndexRoot& root) noexcept : addresses_(addresses), root_(root) {}

  /// A search may be given a check, which gets each inner node before it is read, and throws to end the search. It is
  /// then safe on any bytes, even changing ones, if the check bounds the nodes and their number.
  using Check = FunctionRef<void(Ref tagged)>;
  struct Unchecked {
    void operator()(Ref /*tagged*/) const noexcept {}
  };

  /// A search in progress, so that several can take turns and share their waits.
  struct Search {
    Ref here;  ///< The result, once it is no inner node.
    Ref parent;
    std::size_t depth;
  };

  [[nodiscard, gnu::always_inline]] Search start() const noexcept { return {root_.art.load(), 0, 0}; }

  /// Goes down from an inner node.
  template <class C = Unchecked>
  [[gnu::always_inline]] void step(Search& search, std::string_view key, const C& check = {}) const {
    const Ref here = search.here;
    check(here);
    const ArtNode& node = *addresses_.at<ArtNode>(untagged(here));
    std::size_t depth = search.depth;
    if (is_bucket(here)) {
      if (const Ref leaf = floor_in_bucket(node, here, {key.data() + depth, key.size() - depth})) [[likely]] {
        search = {leaf, here, depth};
        return;
      }
      depth = key.size();
    } else if ((here & ArtTag::kHasPrefix) != 0) {
      depth = node.prefix_starts(key.substr(depth)) ? depth + node.prefix_bytes : key.size();
    }
    if (depth >= key.size()) [[unlikely]] {
      search.here = floor_beside(key, here, search.parent, search.depth, erased(check));
      return;
    }
    const auto byte = static_cast<std::uint8_t>(key[depth]);
    Ref child = 0;
    if ((here & ArtTag::kKind) == ArtTag::kSorted) {
      // Most searches end here. A data node at or below the byte is the answer, found with no branch on which.
      prefetch(&node.slot(5));
      const unsigned at_most = count_at_most(node.bytes.data(), node.count, byte);
      child = node.slot(at_most).load();
      if (is_inner(child) && node.bytes[(at_most - 1) % 16] != byte) child = 0;
    } else if (const unsigned slot = node.slot_for(here, byte, [](const Word& word) { return word.load(); })) {
      child = node.slot(slot).load();
    }
    if (child == 0)
      child =
          floor_nearby(key, here, search.parent, Way{static_cast<std::uint32_t>(search.depth), byte}, erased(check));
    search = {child, here, depth + 1};
  }

  /// Starts fetching what the next step will read.
  [[gnu::always_inline]] void prefetch_step(const Search& search, std::string_view key) const noexcept {
    const ArtNode& node = *addresses_.at<ArtNode>(untagged(search.here));
    const bool direct = (search.here & 7) == ArtTag::kDirect && search.depth < key.size();
    prefetch(&node.slot(direct ? static_cast<std::uint8_t>(key[search.depth]) + 1U : 0));
    if (!direct) prefetch(&node.slot(5));
    if (is_bucket(search.here)) prefetch(&node, bucket_bytes(search.here));
  }

  /// The data node with the greatest anchor that is at most `key`.
  template <class C = Unchecked>
  [[nodiscard, gnu::always_inline]] Ref floor(std::string_view key, const C& check = {}) const {
    Search search = start();
    while (is_inner(search.here)) step(search, key, check);
    return search.here;
  }

  /// The same for eight bytes as a big-endian number. Large nodes and then a small one are the usual way down, and
  /// take few enough instructions for the processor to be at work on two searches at once.
  template <class C = Unchecked>
  [[nodiscard, gnu::always_inline]] Ref floor(std::uint64_t key, const C& check = {}) const {
    const AddressMap& addresses = addresses_;
    Ref here = root_.art.load();
    std::uint64_t rest = std::rotl(key, 8);  // The next byte is the lowest.
    const ArtNode* large = nullptr;
    for (; has_tag(here, ArtTag::kDirect); rest = std::rotl(rest, 8)) {
      check(here);
      large = addresses.tagged_at<ArtNode, ArtTag::kDirect>(here);
      here = large->slot((rest & 0xff) + 1).load();
    }
    if (has_tag(here, ArtTag::kSorted)) {
      check(here);
      const ArtNode& node = *addresses.tagged_at<ArtNode, ArtTag::kSorted>(here);
      prefetch(&node.slot(5));
      here = node.slot(count_at_most(node.bytes.data(), node.count, static_cast<std::uint8_t>(rest))).load();
    }
    if (here != 0 && !is_inner(here)) [[likely]] {
      return here;
    }
    if constexpr (std::is_same_v<C, Unchecked>) {
      return floor_of_any_shape(key, large, rest, check);
    } else {  // The call gets copies. If it saw the originals, they would be kept in memory all the way down.
      return Art(*this).floor_of_any_shape(key, large, rest, erased(C(check)));
    }
  }

  /// Sets the first of `nodes` to `floor(key)` and the rest, as far as the last two ART nodes on the way lead to them,
  /// to data nodes that are likely to follow it. Returns how many it has set.
  template <class C = Unchecked>
  [[nodiscard]] std::size_t floor_and_following(std::string_view key, std::span<Ref> nodes, const C& check = {}) const {
    Search search = start();
    Search above = {};
    while (is_inner(search.here)) {
      above = search;
      step(search, key, check);
      if (nodes.size() > 1 && is_inner(search.here) && !is_bucket(search.here))
        prefetch(addresses_.at<ArtNode>(untagged(next_child(search, key))));
    }
    nodes[0] = search.here;
    return nodes.size() > 1 ? following(search, above, key, nodes, erased(check)) : 1;
  }

  /// The data node with the greatest anchor.
  template <class C = Unchecked>
  [[nodiscard]] Ref last(const C& check = {}) const {
    return last_with(erased(check));
  }

  /// A data node whose anchor is at most `key`, found without entering a node that `is_sound` rejects.
  [[nodiscard]] Ref floor_around_damage(std::string_view key, FunctionRef<bool(Ref tagged)> is_sound) const;

 private:
  // The rare paths are compiled once without a check, and once for any.
  [[nodiscard]] static Unchecked erased(const Unchecked& /*check*/) noexcept { return {}; }
  template <class C>
  [[nodiscard]] static Check erased(const C& check) noexcept {
    return check;
  }

  [[nodiscard]] static Ref floor_in_bucket(const ArtNode& node, Ref tagged, std::string_view rest) noexcept;
  /// `large` is the last Node256 on the usual way, or null. `rest` ends with its byte and the next.
  template <class C>
  [[nodiscard]] Ref floor_of_any_shape(std::uint64_t key, const ArtNode* large, std::uint64_t rest, C check) const;
  /// Takes one register. An argument on the stack would cost each caller a frame pointer, and its search a spill.
  struct Way {
    std::uint32_t depth;  ///< At which the search has come to a node.
    std::uint32_t byte;   ///< That it has found no child for.
  };
  template <class C>
  [[nodiscard]] Ref floor_nearby(std::string_view key, Ref here, Ref parent, Way way, C check) const;
  template <class C>
  [[nodiscard]] Ref floor_beside(std::string_view key, Ref here, Ref parent, std::size_t depth, C check) const;
  template <class C>
  [[nodiscard]] Ref floor_under(Ref lower, std::string_view key, Ref parent, std::size_t depth, C check) const;
  template <class C>
  [[nodiscard]] Ref floor_thoroughly(std::string_view key, C check) const;
  template <class C>
  [[nodiscard]] Ref last_with(C check) const;
  /// The slot after the one that a search has come from, or 0 unless that was in a Node4 or Node16 and is not its last.
  [[nodiscard, gnu::always_inline]] unsigned next_slot(const Search& search, std::string_view key) const noexcept {
    if ((search.parent & ArtTag::kKind) != ArtTag::kSorted) return 0;
    const ArtNode& parent = *addresses_.at<ArtNode>(untagged(search.parent));
    const unsigned slot =
        count_at_most(parent.bytes.data(), parent.count, static_cast<std::uint8_t>(key[search.depth - 1]));
    return slot < parent.count ? slot + 1 : 0;
  }
  [[nodiscard, gnu::always_inline]] Ref next_child(const Search& search, std::string_view key) const noexcept {
    const unsigned slot = next_slot(search, key);
    return slot != 0 ? addresses_.at<ArtNode>(untagged(search.parent))->slot(slot).load() : 0;
  }
  template <class C>
  [[nodiscard]] std::size_t following(const Search& search, const Search& above, std::string_view key,
                                      std::span<Ref> nodes, C check) const;
  [[nodiscard]] Ref child_below(Ref tagged, unsigned limit) const noexcept;
  template <class F>
  [[nodiscard]] Ref last_under(Ref child, const F& may_enter) const;
  template <class F>
  [[nodiscard]] Ref last_subtree_at_most(Ref here, std::string_view key, const F& may_enter) const;
  template <class F>
  [[nodiscard]] Ref keep_searching(const F& search) const;

  const AddressMap& addresses_;
  const IndexRoot& root_;
};

}  // namespace pmtree::detail
