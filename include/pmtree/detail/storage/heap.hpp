// The allocator's volatile half. It hands out blocks and takes them back, and never writes to the store: a block is
// allocated on the media only by the atomic update that links it, so a crash can leak nothing.
//
// In a sparse pool a free chunk is either backed or a hole. Only backed ones count as free space: the heap grows by
// backing a few holes at a time, adds a pool when none is left, and punches what has lain unused (heap_holes.ipp).
//
// Each NUMA node's chunks have one lock. A thread takes it only once for many blocks (heap_threads.ipp).
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "pmtree/detail/concurrency/epochs.hpp"
#include "pmtree/detail/platform/intrusive_list.hpp"
#include "pmtree/detail/storage/block.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/report.hpp"

namespace pmtree::detail {

class Heap {
 public:
  /// `sealed`: the store was closed cleanly, so its chunk tables can be verified.
  Heap(PoolSet& pools, Epochs& epochs, const Holds& holds, const Persistence& persistence, FileSync& files,
       const Environment& environment, bool sealed);
  ~Heap();

  /// Reads the chunk tables unless that has been done, and throws `corrupt` if one is damaged. It is put off until the
  /// first change, so that opening takes the same time at any size.
  void load();
  /// Throws `corrupt` if that pool's table is damaged. As a rule it needs to load none.
  void verify_table(std::size_t pool);
  [[nodiscard]] bool loaded() const noexcept { return loaded_.load(); }

  /// A block of at least `bytes`, from that NUMA node, or else the caller's, if it has one. Throws `no_space`.
  [[nodiscard]] Block reserve(Layer layer, std::size_t bytes, std::optional<unsigned> numa_node = {});
  /// As `reserve`, but only from the pools that exist.
  [[nodiscard]] std::optional<Block> try_reserve(Layer layer, std::size_t bytes);

  /// The first of so many whole chunks in a row, each a block of the overflow layer. None if there is no such run.
  [[nodiscard]] std::optional<Ref> reserve_run(std::size_t chunks);
  /// Reserves again a block that an earlier run had reserved. Returns false if it is no such block, or is not free.
  [[nodiscard]] bool reserve_again(Block block);
  /// A block that is reserved or allocated.
  [[nodiscard]] Block block_at(Ref ref) const noexcept;

  /// Grows the store until this much is free, and says whether it could.
  [[nodiscard]] bool keep_free(std::uint64_t bytes);
  /// Whether a few blocks could be had without building a pool.
  [[nodiscard]] bool has_room();
  /// The NUMA node whose pools serve the caller, and whether a few chunks more or less would not matter there.
  [[nodiscard]] unsigned own_node() const noexcept { return pools_.home_of(environment_.topology->current_node()); }
  [[nodiscard]] bool has_spare_chunks();

  /// Takes back a block that nobody else has seen.
  void release(Ref ref) noexcept;
  /// Takes back these blocks once no reader can hold them. A list of one element, so that this needs no memory.
  void retire(std::list<RetiredBlocks>&& retired) noexcept;
  /// Starts the cache miss that retiring this block will take.
  void prefetch_to_retire(Ref ref) const noexcept;
  /// Frees what the caller has retired, if that has become much. It is best called with no lock or pin.
  void reclaim_if_due() noexcept;
  /// Frees every block retired so far, waiting for readers. The caller must not be pinned.
  void reclaim_all() noexcept;

  [[nodiscard]] bool is_growing_ahead() const noexcept { return growers_.load(std::memory_order_relaxed) != 0; }
  /// Gives a disk back the free chunks, but for a few. With `thoroughly`, also any blocks that holes have kept.
  void trim(bool thoroughly) noexcept;

  // Compaction, in heap_vacating.ipp. One thread at a time.

  // Both stop handing out blocks from some chunks, and return whether there are any. A writer that finds no other room
  // undoes as much of that as it needs.

  /// The emptiest of each size, as far as the others of that size have room for their blocks.
  bool vacate_chunks();
  /// Those of the last pools, as far as the others have room.
  bool vacate_pools();
  /// Whether a block that is taken should be moved.
  [[nodiscard]] bool is_vacating(Ref ref) const noexcept;
  /// Takes the last pools out of the store, durably, if they have been emptied.
  void release_pools();
  void stop_vacating() noexcept;

  /// Waits for, or cancels, the pools that are being built, and starts no more work in the background.
  void stop_growing() noexcept;
  /// While this is held, no pool is added.
  [[nodiscard]] std::unique_lock<std::mutex> hold_growth() { return std::unique_lock(adding_); }
  /// For a store on a disk. Adds a pool if room is running low, and holds up no writer that can do without it.
  void add_pool_ahead(unsigned node, const std::stop_token& stop);

  /// Fills in the sizes, and counts the blocks of the data layer as nodes.
  void report(Stats& stats);

 private:
  struct Chunk;
  using ChunkList = IntrusiveList<Chunk>;
  struct Room;
  struct NumaHeap;
  struct ThreadHeap;

  /// Which blocks will do for a request, if its own class has none and no chunk is free.
  enum class Fit : std::uint8_t { own_class, close, any_larger };

