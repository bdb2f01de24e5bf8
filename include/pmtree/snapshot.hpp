#pragma once

#include <memory>
#include <utility>

#include "pmtree/detail/index_fwd.hpp"

namespace pmtree {

class Store;
namespace detail {
class SnapshotState;
}

/// A whole store at one instant, from `Store::snapshot`. Read it with `Index::at` or `RTree::at`.
///
/// It has every write that had returned, and no part of a batch or transaction without the rest. It has none that the
/// mode's promise could still lose, `deferred` aside. It holds up no writer and takes no room in the files: the store
/// keeps the old values in DRAM. When those outgrow `Options::history_bytes` the oldest snapshots give way, and reading
/// one then throws `expired`.
///
/// Copies are cheap, and safe to share between threads. The last copy, view, cursor or range releases it.
class Snapshot {
 public:
  /// Of no store, as one that has been moved from is. Reading it throws `closed`.
  Snapshot() = default;

 private:
  friend Store;
  template <class, class>
  friend class Index;
  template <std::size_t, class>
  friend class RTree;

  explicit Snapshot(std::shared_ptr<detail::SnapshotState> state) noexcept : state_(std::move(state)) {}

  std::shared_ptr<detail::SnapshotState> state_;
};

}  // namespace pmtree
