// Decides whether a recorded history is strictly serializable: whether its operations can be put in one order, which
// keeps those that did not overlap as they were, and in which each reads what the ones before it have left.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <vector>

namespace pmtree::testing {

inline constexpr unsigned kCells = 12;
/// The whole store. 0 is absent.
using Cells = std::array<std::uint64_t, kCells>;

/// A scan is a read of each cell that it passed, absent ones too.
struct Access {
  enum Kind : std::uint8_t { read, write, is_present };

  Kind kind;
  unsigned cell;
  std::uint64_t value;
};

/// A committed transaction, the reads at one snapshot, or a plain call.
struct Operation {
  std::uint64_t start;
  std::uint64_t end;
  std::vector<Access> accesses;
};

/// Each thread's operations are in its own order. The cells start absent. A failure shows where the search got stuck.
[[nodiscard]] ::testing::AssertionResult is_serializable(const std::vector<std::vector<Operation>>& threads);

}  // namespace pmtree::testing