  void add_chunks(Pool& pool);
  [[nodiscard]] Chunk& chunk_of(Ref ref) const noexcept;
  [[nodiscard]] std::size_t taken_chunks() const noexcept { return taken_chunks_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::size_t headroom_chunks() const noexcept;
  /// The caller holds the heap's mutex.
  [[nodiscard]] std::optional<Room> find_room(NumaHeap& heap, ChunkKind kind, Fit fit);
  [[nodiscard]] std::optional<Block> take(NumaHeap& heap, ChunkKind kind, Fit fit);
  [[nodiscard]] bool touch_or_give_up(Ref ref);
  [[nodiscard]] std::optional<Block> take_nearest(Layer layer, std::size_t bytes, unsigned node, Fit fit);
  [[nodiscard]] Block take_or_grow(Layer layer, std::size_t bytes, unsigned node);
  void add_free(Chunk& chunk) noexcept;
  void remove_free(Chunk& chunk) noexcept;
  void poison_freed(Ref ref) const noexcept;
  [[nodiscard]] bool rests(const Chunk& chunk) const noexcept;
  [[nodiscard]] bool can_spare_gaps() const noexcept;
  static void wake(Chunk& chunk) noexcept;
  void wake_all() noexcept;
  void give_back(Chunk& chunk, Ref ref) noexcept;
  [[nodiscard]] bool running_low(unsigned node) const noexcept;
  void grow(unsigned node, const std::stop_token& stop);
  void add_pool(unsigned node, const std::stop_token& stop, std::uint64_t least_bytes = 0);
  void take_in_pool();
  [[nodiscard]] std::uint64_t next_pool_bytes(unsigned node) const noexcept;
  void grow_ahead(unsigned node) noexcept;
  void run_grower(unsigned node, const std::stop_token& stop) noexcept;

  [[nodiscard]] ThreadHeap& own_heap() noexcept;
  [[nodiscard]] std::optional<Block> take_from_bin(const NumaHeap& heap, ChunkKind kind) noexcept;
  [[nodiscard]] std::optional<Block> refill_bin(NumaHeap& heap, ChunkKind kind);
  void empty_bins() noexcept;
  void advance_epoch() noexcept;
  [[nodiscard]] bool recycle(ThreadHeap& thread, Ref ref) noexcept;
  void give_back_retired(ThreadHeap& thread, bool may_recycle) noexcept;
  [[nodiscard]] bool awaits_readers(Epoch until) noexcept;
  void reclaim() noexcept;
  void discount_retired(Stats& stats) noexcept;

  [[nodiscard]] std::span<Chunk> find_run(const ChunkList& list, std::size_t chunks);
  void back_chunks(std::span<Chunk> run);
  /// `blocks` are bits of that word of the chunk's bitmap.
  void take_blocks(Chunk& chunk, ChunkList& peers, ChunkKind kind, std::size_t word, std::uint64_t blocks) noexcept;
  [[nodiscard]] std::optional<Ref> take_run(NumaHeap& heap, std::size_t chunks);

  static void find_holes(const Pool& pool, std::span<Chunk> chunks) noexcept;
  [[nodiscard]] std::size_t step_chunks() const noexcept;
  [[nodiscard]] bool back_holes(NumaHeap& heap);
  [[nodiscard]] bool back_any_holes(unsigned node);
  void punch_free(std::size_t count, const std::stop_token& stop) noexcept;
  [[nodiscard]] std::size_t punch_run(Pool& pool, std::size_t& end, std::size_t most) noexcept;
  void trim_later() noexcept;
  void trim_while_idle(const std::stop_token& stop) noexcept;

  [[nodiscard]] std::size_t pools_needed();
  void close_pools(std::size_t first) noexcept;
  bool reopen_pools() noexcept;
  [[nodiscard]] bool vacate_emptiest(NumaHeap& heap, std::size_t lasting_pools);
  [[nodiscard]] bool reopen_chunk(Layer layer, std::size_t bytes) noexcept;
  static void change_peers(Chunk& chunk, ChunkList& peers) noexcept;

  PoolSet& pools_;
  Epochs& epochs_;
  const Holds& holds_;
  const Persistence& persistence_;
  FileSync& files_;
  const Environment& environment_;
  const bool sealed_;
  const bool on_disk_;  // Growing is cheap there, and every free chunk takes space from others.

  std::mutex loading_;
  std::atomic<bool> loaded_ = false;
  std::atomic<std::size_t> loaded_pools_ = 0;          // Any further pools are not, or no longer, part of the store.
  std::atomic<std::size_t> first_closed_ = kMaxPools;  // No chunk is taken from it on. Changes under `growing_`.
  std::atomic<bool> is_vacating_ = false;
  std::atomic<bool> may_rest_ = false;  // As of the last growth.
  std::vector<std::unique_ptr<NumaHeap>> heaps_;
  std::vector<std::vector<Chunk>> chunks_;  // By pool; never resized.
  std::atomic<std::size_t> free_chunks_ = 0;
  std::atomic<std::size_t> hole_chunks_ = 0;
  std::atomic<std::size_t> taken_chunks_ = 0;
  std::atomic<std::size_t> fewest_free_ = 0;  // Of `free_chunks_`, since the trimmer last looked.

  std::unique_ptr<PerThread<ThreadHeap, 8>> threads_;
  std::mutex advancing_;
  std::atomic<Epoch> safe_ = 0;  // No reader is pinned in a block that was retired in an earlier epoch.

  std::mutex growing_;
  std::mutex adding_;                 // Held to change which pools the store has. It comes after `growing_`.
  bool is_added_ahead_ = false;       // The last pool is durably the store's, and not loaded yet. Belongs to `adding_`.
  std::atomic<bool> may_grow_ahead_;  // False after a grower has failed or given up.
  std::atomic<unsigned> growers_ = 0;
  std::atomic<bool> may_trim_;  // False while a trimmer runs.
  std::mutex starting_thread_;
  std::jthread trimmer_;
};

}  // namespace pmtree::detail
