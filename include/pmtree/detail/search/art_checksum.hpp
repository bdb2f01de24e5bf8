// A search node's checksum is a hash of its shape, XORed with a hash of each word that can change. So a change to one
// word changes the checksum without reading the others, in the same atomic update. A node that has one keeps it.
#pragma once

#include "pmtree/detail/search/art_node.hpp"
#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {

class AtomicUpdate;

/// For a node that nobody can reach yet, and that has a place for one.
void give_checksum(ArtNode& node, Ref block) noexcept;
/// Safe for any value of `tagged`.
[[nodiscard]] Checksum art_checksum(const Storage& storage, Ref tagged) noexcept;

/// Comes to trust the node, or throws `corrupt`.
void verify_art_node(const Storage& storage, Ref tagged);
[[gnu::always_inline]] inline ArtNode& trusted_art_node(const Storage& storage, Ref tagged) {
  if (!storage.verified().has_node(untagged(tagged))) [[unlikely]] {
    verify_art_node(storage, tagged);
  }
  return storage.at<ArtNode>(untagged(tagged));
}

/// The same without the exception.
[[nodiscard]] bool is_trusted_art_node(const Storage& storage, Ref tagged);

/// A word of an ART that can change: one in a node, or the index root's.
class ArtLink {
 public:
  ArtLink(Ref node, Word& word) noexcept : block_(node), word_(&word) {}
  [[nodiscard]] static ArtLink in_root(const Storage& storage, Ref root_word) noexcept {
    ArtLink link(root_word, storage.at<Word>(root_word));
    link.is_in_root_ = true;
    return link;
  }

  [[nodiscard]] std::uint64_t hash() const noexcept { return mix(reinterpret_cast<std::uintptr_t>(word_)); }
  [[nodiscard]] Ref get(const AtomicUpdate& update) const noexcept;
  void set(AtomicUpdate& update, std::uint64_t value) const;
  /// For a Node48's slot that its index does not lead to yet, and will in this update.
  void fill_slot(AtomicUpdate& update, Ref child) const;

 private:
  void change_checksum(AtomicUpdate& update, std::uint64_t before, std::uint64_t after) const;

  Ref block_;
  Word* word_;
  bool is_in_root_ = false;
};

}  // namespace pmtree::detail
