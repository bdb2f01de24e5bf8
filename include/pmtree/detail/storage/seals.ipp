#include "pmtree/detail/storage/seals.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <vector>

#include "pmtree/detail/concurrency/shared_loop.hpp"
#include "pmtree/detail/platform/poison.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

std::uint64_t seal_of(const Root& root) noexcept {
  const std::uint64_t seed = mix(root.super.entries.load()) ^ root.super.pool_count.load();
  return hash_bytes(&root.clean_regions, sizeof(Root) - sizeof(Superblock), seed);
}

std::uint64_t chunk_checksum(std::span<const std::byte> chunk) noexcept {
  return hash_bytes(chunk.data(), chunk.size());
}

bool holds_values(ChunkKind kind) noexcept { return kind.sound() && kind.layer == Layer::overflow; }

/// A large value has a checksum of its own, so its chunk's seal need cover only the blocks' headers.
bool is_sealed_lightly(ChunkKind kind, bool has_all_checksums) noexcept {
  return has_all_checksums && holds_values(kind);
}

std::uint64_t light_checksum(ChunkKind kind, std::span<const std::byte> chunk) noexcept {
  constexpr std::size_t kHeaderBytes = 16;
  std::uint64_t sum = 0;
  for (std::size_t block = 0; block < kind.blocks(); ++block) {
    sum += hash_bytes(racy_load<std::array<std::byte, kHeaderBytes>>(&chunk[block * kind.block_bytes]).data(),
                      kHeaderBytes, block);
  }
  return sum;
}

/// Of the first of the 64 blocks in a word of the bitmap. Each next one weighs twice as much, so a whole word's weight
/// is one product.
std::uint64_t unit_weight(const Pool& pool, std::size_t chunk, std::size_t word, std::uint64_t kind) noexcept {
  return word_hash(pool.chunk_ref(chunk) + word, kind) | 1;
}

/// Even what this run has written may have been evicted by now, and would come back a page at a time.
void read_ahead_to_seal(const Pool& pool, std::size_t chunk, bool has_all_checksums) noexcept {
  if (!pool.is_sparse()) return;
  const ByteRange range = pool.geometry().chunks(chunk, 1);
  const ChunkKind kind = ChunkKind::from_bits(pool.table()[chunk].kind.load());
  const bool reads_few_pages = is_sealed_lightly(kind, has_all_checksums) && kind.block_bytes > 4 * kPageBytes;
  // The first page stands for the chunk, whose last ones may never have been written.
  if (pool.touched_before_crash(chunk) ||
      (!reads_few_pages && !pool.is_cached({range.begin, range.begin + kPageBytes}))) {
    pool.read_used_ahead(range);
  }
}

/// Calls `take(chunk, checksum)` for each chunk in use that has been touched, in order. Other threads help with the
/// hashing, if there is much. It needs no memory, which a close may lack.
void hash_touched(const Pool& pool, unsigned threads, bool has_all_checksums,
                  FunctionRef<void(std::size_t, std::uint64_t)> take) {
  constexpr std::size_t kChunksInATask = 64;
  struct Hashed {
    std::size_t chunk;
    std::uint64_t checksum;
  };
  const auto hash = [&](std::span<Hashed> task) {
    for (const Hashed& each : task) read_ahead_to_seal(pool, each.chunk, has_all_checksums);
    for (auto& [chunk, checksum] : task) {
      if (pool.touched_before_crash(chunk)) pool.require_readable(pool.geometry().chunks(chunk, 1));
      unpoison(pool.chunk(chunk));
      const ChunkKind kind = ChunkKind::from_bits(pool.table()[chunk].kind.load());
      checksum = is_sealed_lightly(kind, has_all_checksums) ? light_checksum(kind, pool.chunk(chunk))
                                                            : chunk_checksum(pool.chunk(chunk));
    }
  };
  std::array<Hashed, 16 * kChunksInATask> room;
  for (std::size_t chunk = 0; chunk < pool.table().size();) {
    std::size_t count = 0;
    for (; chunk < pool.table().size() && count < room.size(); ++chunk) {
      if (pool.touched(chunk) && pool.table()[chunk].allocated_blocks() != 0) room[count++].chunk = chunk;
    }
    const std::span round = std::span(room).first(count);
    run_in_parallel(threads, round_up(count, kChunksInATask) / kChunksInATask, [&](std::size_t task) {
      hash(round.subspan(task * kChunksInATask, std::min(kChunksInATask, count - task * kChunksInATask)));
    });
    for (const Hashed& each : round) take(each.chunk, each.checksum);
  }
}

