#include "pmtree/detail/storage/heap.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>

#include "pmtree/detail/concurrency/background.hpp"
#include "pmtree/detail/platform/at_exit.hpp"
#include "pmtree/detail/platform/poison.hpp"
#include "pmtree/detail/storage/heap_chunks.hpp"
#include "pmtree/detail/storage/seals.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

/// Chunks that only the search layer may take, so that it can still learn of the last splits in a full store.
constexpr std::size_t kHeadroomChunks = 2;
/// Enough for the fastest writer to go on while the next pool is built.
constexpr std::uint64_t kLeastFreeBytes = std::uint64_t{8} << 20;
constexpr std::uint64_t kSpareBytes = 16 * kChunkBytes;

/// Each class in use has a chunk that is partly empty. In a store of fewer chunks than this, that wastes more than a
/// block that is a quarter too large.
constexpr std::size_t kFewChunks = 256;
/// A chunk rests until this share of it is free. A quarter would be faster still, and take a tenth more of the disk.
constexpr std::size_t kRestingShare = 6;

/// Nodes and records are most of a store, so their sizes are rounded finely: by a sixteenth, and above a page to the
/// largest size of which as many fit in a chunk. Each chunk records its block size, so these classes are not part of
/// the format.
ChunkKind kind_for(Layer layer, std::size_t bytes) {
  const bool fine = layer == Layer::data || layer == Layer::overflow;
  const std::size_t unit = !fine ? std::bit_floor(bytes) / 4 : bytes <= kPageBytes ? std::bit_floor(bytes) / 16 : 0;
  const std::size_t rounded = round_up(bytes, std::max(kLineBytes, unit));
  if (rounded <= kPageBytes) return {layer, static_cast<std::uint32_t>(rounded)};
  const std::size_t step = layer == Layer::data ? kMediaBytes : kLineBytes;
  return {layer, static_cast<std::uint32_t>(kChunkBytes / (kChunkBytes / round_up(rounded, step)) / step * step)};
}

}  // namespace

Heap::Heap(PoolSet& pools, Epochs& epochs, const Holds& holds, const Persistence& persistence, FileSync& files,
           const Environment& environment, bool sealed)
    : pools_(pools),
      epochs_(epochs),
      holds_(holds),
      persistence_(persistence),
      files_(files),
      environment_(environment),
      sealed_(sealed),
      on_disk_(pools[0].is_sparse()),
      chunks_(kMaxPools),
      threads_(std::make_unique<PerThread<ThreadHeap, 8>>()),
      may_grow_ahead_(environment.background),
      may_trim_(environment.background && on_disk_) {
  heaps_.resize(environment.topology->node_count());
  for (auto& heap : heaps_) heap = std::make_unique<NumaHeap>();
}

Heap::~Heap() { stop_growing(); }

void Heap::load() {
  if (loaded_.load(std::memory_order_acquire)) return;
  const std::lock_guard guard(loading_);
  if (loaded_) return;
  for (; loaded_pools_ < pools_.size(); ++loaded_pools_) {
    Pool& pool = pools_[loaded_pools_];
    sealed_ ? require_table_seal(pool) : pool.read_table_ahead();
    add_chunks(pool);
  }
  require_table_sums(pools_);
  may_rest_ = can_spare_gaps();
  loaded_.store(true, std::memory_order_release);
}

void Heap::verify_table(std::size_t pool) {
  if (!sealed_) return load();
  const std::lock_guard guard(loading_);
  if (!loaded_) require_table_seal(pools_[pool]);
}

