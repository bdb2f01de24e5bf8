// One index's buffers, which between them cover every key.
//
// An ART has no last level of inner nodes to lodge buffers in, so they have a sorted table of their own. A lookup
// leaves the table before it locks its range, and then checks the range's bounds. Ranges are locked in key order.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string_view>
#include <vector>

#include "pmtree/detail/buffer/range_buffer.hpp"
#include "pmtree/detail/system/environment.hpp"

namespace pmtree::detail {

/// What the buffers of all a store's indexes add up to.
struct BufferTotals {
  std::atomic<std::int64_t> memory_bytes = 0;
  std::atomic<std::int64_t> node_bytes = 0;
  std::atomic<std::int64_t> record_bytes = 0;

  [[nodiscard]] BufferUsage usage() const noexcept {
    return {memory_bytes.load(std::memory_order_relaxed), node_bytes.load(std::memory_order_relaxed),
            record_bytes.load(std::memory_order_relaxed)};
  }
};

class RangeTable {
 public:
  /// A locked range. On release, the totals follow whatever happened to it.
  class Locked {
   public:
    Locked(Locked&& other) noexcept;
    Locked& operator=(Locked&&) = delete;
    ~Locked();

    RangeBuffer* operator->() const noexcept { return range_; }
    RangeBuffer& operator*() const noexcept { return *range_; }
    [[nodiscard]] RangeTable& table() const noexcept { return table_; }

   private:
    friend RangeTable;
    Locked(RangeTable& table, RangeBuffer& range) noexcept : table_(table), range_(&range), before_(range.usage()) {}

    RangeTable& table_;
    RangeBuffer* range_;
    BufferUsage before_;
  };

  RangeTable(const Environment& environment, BufferTotals& totals);

  [[nodiscard]] Locked lock_covering(std::string_view key);
  /// The range that holds the keys just below `key`, which is not empty; with none, the last.
  [[nodiscard]] Locked lock_below(std::optional<std::string_view> key);

  /// Splits a range that has outgrown its size, into more parts the faster it has been filling. It is only an
  /// optimization, and gives up if there is no memory.
  void split_if_full(Locked& range, Sequence now) noexcept;
  /// Joins the empty ranges that follow `range`, if it is empty too.
  void absorb_empty_successors(Locked& range);

  [[nodiscard]] std::uint64_t splits() const noexcept { return splits_.load(std::memory_order_relaxed); }

 private:
  struct Fence {
    __extension__ unsigned __int128 leading;  // The first 16 bytes of the range's `low`.
    RangeBuffer* range;
  };

  [[nodiscard]] std::size_t count_up_to(std::string_view key, bool inclusive) const noexcept;
  template <class Find, class Fits>
  [[nodiscard]] Locked lock(const Find& find, const Fits& fits);
  [[nodiscard]] Locked lock_unused();
  [[nodiscard]] unsigned choose_ways(RangeBuffer& range, Sequence now) const noexcept;
  void split(Locked& range, std::size_t ways);

  const std::size_t most_entries_;
  const bool multiple_split_;

  mutable std::shared_mutex mutex_;
  std::vector<Fence> fences_;
  std::deque<RangeBuffer> ranges_;
  std::vector<RangeBuffer*> unused_;

  BufferTotals& totals_;
  std::atomic<std::uint64_t> splits_ = 0;
};

}  // namespace pmtree::detail
