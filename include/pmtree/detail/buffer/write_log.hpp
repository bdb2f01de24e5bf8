// LodgeTree's partitioned version log.
//
// Each thread appends to its partition's segment, so writers copy and flush side by side, but all take their numbers
// from one counter and return in that order. So whatever kind of crash it was, the writes that had returned lie before
// the first gap. A segment is reused only when every number up to its last has been drained; recycling by counts of
// live records, as the paper does, would let an old put outlive the newer one that replaced it.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "pmtree/detail/buffer/log_file.hpp"
#include "pmtree/detail/buffer/log_format.hpp"
#include "pmtree/detail/concurrency/group_commit.hpp"

namespace pmtree::detail {

class WriteLog {
 public:
  static constexpr std::size_t kLeastBytes = kLogSizeStep;

  /// Creates the file.
  WriteLog(Storage& storage, std::uint64_t bytes);

  /// Whether a log of `log_bytes` takes these as one batch, given that it is drained first if need be.
  [[nodiscard]] static bool accepts(std::uint64_t log_bytes, std::span<const Change> changes) noexcept;

  /// Appends a batch and returns its last number, or 0 if the log is full. It now survives a crash of the process, and
  /// unless the mode syncs files, all else that the mode promises.
  [[nodiscard]] Sequence append(std::span<const Change> changes);

  /// The last number whose `append` has finished.
  [[nodiscard]] Sequence completed() const noexcept { return completed_.load(std::memory_order_acquire); }
  /// Waits until the writes up to `sequence` survive power loss. One sync serves all who are waiting when it starts.
  void make_durable(Sequence sequence);

  /// Frees the writes up to `sequence`, which are in the tree or superseded. One thread at a time.
  void truncate(Sequence sequence);
  [[nodiscard]] Sequence truncated() const noexcept { return truncated_.load(); }

  [[nodiscard]] std::size_t used_segments() const noexcept { return used_segments_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t used_bytes() const noexcept { return used_segments() * segment_bytes_; }
  [[nodiscard]] LogFile& file() noexcept { return file_; }

 private:
  static constexpr std::size_t kPartitions = 8;
  static constexpr Sequence kFree = 0;
  static constexpr Sequence kOpen = UINT64_MAX;

  struct alignas(kLineBytes) Partition {
    std::mutex mutex;
    std::optional<std::size_t> segment;
    std::span<std::byte> room;
    Sequence last = 0;
  };

  [[nodiscard]] std::size_t segments_needed(const Partition& partition, std::span<const Change> changes) const noexcept;
  [[nodiscard]] bool reserve_segments(std::size_t count);
  void open_segment(Partition& partition) noexcept;
  void write_record(Partition& partition, const Change& change, Sequence sequence, bool batch_goes_on) noexcept;

  const Persistence& persistence_;
  LogFile file_;
  const std::size_t segment_bytes_;
  const std::size_t partition_count_;
  std::array<Partition, kPartitions> partitions_;

  std::mutex segments_mutex_;
  std::array<Sequence, kLogSegments> segments_ = {};  // Free, open, or the last number in it.
  std::atomic<std::size_t> used_segments_ = 0;        // Those not free, and those about to be opened.
  std::atomic<Sequence> truncated_ = 0;

  alignas(kLineBytes) std::atomic<Sequence> taken_ = 0;
  std::atomic<Sequence> completed_ = 0;

  alignas(kLineBytes) GroupCommit commits_;
};

}  // namespace pmtree::detail