void Heap::add_chunks(Pool& pool) {
  NumaHeap& heap = *heaps_[pool.numa_node()];
  std::vector<Chunk> chunks(pool.geometry().chunk_count);
  const std::lock_guard guard(heap.mutex);
  for (std::size_t index = 0; index < chunks.size(); ++index) {
    const ChunkEntry& entry = pool.table()[index];
    Chunk& chunk = chunks[index];
    chunk.first = make_ref(pool.header().number, pool.geometry().chunks_offset + index * kChunkBytes);
    chunk.heap = &heap;
    chunk.taken_count = entry.allocated_blocks();
    if (chunk.taken_count == 0) continue;
    chunk.kind = ChunkKind::from_bits(entry.kind.load());
    if (!entry.sound()) fail_corrupt(pool.path(), "the chunk table is damaged");
    for (std::size_t word = 0; word < kBitmapWords; ++word) chunk.taken[word] = entry.allocated[word].load();
    chunk.peers = &heap.partial[chunk.kind.bits()];
  }
  find_holes(pool, chunks);
  // Nothing below throws. Backwards, so that chunks are taken in address order.
  for (std::size_t index = chunks.size(); index-- > 0;) {
    Chunk& chunk = chunks[index];
    if (chunk.is_hole) {
      heap.holes.push(chunk);
      ++hole_chunks_;
    } else if (chunk.taken_count == 0) {
      add_free(chunk);
    } else {
      ++taken_chunks_;
      heap.count(chunk.kind, chunk.taken_count);
      if (chunk.taken_count < chunk.kind.blocks()) chunk.peers->push(chunk);
    }
  }
  heap.file_bytes += pool.header().file_bytes;

  chunks_[pool.header().number] = std::move(chunks);
}

Heap::Chunk& Heap::chunk_of(Ref ref) const noexcept {
  return const_cast<Chunk&>(chunks_[pool_of(ref)][pools_[pool_of(ref)].chunk_at(offset_of(ref))]);
}

/// A small store on a disk keeps none: it would be much of its size, and its few nodes are soon walked.
std::size_t Heap::headroom_chunks() const noexcept {
  return on_disk_ ? std::min(kHeadroomChunks, taken_chunks() / 64) : kHeadroomChunks;
}

void Heap::add_free(Chunk& chunk) noexcept {
  if (pool_of(chunk.first) >= first_closed_) return chunk.heap->withheld.push(chunk);
  chunk.heap->free.push(chunk);
  chunk.heap->free_bytes += kChunkBytes;
  ++free_chunks_;
}

void Heap::remove_free(Chunk& chunk) noexcept {
  chunk.heap->free.remove(chunk);
  chunk.heap->free_bytes -= kChunkBytes;
  if (const std::size_t left = --free_chunks_; left < fewest_free_) fewest_free_ = left;
}

auto Heap::find_room(NumaHeap& heap, ChunkKind kind, Fit fit) -> std::optional<Room> {
  const auto own = heap.partial.try_emplace(kind.bits()).first;
  const auto room_in = [](Chunk& chunk, ChunkList& peers, ChunkKind own_kind) {
    std::uint32_t word = 0;
    while (chunk.taken[word] == UINT64_MAX) ++word;
    const std::size_t in_word = std::min<std::size_t>(own_kind.blocks() - std::size_t{word} * 64, 64);
    return Room{chunk, peers, own_kind, word, ~chunk.taken[word] & (UINT64_MAX >> (64 - in_word))};
  };
  const auto first_with_room = [&](std::uint32_t most_bytes) -> std::optional<Room> {
    const std::uint64_t last = ChunkKind{kind.layer, most_bytes}.bits();
    for (auto found = own; found != heap.partial.end() && found->first <= last; ++found) {
      if (Chunk* const chunk = found->second.head) return room_in(*chunk, found->second, chunk->kind);
    }
    return std::nullopt;
  };
  const bool is_small = on_disk_ && taken_chunks() < kFewChunks;
  if (auto room = first_with_room(kind.block_bytes + (is_small ? kind.block_bytes / 4 : 0))) return room;
  // A log's blocks soon come back, and on a full disk they let a compaction take many nodes in a step.
  const std::size_t left_free = kind.layer == Layer::log && on_disk_ ? headroom_chunks() / 2 : headroom_chunks();
  if (heap.free.head != nullptr && (kind.layer == Layer::search || free_chunks_ > left_free))
    return room_in(*heap.free.head, own->second, kind);
  if (fit == Fit::any_larger) return first_with_room(kChunkBytes);
  // A block that is too large is better than waiting for libpmemobj to build a pool.
  return fit == Fit::close && !on_disk_ ? first_with_room(2 * kind.block_bytes) : std::nullopt;
}

