// The nodes of the search layer, an adaptive radix tree over the data nodes' anchors.
//
// Every anchor is spelled out in full, by child bytes and compressed prefixes, so a search never has to look at a data
// node. A node's shape (size, prefix, and the bytes of a Node4 or Node16) never changes; only its child words do.
// A null child is a hole. No reachable node consists of holes alone.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "pmtree/detail/platform/simd.hpp"
#include "pmtree/detail/storage/ref.hpp"

namespace pmtree::detail {

/// A child word is null, a data node's Ref, or an inner node's Ref with these in its low bits. They let a search pass
/// through a large node without reading its header.
struct ArtTag {
  static constexpr Ref kSorted = 1;   ///< Node4 or Node16.
  static constexpr Ref kIndexed = 2;  ///< Node48.
  static constexpr Ref kDirect = 3;   ///< Node256.
  static constexpr Ref kKind = 3;
  static constexpr Ref kHasPrefix = 4;
  static constexpr Ref kBucket = 4;  ///< That bit without a kind. The next two give its size: see art_bucket.hpp.
};

[[nodiscard]] constexpr bool is_inner(Ref child) noexcept { return (child & 7) != 0; }
[[nodiscard]] constexpr bool has_tag(Ref child, Ref tag) noexcept { return ((child - tag) & 7) == 0; }
[[nodiscard]] constexpr bool is_bucket(Ref child) noexcept { return has_tag(child, ArtTag::kBucket); }
[[nodiscard]] constexpr std::size_t bucket_bytes(Ref bucket) noexcept { return kLineBytes << (bucket >> 3 & 3); }
[[nodiscard]] constexpr Ref untagged(Ref child) noexcept { return child & ~Ref{kLineBytes - 1}; }

/// A Node16 has no spare word for a checksum, so one with a checksum is a word longer.
enum class ArtSize : std::uint8_t { node4, node16, node48, node256, long_node16, bucket };

/// The header. The children follow it, then a Node48's index, then the prefix if it is not short. The parent's child
/// word commits a node, and a Node48's index word commits a new child. A bucket has only the first word of this.
struct ArtNode {
  static constexpr std::array<unsigned, 5> kCapacity = {4, 16, 48, 256, 16};
  static constexpr std::array<std::size_t, 8> kBodyBytes = {64, 160, 672, 2080, 168};

  std::uint16_t prefix_bytes;
  std::uint8_t count;  ///< Of `bytes`; Node4 and Node16 only. A bucket counts its entries.
  ArtSize size;
  std::array<char, 4> short_prefix;
  std::array<std::uint8_t, 16> bytes;  ///< Ascending.
  Word terminal;                       ///< The data node whose anchor ends with the prefix.

  [[nodiscard]] static constexpr std::size_t block_bytes(ArtSize size, std::size_t prefix_bytes) noexcept {
    return kBodyBytes[static_cast<std::size_t>(size) % kBodyBytes.size()] +
           (prefix_bytes > sizeof short_prefix ? prefix_bytes : 0);
  }

  /// A bucket of so many entries has 2 to this power of lines.
  [[nodiscard]] static constexpr Ref bucket_class(std::size_t entries) noexcept {
    return static_cast<Ref>(std::bit_width((entries + 1) / 8));
  }

  [[nodiscard]] std::string_view prefix() const noexcept {
    const std::size_t length = prefix_bytes;
    if (length <= sizeof short_prefix) return {short_prefix.data(), length};
    return {reinterpret_cast<const char*>(this) + block_bytes(size, 0), length};
  }

  [[nodiscard]] bool is_sorted() const noexcept { return size <= ArtSize::node16 || size == ArtSize::long_node16; }
  /// Null in a short Node16. It holds 0 in any other node that has none.
  [[nodiscard]] Word* checksum() const noexcept {
    if (size == ArtSize::node16) return nullptr;
    if (size == ArtSize::bucket) return &slot(0) - 2;
    return size == ArtSize::long_node16 ? &slot(17) : &slot(0) - 1;
  }

  /// Whether `rest` starts with the prefix, which is not empty. A short one is compared without a call.
  [[nodiscard, gnu::always_inline]] bool prefix_starts(std::string_view rest) const noexcept {
    if (prefix_bytes > sizeof(Word)) return rest.starts_with(prefix());
    if (prefix_bytes > sizeof short_prefix || rest.size() < sizeof short_prefix) {
      const std::string_view own = prefix();
      return std::ranges::mismatch(own, rest).in1 == own.end();
    }
    std::uint32_t word = 0;
    std::memcpy(&word, rest.data(), sizeof word);
    return (word ^ std::bit_cast<std::uint32_t>(short_prefix)) << (32 - 8 * prefix_bytes) % 32 == 0;
  }

  /// Slot 0 is the terminal, which sorts before every child.
  [[nodiscard]] Word& slot(std::size_t index) const noexcept {
    return reinterpret_cast<Word*>(reinterpret_cast<std::uintptr_t>(this) + offsetof(ArtNode, terminal))[index];
  }

  /// A Node48 keeps the slot of each byte, or 0, eight to a word. A slot is never given to a second byte.
  [[nodiscard]] Word& index_word(unsigned byte) const noexcept { return slot(49 + byte / 8); }
  [[nodiscard]] static constexpr unsigned slot_in(std::uint64_t index_word, unsigned byte) noexcept {
    return index_word >> (byte % 8 * 8) & 0xff;
  }

  /// The slot for `byte`, or 0 if there is none. `load` reads a Word.
  template <class Load>
  [[nodiscard]] unsigned slot_for(Ref tagged, std::uint8_t byte, const Load& load) const noexcept {
    if ((tagged & ArtTag::kKind) == ArtTag::kDirect) return byte + 1U;
    if ((tagged & ArtTag::kKind) == ArtTag::kIndexed) return slot_in(load(index_word(byte)), byte);
    const unsigned at_most = count_at_most(bytes.data(), count, byte);
    return at_most != 0 && bytes[at_most - 1] == byte ? at_most : 0;
  }

  [[nodiscard]] Ref tag(Ref self) const noexcept {
    if (size == ArtSize::bucket) return self | ArtTag::kBucket | bucket_class(count) << 3;
    const Ref kind = size == ArtSize::node256  ? ArtTag::kDirect
                     : size == ArtSize::node48 ? ArtTag::kIndexed
                                               : ArtTag::kSorted;
    return self | kind | (prefix_bytes != 0 ? ArtTag::kHasPrefix : 0);
  }
};
static_assert(sizeof(ArtNode) == 32 && offsetof(ArtNode, terminal) == 24);

}  // namespace pmtree::detail
