// Changing the ART. Each change commits by one word: a child is stored in place where its node has a slot for it, and
// anything else is built as a copy and swapped in. Readers therefore need no lock and recovery no log of the ART's own;
// only the copy's allocation passes through a redo record.
#pragma once

#include <optional>
#include <string_view>

#include "pmtree/detail/search/art_bucket.hpp"
#include "pmtree/detail/search/art_checksum.hpp"
#include "pmtree/detail/search/art_image.hpp"
#include "pmtree/detail/storage/atomic_update.hpp"

namespace pmtree::detail {

/// Whether new anchors go into buckets where they can. A search for a word has its own short way, without them.
enum class Buckets : bool { no, yes };

/// Reads through the atomic update, so that many changes can share one. Throws `corrupt` on meeting a damaged node.
class ArtEditor {
 public:
  ArtEditor(AtomicUpdate& update, Ref root_word) noexcept
      : ArtEditor(update, Link::in_root(update.storage(), root_word)) {}
  /// Of a subtree. Anchors are given without the bytes that lead to it.
  ArtEditor(AtomicUpdate& update, ArtLink top) noexcept : update_(update), storage_(update.storage()), root_(top) {}

  struct Subtree {
    ArtLink link;
    std::size_t depth;  ///< How many bytes lead to it.
  };
  /// The first few levels divide the tree into subtrees, which atomic updates may change side by side while those
  /// levels keep their shape. None if the anchor lies in no such subtree.
  [[nodiscard]] std::optional<Subtree> subtree_for(std::string_view anchor) const;
  /// Whether no removal could empty it. That of a subtree might leave its parent with holes alone.
  [[nodiscard]] bool is_branched() const;

  /// Makes `anchor` lead to `leaf`. Returns false, having changed no anchor, if that needs space and there is none.
  [[nodiscard]] bool insert(std::string_view anchor, Ref leaf, Buckets buckets);

  /// Removes `anchor` if it leads to `leaf`. It needs no space, but shrinks nodes when there is some.
  void remove(std::string_view anchor, Ref leaf);

 private:
  using Link = ArtLink;

  template <class F>
  bool if_space_allows(const F& change);
  void insert_or_throw(std::string_view anchor, Ref leaf);
  void split_prefix(Link link, std::string_view rest, Ref leaf);
  void add_child(Link link, std::uint8_t byte, Ref child);
  /// Returns false if the bucket has no room for it.
  [[nodiscard]] bool insert_in_bucket(Link link, std::string_view rest, Ref leaf);
  /// Replaces a bucket by a node that has smaller ones as its children.
  void burst(Link link);
  /// Returns false if it is the last entry, which goes with its bucket.
  [[nodiscard]] bool remove_from_bucket(Link link, Word& word);
  bool shrink(Link link, const ArtImage& image);

  [[nodiscard]] Ref get(Link link) const noexcept { return link.get(update_); }
  void set(Link link, Ref child) { link.set(update_, child); }
  [[nodiscard]] auto loader() const noexcept {
    return [this](const Word& word) { return update_.get(word); };
  }
  [[nodiscard]] ArtNode& node_at(Ref tagged) const;
  [[nodiscard]] ArtImage image_of(Ref tagged) const { return {node_at(tagged), tagged, loader()}; }
  [[nodiscard]] BucketImage bucket_of(Ref tagged) const { return {{node_at(tagged), tagged}, loader()}; }
  template <class Image>
  [[nodiscard]] Ref write(const Image& image);
  [[nodiscard]] Ref build(const ArtImage& image);
  [[nodiscard]] Ref build(const BucketImage& image);
  /// A subtree of one anchor.
  [[nodiscard]] Ref build(std::string_view rest, Ref leaf);
  [[nodiscard]] bool suits_bucket(std::string_view rest) const noexcept {
    return buckets_ == Buckets::yes && rest.size() <= BucketEntry::kMostBytes;
  }
  void replace(Link link, Ref replacement);

  AtomicUpdate& update_;
  Storage& storage_;
  Link root_;
  Buckets buckets_ = Buckets::no;
  // By the change in hand, which must not leave them behind if it fails.
  std::array<Ref, ArtBucket::kMostEntries + 1> built_;
  std::size_t built_count_ = 0;
};

}  // namespace pmtree::detail