std::optional<Block> Heap::take(NumaHeap& heap, ChunkKind kind, Fit fit) {
  const std::lock_guard guard(heap.mutex);
  const std::optional<Room> room = find_room(heap, kind, fit);
  if (!room) return std::nullopt;
  const unsigned position = lowest_bit(room->free);
  take_blocks(room->chunk, room->peers, room->kind, room->word, bit(position));
  return Block{room->chunk.first + (std::size_t{room->word} * 64 + position) * room->kind.block_bytes, room->kind};
}

/// Makes a block that has just been taken ready for writing, or else releases it. A damaged chunk offers no more.
bool Heap::touch_or_give_up(Ref ref) {
  bool is_ready = false;
  const AtExit release_unless_ready([&] {
    if (!is_ready) release(ref);
  });
  try {
    pools_.touch(ref);
    is_ready = true;
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt) throw;
    Chunk& chunk = chunk_of(ref);
    const std::lock_guard guard(chunk.heap->mutex);
    change_peers(chunk, chunk.heap->damaged);
  }
  return is_ready;
}

std::optional<Block> Heap::take_nearest(Layer layer, std::size_t bytes, unsigned node, Fit fit) {
  const ChunkKind kind = kind_for(layer, bytes);
  // A remote block now is better than a local one after a pool has been built.
  for (std::size_t distance = 0; distance < heaps_.size();) {
    const std::optional<Block> block = take(*heaps_[(node + distance) % heaps_.size()], kind, fit);
    if (!block) ++distance;
    if (!block || !touch_or_give_up(block->ref)) continue;
    unpoison(pools_[pool_of(block->ref)].bytes().subspan(offset_of(block->ref), block->kind.block_bytes));
    return block;
  }
  return std::nullopt;
}

std::optional<Block> Heap::try_reserve(Layer layer, std::size_t bytes) {
  load();
  const unsigned node = own_node();
  try {
    std::optional<Block> block = take_nearest(layer, bytes, node, Fit::any_larger);
    if (!block && !on_disk_) {
      empty_bins();
      block = take_nearest(layer, bytes, node, Fit::any_larger);
    }
    if (block || hole_chunks_ == 0) return block;
    const std::lock_guard guard(growing_);
    while (!block && back_any_holes(node)) block = take_nearest(layer, bytes, node, Fit::any_larger);
    return block;
  } catch (const Error& error) {
    if (error.code() != Errc::no_space) throw;
    return std::nullopt;
  }
}

Block Heap::take_or_grow(Layer layer, std::size_t bytes, unsigned node) {
  std::optional<Block> block = take_nearest(layer, bytes, node, Fit::own_class);
  if (block) return *block;
  reclaim();  // First, as a larger block would keep a chunk in its class that only retired blocks hold.
  block = take_nearest(layer, bytes, node, Fit::close);
  if (block) return *block;
  pools_.help_add_pool();
  const std::lock_guard guard(growing_);
  try {
    while (!(block = take_nearest(layer, bytes, node, Fit::close))) grow(node, {});
  } catch (const Error& error) {
    if (error.code() != Errc::no_space) throw;
    empty_bins();
    wake_all();
    block = take_nearest(layer, bytes, node, Fit::own_class);
    while (!block && reopen_chunk(layer, bytes)) block = take_nearest(layer, bytes, node, Fit::any_larger);
    if (!block) block = take_nearest(layer, bytes, node, Fit::any_larger);
    if (!block) throw;
  }
  return *block;
}

Block Heap::reserve(Layer layer, std::size_t bytes, std::optional<unsigned> numa_node) {
  load();
  if (environment_.probe != nullptr && !environment_.probe->allocating(bytes)) {
    fail_system(ENOSPC, pools_.path(), "allocate a block");
  }
  const unsigned node = numa_node ? pools_.home_of(*numa_node) : own_node();
  const ChunkKind kind = kind_for(layer, bytes);
  if (const std::optional<Block> ready = on_disk_ ? std::nullopt : take_from_bin(*heaps_[node], kind)) return *ready;
  const std::optional<Block> first = on_disk_ ? std::nullopt : refill_bin(*heaps_[node], kind);
  const Block block = first ? *first : take_or_grow(layer, bytes, node);
  if (running_low(node)) grow_ahead(node);
  return block;
}

