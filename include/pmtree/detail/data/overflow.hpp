// A record too large to lie in its node lies in a chain of blocks, so that space freed at one size serves any other.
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

  Ref next;
  std::uint32_t key_bytes;    ///< In this block.
  std::uint32_t value_bytes;  ///< In this block and those after it.

  [[nodiscard]] std::string_view key() const noexcept { return {reinterpret_cast<const char*>(this + 1), key_bytes}; }
  /// The part of the value in this block.
  [[nodiscard]] std::string_view value() const noexcept {
    return {key().data() + key_bytes, value_bytes < kMostPayload - key_bytes ? value_bytes : kMostPayload - key_bytes};
  }
};
static_assert(sizeof(OverflowPiece) == 16);

[[nodiscard]] Ref write_overflow(AtomicUpdate& update, BlockWriter& writer, std::string_view key, std::string_view value);
void free_overflow(AtomicUpdate& update, Ref first);

void read_overflow(const AddressMap& addresses, Ref first, char* value) noexcept;
[[nodiscard]] bool overflow_equals(const AddressMap& addresses, Ref first, std::string_view value) noexcept;

/// Whether a piece lies within a block of `block_bytes`, and has a successor exactly if it needs one. For any but the
/// first, `remaining` is how much of the value the one before has left.
[[nodiscard]] bool piece_is_sound(const OverflowPiece& piece, std::size_t block_bytes,
                                  std::optional<std::size_t> remaining) noexcept;

}  // namespace pmtree::detail
