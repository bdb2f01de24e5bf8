// The format of an R-tree. docs/rtree.md draws it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "pmtree/detail/concurrency/version_lock.hpp"
#include "pmtree/detail/spatial/shape.hpp"
#include "pmtree/detail/storage/format.hpp"

namespace pmtree::detail::spatial {

/// A set of a node's slots, a bit for each.
using Slots = std::uint32_t;

inline constexpr unsigned kSlots = 32;
/// Leaves are level 0. A root at the last level would take more inserts than 64 bits can count.
inline constexpr unsigned kLevels = 20;
inline constexpr unsigned kRowBytes = 32;

using Record = std::array<std::uint64_t, 2 * kMaxDims + 1>;  ///< Room for the largest.
using NodeRecords = std::array<std::uint64_t, kSlots * std::tuple_size_v<Record>>;

[[nodiscard]] constexpr Slots slot_bit(unsigned slot) noexcept { return Slots{1} << slot; }
[[nodiscard]] constexpr Slots first_slots(std::size_t count) noexcept {
  return static_cast<Slots>((std::uint64_t{1} << count) - 1);
}

/// A pointer to a node, with check bits, so that no query follows a damaged one.
using Link = std::uint64_t;

inline constexpr unsigned kLinkLineBits = 32;
static_assert(kMaxPoolBytes / kLineBytes <= bit(kLinkLineBits));

[[nodiscard]] constexpr Link link_to(Ref node) noexcept {
  return with_check_bits(pool_of(node) << kLinkLineBits | offset_of(node) / kLineBytes);
}
/// Null if the link is damaged.
[[nodiscard]] constexpr Ref target_of(Link link) noexcept {
  const std::uint64_t place = without_check_bits(link);
  return check_bits_hold(link) ? make_ref(place >> kLinkLineBits, place % bit(kLinkLineBits) * kLineBytes) : 0;
}
static_assert(link_to(make_ref(3, 0x500040)) == 0x910a000300014001);

/// Takes the first two words of the tree's IndexRoot.
struct Anchor {
  VersionLock lock;
  Word root;  // A link, or 0 in an empty tree. Commits a change of root.
};

/// A node's first line. Its slots follow, as `Layout` says; each holds a box, and an id in a leaf or else a link.
struct Node {
  static constexpr std::uint64_t kTag = 0x65657274'72000000;  // "rtree" in the upper five bytes.
  static constexpr std::uint64_t kGone = 2;  // For `birth`, once it is retired. A live node's is odd, or 0.

  VersionLock lock;
  Word used;      // The slots in use. Commits every change.
  Word intent;    // A SlotIntent for a leaf's last insert.
  Word tag;       // kTag plus the level. Never changes.
  Word retired;   // Set once the node has been unlinked and freed, so never in an allocated block.
  Word checksum;  // Of the slots in use, `tag`, `birth` and `owner`. Only the file modes keep one; 0 is none.
  Word birth;     // Tells the node from any other that its block has held or will. Format 1 has 0.
  Word owner;     // An Owner, in the same place as in a data node.

  [[nodiscard]] Slots slots() const noexcept { return static_cast<Slots>(used.load()); }
  /// `kLevels` or more if this is not a node.
  [[nodiscard]] std::uint64_t level() const noexcept { return tag.load() - kTag; }

  [[nodiscard]] const std::byte* at(std::size_t offset) const noexcept {
    return reinterpret_cast<const std::byte*>(this) + offset;
  }
  [[nodiscard]] std::byte* at(std::size_t offset) noexcept { return reinterpret_cast<std::byte*>(this) + offset; }
};
static_assert(sizeof(Anchor) == 16 && offsetof(Anchor, root) == 8);
static_assert(sizeof(Node) == kLineBytes && offsetof(Node, used) == 8 && offsetof(Node, intent) == 16 &&
              offsetof(Node, tag) == 24 && offsetof(Node, retired) == 32 && offsetof(Node, owner) == 56);

/// Slots lie in groups of 4 or 8. A group has a 32-byte row for each coordinate of a record, and then its ids or links.
/// So one instruction tests several boxes, and yet an insert writes few lines.
struct Layout {
  unsigned dims;
  unsigned coordinate_bytes;

  [[nodiscard]] constexpr unsigned group_slots() const noexcept { return kRowBytes / coordinate_bytes; }
  [[nodiscard]] constexpr std::size_t group_bytes() const noexcept { return 2 * dims * kRowBytes + 8 * group_slots(); }
  [[nodiscard]] constexpr std::size_t group_of(unsigned slot) const noexcept {
    return sizeof(Node) + (coordinate_bytes == 8 ? slot / 4 : slot / 8) * group_bytes();
  }
  [[nodiscard]] constexpr unsigned place_in_group(unsigned slot) const noexcept {
    return coordinate_bytes == 8 ? slot % 4 : slot % 8;
  }

  /// The slot's first coordinate; each of the others is a row further on.
  [[nodiscard]] constexpr std::size_t box_of(unsigned slot) const noexcept {
    return group_of(slot) + place_in_group(slot) * coordinate_bytes;
  }
  [[nodiscard]] constexpr std::size_t payload_of(unsigned slot) const noexcept {
    return group_of(slot) + 2 * dims * kRowBytes + 8 * place_in_group(slot);
  }
  /// The bytes from `box_of` that reach over the slot's box, and over its whole record.
  [[nodiscard]] constexpr std::size_t box_reach() const noexcept {
    return (2 * dims - 1) * kRowBytes + coordinate_bytes;
  }
  [[nodiscard]] constexpr std::size_t record_reach(unsigned slot) const noexcept {
    return payload_of(slot) + 8 - box_of(slot);
  }
  /// The start of a node, as far as its first `slots` reach.
  [[nodiscard]] constexpr std::size_t bytes_for(unsigned slots) const noexcept { return payload_of(slots - 1) + 8; }
  [[nodiscard]] constexpr std::size_t node_bytes() const noexcept { return bytes_for(kSlots); }
};

/// A private copy of a node.
class NodeCopy {
 public:
  NodeCopy(const Node& node, std::size_t bytes) noexcept { racy_copy(bytes_.data(), &node, bytes); }
  [[nodiscard]] Node& node() noexcept { return *reinterpret_cast<Node*>(bytes_.data()); }

 private:
  alignas(kLineBytes) std::array<std::byte, Layout{kMaxDims, 8}.node_bytes()> bytes_;
};

static_assert(Layout{2, 8}.node_bytes() == 1344 && Layout{2, 8}.box_of(5) == 232 && Layout{2, 8}.payload_of(5) == 360);
static_assert(Layout{3, 4}.node_bytes() == 1088 && Layout{3, 4}.box_of(9) == 324 && Layout{3, 4}.payload_of(9) == 520);

}  // namespace pmtree::detail::spatial