bool Heap::keep_free(std::uint64_t bytes) {
  load();
  const auto enough = [&] { return free_chunks_ * kChunkBytes >= bytes + headroom_chunks() * kChunkBytes; };
  const unsigned node = own_node();
  if (!enough()) {
    reclaim();
    if (!enough()) pools_.help_add_pool();
    const std::lock_guard guard(growing_);
    try {
      while (!enough()) grow(node, {});
    } catch (const Error& error) {
      if (error.code() != Errc::no_space) throw;
      return false;
    }
  }
  if (running_low(node)) grow_ahead(node);
  return true;
}

bool Heap::has_room() {
  load();
  return free_chunks_ + hole_chunks_ > 2 * kHeadroomChunks;
}

bool Heap::has_spare_chunks() {
  load();
  return heaps_[own_node()]->free_bytes >= kSpareBytes;
}

bool Heap::running_low(unsigned node) const noexcept {
  if (first_closed_ != kMaxPools) return false;
  const NumaHeap& heap = *heaps_[node];
  if (!on_disk_) return heap.free_bytes < std::max(kLeastFreeBytes, heap.file_bytes / 4);
  return (free_chunks_ + hole_chunks_) * kChunkBytes < heap.file_bytes / 4 && loaded_pools_ == pools_.size();
}

void Heap::release(Ref ref) noexcept {
  Chunk& chunk = chunk_of(ref);
  const std::lock_guard guard(chunk.heap->mutex);
  give_back(chunk, ref);
}

void Heap::poison_freed(Ref ref) const noexcept {
  // A probe reads whole pools. So may the verification of a damaged block, which a new store has none of.
  if (PMTREE_ASAN && environment_.probe == nullptr && pools_.found_at_open() == 0)
    pools_[pool_of(ref)].poison({offset_of(ref), offset_of(ref) + chunk_of(ref).kind.block_bytes});
}

/// A disk writes a whole page for each value that fills a gap, and takes a request for each run of pages. So a full
/// chunk of short values *rests*: it offers no blocks until several have become free, or room is short.
bool Heap::rests(const Chunk& chunk) const noexcept {
  return may_rest_ && !is_vacating_ && chunk.kind.layer == Layer::overflow && chunk.kind.block_bytes < kPageBytes &&
         chunk.peers != &chunk.heap->vacating && chunk.peers != &chunk.heap->damaged;
}

/// Other kinds of block may come to need the chunks that are taken in their place, so the store must have room to
/// double.
bool Heap::can_spare_gaps() const noexcept {
  return on_disk_ && taken_chunks() >= kFewChunks && pools_.could_hold_twice(taken_chunks() * kChunkBytes);
}

void Heap::wake(Chunk& chunk) noexcept { change_peers(chunk, chunk.heap->partial.find(chunk.kind.bits())->second); }

void Heap::wake_all() noexcept {
  for (const auto& heap : heaps_) {
    const std::lock_guard guard(heap->mutex);
    while (heap->resting.head != nullptr) wake(*heap->resting.head);
  }
}

/// The caller holds the chunk's mutex.
void Heap::give_back(Chunk& chunk, Ref ref) noexcept {
  poison_freed(ref);
  chunk.heap->count(chunk.kind, -1);
  const std::size_t block = (ref - chunk.first) / chunk.kind.block_bytes;
  chunk.taken[block / 64] &= ~bit(block % 64);
  NumaHeap& heap = *chunk.heap;
  const std::size_t blocks = chunk.kind.blocks();
  if (chunk.taken_count-- == blocks) {
    if (rests(chunk)) chunk.peers = &heap.resting;
    chunk.peers->push(chunk);
  }
  if (chunk.peers == &heap.resting && blocks - chunk.taken_count > blocks / kRestingShare) wake(chunk);
  if (chunk.taken_count != 0) return;
  chunk.peers->remove(chunk);
  --taken_chunks_;
  add_free(chunk);
}

void Heap::grow(unsigned node, const std::stop_token& stop) {
  if (may_rest_ = can_spare_gaps(); !may_rest_) wake_all();
  try {
    if (!back_holes(*heaps_[node]) && !reopen_pools()) add_pool(node, stop);
  } catch (const Error& error) {
    if (error.code() != Errc::no_space || !(reopen_pools() || back_any_holes(node + 1))) throw;
  }
}

