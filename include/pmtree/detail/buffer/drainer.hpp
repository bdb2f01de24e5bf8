// Moves buffered writes into the trees, and frees their part of the log.
//
// It sweeps the indexes in the order of their roots, and each one's ranges in key order. A sweep that starts when the
// log's last number is N leaves every write up to N in its tree or superseded, cold ones included, so the log can then
// be truncated there. A write leaves its buffer only after it is in the tree, and enters the tree only after it is
// durable in the log: whatever part of a sweep a crash keeps, replaying the log overwrites.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "pmtree/detail/buffer/index_buffer.hpp"
#include "pmtree/detail/buffer/key_filter.hpp"
#include "pmtree/detail/buffer/write_log.hpp"
#include "pmtree/detail/tree/tree_writes.hpp"
#include "pmtree/detail/tree/write_list.hpp"

namespace pmtree::detail {

/// LodgeTree's leaf-count flush: applies the first of the writes, as far as they reach few enough nodes, and returns
/// the rest. The caller is the trees' only writer.
[[nodiscard]] std::span<AnyTreeWrites> drain_some(Forest& forest, std::span<AnyTreeWrites> parts);

/// One thread at a time.
class Drainer {
 public:
  Drainer(Forest& forest, const IndexBuffers& indexes, KeyFilter& filter, WriteLog& log)
      : forest_(forest), indexes_(indexes), filter_(filter), log_(log) {}

  [[nodiscard]] bool is_sweeping() const noexcept { return sweep_target_.has_value(); }

  /// Does one bounded piece of a sweep, starting one if need be. After a failure it can be called again.
  void step();
  /// Until the log holds nothing that was complete at the call, and no sweep is under way.
  void drain_all();

 private:
  struct Position {
    Ref root = 0;
    std::string key;
  };

  template <NodeLayout Layout>
  struct Copies {
    WriteList<Layout> list;
    std::vector<Write<Layout>> scratch;
  };

  /// One index's share of a group: its keys from `from` up to `to`.
  struct Share {
    IndexBuffer* index = nullptr;
    std::string from;
    std::optional<std::string> to;
    std::tuple<Copies<WordLayout>, Copies<PackedLayout>> copies;
  };

  void collect();
  /// Copies whole ranges until it has `wanted` bytes or the index ends, and returns how many it has.
  template <NodeLayout Layout>
  std::size_t collect_share(Share& share, Tree<Layout>& tree, std::size_t wanted);
  void release(const Share& share);

  Forest& forest_;
  const IndexBuffers& indexes_;
  KeyFilter& filter_;
  WriteLog& log_;

  std::optional<Sequence> sweep_target_;

  // The group in hand: the writes up to `group_sequence_` to the keys from `from_` up to `to_`. Small indexes share a
  // group, and so its syncs.
  bool has_group_ = false;
  Position from_;
  std::optional<Position> to_;
  Sequence group_sequence_ = 0;
  std::deque<Share> shares_;  // One for each part. Those beyond are kept for their memory.
  std::vector<AnyTreeWrites> parts_;
  std::span<AnyTreeWrites> remaining_;
};

}  // namespace pmtree::detail
