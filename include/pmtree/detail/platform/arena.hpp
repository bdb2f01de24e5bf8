#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "pmtree/detail/platform/assert.hpp"
#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/platform/cpu.hpp"

namespace pmtree::detail {

/// Memory that is freed all at once. Reserving is apart from taking, so that a write which is in the log cannot fail to
/// enter its memtable. What is reserved and never taken is never touched, and costs only addresses.
class Arena {
 public:
  /// After this, `take` can give that many bytes.
  void reserve(std::size_t bytes) {
    if (bytes <= room_.size()) return;
    const std::size_t size = std::max(2 * bytes, std::min(taken_, kMostStep));
    // An arena that has grown large is searched at random, which on small pages would miss the TLB at every step.
    const std::size_t alignment = taken_ >= kMostStep ? kHugePageBytes : kLineBytes;
    std::size_t left = round_up(size, alignment) + alignment;
    blocks_.push_back(std::make_unique_for_overwrite<std::byte[]>(left));
    void* first = blocks_.back().get();
    std::align(alignment, bytes, first, left);
    room_ = {static_cast<std::byte*>(first), left};
    if (alignment == kHugePageBytes) madvise(first, left / alignment * alignment, MADV_HUGEPAGE);
  }

  /// `bytes` is a multiple of the cache line, and the result starts one.
  [[nodiscard]] std::byte* take(std::size_t bytes) noexcept {
    PMTREE_ASSERT(bytes <= room_.size() && bytes % kLineBytes == 0, "memory is reserved before it is taken");
    std::byte* const first = room_.data();
    room_ = room_.subspan(bytes);
    taken_ += bytes;
    return first;
  }

  [[nodiscard]] std::size_t taken_bytes() const noexcept { return taken_; }

 private:
  static constexpr std::size_t kMostStep = std::size_t{4} << 20;

  std::vector<std::unique_ptr<std::byte[]>> blocks_;
  std::span<std::byte> room_;
  std::size_t taken_ = 0;
};

}  // namespace pmtree::detail
