// A record too large to lie in its node lies in an overflow block. A value that does not fit in that either follows in
// an extent: a run of whole chunks, so that it can be read in place. Where the heap has no such run, it lies in a chain
// of blocks instead. All three are called the record's chain.
//
// On a disk an extent may also be one block of whole pages. That is for a value of 16 KiB, say, which its header would
// push out of line with the pages and into a much larger block.
//
// The bitmap of the node that refers to a chain commits it, and it never changes afterwards.
//
// Its first block has a checksum of the whole value, if it was written to a disk or the value takes more blocks. That
// of a long key stands in the node, so a key can be verified without reading its value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {

class AtomicUpdate;
class BlockWriter;
class ReadAround;

inline constexpr std::size_t kMaxKeyBytes = 65535;
inline constexpr std::size_t kMaxValueBytes = std::size_t{1} << 30;

/// Starts each block of a chain. The key, if the node does not hold it, follows in the first block, and then the value.
struct OverflowPiece {
  static constexpr std::size_t kMostPayload = kChunkBytes - 16;
  static constexpr Ref kExtent = 1;  ///< On `link`, in the first block: the whole value lies there, without a header.

  std::uint64_t link;         ///< The next block's Ref, and in its spare bits part of the checksum.
  std::uint16_t key_bytes;    ///< In this block.
  std::uint16_t check;        ///< The rest of the checksum.
  std::uint32_t value_bytes;  ///< In this block and those after it.

  /// One without a checksum.
  [[nodiscard]] static OverflowPiece of(Ref next, std::size_t key_bytes, std::size_t value_bytes) noexcept {
    return {next, static_cast<std::uint16_t>(key_bytes), 0, static_cast<std::uint32_t>(value_bytes)};
  }
  /// The same piece as the first, at `own`, of a value with this hash.
  [[nodiscard]] OverflowPiece with_checksum(Ref own, std::uint64_t value_hash) const noexcept {
    const std::uint64_t hash =
        mix(value_hash ^ word_hash(own, next() ^ mix(std::uint64_t{value_bytes} << 16 | key_bytes)));
    return {next() | in_spare_bits(kRefBits, hash), key_bytes, static_cast<std::uint16_t>(hash), value_bytes};
  }
  [[nodiscard]] bool has_checksum() const noexcept { return link != next() || check != 0; }
  friend bool operator==(const OverflowPiece&, const OverflowPiece&) = default;

  [[nodiscard]] Ref next() const noexcept { return link & kRefBits; }
  [[nodiscard]] Ref extent() const noexcept { return (link & kExtent) != 0 ? next() - kExtent : 0; }
  /// Of the part of the value in this block.
  [[nodiscard]] std::size_t part_bytes() const noexcept {
    const std::size_t most = (link & kExtent) != 0 ? 0 : kMostPayload - key_bytes;
    return value_bytes < most ? value_bytes : most;
  }
  [[nodiscard]] std::string_view key() const noexcept { return {reinterpret_cast<const char*>(this + 1), key_bytes}; }
  [[nodiscard]] std::string_view value() const noexcept { return {key().data() + key_bytes, part_bytes()}; }
  /// Where the value starts if it lies in one stretch, or else null. This is the first piece, and lies at `own`.
  [[nodiscard]] Ref whole_value(Ref own) const noexcept {
    return next() == 0 ? own + sizeof *this + key_bytes : extent();
  }
};
static_assert(sizeof(OverflowPiece) == 16);

[[nodiscard]] constexpr std::size_t extent_chunks(std::size_t value_bytes) noexcept {
  return (value_bytes + kChunkBytes - 1) / kChunkBytes;
}

/// The size of the blocks of the value's extent, or 0 if it is better off in its first block.
[[nodiscard]] std::size_t extent_block_bytes(const Storage& storage, std::size_t key_bytes,
                                             std::size_t value_bytes) noexcept;

/// What a node holds for a chain with this key in it.
[[nodiscard]] inline std::uint64_t link_to_key(Ref first, std::string_view key) noexcept {
  return first | in_spare_bits(kRefBits, hash_bytes(key.data(), key.size(), first));
}

