// What each thread keeps to itself: blocks that it has taken ahead of need, and blocks that it has retired.
//
// Starting an epoch interrupts every core that runs the process. So a thread starts one only if no other has while it
// retired its last `kReclaimBytes`, and the rate of those interrupts does not grow with the number of writers.
#include <algorithm>

#include "pmtree/detail/concurrency/backoff.hpp"
#include "pmtree/detail/platform/at_exit.hpp"
#include "pmtree/detail/platform/poison.hpp"
#include "pmtree/detail/storage/heap_chunks.hpp"

namespace pmtree::detail {
namespace {

constexpr std::size_t kReclaimBytes = std::size_t{256} << 10;
constexpr std::size_t kMostRecycledBytes = 2 * kReclaimBytes;
constexpr std::size_t kMostBinBytes = std::size_t{64} << 10;
/// Small retirements of one epoch are gathered into lists of so many blocks.
constexpr std::size_t kGatheredBlocks = 128;

std::uint64_t bin_key(const void* heap, ChunkKind kind) noexcept {
  return mix(reinterpret_cast<std::uintptr_t>(heap)) ^ kind.bits();
}

}  // namespace

/// Without memory for its own, a thread shares another's.
Heap::ThreadHeap& Heap::own_heap() noexcept {
  try {
    return threads_->own();
  } catch (const std::bad_alloc&) {
    return threads_->first();
  }
}

std::optional<Block> Heap::take_from_bin(const NumaHeap& heap, ChunkKind kind) noexcept {
  ThreadHeap& own = own_heap();
  const std::lock_guard guard(own.mutex);
  const auto bin = std::ranges::find(own.bins, bin_key(&heap, kind), &ThreadHeap::Bin::key);
  if (bin == own.bins.end()) return std::nullopt;
  Ref ref = 0;
  if (!bin->recycled.empty() && chunk_of(bin->recycled.back()).kind.bits() == kind.bits()) {
    ref = bin->recycled.back();
    bin->recycled.pop_back();
    own.recycled_bytes -= kind.block_bytes;
  } else if (bin->blocks != 0 && bin->chunk->kind.bits() == kind.bits()) {
    ref = bin->pop();
  } else {
    return std::nullopt;
  }
  unpoison({&pools_.at<std::byte>(ref), kind.block_bytes});
  return Block{ref, kind};
}

/// Takes a block for the caller and its free neighbours for the bin, under one lock. Each refill asks for twice as
/// many, so a size that is seldom used ties up nothing.
std::optional<Block> Heap::refill_bin(NumaHeap& heap, ChunkKind kind) {
  ThreadHeap& own = own_heap();
  const std::lock_guard guard(own.mutex);
  const std::uint64_t key = bin_key(&heap, kind);
  auto bin = std::ranges::find(own.bins, key, &ThreadHeap::Bin::key);
  if (bin == own.bins.end()) {
    bin = std::ranges::min_element(own.bins, {},
                                   [](const auto& each) { return std::pair(!each.is_empty(), each.refill); });
    if (bin->is_empty()) *bin = {.key = key, .refill = 1};
    return std::nullopt;
  }
  if (bin->blocks != 0) return std::nullopt;
  const std::size_t most = std::min<std::size_t>(64, kMostBinBytes / kind.block_bytes);
  bin->refill = static_cast<std::uint32_t>(std::min<std::size_t>(2 * std::size_t{bin->refill}, most));

  std::unique_lock chunks_lock(heap.mutex);
  const std::optional<Room> room = find_room(heap, kind, Fit::own_class);
  if (!room) return std::nullopt;
  std::uint64_t left = room->free;
  for (unsigned count = 0; count <= bin->refill && left != 0; ++count) left &= left - 1;
  const std::uint64_t blocks = room->free & ~left;
  take_blocks(room->chunk, room->peers, kind, room->word, blocks);
  chunks_lock.unlock();

  bin->chunk = &room->chunk;
  bin->word = room->word;
  bin->blocks = blocks;
  const Ref ref = bin->pop();
  bool is_ready = false;
  const AtExit release_unless_ready([&] {
    while (!is_ready && bin->blocks != 0) release(bin->pop());
  });
  is_ready = touch_or_give_up(ref);
  if (!is_ready) return std::nullopt;
  unpoison({&pools_.at<std::byte>(ref), kind.block_bytes});
  return Block{ref, kind};
}

void Heap::empty_bins() noexcept {
  if (on_disk_) return;
  threads_->for_each([&](ThreadHeap& thread) {
    const std::lock_guard guard(thread.mutex);
    for (ThreadHeap::Bin& bin : thread.bins) {
      while (bin.blocks != 0) release(bin.pop());
      for (const Ref ref : bin.recycled) release(ref);
      bin = {};
    }
    thread.recycled_bytes = 0;
  });
}

void Heap::prefetch_to_retire(Ref ref) const noexcept { prefetch(&chunk_of(ref).kind); }

void Heap::retire(std::list<RetiredBlocks>&& retired) noexcept {
  std::vector<Ref>& blocks = retired.front().blocks;
  std::size_t bytes = 0;
  for (const Ref ref : blocks) bytes += chunk_of(ref).kind.block_bytes;
  ThreadHeap& own = own_heap();
  const std::lock_guard guard(own.mutex);
  own.fresh_bytes.store(own.fresh_bytes.load(std::memory_order_relaxed) + bytes, std::memory_order_relaxed);
  const Epoch stamp = retired.front().stamp = epochs_.stamp();
  if (!own.retired.empty() && own.retired.back().stamp == stamp &&
      own.retired.back().blocks.size() + blocks.size() <= kGatheredBlocks) {
    std::vector<Ref>& gathered = own.retired.back().blocks;
    try {
      gathered.reserve(kGatheredBlocks);
      gathered.insert(gathered.end(), blocks.begin(), blocks.end());
      return;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): they keep their own list.
    }
  }
  own.retired.splice(own.retired.end(), retired);
}

