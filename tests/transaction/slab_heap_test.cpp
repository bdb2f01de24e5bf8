#include "pmtree/detail/history/slab_heap.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <random>
#include <vector>

#include "storage/counted_new.hpp"

namespace pmtree::detail {
namespace {

TEST(SlabHeap, KeepsBlocksApartReusesThemAndGivesAllBack) {
  std::mt19937_64 random(1);
  std::vector<std::span<char>> blocks;
  blocks.reserve(60'000);
  alignas(SlabHeap) std::array<std::byte, sizeof(SlabHeap)> dirty;
  dirty.fill(std::byte{0xff});
  const std::unique_ptr<SlabHeap, void (*)(SlabHeap*)> own(new (dirty.data()) SlabHeap(std::uint64_t{1} << 30),
                                                           [](SlabHeap* heap) { heap->~SlabHeap(); });
  SlabHeap& heap = *own;
  static_cast<void>(thread_number());
  const std::size_t before = testing::live_dram_bytes();
  const auto mark_of = [](std::span<char> block) {
    return static_cast<char>(mix(std::bit_cast<std::size_t>(block.data())));
  };
  const auto free_down_to = [&](std::size_t count) {
    std::ranges::shuffle(blocks, random);
    for (; blocks.size() > count; blocks.pop_back()) {
      const std::span<char> block = blocks.back();
      ASSERT_EQ(std::ranges::count(block, mark_of(block)), std::ssize(block));
      SlabHeap::free(block.data(), block.size());
    }
  };

  for (unsigned round = 0; round < 6; ++round) {
    while (blocks.size() < blocks.capacity()) {
      const std::size_t bytes = 1 + random() % (SlabHeap::kMostBytes + 20);
      blocks.emplace_back(static_cast<char*>(heap.allocate(bytes)), bytes);
      std::ranges::fill(blocks.back(), mark_of(blocks.back()));
    }
    std::size_t needed = 0;
    for (const std::span<char> block : blocks) needed += SlabHeap::block_bytes(block.size());
    EXPECT_LT(testing::live_dram_bytes() - before, needed + needed / 8 + kHugePageBytes);
    free_down_to(blocks.size() / 10);
  }
  free_down_to(0);
  heap.trim();
  EXPECT_EQ(testing::live_dram_bytes(), before);
}

}  // namespace
}  // namespace pmtree::detail