void Heap::add_pool(unsigned node, const std::stop_token& stop, std::uint64_t least_bytes) {
  const std::lock_guard guard(adding_);
  if (is_added_ahead_) {
    take_in_pool();
    if (pools_[loaded_pools_ - 1].header().file_bytes >= least_bytes) return;
  }
  // A pool may have been released, or added by a call that then ran out of memory.
  if (loaded_pools_ == pools_.size()) {
    pools_.add_pool(node, std::max(next_pool_bytes(node), least_bytes), stop);
  } else {
    pools_[loaded_pools_].take_back();
  }
  pools_.commit_pools(persistence_, files_, loaded_pools_ + 1);
  take_in_pool();
}

/// The caller holds `growing_` and `adding_`.
void Heap::take_in_pool() {
  add_chunks(pools_[loaded_pools_]);
  ++loaded_pools_;
  is_added_ahead_ = false;
  may_grow_ahead_ = environment_.background;
}

/// Writers take `growing_` for every few chunks that they back, so it is not held during the syncs.
void Heap::add_pool_ahead(unsigned node, const std::stop_token& stop) {
  {
    const std::lock_guard adding(adding_);
    if (!running_low(node)) return;
    // Where room is short, the pool's table or its share of the cap could be what a writer or the log then lacks.
    if (!pools_.can_spare_pool(std::min(next_pool_bytes(node), environment_.largest_pool_bytes),
                               hole_chunks_ * kChunkBytes)) {
      may_grow_ahead_ = false;
      return;
    }
    pools_.add_pool(node, next_pool_bytes(node), stop);
    pools_.commit_pools(persistence_, files_, pools_.size());
    is_added_ahead_ = true;
  }
  const std::lock_guard growing(growing_);
  const std::lock_guard adding(adding_);
  if (is_added_ahead_ && first_closed_ == kMaxPools) take_in_pool();
}

std::uint64_t Heap::next_pool_bytes(unsigned node) const noexcept {
  return std::max(heaps_[node]->file_bytes / 2, environment_.first_pool_bytes);
}

/// On failure nothing is lost: the writer that runs out of room tries for itself, and reports what it finds.
void Heap::grow_ahead(unsigned node) noexcept {
  NumaHeap& heap = *heaps_[node];
  if (!may_grow_ahead_ || heap.is_growing_ahead || pools_.is_unnamed()) return;
  const std::unique_lock starting(starting_thread_, std::try_to_lock);
  if (!starting || !may_grow_ahead_ || heap.is_growing_ahead.exchange(true)) return;
  try {
    heap.grower = start_background([this, node](const std::stop_token& stop) { run_grower(node, stop); });
  } catch (...) {
    may_grow_ahead_ = heap.is_growing_ahead = false;
  }
}

void Heap::run_grower(unsigned node, const std::stop_token& stop) noexcept {
  ++growers_;
  try {
    if (on_disk_) {
      add_pool_ahead(node, stop);
    } else {
      // A released pool would be taken back instead.
      if (heaps_.size() > 1 && running_low(node) && loaded_pools_ == pools_.size())
        pools_.build_blank(node, next_pool_bytes(node), stop);
      const std::lock_guard guard(growing_);
      if (running_low(node)) grow(node, stop);
    }
  } catch (...) {
    may_grow_ahead_ = false;
  }
  pools_.discard_blank(node);
  --growers_;
  heaps_[node]->is_growing_ahead = false;
}

void Heap::stop_growing() noexcept {
  const std::lock_guard starting(starting_thread_);
  for (const auto& heap : heaps_) heap->grower.request_stop();
  for (const auto& heap : heaps_) heap->grower = {};
  trimmer_ = {};
  may_grow_ahead_ = false;
  may_trim_ = false;
}

void Heap::report(Stats& stats) {
  load();
  empty_bins();
  stats.pools = loaded_pools_;
  for (const auto& heap : heaps_) {
    const std::lock_guard guard(heap->mutex);
    stats.file_bytes += heap->file_bytes;
    stats.numa_used_bytes.push_back(heap->used_bytes);
    stats.used_bytes += heap->used_bytes;
    stats.nodes += heap->data_blocks;
  }
  discount_retired(stats);
}

}  // namespace pmtree::detail
