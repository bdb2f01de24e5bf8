#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "pmtree/detail/concurrency/brief_mutex.hpp"
#include "pmtree/detail/history/horizon.hpp"

namespace pmtree::detail {

/// The snapshots that are alive, oldest first. Any thread may call it.
class SnapshotList {
 public:
  explicit SnapshotList(const Clock& clock) noexcept : clock_(clock) {}

  /// Whether writers save old values. It changes only while they are paused.
  [[nodiscard]] const std::atomic<bool>& recording() const noexcept { return recording_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_.load(std::memory_order_relaxed); }
  /// How many have ever ended or expired.
  [[nodiscard]] std::uint64_t endings() const noexcept { return endings_.load(std::memory_order_relaxed); }

  [[nodiscard]] bool has_only(const ListedSnapshot& snapshot) noexcept;
  /// The place in the log of those that have this time, if any does.
  [[nodiscard]] std::optional<std::uint64_t> logged_at(Time time) noexcept;
  [[nodiscard]] bool has_any_at(Time time) noexcept { return logged_at(time).has_value(); }
  /// Whether there is any, and none is as young as `time`.
  [[nodiscard]] bool are_all_before(Time time) noexcept;
  /// Whether those of this time are the oldest from `copied_before` on and all want copies, and no other can join them.
  [[nodiscard]] bool is_next_to_copy(Time time, Time copied_before) noexcept;

  /// Gives the snapshot the present time. Returns false unless the writers of all indexes are recording.
  [[nodiscard]] bool try_add(ListedSnapshot& snapshot) noexcept;
  /// Writers are paused for these two. The second returns false if a snapshot is alive.
  void start_recording() noexcept;
  [[nodiscard]] bool stop_recording() noexcept;
  /// And for these two. If `are_all_before` holds, an index's writers may stop recording until the second is called.
  [[nodiscard]] bool try_to_exempt(Time copied_before) noexcept;
  void end_exemptions() noexcept;

  void remove(ListedSnapshot& snapshot, ListedSnapshot::Status status) noexcept;
  /// Returns whether there was any.
  bool expire_up_to(Time time) noexcept;

  /// No snapshot that is older than this is plain from now on.
  void doubt_before(Time time) noexcept;

  /// Making one takes a step for each snapshot, so unless it must be `fresh`, many snapshots get an older one.
  [[nodiscard]] std::shared_ptr<const Horizon> horizon(bool fresh);

  /// Adds to what has been recorded since a snapshot was last alive, and returns that.
  [[nodiscard]] std::uint64_t add_idle_bytes(std::uint64_t bytes) noexcept { return idle_bytes_ += bytes; }

 private:
  [[nodiscard]] const ListedSnapshot* oldest_from(Time time) const noexcept;
  [[nodiscard]] bool ends_before(Time time) const noexcept { return newest_ != nullptr && newest_->time < time; }
  void unlink(ListedSnapshot& snapshot) noexcept;

  const Clock& clock_;
  alignas(kLineBytes) std::atomic<bool> recording_ = false;

  alignas(kLineBytes) BriefMutex mutex_;
  ListedSnapshot* oldest_ = nullptr;
  ListedSnapshot* newest_ = nullptr;
  bool has_exemptions_ = false;
  Time doubted_before_ = 0;
  std::atomic<std::size_t> size_ = 0;
  std::atomic<std::uint64_t> endings_ = 0;
  std::atomic<std::uint64_t> idle_bytes_ = 0;
  std::shared_ptr<const Horizon> horizon_;
  std::size_t horizon_uses_ = 0;
};

}  // namespace pmtree::detail