/// Returns whether the run has touched the pool.
/// Unlocking and some notes are never flushed, so the media must be brought up to what the checksums saw.
bool seal_pool(const Pool& pool, unsigned threads, const Persistence& persistence, bool unverified_table,
               bool has_all_checksums, FunctionRef<bool(const Pool&, std::size_t)> is_sound) {
  const bool is_touched = std::ranges::any_of(std::views::iota(std::size_t{0}, pool.table().size()),
                                              [&](std::size_t chunk) { return pool.touched(chunk); });
  if (!is_touched && (unverified_table || pool.table_seal().load() != 0)) return false;
  if (unverified_table && !table_matches_seal(pool)) return true;
  hash_touched(pool, threads, has_all_checksums, [&](std::size_t chunk, std::uint64_t seal) {
    pool.table()[chunk].seal.store(!pool.is_unvouched(chunk) || is_sound(pool, chunk) ? seal : ~seal);
    persistence.flush(Site::close_chunk, pool.chunk(chunk).data(), kChunkBytes);
  });
  pool.table_seal().store(table_checksum(pool.table(), pool.header().number));
  persistence.flush(Site::close_table, &pool.table_seal(), kLineBytes + pool.table().size_bytes());
  return true;
}

}  // namespace

std::uint64_t table_checksum(std::span<const ChunkEntry> table, std::size_t pool_number) noexcept {
  return hash_bytes(table.data(), table.size_bytes(), pool_number);
}

bool root_matches_seal(const Root& root) noexcept { return root.super.seal.load() == seal_of(root); }

bool table_matches_seal(const Pool& pool) noexcept {
  pool.read_table_ahead();
  return pool.table_seal().load() == table_checksum(pool.table(), pool.header().number);
}

Seal read_seal(const ChunkEntry& entry, std::span<const std::byte> chunk) {
  const auto judge = [&](std::uint64_t checksum) {
    const std::uint64_t seal = entry.seal.load();
    return seal == checksum ? Seal::sound : seal == ~checksum ? Seal::unvouched : Seal::broken;
  };
  if (const ChunkKind kind = ChunkKind::from_bits(entry.kind.load()); holds_values(kind)) {
    if (const Seal light = judge(light_checksum(kind, chunk)); light != Seal::broken) return light;
  }
  if constexpr (PMTREE_TSAN == 0 && PMTREE_ASAN == 0) return judge(chunk_checksum(chunk));
  // Another thread may be changing it just now; the caller then finds the chunk touched.
  auto copy = reporting_memory("verifying a checksum", [&] { return std::vector<std::byte>(chunk.size()); });
  racy_copy(copy.data(), chunk.data(), chunk.size());
  return judge(chunk_checksum(copy));
}

std::uint64_t weight_of(const BlockPlace& place) noexcept {
  return unit_weight(*place.pool, place.chunk, place.block / 64, place.kind.bits()) << place.block % 64;
}

void require_table_seal(const Pool& pool) {
  if (!table_matches_seal(pool)) fail_corrupt(pool.path(), "the chunk table is damaged");
}

void require_table_sums(const PoolSet& pools) {
  if ((pools.root().super.state.load() & Superblock::kChecksummed) == 0) return;
  std::uint64_t rest = 0;
  for (const Word& sum : pools.root().table_sums) rest += sum.load();
  for (std::size_t number = 0; number < pools.size(); ++number) {
    const Pool& pool = pools[number];
    pool.read_table_ahead();
    for (std::size_t chunk = 0; chunk < pool.table().size(); ++chunk) {
      const ChunkEntry& entry = pool.table()[chunk];
      for (std::size_t word = 0; word < kBitmapWords; ++word) {
        const std::uint64_t bits = entry.allocated[word].load();
        if (bits != 0) rest -= bits * unit_weight(pool, chunk, word, entry.kind.load());
      }
    }
  }
  if (rest != 0) fail_corrupt(pools.size() == 1 ? pools[0].path() : pools.path(), "a chunk table is damaged");
}

bool write_seals(const PoolSet& pools, const Persistence& persistence, bool unverified_tables, bool has_all_checksums,
                 FunctionRef<bool(const Pool&, std::size_t)> is_sound) {
  bool changed = !unverified_tables;
  for (std::size_t number = 0; number < pools.size(); ++number) {
    changed =
        seal_pool(pools[number], pools.pass_threads(), persistence, unverified_tables, has_all_checksums, is_sound) ||
        changed;
  }
  Root& root = pools.root();
  const std::uint64_t seal = seal_of(root);
  if (!changed && seal == root.super.seal.load()) return false;
  root.super.seal.store(seal);
  persistence.flush(Site::close_seals, &root, sizeof root);
  return true;
}

}  // namespace pmtree::detail
