// Which entries go together. Only speed depends on these choices, so they work on approximate boxes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pmtree/detail/spatial/space.hpp"

namespace pmtree::detail::spatial {

/// The R*-tree's split of a full node's records: returns those of one side, a bit for each.
[[nodiscard]] Slots choose_split(const Space& space, std::span<const std::uint64_t> records) noexcept;

/// Cuts records into compact groups, from the top down, for a packed tree.
class Packer {
 public:
  struct Item {
    double key;
    std::size_t record;
  };
  using Group = std::span<Item>;

  Packer(const Space& space, std::span<const std::uint64_t> records);

  [[nodiscard]] Group all() noexcept { return items_; }
  /// Appends `parts` groups of nearly equal size to `groups`.
  void divide(Group group, std::size_t parts, std::vector<Group>& groups) const;

 private:
  [[nodiscard]] const double* box_of(const Item& item) const noexcept { return &boxes_[item.record * 2 * dims_]; }
  [[nodiscard]] double centre(const double* box, unsigned axis) const noexcept;
  [[nodiscard]] unsigned axis_to_cut(Group group) const noexcept;

  unsigned dims_;
  std::vector<Item> items_;
  std::vector<double> boxes_;
};

}  // namespace pmtree::detail::spatial
