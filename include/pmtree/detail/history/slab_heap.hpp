// Memory for undo records and their short values. With malloc a long history would cost its writers a page fault for
// every few records, and whoever ends it more time to merge the free blocks than it took to make them.
//
// A *slab* holds blocks of one size. Slabs come in *regions*, which grow to a huge page, and go once they are empty.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <utility>

#include "pmtree/detail/concurrency/per_thread.hpp"
#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/platform/intrusive_list.hpp"
#include "pmtree/detail/platform/poison.hpp"

namespace pmtree::detail {

class SlabHeap {
 public:
  /// Larger blocks come from `operator new`.
  static constexpr std::size_t kMostBytes = 256;

  /// A region takes at most a small share of the `budget`.
  explicit SlabHeap(std::uint64_t budget) noexcept;
  SlabHeap(const SlabHeap&) = delete;
  SlabHeap& operator=(const SlabHeap&) = delete;
  /// Every block has been freed.
  ~SlabHeap() { trim(); }

  /// `bytes` is not 0. The block is aligned for a pointer.
  [[nodiscard]] void* allocate(std::size_t bytes) {
    if (bytes > kMostBytes) return ::operator new(bytes);
    Free*& bin = bins_.own().by_class[class_of(bytes)];
    if (bin == nullptr) bin = take_blocks(class_of(bytes));
    unpoison(std::span(reinterpret_cast<const std::byte*>(bin), block_bytes(bytes)));
    prefetch_to_write(bin->next);
    return std::exchange(bin, bin->next);
  }
  /// From any thread.
  static void free(void* block, std::size_t bytes) noexcept { free({{{static_cast<std::byte*>(block), bytes}}}); }
  /// Blocks of one heap, under one hold of its lock.
  static void free(std::span<const std::span<std::byte>> blocks) noexcept;
  /// Takes back the blocks that threads have in hand. None is allocating.
  void trim() noexcept;

  /// Whether the slabs that are in use take far more than the budget, as when each keeps only a few blocks.
  [[nodiscard]] bool is_overgrown() const noexcept { return is_overgrown_.load(std::memory_order_relaxed); }

  /// What a request takes, as a rule.
  [[nodiscard]] static constexpr std::size_t block_bytes(std::size_t bytes) noexcept {
    return bytes <= kMostBytes ? round_up(bytes, kStep) : malloc_bytes(bytes);
  }
  [[nodiscard]] static constexpr std::size_t malloc_bytes(std::size_t bytes) noexcept {
    return round_up(bytes + 8, 16);
  }

 private:
  static constexpr std::size_t kStep = 8;
  static constexpr std::size_t kClasses = kMostBytes / kStep;

  struct Free {
    Free* next;
  };
  struct Slab;
  using List = IntrusiveList<Slab>;
  struct alignas(2 * kLineBytes) Bins {
    std::array<Free*, kClasses> by_class = {};
  };

  [[nodiscard]] static constexpr std::size_t class_of(std::size_t bytes) noexcept { return (bytes - 1) / kStep; }
  /// All the free blocks of one slab.
  [[nodiscard]] Free* take_blocks(std::size_t size_class);
  // The caller holds the mutex for these three.
  void count_slabs(int gained) noexcept;
  void add_region();
  void give_back(Slab& slab, void* block, std::size_t size_class) noexcept;

  const std::size_t most_region_bytes_;
  const std::uint64_t most_slabs_;
  std::atomic<bool> is_overgrown_ = false;
  PerThread<Bins, 8> bins_;

  std::mutex mutex_;
  std::array<List, kClasses> partly_free_;
  List empty_;
  std::size_t region_bytes_ = 0;  // Of them all.
  std::int64_t used_slabs_ = 0;
};

}  // namespace pmtree::detail
