#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "pmtree/detail/engine/edits.hpp"
#include "pmtree/detail/spatial/shape.hpp"

namespace pmtree::detail {

class RTreeEngine;
class RTreePart;

/// An R-tree as a snapshot or a transaction sees it: what a query of the present finds, under the old numbers of copies
/// of the entries that have changed since, under the transaction's own writes. Boxes are laid out as shape.hpp says.
class RTreeViewpoint {
 public:
  using Records = std::vector<std::uint64_t>;

  RTreeViewpoint(const TableHandle& handle, const std::shared_ptr<SnapshotState>& snapshot);
  RTreeViewpoint(const TableHandle& handle, const std::shared_ptr<TransactionState>& transaction);
  /// The caller keeps the R-tree alive.
  RTreeViewpoint(RTreeEngine& engine, std::shared_ptr<SnapshotState> snapshot) noexcept;

  /// A null `box` matches every entry. A transaction notes the window as read.
  [[nodiscard]] Records search(spatial::Relation relation, const std::uint64_t* box) const;
  [[nodiscard]] Records nearest(const std::uint64_t* point, std::size_t count) const;
  void visit_nearest(const std::uint64_t* point, FunctionRef<bool(const std::uint64_t*)> visit) const;

  // In a transaction.
  void insert(const std::uint64_t* record) const;
  [[nodiscard]] std::pair<bool, ReadOnDemand> erase(const std::uint64_t* record) const;

 private:
  [[nodiscard]] RTreeEngine& engine() const;
  [[nodiscard]] RTreePart& running_part(const std::uint64_t* record) const;
  [[nodiscard]] Records search_snapshot(spatial::Relation relation, const std::uint64_t* box) const;

  std::shared_ptr<Table> table_;
  std::shared_ptr<SnapshotState> snapshot_;
  RTreePart* part_ = nullptr;
};

/// Calls `visit` on entries, nearest first, until it returns false. `nearest(count)` gives so many, and is asked for
/// more and more. The R-tree's table is kept alive.
void visit_nearest(const std::shared_ptr<Table>& table, const std::uint64_t* point,
                   FunctionRef<std::vector<std::uint64_t>(std::size_t)> nearest,
                   FunctionRef<bool(const std::uint64_t*)> visit);

}  // namespace pmtree::detail
