// One fence for a write.
//
// A record goes into a free slot, and the node's bitmap then commits it. Ordering those two would take a fence of its
// own. Instead the writer stores an intent word before the bitmap, in the same cache line, and flushes everything under
// one fence. If the bitmap reaches the media, so has the intent, and so has the odd lock before it. Only a node's last
// write can be torn, so whoever meets an abandoned lock verifies that one slot, and undoes the write if it fails.
//
// An intent stays behind after its write. Before the record that it describes is changed in place, or the bitmap is
// changed by an atomic update, it must be dropped durably.
//
// In the file modes a data node's intent has a checksum of the whole node instead, as the write leaves it. It then
// never goes: each change replaces it. The first write in any other mode replaces or drops it too.
#pragma once

#include <cstdint>

#include "pmtree/detail/platform/bytes.hpp"

namespace pmtree::detail {

inline constexpr unsigned kSlots = 64;
inline constexpr unsigned kNoSlot = kSlots;

/// The slot's bit, or nothing for `kNoSlot`.
[[nodiscard]] constexpr std::uint64_t slot_bit(unsigned slot) noexcept { return slot < kSlots ? bit(slot) : 0; }

/// From the top: 50 bits of the record's checksum, a 1, the slot that it replaces (7 bits), its own slot (6 bits).
/// Zero is no intent.
class SlotIntent {
 public:
  /// Names no slot, and says that the keys ascend with their slots. Any write that could undo that replaces it.
  static constexpr std::uint64_t kSorted = std::uint64_t{1} << 12;

  constexpr explicit SlotIntent(std::uint64_t bits) noexcept : bits_(bits) {}
  constexpr SlotIntent(unsigned slot, unsigned replaced, std::uint64_t checksum) noexcept
      : bits_((checksum & kChecksumMask) | kPresent | replaced << 6 | slot) {}

  /// Whether it is a ChecksumIntent.
  [[nodiscard]] constexpr bool has_node_checksum() const noexcept { return (bits_ & (kPresent | 1)) == 1; }
  [[nodiscard]] constexpr bool is_sorted() const noexcept { return (bits_ & (kPresent | kSorted)) == kSorted; }

  [[nodiscard]] constexpr std::uint64_t bits() const noexcept { return bits_; }
  [[nodiscard]] constexpr unsigned slot() const noexcept { return (bits_ & kPresent) != 0 ? bits_ & 63 : kNoSlot; }
  /// Whether it holds a checksum of the record in that slot.
  [[nodiscard]] constexpr bool covers(unsigned slot) const noexcept {
    return (bits_ & (kPresent | 63)) == (kPresent | slot) || has_node_checksum();
  }

  /// `bitmap`, without this write if it was torn. `checksum_of(slot)` must be safe on a torn record.
  template <class F>
  [[nodiscard]] constexpr std::uint64_t settle(std::uint64_t bitmap, const F& checksum_of) const {
    if ((bitmap & slot_bit(slot())) == 0 || ((checksum_of(slot()) ^ bits_) & kChecksumMask) == 0) return bitmap;
    return (bitmap & ~bit(slot())) | slot_bit(bits_ >> 6 & 127);
  }

 private:
  static constexpr std::uint64_t kPresent = bit(13);
  static constexpr std::uint64_t kChecksumMask = ~(bit(14) - 1);

  std::uint64_t bits_;
};

/// The other form of the word. From the top: 43 bits of the node's checksum, the slot that the last write has freed (7
/// bits), a 0, `kSorted`, four zeros, the slot that the write has filled (7 bits), and a 1. After an atomic update it
/// names no slot.
class ChecksumIntent {
 public:
  constexpr explicit ChecksumIntent(std::uint64_t bits) noexcept : bits_(bits) {}
  /// Its checksum has yet to be filled in.
  [[nodiscard]] static constexpr ChecksumIntent of(bool sorted, unsigned filled = kNoSlot,
                                                   unsigned freed = kNoSlot) noexcept {
    return ChecksumIntent(std::uint64_t{freed} << 14 | (sorted ? SlotIntent::kSorted : 0) | filled << 1 | 1);
  }

  [[nodiscard]] constexpr std::uint64_t without_checksum() const noexcept { return bits_ & ~kChecksumMask; }
  [[nodiscard]] constexpr std::uint64_t with(std::uint64_t checksum) const noexcept {
    return without_checksum() | (checksum & kChecksumMask);
  }

  /// Whether the write has a record, which lies in other lines and so can be torn.
  [[nodiscard]] constexpr bool can_tear() const noexcept { return filled() != 0; }
  /// The bitmap with the write, and without it, given either.
  [[nodiscard]] constexpr std::uint64_t done(std::uint64_t bitmap) const noexcept {
    return (bitmap | filled()) & ~freed();
  }
  [[nodiscard]] constexpr std::uint64_t undone(std::uint64_t bitmap) const noexcept {
    return (bitmap & ~filled()) | freed();
  }

 private:
  static constexpr std::uint64_t kChecksumMask = ~(bit(21) - 1);

  [[nodiscard]] constexpr std::uint64_t filled() const noexcept { return slot_bit(bits_ >> 1 & 127); }
  [[nodiscard]] constexpr std::uint64_t freed() const noexcept { return slot_bit(bits_ >> 14 & 127); }

  std::uint64_t bits_;
};

}  // namespace pmtree::detail
