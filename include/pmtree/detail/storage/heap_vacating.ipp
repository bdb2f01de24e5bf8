// The heap's part in a compaction: it chooses the chunks and pools to be emptied, and keeps new blocks out of them.
#include <algorithm>
#include <functional>

#include "pmtree/detail/storage/file_sync.hpp"
#include "pmtree/detail/storage/heap_chunks.hpp"

namespace pmtree::detail {
namespace {

/// For the blocks of a step, while those that they replace are still taken.
constexpr std::size_t kWorkingChunks = 4;

std::size_t chunks_for(std::size_t blocks, std::uint64_t kind) noexcept {
  const std::size_t each = ChunkKind::from_bits(kind).blocks();
  return (blocks + each - 1) / each;
}

}  // namespace

void Heap::change_peers(Chunk& chunk, ChunkList& peers) noexcept {
  if (chunk.taken_count < chunk.kind.blocks()) {
    chunk.peers->remove(chunk);
    peers.push(chunk);
  }
  chunk.peers = &peers;
}

/// How many of the first pools could hold everything. An index's root never moves.
std::size_t Heap::pools_needed() {
  std::map<std::uint64_t, std::size_t> blocks;  // By kind.
  std::size_t needed = 1;
  for (std::size_t number = 0; number < loaded_pools_; ++number) {
    const std::lock_guard guard(chunks_[number].front().heap->mutex);
    for (const Chunk& chunk : chunks_[number]) {
      if (chunk.taken_count == 0) continue;
      blocks[chunk.kind.bits()] += chunk.taken_count;
      if (chunk.kind.layer == Layer::catalogue) needed = number + 1;
    }
  }
  std::size_t chunks = 0;
  for (const auto& [kind, count] : blocks) chunks += chunks_for(count, kind);
  std::size_t pools = 0;
  for (std::size_t room = 0; pools < loaded_pools_ && room < chunks + chunks / 8 + kWorkingChunks; ++pools) {
    room += chunks_[pools].size();
  }
  return std::max(needed, pools);
}

void Heap::close_pools(std::size_t first) noexcept {
  first_closed_ = first;
  may_grow_ahead_ = false;  // Until the store has had to grow again.
  for (const auto& heap : heaps_) {
    const std::lock_guard guard(heap->mutex);
    for (ChunkList* const list : {&heap->free, &heap->holes}) {
      for (Chunk* next = list->head; next != nullptr;) {
        Chunk& chunk = *std::exchange(next, next->next);
        if (pool_of(chunk.first) < first) continue;
        if (chunk.is_hole) {
          list->remove(chunk);
          --hole_chunks_;
        } else {
          remove_free(chunk);
        }
        heap->withheld.push(chunk);
      }
    }
  }
}

/// Returns whether any were closed.
bool Heap::reopen_pools() noexcept {
  if (first_closed_.exchange(kMaxPools) == kMaxPools) return false;
  for (const auto& heap : heaps_) {
    const std::lock_guard guard(heap->mutex);
    while (Chunk* const chunk = heap->withheld.head) {
      heap->withheld.remove(*chunk);
      if (chunk->is_hole) {
        heap->holes.push(*chunk);
        ++hole_chunks_;
      } else {
        add_free(*chunk);
      }
    }
  }
  return true;
}

/// The chunks that stay have room for every block of the others, so moving those takes no space.
bool Heap::vacate_emptiest(NumaHeap& heap, std::size_t lasting_pools) {
  const std::lock_guard guard(heap.mutex);
  std::map<std::uint64_t, std::vector<Chunk*>> by_kind;
  for (std::size_t number = 0; number < loaded_pools_; ++number) {
    for (Chunk& chunk : chunks_[number]) {
      if (chunk.heap != &heap || chunk.taken_count == 0 || chunk.kind.layer == Layer::catalogue) continue;
      by_kind[chunk.kind.bits()].push_back(&chunk);
    }
  }
  bool any = false;
  for (auto& [kind, chunks] : by_kind) {
    std::size_t blocks = 0;
    for (const Chunk* const chunk : chunks) blocks += chunk->taken_count;
    std::ranges::sort(chunks, std::greater(), [&](const Chunk* chunk) {
      return std::pair(pool_of(chunk->first) < lasting_pools, chunk->taken_count);
    });
    for (Chunk* const chunk : std::span(chunks).subspan(chunks_for(blocks, kind))) {
      change_peers(*chunk, heap.vacating);
      any = true;
    }
  }
  return any;
}

bool Heap::vacate_chunks() {
  load();
  const std::lock_guard guard(growing_);
  is_vacating_ = true;
  empty_bins();
  wake_all();
  const std::size_t lasting_pools = pools_needed();
  bool any = false;
  for (const auto& heap : heaps_) any = vacate_emptiest(*heap, lasting_pools) || any;
  empty_bins();  // Those that were filled meanwhile.
  return any;
}

bool Heap::vacate_pools() {
  load();
  const std::lock_guard growing(growing_);
  is_vacating_ = true;
  empty_bins();
  wake_all();
  const std::size_t first = pools_needed();
  if (first == loaded_pools_) return false;
  close_pools(first);
  for (std::size_t number = first; number < loaded_pools_; ++number) {
    NumaHeap& heap = *chunks_[number].front().heap;
    const std::lock_guard guard(heap.mutex);
    for (Chunk& chunk : chunks_[number]) {
      if (chunk.taken_count != 0) change_peers(chunk, heap.vacating);
    }
  }
  empty_bins();
  return true;
}

bool Heap::is_vacating(Ref ref) const noexcept {
  const Chunk& chunk = chunk_of(ref);
  const std::lock_guard guard(chunk.heap->mutex);
  return chunk.peers == &chunk.heap->vacating;
}

/// Lets the fullest of the vacating chunks that best fit the request stay after all. Returns false if there is none.
bool Heap::reopen_chunk(Layer layer, std::size_t bytes) noexcept {
  for (const auto& heap : heaps_) {
    const std::lock_guard guard(heap->mutex);
    const auto waste = [](const Chunk& chunk) {
      return std::pair(chunk.kind.block_bytes, chunk.kind.blocks() - chunk.taken_count);
    };
    Chunk* best = nullptr;
    for (Chunk* chunk = heap->vacating.head; chunk != nullptr; chunk = chunk->next) {
      const bool fits = chunk->kind.layer == layer && chunk->kind.block_bytes >= bytes;
      if (fits && (best == nullptr || waste(*chunk) < waste(*best))) best = chunk;
    }
    if (best == nullptr) continue;
    change_peers(*best, heap->partial.find(best->kind.bits())->second);
    return true;
  }
  return false;
}

/// A released pool stays mapped until the close, since other threads look through the pools without a lock.
void Heap::release_pools() {
  const std::lock_guard growing(growing_);
  const std::lock_guard adding(adding_);
  const auto is_empty = [&](const std::vector<Chunk>& chunks) {
    const std::lock_guard guard(chunks.front().heap->mutex);
    return std::ranges::all_of(chunks, [](const Chunk& chunk) { return chunk.taken_count == 0; });
  };
  const std::size_t before = loaded_pools_;
  std::size_t count = before;
  while (count > first_closed_ && is_empty(chunks_[count - 1])) --count;
  if (count == before) return;

  // An open removes a pool that the count does not include only if its table shows that it holds nothing.
  for (std::size_t number = count; number < before; ++number) pools_[number].clear_table();
  files_.sync_all();
  is_added_ahead_ = false;  // That pool goes too.
  pools_.commit_pools(persistence_, files_, count);
  loaded_pools_ = count;
  for (std::size_t number = count; number < before; ++number) {
    NumaHeap& heap = *chunks_[number].front().heap;
    {
      const std::lock_guard guard(heap.mutex);
      for (Chunk& chunk : chunks_[number]) heap.withheld.remove(chunk);
      heap.file_bytes -= pools_[number].header().file_bytes;
    }
    pools_[number].release();
    chunks_[number].clear();
  }
}

void Heap::stop_vacating() noexcept {
  const std::lock_guard growing(growing_);
  is_vacating_ = false;
  reopen_pools();
  for (std::size_t number = 0; number < loaded_pools_; ++number) {
    NumaHeap& heap = *chunks_[number].front().heap;
    const std::lock_guard guard(heap.mutex);
    for (Chunk& chunk : chunks_[number]) {
      if (chunk.taken_count == 0 || chunk.peers != &heap.vacating) continue;
      change_peers(chunk, heap.partial.find(chunk.kind.bits())->second);
    }
  }
}

}  // namespace pmtree::detail
