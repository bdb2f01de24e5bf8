#include "pmtree/detail/storage/seals.hpp"

#include <algorithm>
#include <vector>

#include "pmtree/detail/platform/poison.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

std::uint64_t root_checksum(const Root& root) noexcept {
  const std::uint64_t seed = mix(root.super.entries.load()) ^ root.super.pool_count.load();
  return hash_bytes(&root.clean_regions, sizeof(Root) - sizeof(Superblock), seed);
}

std::uint64_t chunk_checksum(std::span<const std::byte> chunk) noexcept {
  return hash_bytes(chunk.data(), chunk.size());
}

/// Returns whether the run has touched the pool.
/// Unlocking and some notes are never flushed, so the media must be brought up to what the checksums saw.
bool seal_pool(const Pool& pool, const Persistence& persistence, bool unverified_table) {
  bool changed = !unverified_table && pool.table_seal().load() == 0;
  for (std::size_t index = 0; index < pool.table().size(); ++index) {
    if (!pool.touched(index)) continue;
    if (pool.touched_before_crash(index)) pool.read_ahead_in_pass(index);
    if (!changed && unverified_table && !table_matches_seal(pool)) return true;
    changed = true;
    ChunkEntry& entry = pool.table()[index];
    if (entry.allocated_blocks() == 0) continue;
    if (pool.touched_before_crash(index)) pool.require_readable(pool.geometry().chunks(index, 1));
    unpoison(pool.chunk(index));
    entry.seal.store(chunk_checksum(pool.chunk(index)));
    persistence.flush(Site::close_chunk, pool.chunk(index).data(), kChunkBytes);
  }
  if (!changed) return false;
  pool.table_seal().store(table_checksum(pool.table(), pool.header().number));
  persistence.flush(Site::close_table, &pool.table_seal(), kLineBytes + pool.table().size_bytes());
  return true;
}

}  // namespace

std::uint64_t table_checksum(std::span<const ChunkEntry> table, std::size_t pool_number) noexcept {
  return hash_bytes(table.data(), table.size_bytes(), pool_number);
}

bool root_matches_seal(const Root& root) noexcept { return root.super.seal.load() == root_checksum(root); }

bool table_matches_seal(const Pool& pool) noexcept {
  return pool.table_seal().load() == table_checksum(pool.table(), pool.header().number);
}

bool chunk_matches_seal(const ChunkEntry& entry, std::span<const std::byte> chunk) {
  if constexpr (PMTREE_TSAN == 0 && PMTREE_ASAN == 0) return entry.seal.load() == chunk_checksum(chunk);
  // Another thread may be changing it just now; the caller then finds the chunk touched.
  auto copy = reporting_memory("verifying a checksum", [&] { return std::vector<std::byte>(chunk.size()); });
  racy_copy(copy.data(), chunk.data(), chunk.size());
  return entry.seal.load() == chunk_checksum(copy);
}

bool write_seals(const PoolSet& pools, const Persistence& persistence, bool unverified_tables) {
  bool changed = !unverified_tables;
  for (std::size_t number = 0; number < pools.size(); ++number) {
    changed = seal_pool(pools[number], persistence, unverified_tables) || changed;
  }
  Root& root = pools.root();
  const std::uint64_t seal = root_checksum(root);
  if (!changed && seal == root.super.seal.load()) return false;
  root.super.seal.store(seal);
  persistence.flush(Site::close_seals, &root, sizeof root);
  return true;
}

}  // namespace pmtree::detail
