#pragma once

#include <atomic>
#include <memory>
#include <new>

#include "pmtree/detail/buffer/change.hpp"
#include "pmtree/detail/history/snapshot_list.hpp"

namespace pmtree::detail {

/// The places in the log as of which someone may still read: each snapshot's, and all from the last visible write on.
/// A memtable asks before it forgets a superseded write.
class ReadPoints {
 public:
  /// No snapshot reads as of less than `earliest`, and a reader may be at exactly that.
  ReadPoints(SnapshotList& snapshots, const std::atomic<Sequence>& earliest) noexcept
      : snapshots_(snapshots), earliest_(earliest) {}

  /// During the write of number `now`. It takes a step for each snapshot, so with very many it is not done every time.
  void refresh(Sequence now) noexcept {
    constexpr std::uint64_t kSnapshotsForAWrite = 32;
    if (horizon_ != nullptr && (now - horizon_->logged_now) * kSnapshotsForAWrite < snapshots_.size()) return;
    try {
      horizon_ = snapshots_.horizon(true);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the old one only keeps more.
    }
  }

  /// Whether any lies from `from` up to but not including `to`.
  [[nodiscard]] bool any_within(Sequence from, Sequence to) const noexcept {
    if (horizon_ == nullptr || to > horizon_->logged_now) return true;
    if (const Sequence earliest = earliest_.load(); from <= earliest) return to > earliest;
    const std::optional<std::size_t> newest = horizon_->newest_before_logged(to);
    return newest && horizon_->logged[*newest] >= from;
  }

 private:
  SnapshotList& snapshots_;
  const std::atomic<Sequence>& earliest_;
  std::shared_ptr<const Horizon> horizon_;
};

}  // namespace pmtree::detail
