#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

#include "pmtree/detail/platform/cpu.hpp"

namespace pmtree::detail {

/// Counts the buffered keys by hash, so that a lookup of any other key passes the buffer at the cost of one cache miss.
/// Each key has two counters, in the same 16 bytes, which lets far fewer other keys through than one would.
class KeyFilter {
 public:
  /// From calloc, so that a store that is only read never touches it.
  explicit KeyFilter(std::size_t counters)
      : mask_(std::bit_floor(counters) - 1), counters_(static_cast<std::uint8_t*>(std::calloc(mask_ + 1, 1))) {
    if (counters_ == nullptr) throw std::bad_alloc();
  }

  [[nodiscard]] bool may_hold(std::uint32_t hash) const noexcept {
    return !idle_.load(std::memory_order_acquire) && counter(hash).load(std::memory_order_acquire) != 0 &&
           counter(partner(hash)).load(std::memory_order_acquire) != 0;
  }
  void prefetch_for(std::uint32_t hash) const noexcept { prefetch(&counters_[hash & mask_]); }

  void add(std::uint32_t hash) noexcept {
    if (idle_.load(std::memory_order_acquire)) idle_.store(false);
    change(hash, 1);
    change(partner(hash), 1);
  }
  /// The key's write is in the tree by now.
  void remove(std::uint32_t hash) noexcept {
    change(hash, -1);
    change(partner(hash), -1);
  }
  /// No key is buffered, and no writer is running.
  void mark_idle() noexcept { idle_.store(true); }

 private:
  struct Free {
    void operator()(std::uint8_t* memory) const noexcept { std::free(memory); }
  };

  [[nodiscard]] static constexpr std::uint32_t partner(std::uint32_t hash) noexcept { return hash ^ hash >> 28; }

  [[nodiscard]] std::atomic_ref<std::uint8_t> counter(std::uint32_t hash) const noexcept {
    return std::atomic_ref<std::uint8_t>(counters_[hash & mask_]);
  }

  /// A counter that has reached its limit has lost count, and stays there.
  void change(std::uint32_t hash, int by) noexcept {
    std::uint8_t count = counter(hash).load(std::memory_order_relaxed);
    while (count != UINT8_MAX && !counter(hash).compare_exchange_weak(count, static_cast<std::uint8_t>(count + by))) {
    }
  }

  std::atomic<bool> idle_ = true;
  std::size_t mask_;
  std::unique_ptr<std::uint8_t[], Free> counters_;
};

}  // namespace pmtree::detail
