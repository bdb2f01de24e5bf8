// One fence for a write.
//
// A record goes into a free slot, and the node's bitmap then commits it. Ordering those two would take a fence of its
// own. Instead the writer stores an intent word before the bitmap, in the same cache line, and flushes everything under
// one fence. If the bitmap reaches the media, so has the intent, and so has the odd lock before it. Only a node's last
// write can be torn, so whoever meets an abandoned lock verifies that one slot, and undoes the write if it fails.
//
// An intent stays behind after its write. Before the record that it describes is changed in place, or the bitmap is
// changed by an atomic update, it must be dropped durably.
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

  [[nodiscard]] constexpr std::uint64_t bits() const noexcept { return bits_; }
  [[nodiscard]] constexpr unsigned slot() const noexcept { return (bits_ & kPresent) != 0 ? bits_ & 63 : kNoSlot; }
  [[nodiscard]] constexpr bool names(unsigned slot) const noexcept {
    return (bits_ & (kPresent | 63)) == (kPresent | slot);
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

}  // namespace pmtree::detail
