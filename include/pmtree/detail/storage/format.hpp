// The format of a pool file. docs/format.md draws it.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/platform/racy.hpp"
#include "pmtree/detail/storage/block.hpp"
#include "pmtree/detail/storage/guarded_word.hpp"
#include "pmtree/detail/system/pmdk.hpp"

namespace pmtree::detail {

/// Format 2 only adds to format 1, in places that were zero there. So a store is upgraded by changing this number in
/// its first pool's header, which keeps older releases out.
inline constexpr std::uint32_t kFormatVersion = 2;
inline constexpr std::uint64_t kMinPoolBytes = std::uint64_t{8} << 20;
inline constexpr std::uint64_t kMaxPoolBytes = std::uint64_t{8} << 30;

/// The first page of the arena. Only an upgrade changes it.
struct PoolHeader {
  static constexpr std::array<char, 8> kMagic = {'p', 'm', 't', 'r', 'e', 'e', '\r', '\n'};

  std::array<char, 8> magic;  // These first three fields keep their places in every format.
  std::uint64_t checksum;     // Of the rest of the page.
  std::uint32_t format;
  std::uint32_t number;
  std::uint64_t store_id;
  std::uint64_t file_bytes;
  std::uint64_t library_checksum;  // Of libpmemobj's lanes and heap headers; 0 in a plain pool, which has none.
  std::uint32_t numa_node;
  std::uint32_t key_bytes;  // The built-in index's schema stands in every pool, so that any one can be salvaged.
  std::uint32_t value_bytes;
  std::array<char, 20> kind;  // Names are padded with zeros, at least one.
  std::array<char, 1008> value_type;
  std::array<char, 3008> key_type;

  [[nodiscard]] bool is_plain() const noexcept { return library_checksum == 0; }
  [[nodiscard]] std::uint64_t expected_checksum() const noexcept {
    return hash_bytes(&format, sizeof(PoolHeader) - offsetof(PoolHeader, format));
  }
  [[nodiscard]] PoolHeader in_format(std::uint32_t version) const noexcept {
    PoolHeader other = *this;
    other.format = version;
    other.checksum = other.expected_checksum();
    return other;
  }
};
static_assert(sizeof(PoolHeader) == kPageBytes);

/// A number of up to 48 bits with 16 check bits, for words whose damage must not go unnoticed even after a crash.
[[nodiscard]] constexpr std::uint64_t with_check_bits(std::uint64_t value) noexcept {
  return value | (mix(value) | bit(63)) >> 48 << 48;
}
[[nodiscard]] constexpr std::uint64_t without_check_bits(std::uint64_t word) noexcept { return word & (bit(48) - 1); }
[[nodiscard]] constexpr bool check_bits_hold(std::uint64_t word) noexcept {
  return with_check_bits(without_check_bits(word)) == word;
}

/// One cache line. `state` commits the fields that an open or a close stores before it.
struct Superblock {
  static constexpr std::uint64_t kCreated = bit(32);    ///< Creation has finished.
  static constexpr std::uint64_t kClosed = bit(33);     ///< All the seals and `entries` hold.
  static constexpr std::uint64_t kNeedsBoot = bit(34);  ///< The open store does not survive a reboot.
  static constexpr std::uint64_t kCacheMode = bit(35);  ///< It is open in `adr` or `eadr`.
  static constexpr std::uint64_t kUpgraded = bit(36);   ///< The header is durably that of format 2.
  /// It has only been written in the file modes of format 2, so every block has a checksum and the table sums hold.
  static constexpr std::uint64_t kChecksummed = bit(37);
  static constexpr std::uint64_t kUncounted = UINT64_MAX;
  static constexpr std::uint64_t kNoBoot = 0;  ///< In `boot`: a failed sync has lost pages, as a reboot would have.

  Word state;       // The generation and the flags above, with check bits.
  Word pool_count;  // With check bits. Commits a new pool.
  Word boot;        // A hash of the boot id.
  Word entries;     // Of the built-in index.
  Word seal;        // A checksum of the root.
  Word damaged;     // Nonzero once this run has met a broken seal. After a crash nothing else would tell.
  Word reuses;      // For readers in other processes: see beacon.hpp.
  Word shutdowns;   // Of the persistent memory under the store, when it was opened: see boot.hpp.

