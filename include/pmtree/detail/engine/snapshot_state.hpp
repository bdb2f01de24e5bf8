#pragma once

#include <memory>
#include <utility>

#include "pmtree/detail/history/history.hpp"

namespace pmtree::detail {

class StoreEngine;

/// What the copies of a Snapshot share. It may outlive its store.
class SnapshotState : public ListedSnapshot {
 public:
  /// It has yet to be taken.
  explicit SnapshotState(std::shared_ptr<History> history) noexcept : history_(std::move(history)) {}
  /// Of the store as it is now.
  explicit SnapshotState(StoreEngine& store, bool own_wants_copies = false);
  ~SnapshotState() { release(); }

  void release() noexcept { history_->release(*this); }
  [[nodiscard]] History& history() const noexcept { return *history_; }

  /// Throws unless it is one of this store's.
  void require_of(StoreEngine& store) const;
  /// Throws `expired` or `closed`. A reader asks after it has read the history.
  void require_alive() const {
    if (!is_alive()) [[unlikely]] {
      fail_dead();
    }
  }
  /// A reader has met a value for which there was no room.
  [[noreturn]] void expire();

 private:
  [[noreturn]] void fail_dead() const;

  std::shared_ptr<History> history_;
};

}  // namespace pmtree::detail
