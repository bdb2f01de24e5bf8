#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "pmtree/detail/storage/background_reads.hpp"
#include "pmtree/detail/storage/beacon.hpp"
#include "pmtree/detail/storage/blank_pool.hpp"
#include "pmtree/detail/storage/directory.hpp"
#include "pmtree/detail/storage/guarded_word.hpp"
#include "pmtree/detail/storage/persistence.hpp"
#include "pmtree/detail/storage/pool.hpp"
#include "pmtree/detail/storage/verified_blocks.hpp"

namespace pmtree::detail {

class CleanRegions;

/// An allocated block, as the chunk table describes it.
struct BlockPlace {
  Pool* pool;
  std::size_t chunk;
  std::size_t block;
  ChunkKind kind;

  [[nodiscard]] ChunkEntry& entry() const noexcept { return pool->table()[chunk]; }
  [[nodiscard]] Word& bitmap_word() const noexcept { return entry().allocated[block / 64]; }
};

/// A store's pools. Any thread may look at them while one thread adds another.
class PoolSet {
 public:
  /// Opens every pool, or creates the first with `schema` for its built-in index. If the store has such an index, and
  /// `schema` is not `none`, the two must agree. With `read_only` it opens only the first.
  PoolSet(const std::filesystem::path& dir, const Schema& schema, const Options& options,
          const Environment& environment, AddressMap& addresses, VerifiedBlocks& verified);

  [[nodiscard]] Directory& directory() noexcept { return directory_; }
  [[nodiscard]] const Directory& directory() const noexcept { return directory_; }
  [[nodiscard]] const std::filesystem::path& path() const noexcept { return directory_.folder().path(); }
  template <class T>
  [[nodiscard]] T& at(Ref ref) const noexcept {
    return *addresses_.at<T>(ref);
  }
  [[nodiscard]] Root& root() const noexcept { return at<Root>(kRootOffset); }
  [[nodiscard]] Beacon beacon() const noexcept { return Beacon(root()); }
  [[nodiscard]] std::size_t size() const noexcept { return count_.load(std::memory_order_acquire); }
  /// Any further pools hold only what this run has written.
  [[nodiscard]] std::size_t found_at_open() const noexcept { return found_at_open_; }
  [[nodiscard]] Pool& operator[](std::size_t number) const noexcept { return *pools_[number]; }
  [[nodiscard]] std::uint64_t file_bytes() const noexcept;
  /// Who may use the store's files: whoever may use its first pool.
  [[nodiscard]] Access file_access() const { return pools_[0]->access(); }
  /// Whether the store is new, and its first pool still has a temporary name. That spares it a sync while it is empty.
  /// No other thread may use the pools meanwhile, since naming it changes its path.
  [[nodiscard]] bool is_unnamed() const noexcept { return unnamed_ != nullptr; }
  /// Whether the store is new, and takes the place of one whose creation was cut short.
  [[nodiscard]] bool is_second_try() const noexcept { return is_second_try_; }
  /// Does nothing unless it is unnamed. It has then been synced.
  void name_first();
  /// The first pool has its name.
  void write_marker() { directory_.write_marker(file_access()); }

  /// The block that starts at `ref` if its chunk is of `kind` (by default the kind it has now), allocated or not.
  /// Safe for any value of `ref`.
  [[nodiscard]] std::optional<BlockPlace> place_of(Ref ref, std::optional<ChunkKind> kind = {}) const noexcept;

  /// None if the address lies in no pool.
  [[nodiscard]] std::optional<Ref> ref_to(const void* address) const noexcept;

  /// Whether all these bytes lie where an atomic update may write.
  [[nodiscard]] bool contains(Ref ref, std::uint64_t bytes) const noexcept;

  /// For a pointer into a chunk.
  [[nodiscard]] ChunkEntry& entry_of(Ref ref) const noexcept {
    const Pool& pool = *pools_[pool_of(ref)];
    return pool.table()[pool.chunk_at(offset_of(ref))];
  }

  /// Called before the chunk around `ref`, or its entry, is changed. Throws `corrupt` if it is damaged, since the next
  /// close would seal the damage as sound, and `no_space` if it has holes that cannot be filled.
  void touch(Ref ref) const;
  /// From now on `touch` tells them, and so may also throw `io`.
  void keep_up(CleanRegions& regions) noexcept { clean_regions_ = &regions; }
  /// Whether the address lies in a chunk that has not been touched.
  [[nodiscard]] bool is_sealed(const void* address) const noexcept;
  /// Whether it lies in a chunk that may have holes.
  [[nodiscard]] bool is_unbacked(const void* address) const noexcept;
  /// Hashes the chunk. The answer means nothing if that has been touched meanwhile.
  [[nodiscard]] static bool matches_seal(const Pool& pool, std::size_t chunk);
  /// For a reader: what the seal says of the blocks that the chunk had at the open. The superblock notes damage.
  [[nodiscard]] Checksum ask_seal(Pool& pool, std::size_t chunk) const;
  /// Whether a chunk differs from its seal though nothing has touched it. The superblock then notes that.
  [[nodiscard]] bool find_damage(const Pool& pool, std::size_t chunk) const;
  /// Asks that of every chunk, and returns those that do, in order.
  [[nodiscard]] std::vector<Ref> damaged_chunks() const;
  /// How many threads should share a pass over the whole store.
  [[nodiscard]] unsigned pass_threads() const noexcept;

  [[nodiscard]] BackgroundReads& background_reads() const noexcept { return background_reads_; }

  /// "FILE: at offset N", or the store's folder if `ref` lies in no file.
  [[nodiscard]] std::string describe(Ref ref) const;

