// How the heap hands out chunks that are chosen by their place: a run for a long value, or a block that the write log
// points to.
#include <algorithm>

#include "pmtree/detail/platform/poison.hpp"
#include "pmtree/detail/storage/heap_chunks.hpp"
#include "pmtree/error.hpp"

namespace pmtree::detail {
namespace {

/// A search starts from this many chunks of a list at most, so that it takes no longer in a larger store.
constexpr std::size_t kMostRunStarts = 512;

}  // namespace

Block Heap::block_at(Ref ref) const noexcept { return {ref, chunk_of(ref).kind}; }

/// The chunks that were freed last lie first on a list, and a long value frees a run of them.
auto Heap::find_run(const ChunkList& list, std::size_t chunks) -> std::span<Chunk> {
  const Chunk* start = list.head;
  for (std::size_t tries = 0; start != nullptr && tries < kMostRunStarts; ++tries, start = start->next) {
    const std::span<Chunk> all = chunks_[pool_of(start->first)];
    const auto is_free = [&](std::size_t at) {
      return all[at].taken_count == 0 && (start->is_hole || !all[at].is_hole);
    };
    auto first = static_cast<std::size_t>(start - all.data());
    std::size_t end = first + 1;
    while (end - first < chunks && first > 0 && is_free(first - 1)) --first;
    while (end - first < chunks && end < all.size() && is_free(end)) ++end;
    if (end - first == chunks) return all.subspan(first, chunks);
  }
  return {};
}

/// Makes these free chunks or holes free chunks that are ready to be stored into. The caller holds `growing_`.
void Heap::back_chunks(std::span<Chunk> run) {
  if (std::ranges::none_of(run, &Chunk::is_hole)) return;
  Pool& pool = pools_[pool_of(run.front().first)];
  for (auto first = run.begin(); (first = std::ranges::find_if(first, run.end(), &Chunk::is_hole)) != run.end();) {
    const auto end = std::ranges::find_if_not(first, run.end(), &Chunk::is_hole);
    pool.back(pool.chunk_at(offset_of(first->first)), static_cast<std::size_t>(end - first));
    const std::lock_guard guard(first->heap->mutex);
    for (; first != end; ++first) {
      first->heap->holes.remove(*first);
      first->is_hole = false;
      --hole_chunks_;
      add_free(*first);
    }
  }
}

/// The caller holds the chunk's mutex. It is free, or has this kind already.
void Heap::take_blocks(Chunk& chunk, ChunkList& peers, ChunkKind kind, std::size_t word,
                       std::uint64_t blocks) noexcept {
  if (chunk.taken_count == 0) {
    remove_free(chunk);
    ++taken_chunks_;
    chunk.kind = kind;
    chunk.peers = &peers;
    peers.push(chunk);
  }
  chunk.taken[word] |= blocks;
  chunk.taken_count += count_bits(blocks);
  if (chunk.taken_count == kind.blocks()) chunk.peers->remove(chunk);
  chunk.heap->count(kind, count_bits(blocks));
}

std::optional<Ref> Heap::take_run(NumaHeap& heap, std::size_t chunks) {
  constexpr ChunkKind kKind = {Layer::overflow, kChunkBytes};
  for (;;) {
    std::unique_lock lock(heap.mutex);
    if (free_chunks_ + hole_chunks_ < chunks + headroom_chunks()) return std::nullopt;
    std::span<Chunk> run = find_run(heap.free, chunks);
    if (run.empty()) run = find_run(heap.holes, chunks);
    if (run.empty()) return std::nullopt;
    lock.unlock();
    back_chunks(run);
    lock.lock();
    if (std::ranges::any_of(run, [](const Chunk& chunk) { return chunk.taken_count != 0; })) continue;
    ChunkList& peers = heap.partial[kKind.bits()];
    for (Chunk& chunk : run) take_blocks(chunk, peers, kKind, 0, bit(0));
    return run.front().first;
  }
}

std::optional<Ref> Heap::reserve_run(std::size_t chunks) {
  load();
  if (environment_.probe != nullptr && !environment_.probe->allocating(chunks * kChunkBytes)) return std::nullopt;
  const unsigned node = own_node();
  const auto take_nearest_run = [&] {
    std::optional<Ref> first;
    for (std::size_t distance = 0; !first && distance < heaps_.size(); ++distance) {
      first = take_run(*heaps_[(node + distance) % heaps_.size()], chunks);
    }
    return first;
  };
  std::optional<Ref> first;
  try {
    reclaim();
    pools_.help_add_pool();
    const std::lock_guard guard(growing_);
    first = take_nearest_run();
    // A new pool costs a disk nothing. Elsewhere, scattered chunks that would hold the value are better used.
    const std::uint64_t pool_bytes = kMinPoolBytes + chunks * (kChunkBytes + 2 * sizeof(ChunkEntry));
    if (!first && (on_disk_ || free_chunks_ < 2 * chunks) && pool_bytes <= environment_.largest_pool_bytes) {
      if (!reopen_pools()) add_pool(node, {}, pool_bytes);
      first = take_nearest_run();
    }
  } catch (const Error& error) {
    if (error.code() != Errc::no_space) throw;
  }
  if (!first) return std::nullopt;
  try {
    for (std::size_t at = 0; at < chunks; ++at) pools_.touch(*first + at * kChunkBytes);
  } catch (...) {
    for (std::size_t at = 0; at < chunks; ++at) release(*first + at * kChunkBytes);
    throw;
  }
  unpoison(pools_[pool_of(*first)].bytes().subspan(offset_of(*first), chunks * kChunkBytes));
  if (running_low(node)) grow_ahead(node);
  return first;
}

bool Heap::reserve_again(Block block) {
  load();
  const std::optional<BlockPlace> place = pools_.place_of(block.ref, block.kind);
  if (!place) return false;
  Chunk& chunk = chunk_of(block.ref);
  const std::lock_guard growing(growing_);
  back_chunks({&chunk, 1});
  pools_.touch(block.ref);
  const std::lock_guard guard(chunk.heap->mutex);
  if (chunk.taken_count != 0 &&
      (chunk.kind.bits() != block.kind.bits() || (chunk.taken[place->block / 64] & bit(place->block % 64)) != 0)) {
    return false;
  }
  take_blocks(chunk, chunk.heap->partial[block.kind.bits()], block.kind, place->block / 64, bit(place->block % 64));
  return true;
}

}  // namespace pmtree::detail
