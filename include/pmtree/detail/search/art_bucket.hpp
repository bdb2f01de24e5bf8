// A bucket stands for the last levels of a subtree: a sorted array of up to 62 anchors that end within three more
// bytes. Text has few values for each byte, so those levels would be two or three small nodes, each a cache miss behind
// a branch that cannot be predicted. A bucket's lines are fetched together, and searched without a branch.
//
// An entry is one word: the rest of the anchor, its length, and the data node. Only the node ever changes, and an entry
// without one is a hole. The words after the last entry are all ones.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/search/art_node.hpp"

namespace pmtree::detail {

class Storage;

class BucketEntry {
 public:
  static constexpr std::size_t kMostBytes = 3;

  BucketEntry() = default;
  explicit BucketEntry(std::uint64_t bits) noexcept : bits_(bits) {}
  /// Any further bytes of `suffix` are left out.
  BucketEntry(std::string_view suffix, Ref leaf) noexcept
      : bits_(leading_word(suffix) >> 40 << 40 | std::min(suffix.size(), kMostBytes) << 38 | pool_of(leaf) << 27 |
              offset_of(leaf) / kLineBytes) {}

  [[nodiscard]] std::uint64_t bits() const noexcept { return bits_; }
  /// Orders entries as their suffixes. It is greater than any entry with the same one, and less than the padding.
  [[nodiscard]] std::uint64_t key() const noexcept { return bits_ | (bit(37) - 1); }
  [[nodiscard]] std::string suffix() const { return std::string(WordBytes(bits_).first(bits_ >> 38 & 3)); }
  [[nodiscard]] Ref leaf() const noexcept { return make_ref(bits_ >> 27 & 1023, (bits_ & (bit(27) - 1)) * kLineBytes); }

 private:
  std::uint64_t bits_;
};

/// A bucket in the store. Reading it is safe on any bytes, since its size is in the tag.
class ArtBucket {
 public:
  static constexpr std::size_t kFirst = 2;  ///< The position of the first entry, after the header and the checksum.
  static constexpr std::size_t kMostEntries = 62;

  ArtBucket(const ArtNode& node, Ref tagged) noexcept
      : words_(reinterpret_cast<Word*>(const_cast<ArtNode*>(&node)), bucket_bytes(tagged) / sizeof(Word)) {}

  /// Those of the entries, and the padding.
  [[nodiscard]] std::span<Word> words() const noexcept { return words_.subspan(kFirst); }
  void prefetch_all() const noexcept {
    for (std::size_t at = 0; at < kFirst + kMostEntries; at += 8) prefetch(&words_[at & (words_.size() - 1)]);
  }

  /// The data node of the last entry that is at most `rest` and no hole, or null.
  [[nodiscard]] Ref floor(std::string_view rest) const noexcept;
  [[nodiscard]] Ref last() const noexcept { return floor("\xff\xff\xff"); }
  /// Sets `nodes` to those of the entries after `rest`, as far as there are any, and returns how many it has set.
  [[nodiscard]] std::size_t following(std::string_view rest, std::span<Ref> nodes) const noexcept;
  /// The entry or hole for just this suffix, or null.
  [[nodiscard]] Word* find(std::string_view suffix) const noexcept;
  /// Whether it has so many entries, which ascend.
  [[nodiscard]] bool is_sound(std::size_t count) const noexcept;

 private:
  /// Of the last entry that is at most `rest`. Less than `kFirst` if there is none.
  [[nodiscard]] std::size_t position_of(std::string_view rest) const noexcept;

  std::span<Word> words_;
};

/// What a bucket holds, without its holes.
struct BucketImage {
  BucketImage() = default;
  /// `load` reads a Word.
  template <class Load>
  BucketImage(const ArtBucket& bucket, const Load& load) noexcept {
    for (const Word& word : bucket.words()) {
      const BucketEntry entry(load(word));
      if (entry.bits() != UINT64_MAX && entry.leaf() != 0) storage[count++] = entry;
    }
  }

  [[nodiscard]] std::span<const BucketEntry> entries() const noexcept { return {storage.data(), count}; }
  /// It has room, and lacks that suffix.
  void add(BucketEntry entry) noexcept;
  void remove(Ref leaf) noexcept;

  [[nodiscard]] std::size_t block_bytes(bool /*with_checksum*/) const noexcept {
    return kLineBytes << ArtNode::bucket_class(count);
  }
  /// Lays it out in a new block of that size, and returns the word that leads to it.
  [[nodiscard]] Ref write(const Storage& store, Ref block, bool with_checksum) const noexcept;

  std::size_t count = 0;
  std::array<BucketEntry, ArtBucket::kMostEntries> storage;
};

}  // namespace pmtree::detail
