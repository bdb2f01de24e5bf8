// The blocks that hold further groups of a log's lanes. The root has one group, for the first threads on its NUMA node.
// Any other thread gets a group on its own node, which is added at first need and removed by a close or a compaction.
//
// The file modes add none: there a sync takes the time, and a redo lane needs its table sum.
#pragma once

#include <cstddef>
#include <optional>

#include "pmtree/detail/storage/format.hpp"
#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {

class Audit;

class LaneBlocks {
 public:
  /// `links` is the Ref of the log's `LaneLinks`.
  LaneBlocks(Storage& storage, Ref links, std::size_t block_bytes) noexcept;

  /// The group that the calling thread should use, or none for the root's.
  [[nodiscard]] std::optional<std::size_t> own_group(std::uint32_t thread) const noexcept {
    if (groups_per_node_ == kLaneGroups && thread < storage_.environment().root_lane_threads) return std::nullopt;
    return find_group(thread);
  }

  /// Null if the group has none. Throws `corrupt` if the link is damaged.
  [[nodiscard]] Ref block_of(std::size_t group) const;
  /// Whether `prepare` could have a block from the caller's NUMA node without taking the last room there.
  [[nodiscard]] bool can_spare_one() const;
  /// Returns the group's block, ready for writing. A new one is all zeros.
  [[nodiscard]] Ref prepare(std::size_t group);
  /// Nothing in the block is still needed.
  void remove(std::size_t group);

  void audit(Audit& audit) const;

 private:
  [[nodiscard]] std::optional<std::size_t> find_group(std::uint32_t thread) const noexcept;
  [[nodiscard]] Ref link_of(std::size_t group) const noexcept { return links_ + group * sizeof(LaneLink); }

  Storage& storage_;
  Ref links_;
  std::size_t block_bytes_;
  std::size_t groups_per_node_;
};

}  // namespace pmtree::detail