// These four are safe for any value of `link` or `first`. The last two come to trust the bytes, or throw `corrupt`.
[[nodiscard]] Checksum key_checksum(const Storage& storage, std::uint64_t link) noexcept;
[[nodiscard]] Checksum value_checksum(const Storage& storage, Ref first) noexcept;
void verify_key(const Storage& storage, std::uint64_t link);
void verify_value(const Storage& storage, Ref first);

[[nodiscard]] inline std::string_view trusted_key(const Storage& storage, std::uint64_t link) {
  const Ref first = link & kRefBits;
  if (!storage.verified().has(first + kLineBytes)) verify_key(storage, link);
  return storage.at<OverflowPiece>(first).key();
}

/// The first piece of a chain whose value is sound.
[[nodiscard, gnu::always_inline]] inline const OverflowPiece& trusted_chain(const Storage& storage, Ref first) {
  if (!storage.verified().has(first)) [[unlikely]] {
    verify_value(storage, first);
  }
  return storage.at<OverflowPiece>(first);
}

/// The same if at least its headers are. That may not need the value to be read.
[[nodiscard]] const OverflowPiece& trusted_headers(const Storage& storage, Ref first);

/// Calls `visit(block)` for each block of the chain.
template <class F>
void for_each_overflow_block(const Storage& storage, Ref first, const F& visit) {
  const OverflowPiece& piece = trusted_headers(storage, first);
  visit(first);
  if (const Ref extent = piece.extent()) {
    for (std::size_t at = 0; at < extent_chunks(piece.value_bytes); ++at) visit(extent + at * kChunkBytes);
  } else {
    for (Ref ref = piece.next(); ref != 0; ref = storage.at<OverflowPiece>(ref).next()) visit(ref);
  }
}

/// The header of a first block whose value lies in it or else in `extent`.
[[nodiscard]] inline OverflowPiece first_piece(Ref extent, std::size_t key_bytes, std::size_t value_bytes) noexcept {
  return OverflowPiece::of(extent != 0 ? extent | OverflowPiece::kExtent : 0, key_bytes, value_bytes);
}
/// Fills a first block, and its extent if it has one.
void fill_overflow(BlockWriter& writer, Block first, OverflowPiece piece, std::string_view key, std::string_view value);
[[nodiscard]] Ref write_overflow(AtomicUpdate& update, BlockWriter& writer, std::string_view key,
                                 std::string_view value);
/// Allocates the blocks of a chain that has been written into reserved ones.
void adopt_overflow(AtomicUpdate& update, Ref first);
void free_overflow(AtomicUpdate& update, Ref first);

/// A value of more than this is worth a system call, so that a disk reads its pages together.
inline constexpr std::size_t kMostBytesWithoutAsking = 2 * kPageBytes;
/// Asks a disk for a value of several pages that the caller is about to copy, or else to hand out, if it may be cold.
/// `header` is a copy of the piece at `first`. Safe for any values of those.
void read_value_ahead(const Storage& storage, Ref first, OverflowPiece header, bool is_copied) noexcept;
/// For a scan of cold pages: asks for a value that it will come to, up to a chunk of it. Safe for any `first`.
void read_value_early(const Storage& storage, Ref first, ReadAround& around) noexcept;

void read_overflow(const Storage& storage, Ref first, char* value);
[[nodiscard]] bool overflow_equals(const Storage& storage, Ref first, std::string_view value);

/// Whether a whole copy of the value fits the checksum in `header`, which is that of the piece at `first`.
[[nodiscard]] bool matches_checksum(Ref first, OverflowPiece header, std::string_view value) noexcept;

/// Calls `visit(block, part)` for each stretch of a value, in a chain that may hold anything and may be changing.
/// `header` is a copy of the first piece's. Returns false if the chain is malformed, or `visit` did.
[[nodiscard]] bool walk_value(const Storage& storage, Ref first, OverflowPiece header,
                              FunctionRef<bool(Ref, std::string_view)> visit);

/// Whether a piece lies within a block of `block_bytes`, and has a successor exactly if it needs one. For any but the
/// first, `remaining` is how much of the value the one before has left.
[[nodiscard]] bool piece_is_sound(const OverflowPiece& piece, std::size_t block_bytes,
                                  std::optional<std::size_t> remaining) noexcept;

}  // namespace pmtree::detail
