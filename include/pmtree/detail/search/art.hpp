// Searching the ART. Only the updater changes it, by single words and copies, so a pinned reader needs no lock. What a
// word leads to always spells the same bytes: a search may be out of date, but never returns an anchor above its key.
#pragma once

#include <cstdint>
#include <string_view>

#include "pmtree/detail/search/art_node.hpp"

namespace pmtree::detail {

class Art {
 public:
  /// The tree must always hold the empty anchor.
  Art(const AddressMap& addresses, const Word& root) noexcept : addresses_(addresses), root_(root) {}

  /// The data node with the greatest anchor that is at most `key`.
  [[nodiscard, gnu::always_inline]] Ref floor(std::string_view key) const noexcept {
    Ref parent = 0;
    std::uint8_t parent_byte = 0;
    Ref here = root_.load();
    for (std::size_t depth = 0; is_inner(here); ++depth) {
      const ArtNode& node = *addresses_.at<ArtNode>(untagged(here));
      if ((here & ArtTag::kHasPrefix) != 0) {
        if (!key.substr(depth).starts_with(node.prefix())) return floor_thoroughly(key);
        depth += node.prefix_bytes;
      }
      if (depth == key.size()) [[unlikely]] {
        return floor_thoroughly(key);
      }
      const auto byte = static_cast<std::uint8_t>(key[depth]);
      Ref child = 0;
      if ((here & ArtTag::kKind) == ArtTag::kSorted) {
        // Most searches end here. A data node at or below the byte is the answer, found with no branch on which.
        prefetch(&node.slot(5));
        const unsigned at_most = count_at_most(node.bytes.data(), node.count, byte);
        child = node.slot(at_most).load();
        if (is_inner(child) && node.bytes[at_most - 1] != byte) child = 0;
      } else if (const unsigned slot = node.slot_for(here, byte, [](const Word& word) { return word.load(); })) {
        child = node.slot(slot).load();
      }
      if (child == 0) return floor_nearby(key, here, byte, parent, parent_byte);
      parent = here;
      parent_byte = byte;
      here = child;
    }
    return here;
  }

  /// The data node with the greatest anchor.
  [[nodiscard]] Ref last() const noexcept;

 private:
  [[nodiscard]] Ref child_below(Ref tagged, unsigned limit) const noexcept;
  [[nodiscard]] Ref last_under(Ref child) const noexcept;
  [[nodiscard]] Ref floor_nearby(std::string_view key, Ref here, std::uint8_t byte, Ref parent,
                                 std::uint8_t parent_byte) const noexcept;
  [[nodiscard]] Ref floor_thoroughly(std::string_view key) const noexcept;
  [[nodiscard]] Ref last_subtree_at_most(std::string_view key) const noexcept;

  const AddressMap& addresses_;
  const Word& root_;
};

}  // namespace pmtree::detail
