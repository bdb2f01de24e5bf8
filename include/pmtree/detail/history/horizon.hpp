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
  // The same as places in the write log.
  std::vector<std::uint64_t> logged;
  std::uint64_t logged_now = 0;

  [[nodiscard]] std::optional<Time> oldest_from(Time from) const noexcept {
    const auto oldest = std::ranges::lower_bound(snapshots, from);
    return oldest != snapshots.end() ? std::optional(*oldest) : std::nullopt;
  }

  /// That snapshot's place in the log.
  [[nodiscard]] std::optional<std::uint64_t> logged_from(Time from) const noexcept {
    const auto oldest = static_cast<std::size_t>(std::ranges::lower_bound(snapshots, from) - snapshots.begin());
    return oldest != logged.size() ? std::optional(logged[oldest]) : std::nullopt;
  }

  /// The place of the newest snapshot that does not see the logged write of this number.
  [[nodiscard]] std::optional<std::size_t> newest_before_logged(std::uint64_t sequence) const noexcept {
    const auto older = static_cast<std::size_t>(std::ranges::lower_bound(logged, sequence) - logged.begin());
    return older != 0 ? std::optional(older - 1) : std::nullopt;
  }

  /// The place of the newest snapshot from `from` up to but not including `to`.
  [[nodiscard]] std::optional<std::size_t> newest_within(Time from, Time to) const noexcept {
    const auto end = std::ranges::lower_bound(snapshots, to);
    if (end == snapshots.begin() || end[-1] < from) return std::nullopt;
    return static_cast<std::size_t>(end - snapshots.begin()) - 1;
  }
};

}  // namespace pmtree::detail
