// Moves buffered writes into the tree, and frees their part of the log.
//
// It sweeps the ranges in key order. A sweep that starts when the log's last number is N leaves every write up to N in
// the tree or superseded, cold ones included, so the log can then be truncated there. A write leaves its buffer only
// after it is in the tree, and enters the tree only after it is durable in the log: whatever part of a sweep a crash
// keeps, replaying the log overwrites.
#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmtree/detail/buffer/key_filter.hpp"
#include "pmtree/detail/buffer/range_table.hpp"
#include "pmtree/detail/buffer/write_log.hpp"
#include "pmtree/detail/tree/tree.hpp"
#include "pmtree/detail/tree/write_list.hpp"

namespace pmtree::detail {

/// LodgeTree's leaf-count flush: applies the first of `writes`, as far as they reach few enough nodes, and returns how
/// many that was. The caller is the tree's only writer.
template <NodeLayout Layout>
[[nodiscard]] std::size_t drain_some(Tree<Layout>& tree, std::span<const Write<Layout>> writes);

/// One thread at a time.
template <NodeLayout Layout>
class Drainer {
 public:
  Drainer(Tree<Layout>& tree, RangeTable& ranges, KeyFilter& filter, WriteLog& log) noexcept
      : tree_(tree), ranges_(ranges), filter_(filter), log_(log) {}

  [[nodiscard]] bool is_sweeping() const noexcept { return sweep_target_.has_value(); }

  /// Does one bounded piece of a sweep, starting one if need be. After a failure it can be called again.
  void step();
  /// Until the log holds nothing that was complete at the call.
  void drain_all();

 private:
  void collect();
  void release();

  Tree<Layout>& tree_;
  RangeTable& ranges_;
  KeyFilter& filter_;
  WriteLog& log_;

  std::optional<Sequence> sweep_target_;

  // The group in hand: the writes up to `group_sequence_` to the keys from `from_` up to `to_`.
  bool has_group_ = false;
  std::string from_;
  std::optional<std::string> to_;
  Sequence group_sequence_ = 0;
  WriteList<Layout> group_;
  std::vector<Write<Layout>> scratch_;
  std::span<const Write<Layout>> remaining_;
};

}  // namespace pmtree::detail
