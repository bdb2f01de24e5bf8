// The pools are mapped without the kernel's own read-ahead, so a fault reads one page. Asking whether a page is cached
// takes a system call, which would cost a warm read more than the rest of it. So readers ask only now and then, until
// they meet a cold page.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>

#include "pmtree/detail/storage/ref.hpp"

namespace pmtree::detail {

class Storage;

/// When to ask whether a page is cached.
class ColdPageSampler {
 public:
  /// Counts so many reads, and returns whether to ask about this one.
  [[nodiscard]] bool is_due(std::uint32_t reads = 1) noexcept {
    return ((unasked_ += reads) >= kInterval && has_paused()) || is_cold();
  }
  /// Asks. Safe for any value of `ref`.
  [[nodiscard]] bool finds_cold(const Storage& storage, Ref ref) noexcept;
  /// Whether it has found a cold page of late.
  [[nodiscard]] bool is_cold() const noexcept { return hits_to_go_ != 0; }

 private:
  static constexpr std::uint32_t kInterval = 255;  // Odd, since a reader may note each block twice.

  /// Starts the count again. Reads that wait for a disk are slow, so quick ones need not be asked about.
  [[nodiscard]] bool has_paused() noexcept;

  std::chrono::steady_clock::time_point next_ask_;
  std::uint32_t unasked_ = 0;
  std::uint32_t hits_to_go_ = 0;
};

/// Reads a cold block's neighbours with it, for a long scan whose blocks are scattered. Each drain writes its share of
/// them in key order, so the scan soon comes to those neighbours. Short scans are left alone.
class ReadAround {
 public:
  /// The reader is about to touch this block. Safe for any value of `ref`.
  void note(const Storage& storage, Ref ref) noexcept {
    if (sampler_.is_due()) ask(storage, ref);
  }
  /// Another scan begins.
  void restart() noexcept { sampler_ = {}; }
  [[nodiscard]] bool is_cold() const noexcept { return sampler_.is_cold(); }

 private:
  void ask(const Storage& storage, Ref ref) noexcept;

  ColdPageSampler sampler_;
  // These mean something only while it is cold.
  std::uint32_t misses_ = 0;
  std::array<std::uint32_t, 256> asked_;  // The low bits of chunks' numbers, by their hashes.
};

}  // namespace pmtree::detail
