// Seals are the checksums that a clean close leaves, so that damage to a store at rest can be found. The first write to
// a chunk verifies its seal and notes that it is touched. After a crash only those of the clean regions hold.
//
// Where every value has a checksum in its header, a chunk of values gets a *light* seal, of the start of each block. So
// a close does not read the values again, nor a write those that it frees.
//
// The file modes keep the chunk tables verifiable across a crash too. Each allocated block has a *weight*, and an
// atomic update adds what it changes to its lane's *table sum*, as one of its steps. The sums add up to the tables'
// weight.
#pragma once

#include <cstddef>
#include <string_view>

#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/storage/pool_set.hpp"

namespace pmtree::detail {

inline constexpr std::string_view kChunkHasChanged = "the chunk has changed since the store was closed";

[[nodiscard]] std::uint64_t table_checksum(std::span<const ChunkEntry> table, std::size_t pool_number) noexcept;

[[nodiscard]] bool root_matches_seal(const Root& root) noexcept;
[[nodiscard]] bool table_matches_seal(const Pool& pool) noexcept;
/// `unvouched`: the chunk is as the close left it, but a crash may have kept damage in it from notice.
enum class Seal : std::uint8_t { broken, sound, unvouched };
[[nodiscard]] Seal read_seal(const ChunkEntry& entry, std::span<const std::byte> chunk);

[[nodiscard]] std::uint64_t weight_of(const BlockPlace& place) noexcept;
// These two throw `corrupt`. The second does nothing unless the store keeps sums.
void require_table_seal(const Pool& pool);
void require_table_sums(const PoolSet& pools);

/// Seals whatever has been touched and flushes it, and returns whether the caller must fence. Nothing else may be
/// running. Damage must not be sealed as sound. So `unverified_tables` says that they are as the last close left
/// them, and `is_sound(pool, chunk)` judges a chunk that no seal has vouched for.
[[nodiscard]] bool write_seals(const PoolSet& pools, const Persistence& persistence, bool unverified_tables,
                               bool has_all_checksums, FunctionRef<bool(const Pool&, std::size_t)> is_sound);

}  // namespace pmtree::detail
