// What the heap keeps in DRAM for each chunk, NUMA node and thread. Only its own definitions include this.
#pragma once

#include <map>
#include <utility>

#include "pmtree/detail/storage/heap.hpp"

namespace pmtree::detail {

struct Heap::Chunk {
  Ref first = 0;
  bool is_hole = false;               // It is free, and may lack blocks. Changes only under `growing_`.
  ChunkKind kind = {Layer::data, 0};  // Means nothing while the chunk is free.
  std::uint32_t taken_count = 0;
  std::array<std::uint64_t, kBitmapWords> taken = {};  // Allocated, reserved or retired.
  NumaHeap* heap = nullptr;
  ChunkList* peers = nullptr;  // The list that it is on while it is partly taken.
  Chunk* previous = nullptr;
  Chunk* next = nullptr;
};

/// Free blocks that can be taken together.
struct Heap::Room {
  Chunk& chunk;
  ChunkList& peers;
  ChunkKind kind;
  std::uint32_t word;  // Of the chunk's bitmap.
  std::uint64_t free;  // Bits of that word; at least one.
};

struct Heap::NumaHeap {
  std::mutex mutex;
  ChunkList free;
  ChunkList withheld;                          // The free chunks and holes of closed pools.
  ChunkList vacating;                          // Stands for `partial` to the chunks that are being emptied.
  ChunkList damaged;                           // And this to those that fail their seals.
  ChunkList resting;                           // And this to those whose few free blocks are left to gather.
  ChunkList holes;                             // Belongs to `growing_`.
  std::map<std::uint64_t, ChunkList> partial;  // By kind.
  std::atomic<std::uint64_t> free_bytes = 0;   // In the chunks on `free`.
  std::atomic<std::uint64_t> file_bytes = 0;
  std::uint64_t used_bytes = 0;  // Of the blocks that are taken.
  std::uint64_t data_blocks = 0;
  std::atomic<bool> is_growing_ahead = false;
  std::jthread grower;  // Belongs to `starting_thread_`.

  void count(ChunkKind kind, std::int64_t blocks) noexcept {
    used_bytes += static_cast<std::uint64_t>(blocks * kind.block_bytes);
    if (kind.layer == Layer::data) data_blocks += static_cast<std::uint64_t>(blocks);
  }
};

/// Other threads take its mutex only when space runs short. It comes after `growing_`, and before a NumaHeap's.
struct alignas(2 * kLineBytes) Heap::ThreadHeap {
  /// Blocks of one kind that have been taken ahead of need, all from one word of a chunk's bitmap, and others that the
  /// thread has retired and may use again.
  struct Bin {
    [[nodiscard]] bool is_empty() const noexcept { return blocks == 0 && recycled.empty(); }
    /// The first of `blocks`.
    [[nodiscard]] Ref pop() noexcept {
      const unsigned position = lowest_bit(std::exchange(blocks, blocks & (blocks - 1)));
      return chunk->first + (std::size_t{word} * 64 + position) * chunk->kind.block_bytes;
    }

    Chunk* chunk = nullptr;
    std::uint64_t key = 0;  // Of the kind and the NUMA node.
    std::uint64_t blocks = 0;
    std::uint32_t word = 0;
    std::uint32_t refill = 0;  // How many the last refill asked for.
    std::vector<Ref> recycled = {};
  };

  std::mutex mutex;
  std::array<Bin, 32> bins;
  std::size_t recycled_bytes = 0;
  std::list<RetiredBlocks> retired;          // Oldest first.
  std::atomic<std::size_t> fresh_bytes = 0;  // Retired since the thread last looked for some to free.
  std::size_t waiting_bytes = 0;             // Retired since `safe_` became `safe_seen`.
  Epoch safe_seen = 0;
};

}  // namespace pmtree::detail
