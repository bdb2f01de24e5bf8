// A record too large to lie in its node lies in an overflow block. A value that does not fit in that either follows in
// an extent: a run of whole chunks, so that it can be read in place. Where the heap has no such run, it lies in a chain
// of blocks instead. All three are called the record's chain.
//
// The bitmap of the node that refers to a chain commits it, and it never changes afterwards.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "pmtree/detail/storage/block.hpp"

namespace pmtree::detail {

class AtomicUpdate;
class BlockWriter;

inline constexpr std::size_t kMaxKeyBytes = 65535;
inline constexpr std::size_t kMaxValueBytes = std::size_t{1} << 30;

/// Starts each block of a chain. The key, if the node does not hold it, follows in the first block, and then the value.
struct OverflowPiece {
  static constexpr std::size_t kMostPayload = kChunkBytes - 16;
  static constexpr Ref kExtent = 1;  ///< On `next`, in the first block: the whole value lies there, without a header.

  Ref next;
  std::uint32_t key_bytes;    ///< In this block.
  std::uint32_t value_bytes;  ///< In this block and those after it.

  [[nodiscard]] Ref extent() const noexcept { return (next & kExtent) != 0 ? next - kExtent : 0; }
  [[nodiscard]] std::string_view key() const noexcept { return {reinterpret_cast<const char*>(this + 1), key_bytes}; }
  /// The part of the value in this block.
  [[nodiscard]] std::string_view value() const noexcept {
    const std::size_t most = (next & kExtent) != 0 ? 0 : kMostPayload - key_bytes;
    return {key().data() + key_bytes, value_bytes < most ? value_bytes : most};
  }
  /// Where the value starts if it lies in one stretch, or else null. This is the first piece, and lies at `own`.
  [[nodiscard]] Ref whole_value(Ref own) const noexcept {
    return next == 0 ? own + sizeof *this + key_bytes : extent();
  }
};
static_assert(sizeof(OverflowPiece) == 16);

[[nodiscard]] constexpr std::size_t extent_chunks(std::size_t value_bytes) noexcept {
  return (value_bytes + kChunkBytes - 1) / kChunkBytes;
}

/// Calls `visit(block)` for each block of the chain, and reads a piece only once that has returned.
template <class F>
void for_each_overflow_block(const AddressMap& addresses, Ref first, const F& visit) {
  for (Ref ref = first; ref != 0;) {
    visit(ref);
    const OverflowPiece& piece = *addresses.at<OverflowPiece>(ref);
    const Ref extent = piece.extent();
    for (std::size_t at = 0; extent != 0 && at < extent_chunks(piece.value_bytes); ++at)
      visit(extent + at * kChunkBytes);
    ref = extent != 0 ? 0 : piece.next;
  }
}

/// Fills a first block, and the extent if that is not null. Without one, the value must fit the block.
void fill_overflow(BlockWriter& writer, Block first, Ref extent, std::string_view key, std::string_view value);
[[nodiscard]] Ref write_overflow(AtomicUpdate& update, BlockWriter& writer, std::string_view key,
                                 std::string_view value);
/// Allocates the blocks of a chain that has been written into reserved ones.
void adopt_overflow(AtomicUpdate& update, Ref first);
void free_overflow(AtomicUpdate& update, Ref first);

void read_overflow(const AddressMap& addresses, Ref first, char* value) noexcept;
[[nodiscard]] bool overflow_equals(const AddressMap& addresses, Ref first, std::string_view value) noexcept;

/// Whether a piece lies within a block of `block_bytes`, and has a successor exactly if it needs one. For any but the
/// first, `remaining` is how much of the value the one before has left.
[[nodiscard]] bool piece_is_sound(const OverflowPiece& piece, std::size_t block_bytes,
                                  std::optional<std::size_t> remaining) noexcept;

}  // namespace pmtree::detail
