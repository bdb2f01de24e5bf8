// Seals are the checksums that a clean close leaves, so that damage to a store at rest can be found. The first write to
// a chunk verifies its seal and notes that it is touched. After a crash no seal holds until the next close.
#pragma once

#include <cstddef>
#include <string_view>

#include "pmtree/detail/storage/pool_set.hpp"

namespace pmtree::detail {

inline constexpr std::string_view kChunkHasChanged = "the chunk has changed since the store was closed";

[[nodiscard]] std::uint64_t table_checksum(std::span<const ChunkEntry> table, std::size_t pool_number) noexcept;

[[nodiscard]] bool root_matches_seal(const Root& root) noexcept;
[[nodiscard]] bool table_matches_seal(const Pool& pool) noexcept;
[[nodiscard]] bool chunk_matches_seal(const ChunkEntry& entry, std::span<const std::byte> chunk);

/// Seals whatever has been touched and flushes it, and returns whether the caller must fence. Nothing else may be
/// running. `unverified_tables`: they are as the last close left them, and one that is damaged must not be sealed as
/// sound.
[[nodiscard]] bool write_seals(const PoolSet& pools, const Persistence& persistence, bool unverified_tables);

}  // namespace pmtree::detail