  [[nodiscard]] bool sound() const noexcept {
    const std::uint64_t count = pool_count.load();
    return check_bits_hold(state.load()) && check_bits_hold(count) && without_check_bits(count) - 1 < kMaxPools;
  }
};

/// Holds one atomic update's redo record while it commits. `checksum` makes it whole, and its first step to be
/// applied commits it.
struct RedoLane {
  Word checksum;   // Of the steps. Zero while there is no record.
  Word size;       // In words.
  Word spill;      // Where the steps are, if they are too many for `steps`.
  Word last_word;  // Never flushed: what an atomic update without a record last changed.
  std::array<std::uint64_t, 60> steps;
};

inline constexpr std::size_t kLanes = 32;        ///< In a group, of the redo log or the SMO log.
inline constexpr std::size_t kLaneGroups = 128;  ///< Outside the root: see lane_blocks.hpp.
using LaneLink = GuardedWord<kRefBits>;          ///< To a group's block. All zero if there is none.
using LaneLinks = std::array<LaneLink, kLaneGroups>;

inline constexpr std::size_t kReserveSpillWords = 9216;  ///< Enough to free the largest value.

inline constexpr std::size_t kPoolsWithRegions = (kPageBytes - sizeof(Superblock)) / sizeof(Word);

/// Follows the header of pool 0. Unused bytes are zero.
struct Root {
  Superblock super;
  std::array<Word, kPoolsWithRegions> clean_regions;  // clean_regions.hpp. Later pools have no clean region.
  std::array<RedoLane, kLanes> lanes;
  std::array<std::uint64_t, kReserveSpillWords> reserve_spill;
  std::array<std::byte, 143 << 10> client;  // The fixed index roots, and the logs that all trees share.
  LaneLinks lane_groups;
  std::array<Word, kLanes> table_sums;  // seals.hpp. Each belongs to the lane of its number.
  Word direct_changes;                  // beacon.hpp, like the rest.
  Word revocations;
  alignas(2 * kLineBytes) Word visible;  // Alone in its line, since it changes with every buffered write.
  std::array<Word, 15> unused;
  std::array<Word, 448> last_writes;
};
static_assert(sizeof(Superblock) == kLineBytes && sizeof(RedoLane) == 512 && sizeof(Root) == 240 << 10);

inline constexpr std::uint64_t kRootOffset = kArenaOffset + sizeof(PoolHeader);
/// From the start of the arena, whole pages of any size that hold the first page of the root.
inline constexpr std::size_t kRootStartBytes = 64 << 10;

inline constexpr std::size_t kBitmapWords = kChunkBytes / kLineBytes / 64;

/// Describes one chunk. Only atomic updates change `kind` and `allocated`. A chunk with no bit set is free, whatever
/// its kind.
struct ChunkEntry {
  Word kind;
  Word seal;  // A checksum of the chunk, as of the last close.
  std::array<Word, kBitmapWords> allocated;
  std::array<Word, 6> unused;

  [[nodiscard]] unsigned allocated_blocks() const noexcept {
    unsigned count = 0;
    for (const Word& word : allocated) count += count_bits(word.load());
    return count;
  }
  [[nodiscard]] bool is_allocated(std::size_t block) const noexcept {
    return (allocated[block / 64].load() & bit(block % 64)) != 0;
  }
  /// Whether it is free, or has a kind and no bit beyond that kind's last block.
  [[nodiscard]] bool sound() const noexcept {
    const ChunkKind own = ChunkKind::from_bits(kind.load());
    const std::size_t blocks = own.sound() && own.bits() == kind.load() ? own.blocks() : 0;
    for (std::size_t word = blocks / 64; word < kBitmapWords; ++word) {
      if (allocated[word].load() >> (word == blocks / 64 ? blocks % 64 : 0) != 0) return false;
    }
    return true;
  }
};
static_assert(sizeof(ChunkEntry) == 320);

/// Where a pool's parts lie. It follows from the pool's number and size alone.
struct Geometry {
  std::uint64_t table_seal_offset;  ///< A line whose first word is the table's checksum, or 0 before its first close.
  std::uint64_t table_offset;
  std::uint64_t chunks_offset;
  std::uint64_t chunk_count;

  constexpr Geometry(std::size_t number, std::uint64_t file_bytes) noexcept
      : table_seal_offset(kRootOffset + (number == 0 ? sizeof(Root) : 0)),
        table_offset(table_seal_offset + kLineBytes),
        chunks_offset(
            round_up(table_offset + (file_bytes - kArenaOffset) / kChunkBytes * sizeof(ChunkEntry), kChunkBytes)),
        chunk_count((file_bytes - kTailBytes - chunks_offset) / kChunkBytes) {}

  /// A region has 2 to this power of chunks, the least that makes do with 64 regions.
  [[nodiscard]] constexpr unsigned region_shift() const noexcept {
    return static_cast<unsigned>(std::bit_width((chunk_count - 1) / 64));
  }
  [[nodiscard]] constexpr unsigned region_of(std::size_t chunk) const noexcept {
    return static_cast<unsigned>(chunk >> region_shift());
  }

  /// The header, the root and the table, in whole pages.
  [[nodiscard]] constexpr ByteRange metadata() const noexcept {
    return {kArenaOffset, round_up(table_offset + chunk_count * sizeof(ChunkEntry), kPageBytes)};
  }
  [[nodiscard]] constexpr ByteRange entries(std::size_t first, std::size_t end) const noexcept {
    return {table_offset + first * sizeof(ChunkEntry), table_offset + end * sizeof(ChunkEntry)};
  }
  [[nodiscard]] constexpr ByteRange chunks(std::size_t first, std::size_t count) const noexcept {
    return {chunks_offset + first * kChunkBytes, chunks_offset + (first + count) * kChunkBytes};
  }
};

}  // namespace pmtree::detail
