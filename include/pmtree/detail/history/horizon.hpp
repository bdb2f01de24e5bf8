#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include "pmtree/detail/history/undo_record.hpp"

namespace pmtree::detail {

/// The times at which anyone may still read. An old horizon errs only towards keeping more.
struct Horizon {
  std::vector<Time> snapshots;  ///< Of those that were alive, strictly ascending.
  Time now = 0;                 ///< Any snapshot taken since has at least this time.

  [[nodiscard]] std::optional<Time> oldest_from(Time from) const noexcept {
    const auto oldest = std::ranges::lower_bound(snapshots, from);
    return oldest != snapshots.end() ? std::optional(*oldest) : std::nullopt;
  }

  /// The place of the newest snapshot from `from` up to but not including `to`.
  [[nodiscard]] std::optional<std::size_t> newest_within(Time from, Time to) const noexcept {
    const auto end = std::ranges::lower_bound(snapshots, to);
    if (end == snapshots.begin() || end[-1] < from) return std::nullopt;
    return static_cast<std::size_t>(end - snapshots.begin()) - 1;
  }
};

}  // namespace pmtree::detail
