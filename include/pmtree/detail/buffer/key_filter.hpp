#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/platform/cpu.hpp"
#include "pmtree/detail/platform/racy.hpp"
#include "pmtree/detail/platform/zeroed_pages.hpp"

namespace pmtree::detail {

/// A Bloom filter over the buffered keys, so that a lookup of any other key passes the buffer at the cost of one cache
/// miss. It has a side for each of the two sets of memtables, and a key has three bits in one word of its side.
class KeyFilter {
 public:
  explicit KeyFilter(std::size_t bytes)
      : mask_(std::bit_floor(bytes / sizeof(Bucket)) - 1), buckets_(map_zeroed<Bucket>(mask_ + 1)) {
    if (buckets_ == nullptr) throw std::bad_alloc();
  }
  KeyFilter(const KeyFilter&) = delete;
  KeyFilter& operator=(const KeyFilter&) = delete;
  ~KeyFilter() { unmap_zeroed(buckets_, mask_ + 1); }

  [[nodiscard]] bool may_hold(std::uint32_t hash) const noexcept {
    if (sides_in_use_.load(std::memory_order_acquire) == 0) return false;
    const Bucket& bucket = buckets_[hash & mask_];
    const std::uint64_t bits = bits_of(hash);
    return (bucket[0].load() & bits) == bits || (bucket[1].load() & bits) == bits;
  }
  void prefetch_for(std::uint32_t hash) const noexcept { prefetch(&buckets_[hash & mask_]); }

  // One thread at a time for each side.

  void add(unsigned side, std::uint32_t hash) noexcept {
    Added& added = added_[side];
    if (added.count == 0) sides_in_use_.fetch_add(1);
    if (added.count < added.first.size()) added.first[added.count] = hash;
    if (added.count <= added.first.size()) ++added.count;
    Word& word = buckets_[hash & mask_][side];
    word.store(word.load() | bits_of(hash));
  }

  /// The side's writes are in the trees by now.
  void clear(unsigned side) noexcept {
    Added& added = added_[side];
    if (added.count == 0) return;
    sides_in_use_.fetch_sub(1);
    const bool few = added.count <= added.first.size();
    for (std::size_t at = 0; at < (few ? added.count : mask_ + 1); ++at) {
      buckets_[few ? added.first[at] & mask_ : at][side].store(0);
    }
    added.count = 0;
  }

 private:
  using Bucket = std::array<Word, 2>;
  /// Lets a few keys be cleared without going through the whole filter.
  struct alignas(kLineBytes) Added {
    std::size_t count = 0;  // It stops once they are too many, so that writers share one line less.
    std::array<std::uint32_t, 2048> first;
  };

  [[nodiscard]] static constexpr std::uint64_t bits_of(std::uint32_t hash) noexcept {
    const std::uint32_t mixed = hash * 0x9e3779b1;
    return bit(mixed >> 26) | bit(mixed >> 20 & 63) | bit(hash >> 26);
  }

  std::atomic<unsigned> sides_in_use_ = 0;
  std::size_t mask_;
  Bucket* buckets_;
  std::array<Added, 2> added_;
};

}  // namespace pmtree::detail
