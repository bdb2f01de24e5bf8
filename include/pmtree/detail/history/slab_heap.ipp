#include "pmtree/detail/history/slab_heap.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

namespace pmtree::detail {
namespace {

constexpr std::size_t kSlabBytes = 8 << 10;
constexpr std::uint64_t kRegionsInABudget = 64;
/// Allowed beside any budget.
constexpr std::uint64_t kSlabsInBins = 512;

std::align_val_t alignment_of_region(std::size_t bytes) noexcept {
  return std::align_val_t{bytes == kHugePageBytes ? kHugePageBytes : kSlabBytes};
}

}  // namespace

/// It is aligned to its size, so a block's address leads to it.
struct alignas(kSlabBytes) SlabHeap::Slab {
  SlabHeap* heap;
  Slab* region;  // The first there.
  Slab* previous;
  Slab* next;
  Free* free;
  std::uint32_t taken;  // Blocks that are in use, or in a thread's bin.
  // In a region's first slab.
  std::uint32_t slabs;
  std::uint32_t used_slabs;

  alignas(kLineBytes) std::array<std::byte, kSlabBytes - kLineBytes> blocks;
};

SlabHeap::SlabHeap(std::uint64_t budget) noexcept
    : most_region_bytes_(std::clamp<std::uint64_t>(budget / kRegionsInABudget, kSlabBytes, kHugePageBytes)),
      most_slabs_(budget / kSlabBytes * 3 / 2 + kSlabsInBins) {}

void SlabHeap::count_slabs(int gained) noexcept {
  used_slabs_ += gained;
  if (std::cmp_greater(used_slabs_, most_slabs_) != is_overgrown()) is_overgrown_ = !is_overgrown();
}

void SlabHeap::add_region() {
  const std::size_t bytes = std::bit_floor(std::clamp(region_bytes_, kSlabBytes, most_region_bytes_));
  void* const memory = ::operator new(bytes, alignment_of_region(bytes));
  if (bytes == kHugePageBytes) madvise(memory, bytes, MADV_HUGEPAGE);
  region_bytes_ += bytes;
  auto* const region = static_cast<Slab*>(memory);
  for (std::size_t at = bytes / kSlabBytes; at-- != 0;) {
    Slab& slab = *new (region + at) Slab;
    slab.heap = this;
    slab.region = region;
    empty_.push(slab);
  }
  region->slabs = static_cast<std::uint32_t>(bytes / kSlabBytes);
  region->used_slabs = 0;
}

auto SlabHeap::take_blocks(std::size_t size_class) -> Free* {
  const std::size_t bytes = (size_class + 1) * kStep;
  std::unique_lock lock(mutex_);
  List& list = partly_free_[size_class].head != nullptr ? partly_free_[size_class] : empty_;
  if (list.head == nullptr) add_region();
  Slab& slab = *list.head;
  list.remove(slab);
  const std::size_t count = slab.blocks.size() / bytes;
  slab.taken = static_cast<std::uint32_t>(count);
  if (&list != &empty_) return std::exchange(slab.free, nullptr);
  slab.free = nullptr;
  ++slab.region->used_slabs;
  count_slabs(1);
  lock.unlock();

  unpoison(slab.blocks);
  Free* first = nullptr;
  for (std::size_t at = count; at-- != 0;) first = new (&slab.blocks[at * bytes]) Free{first};
  poison(slab.blocks);
  return first;
}

void SlabHeap::free(std::span<const std::span<std::byte>> blocks) noexcept {
  std::unique_lock<std::mutex> lock;
  for (const std::span<std::byte> block : blocks) {
    if (block.size() > kMostBytes) {
      ::operator delete(block.data());
      continue;
    }
    Slab& slab = *reinterpret_cast<Slab*>(block.data() - std::bit_cast<std::size_t>(block.data()) % kSlabBytes);
    if (!lock) lock = std::unique_lock(slab.heap->mutex_);
    slab.heap->give_back(slab, block.data(), class_of(block.size()));
  }
}

void SlabHeap::give_back(Slab& slab, void* block, std::size_t size_class) noexcept {
  if (slab.free == nullptr) partly_free_[size_class].push(slab);
  slab.free = new (block) Free{slab.free};
  poison({static_cast<const std::byte*>(block), (size_class + 1) * kStep});
  if (--slab.taken != 0) return;
  partly_free_[size_class].remove(slab);
  empty_.push(slab);
  count_slabs(-1);
  if (--slab.region->used_slabs != 0) return;
  const std::span region(slab.region, slab.region->slabs);
  for (Slab& own : region) empty_.remove(own);
  region_bytes_ -= region.size_bytes();
  unpoison(std::as_bytes(region));
  ::operator delete(region.data(), alignment_of_region(region.size_bytes()));
}

void SlabHeap::trim() noexcept {
  bins_.for_each([](Bins& bins) {
    for (std::size_t bytes = kStep; bytes <= kMostBytes; bytes += kStep) {
      for (Free*& bin = bins.by_class[class_of(bytes)]; bin != nullptr;) {
        unpoison({reinterpret_cast<const std::byte*>(bin), bytes});
        free(std::exchange(bin, bin->next), bytes);
      }
    }
  });
}

}  // namespace pmtree::detail
