#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

#include "pmtree/detail/concurrency/per_thread.hpp"
#include "pmtree/detail/platform/cpu.hpp"

namespace pmtree::detail {

/// The number of entries in one tree. Each thread keeps its own share, so that no cache line is written by two.
class EntryCount {
 public:
  /// The caller's share. It may allocate, so a writer asks for it before it changes anything.
  [[nodiscard, gnu::always_inline]] OwnCounter& own() { return shares_.own().count; }

  /// Unknown until it is set.
  [[nodiscard]] std::optional<std::uint64_t> read() const noexcept {
    if (!known_.load()) return std::nullopt;
    // While writes run, an erase can be counted before the insert that it undid.
    return static_cast<std::uint64_t>(std::max<std::int64_t>(static_cast<std::int64_t>(base_.load() + sum()), 0));
  }

  /// No write is running.
  void set(std::uint64_t count) noexcept {
    base_.store(count - sum());
    known_.store(true);
  }

 private:
  struct alignas(kLineBytes) Share {
    OwnCounter count;
  };

  [[nodiscard]] std::uint64_t sum() const noexcept {
    std::uint64_t total = 0;
    shares_.for_each([&](const Share& share) { total += share.count.read(); });
    return total;
  }

  std::atomic<bool> known_ = false;
  std::atomic<std::uint64_t> base_ = 0;
  PerThread<Share, 16> shares_;
};

}  // namespace pmtree::detail