  /// Whether the cap and the first pool's disk have room for as much again as is `used`.
  [[nodiscard]] bool could_hold_twice(std::uint64_t used) const noexcept;
  /// Whether another pool of this size would be far within the cap, and the first pool's disk could fill it and
  /// `holes`.
  [[nodiscard]] bool can_spare_pool(std::uint64_t bytes, std::uint64_t holes) const noexcept;
  /// Keeps up to `wanted` bytes of `max_bytes` for another file, in multiples of `step`, and returns how many.
  std::uint64_t set_aside(std::uint64_t wanted, std::uint64_t step = 1) noexcept;

  /// The node on which the pools for a writer on this one lie. It is another if this has no persistent memory.
  [[nodiscard]] unsigned home_of(unsigned numa_node) const noexcept { return homes_[numa_node]; }
  /// Adds a pool of `wanted` bytes, or a smaller one if no more is to be had. Throws `no_space` if none is.
  /// It takes another node's device if need be, unless it can be stopped: such growth is only ahead of need.
  /// The caller must then `commit_pools` before anything in the pool is used.
  void add_pool(unsigned numa_node, std::uint64_t wanted, const std::stop_token& stop);
  /// Does the slow part of that node's next `add_pool` ahead of it, and beside other nodes', unless room is short.
  /// An `add_pool` for the node waits for this.
  void build_blank(unsigned numa_node, std::uint64_t wanted, const std::stop_token& stop);
  /// Removes one that has not been used.
  void discard_blank(unsigned numa_node) noexcept;
  /// Takes a share of an `add_pool` that is under way, if any. For a thread that would otherwise only wait for that.
  void help_add_pool() noexcept { clearing_.assist(); }
  /// Makes the first `count` pools those of the store.
  void commit_pools(const Persistence& persistence, FileSync& files, std::size_t count);
  /// Removes the files of any others, as far as it can. The store has been closed.
  void remove_released() noexcept;

  // For a store that is only read. No other thread is looking at it.

  /// Starts again from the files as they are now. Only the first pool keeps its address.
  void reopen();
  /// Whether a writer has added some.
  [[nodiscard]] bool lacks_pools() const noexcept { return size() < recorded_count(); }
  void open_missing();

 private:
  struct Blank {
    std::mutex building;
    SharedLoop clearing;
    std::unique_ptr<BlankPool> pool;
  };

  /// Its name is that of a pool which no store can have.
  [[nodiscard]] static std::size_t blank_number(unsigned numa_node) noexcept { return kMaxPools + numa_node; }
  [[nodiscard]] PoolPlan plan_for(const Place& place, unsigned numa_node, std::uint64_t bytes) const;
  void add(std::unique_ptr<BlankPool> blank);
  [[nodiscard]] std::size_t recorded_count() const noexcept {
    return without_check_bits(root().super.pool_count.load());
  }
  /// Those whose seals hold by the root as it is now, a bit for each.
  [[nodiscard]] std::uint64_t sealed_regions(std::size_t pool) const noexcept;
  void require_sound_superblock() const;
  void require_built_in_schema();
  void open_first();
  void adopt(const Place& place);
  void find_homes(const Place& first);
  void add_pool_in(const Folder& folder, unsigned numa_node, std::uint64_t bytes, const std::stop_token& stop);
  [[nodiscard]] std::uint64_t allowed_size(std::uint64_t wanted) const;
  void remove_leftovers(std::size_t number);
  void remove_later_pools();
  void remove_last_first(std::size_t first, std::size_t end);
  [[nodiscard]] std::vector<Place> find_blanks() const;
  void remove_half_built(std::span<const Place> places);

  Schema schema_;  // For the headers of new pools.
  Options options_;
  const Environment& environment_;
  AddressMap& addresses_;
  VerifiedBlocks& verified_;
  Directory directory_;
  std::vector<unsigned> homes_;
  std::vector<Blank> blanks_ = std::vector<Blank>(environment_.topology->node_count());
  std::unique_ptr<BlankPool> unnamed_;  // It removes the first pool if creation fails.
  SharedLoop clearing_;                 // For `add_pool`.
  CleanRegions* clean_regions_ = nullptr;
  std::uint64_t store_id_ = 0;
  std::size_t found_at_open_ = 0;
  bool is_second_try_ = false;
  bool reloading_ = false;  // The pools that the store has now are read from the device, not from the cache.
  std::atomic<std::uint64_t> set_aside_ = 0;
  std::jthread freeing_;  // Of half-built pools.
  std::array<std::unique_ptr<Pool>, kMaxPools> pools_;
  std::atomic<std::size_t> count_ = 0;
  mutable BackgroundReads background_reads_{environment_.background};  // After the pools, which its thread uses.
};

/// Inlined, since it runs between the fences of an atomic update, where a call with these types is slow.
[[gnu::always_inline]] inline std::optional<BlockPlace> PoolSet::place_of(
    Ref ref, std::optional<ChunkKind> kind) const noexcept {
  if (pool_of(ref) >= size()) return std::nullopt;
  Pool& pool = *pools_[pool_of(ref)];
  const std::size_t chunk = pool.chunk_at(offset_of(ref));
  if (chunk >= pool.geometry().chunk_count) return std::nullopt;
  if (!kind) kind = ChunkKind::from_bits(pool.table()[chunk].kind.load());
  const auto within = static_cast<std::uint32_t>(ref % kChunkBytes);
  if (!kind->sound() || within % kind->block_bytes != 0 || within + kind->block_bytes > kChunkBytes)
    return std::nullopt;
  return BlockPlace{&pool, chunk, within / kind->block_bytes, *kind};
}

}  // namespace pmtree::detail
