#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pmtree {

/// Sizes describe the store as it is. Event counts start from zero at each open.
struct Stats {
  std::uint64_t file_bytes = 0;  ///< The total size of the store's files.
  std::uint64_t used_bytes = 0;  ///< The part of it that holds nodes and records.

  std::uint64_t entries = 0;  ///< As `size()`.
  std::uint64_t nodes = 0;    ///< Data nodes, or the nodes of an R-tree.
  double fill = 0;            ///< The share of those nodes' slots that is in use, from 0 to 1.

  std::uint64_t splits = 0;        ///< Nodes gained by splitting.
  std::uint64_t merges = 0;        ///< Nodes lost by merging or emptying.
  std::uint64_t updater_lag = 0;   ///< Structural changes that the search layer has yet to learn.
  std::uint64_t sibling_hops = 0;  ///< Steps along the data layer that the lag has cost.

  std::uint64_t buffer_bytes = 0;  ///< DRAM that holds buffered writes.
  std::uint64_t log_bytes = 0;     ///< The part of the write log that is in use.

  std::uint64_t pools = 0;
  std::vector<std::uint64_t> numa_used_bytes = {};  ///< `used_bytes` by NUMA node.

  std::uint64_t snapshots = 0;      ///< Snapshots and transactions that are alive, and have not expired.
  std::uint64_t history_bytes = 0;  ///< DRAM that holds old values for them.
};

struct CheckReport {
  std::vector<std::string> problems;  ///< Each names the file that it was found in.
  std::uint64_t leaked_bytes = 0;     ///< Allocated, yet reachable from nothing. It is a problem too.

  [[nodiscard]] bool ok() const noexcept { return problems.empty() && leaked_bytes == 0; }
};

}  // namespace pmtree
