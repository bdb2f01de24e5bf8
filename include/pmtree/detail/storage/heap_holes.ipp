// How the heap takes space from a disk and gives it back.
//
// A chunk becomes free only once the atomic update that freed its last block is durable and no reader is left in it. It
// may then be overwritten at any time, so punching it needs no order with anything else.
#include <algorithm>
#include <condition_variable>

#include "pmtree/detail/concurrency/background.hpp"
#include "pmtree/detail/storage/heap_chunks.hpp"
#include "pmtree/error.hpp"

namespace pmtree::detail {
namespace {

/// The most that is backed or punched at once, since a writer may be waiting.
constexpr std::size_t kMostStepChunks = (std::size_t{16} << 20) / kChunkBytes;

}  // namespace

/// Where the file system does not tell, every free chunk counts as a hole.
void Heap::find_holes(const Pool& pool, std::span<Chunk> chunks) noexcept {
  if (!pool.is_sparse()) return;
  for (ByteRange rest = pool.geometry().chunks(0, chunks.size()); !rest.empty();) {
    const ByteRange hole = pool.file().first_hole(rest).value_or(rest);
    if (hole.empty()) return;
    const std::size_t last = pool.chunk_at(hole.end - 1);
    for (std::size_t index = pool.chunk_at(hole.begin); index <= last; ++index) {
      chunks[index].is_hole = chunks[index].taken_count == 0;
    }
    rest.begin = pool.geometry().chunks(last, 1).end;
  }
}

std::size_t Heap::step_chunks() const noexcept {
  return std::clamp<std::size_t>(taken_chunks() / 8, 1, kMostStepChunks);
}

/// Backs a run of holes, and returns false if there are none.
bool Heap::back_holes(NumaHeap& heap) {
  if (heap.holes.head == nullptr) return false;
  Pool& pool = pools_[pool_of(heap.holes.head->first)];
  const std::size_t first = pool.chunk_at(offset_of(heap.holes.head->first));
  const std::span<Chunk> rest = std::span(chunks_[pool.header().number]).subspan(first);
  // A share of what is free leaves room for the log, and for the disk's other users, until the very end.
  const std::size_t most = std::min<std::uint64_t>(step_chunks(), pool.file().available_bytes() / 4 / kChunkBytes);
  std::size_t count = 1;
  while (count < std::min(most, rest.size()) && rest[count].is_hole) ++count;
  try {
    pool.back(first, count);
  } catch (const Error& error) {
    if (error.code() != Errc::no_space || count == 1) throw;
    pool.back(first, count = 1);  // A quota does not show in what is available.
  }
  const std::lock_guard guard(heap.mutex);
  hole_chunks_ -= count;
  while (count-- > 0) {
    heap.holes.remove(rest[count]);
    rest[count].is_hole = false;
    add_free(rest[count]);
  }
  return true;
}

/// Tries each NUMA node from that one on, since they may have disks of their own.
bool Heap::back_any_holes(unsigned node) {
  for (std::size_t distance = 0; distance < heaps_.size(); ++distance) {
    try {
      if (back_holes(*heaps_[(node + distance) % heaps_.size()])) return true;
    } catch (const Error& error) {
      if (error.code() != Errc::no_space) throw;
    }
  }
  return false;
}

/// Punches the last run of free chunks before `end`, moves `end` to its start, and returns its length.
std::size_t Heap::punch_run(Pool& pool, std::size_t& end, std::size_t most) noexcept {
  // A compaction may have come between two runs.
  if (pool.header().number >= std::min(first_closed_.load(), loaded_pools_.load())) return end = 0;
  const std::span<Chunk> chunks = chunks_[pool.header().number];
  NumaHeap& heap = *chunks.front().heap;
  const auto is_free = [&](std::size_t index) { return chunks[index].taken_count == 0 && !chunks[index].is_hole; };
  std::size_t count = 0;
  {
    const std::lock_guard guard(heap.mutex);
    while (end > 0 && !is_free(end - 1)) --end;
    for (; end > 0 && count < most && is_free(end - 1); ++count) {
      Chunk& chunk = chunks[--end];
      remove_free(chunk);
      chunk.is_hole = true;
      heap.holes.push(chunk);
    }
  }
  hole_chunks_ += count;
  if (count != 0) pool.punch(end, count);
  return count;
}

void Heap::punch_free(std::size_t count, const std::stop_token& stop) noexcept {
  std::unique_lock growing(growing_);
  for (std::size_t number = loaded_pools_; number-- > 0;) {
    Pool& pool = pools_[number];
    for (std::size_t end = pool.is_sparse() ? pool.geometry().chunk_count : 0; end != 0 && count != 0;) {
      count -= punch_run(pool, end, std::min(count, kMostStepChunks));
      growing.unlock();
      if (stop.stop_requested()) return;
      growing.lock();
    }
  }
}

void Heap::trim(bool thoroughly) noexcept {
  if (!loaded()) return;
  reclaim();
  const std::size_t free = free_chunks_;
  punch_free(free - std::min(free, headroom_chunks()), {});
  if (!thoroughly) return;
  const std::lock_guard guard(growing_);
  for (std::size_t number = 0; number < loaded_pools_; ++number) {
    const std::span<const Chunk> chunks = chunks_[number];
    for (std::size_t first = 0, end = 0; first < chunks.size(); first = end + 1) {
      for (end = first; end < chunks.size() && chunks[end].is_hole;) ++end;
      if (end != first) pools_[number].punch(first, end - first);
    }
  }
}

void Heap::trim_later() noexcept {
  if (!may_trim_.load(std::memory_order_relaxed)) return;
  const std::unique_lock starting(starting_thread_, std::try_to_lock);
  if (!starting || !may_trim_.exchange(false)) return;
  try {
    trimmer_ = start_background([this](const std::stop_token& stop) { trim_while_idle(stop); });
  } catch (...) {  // NOLINT(bugprone-empty-catch): the close gives the space back.
  }
}

/// A drain frees as much as it takes, again and again, so only what stayed free for a whole interval is surplus.
void Heap::trim_while_idle(const std::stop_token& stop) noexcept {
  const auto beyond_need = [&](std::size_t free) { return free - std::min(free, headroom_chunks() + step_chunks()); };
  try {
    std::mutex sleeping;
    std::condition_variable_any never;
    do {
      fewest_free_ = free_chunks_.load();
      std::unique_lock lock(sleeping);
      never.wait_for(lock, stop, environment_.trim_interval, [] { return false; });
      if (stop.stop_requested()) return;
      punch_free(beyond_need(fewest_free_), stop);
      reclaim();
    } while (beyond_need(free_chunks_) != 0 && free_chunks_ != fewest_free_);
  } catch (...) {  // NOLINT(bugprone-empty-catch): as above.
  }
  may_trim_ = true;
}

}  // namespace pmtree::detail