/// The caller holds `advancing_`. Readers in other processes are told before any thread can reuse a block.
void Heap::advance_epoch() noexcept {
  const Epoch oldest = epochs_.advance();
  if (oldest <= safe_.load()) return;
  pools_.beacon().note_reuse();
  safe_.store(oldest);
}

void Heap::reclaim_if_due() noexcept {
  ThreadHeap& own = own_heap();
  if (own.fresh_bytes.load(std::memory_order_relaxed) < kReclaimBytes / 4) return;
  {
    const std::lock_guard guard(own.mutex);
    if (const Epoch safe = safe_.load(); std::exchange(own.safe_seen, safe) != safe) own.waiting_bytes = 0;
    own.waiting_bytes += own.fresh_bytes.exchange(0);
    if (own.waiting_bytes >= kReclaimBytes) {
      if (const std::unique_lock advancing(advancing_, std::try_to_lock); advancing) advance_epoch();
      own.waiting_bytes = 0;
    }
    give_back_retired(own, !on_disk_ && !is_vacating_.load());
  }
  trim_later();
}

/// Keeps a value's block, of a size that the thread has been taking, so that its overwrites need no NUMA node's lock.
/// Nodes come in many sizes, and a few blocks of each would keep many chunks from emptying.
bool Heap::recycle(ThreadHeap& thread, Ref ref) noexcept {
  const Chunk& chunk = chunk_of(ref);
  if (chunk.kind.layer != Layer::overflow) return false;
  if (thread.recycled_bytes + chunk.kind.block_bytes > kMostRecycledBytes) return false;
  const auto bin = std::ranges::find(thread.bins, bin_key(chunk.heap, chunk.kind), &ThreadHeap::Bin::key);
  if (bin == thread.bins.end()) return false;
  try {
    bin->recycled.push_back(ref);
  } catch (const std::bad_alloc&) {
    return false;
  }
  thread.recycled_bytes += chunk.kind.block_bytes;
  poison_freed(ref);
  return true;
}

/// The caller holds the thread's mutex. Blocks on which a reader has a Hold stay for a later call.
void Heap::give_back_retired(ThreadHeap& thread, bool may_recycle) noexcept {
  const Epoch safe = safe_.load();
  if (thread.retired.empty() || thread.retired.front().stamp >= safe) return;
  std::vector<Ref> held;
  try {
    held = holds_.held();
  } catch (const std::bad_alloc&) {
    return;
  }
  for (auto retired = thread.retired.begin(); retired != thread.retired.end() && retired->stamp < safe;) {
    std::unique_lock<std::mutex> lock;
    std::size_t kept = 0;
    for (bool is_held = false; const Ref ref : retired->blocks) {
      if ((ref & RetiredBlocks::kContinues) == 0) is_held = std::ranges::binary_search(held, ref);
      if (is_held) {
        retired->blocks[kept++] = ref;
        continue;
      }
      if (may_recycle && recycle(thread, ref & ~RetiredBlocks::kContinues)) continue;
      Chunk& chunk = chunk_of(ref);
      if (lock.mutex() != &chunk.heap->mutex) {
        lock = {};  // No thread holds two.
        lock = std::unique_lock(chunk.heap->mutex);
      }
      give_back(chunk, ref & ~RetiredBlocks::kContinues);
    }
    retired->blocks.resize(kept);
    retired = kept == 0 ? thread.retired.erase(retired) : std::next(retired);
  }
}

/// Whether a reader may be pinned in a block that was retired in that epoch or before.
bool Heap::awaits_readers(Epoch until) noexcept {
  const Epoch safe = safe_.load();
  bool any = false;
  threads_->for_each([&](ThreadHeap& thread) {
    const std::lock_guard guard(thread.mutex);
    const auto awaits = [&](const RetiredBlocks& retired) { return retired.stamp >= safe && retired.stamp <= until; };
    any = any || std::ranges::any_of(thread.retired, awaits);
  });
  return any;
}

/// Takes back all that any thread can spare just now.
void Heap::reclaim() noexcept {
  if (awaits_readers(UINT64_MAX)) {
    const std::lock_guard guard(advancing_);
    advance_epoch();
  }
  threads_->for_each([&](ThreadHeap& thread) {
    const std::lock_guard guard(thread.mutex);
    give_back_retired(thread, false);
  });
  empty_bins();
}

void Heap::reclaim_all() noexcept {
  const Epoch now = epochs_.stamp();
  for (Backoff backoff; awaits_readers(now); backoff.wait()) reclaim();
  reclaim();
}

/// While writers run, a block may be discounted that was not counted.
void Heap::discount_retired(Stats& stats) noexcept {
  const auto take_off = [](std::uint64_t& total, std::uint64_t part) { total -= std::min(total, part); };
  threads_->for_each([&](ThreadHeap& thread) {
    const std::lock_guard guard(thread.mutex);
    for (const RetiredBlocks& retired : thread.retired) {
      for (const Ref ref : retired.blocks) {
        const ChunkKind kind = chunk_of(ref).kind;
        take_off(stats.used_bytes, kind.block_bytes);
        take_off(stats.numa_used_bytes[pools_[pool_of(ref)].numa_node()], kind.block_bytes);
        take_off(stats.nodes, kind.layer == Layer::data ? 1 : 0);
      }
    }
  });
}

}  // namespace pmtree::detail
