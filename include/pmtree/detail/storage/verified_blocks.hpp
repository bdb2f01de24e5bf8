// Which blocks this run may trust: those that it has written, and those that it has verified at their first use.
// Nobody changes a block, or follows a pointer in it, before it is trusted.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "pmtree/detail/platform/racy.hpp"
#include "pmtree/detail/storage/block.hpp"

namespace pmtree::detail {

/// It has a bit for each line of the store, which takes as much memory as the page tables do for the same reads.
class VerifiedBlocks {
 public:
  VerifiedBlocks() = default;
  VerifiedBlocks(const VerifiedBlocks&) = delete;
  VerifiedBlocks& operator=(const VerifiedBlocks&) = delete;
  ~VerifiedBlocks() { clear(); }

  /// Before anyone can learn of the pool.
  void add_pool(std::size_t number, std::uint64_t bytes);
  /// Forgets the pools too. No other thread is running.
  void clear() noexcept;

  /// Safe for any value of `ref`.
  [[nodiscard, gnu::always_inline]] bool is_marked(Ref ref) const noexcept {
    const Table& table = tables_[pool_of(ref) % kMaxPools];
    const std::uint64_t line = std::rotr(ref - table.start, 6);  // Far too high unless `ref` starts a line.
    return line < table.lines && (table.words[line / 64].load() >> line % 64 & 1) != 0;
  }
  /// For a node of any tree.
  [[nodiscard, gnu::always_inline]] bool has_node(Ref ref) const noexcept { return has_all_nodes() || is_marked(ref); }
  /// For any other block.
  [[nodiscard, gnu::always_inline]] bool has(Ref ref) const noexcept { return has_all_ || is_marked(ref); }
  [[nodiscard]] bool has_all_nodes() const noexcept { return has_all_nodes_.load(std::memory_order_acquire); }

  /// `ref` starts a line of a pool.
  void add(Ref ref) noexcept;
  /// For a block that this run is about to fill. Its second line's bit stands for a long key in it.
  void add_new(Block block) noexcept;
  void add_all_nodes() noexcept;
  /// For a new store.
  void add_all() noexcept { has_all_nodes_ = has_all_ = true; }

  /// Whoever verifies a block that can change holds this, so that nobody else comes to trust and change it meanwhile.
  [[nodiscard]] std::mutex& mutex_for(Ref ref) noexcept { return mutexes_[ref / kChunkBytes % mutexes_.size()]; }

 private:
  struct alignas(32) Table {
    Ref start = 0;
    std::uint64_t lines = 0;
    Word* words = nullptr;

    [[nodiscard]] static constexpr std::size_t words_for(std::uint64_t lines) noexcept { return lines / 64 + 1; }
  };

  std::atomic<bool> has_all_nodes_ = false;
  bool has_all_ = false;
  std::array<Table, kMaxPools> tables_;
  std::array<std::mutex, 32> mutexes_;
};

}  // namespace pmtree::detail
