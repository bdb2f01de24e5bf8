#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "pmtree/detail/engine/table.hpp"
#include "pmtree/detail/follower/followed_rtree.hpp"
#include "pmtree/detail/spatial/tree.hpp"

namespace pmtree::detail {

/// An open R-tree. Its writes go straight to the tree, whether or not the store has a write buffer.
class RTreeEngine final : public Table {
 public:
  RTreeEngine(StoreEngine& store, const IndexInfo& info);

  [[nodiscard]] spatial::Tree& tree() noexcept { return tree_; }
  [[nodiscard]] TreeBase& base() noexcept override { return tree_; }

  /// Null unless the store is only read. All queries then go through it, and none through the tree.
  [[nodiscard]] const FollowedRTree* followed() const noexcept { return followed_ ? &*followed_ : nullptr; }

  // Boxes must be sound.
  void insert(const std::uint64_t* record);
  bool erase(const std::uint64_t* record);
  void bulk_load(std::span<const std::uint64_t> records);

 private:
  [[nodiscard]] unsigned slots_per_node() const noexcept override { return spatial::kSlots; }
  [[nodiscard]] std::uint64_t count_entries() override { return tree_.count_entries(); }
  [[nodiscard]] std::uint64_t count_followed() override { return followed_->count(); }
  void audit(Audit& audit) override { tree_.audit(audit); }
  void start_backup() override { backup_ = tree_.all_records(); }
  void stop_backup() noexcept override { backup_ = std::vector<std::uint64_t>(); }
  void copy_to(Table& copy, const std::shared_ptr<SnapshotState>& /*snapshot*/) override {
    static_cast<RTreeEngine&>(copy).bulk_load(backup_);
  }

  std::vector<std::uint64_t> backup_;
  spatial::Tree tree_;
  std::optional<FollowedRTree> followed_;
};

}  // namespace pmtree::detail
