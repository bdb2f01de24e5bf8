// Moves one set of memtables into the trees: index by index in the order of their roots, and each in key order.
//
// The set stays visible, and in the log, until all of it is in the trees. So readers are not concerned with how far the
// drain has come, and whatever part of it a crash keeps, the next run's drain overwrites.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "pmtree/detail/buffer/memtable_set.hpp"
#include "pmtree/detail/buffer/write_log.hpp"
#include "pmtree/detail/buffer/write_order.hpp"
#include "pmtree/detail/spatial/tree.hpp"
#include "pmtree/detail/tree/tree_writes.hpp"

namespace pmtree::detail {

/// Its caller is the trees' only writer. The set takes no writes meanwhile.
class Drainer {
 public:
  /// The last two also look at the newer set. Then that takes no writes either, and the log has vouched for both.
  enum class Take : std::uint8_t {
    all,
    latest,         ///< Only writes that nothing supersedes.
    latest_erases,  ///< Those of them that need no room.
  };

  using Gathered = std::tuple<std::vector<Write<WordLayout>>, std::vector<Write<PackedLayout>>>;

  /// It has the log vouch for the set before it changes a tree, but not while the writes follow `order`.
  Drainer(Forest& forest, WriteLog& log, MemtableSet& set, std::optional<WriteOrder> order = {}, Gathered spare = {});

  /// Does one bounded piece, and returns whether any is left. After a failure it can be called again.
  /// `is_last`: no write will follow the set's. A merge that finishes it then also ends the log, which saves a sync.
  bool step(Take take = Take::all, bool is_last = false);
  /// From 0 to 1.
  [[nodiscard]] double share_done() const;
  /// Whether it has merged a node for less than a node's worth of writes. A larger set then costs little more to drain.
  [[nodiscard]] bool is_scattered() const noexcept { return merged_nodes_ * kSlots > earlier_writes_ + group_writes_; }
  /// Gives up its first part's vectors for the next drain, which would take a fault for each page of new ones.
  [[nodiscard]] Gathered release_spare() && noexcept { return std::move(writes_.front()); }

 private:
  struct Position {
    Ref root = 0;
    std::string_view key;  // In the log, or in `resumed_word_`.
  };

  /// A write that points to its value, and its number in the group.
  struct Unlinked {
    std::size_t number;
    Ref first;
  };

  void rely_on_log();
  [[nodiscard]] bool has_more_groups() const { return set_.members().lower_bound(next_.root) != set_.members().end(); }
  [[nodiscard]] bool is_group_full() const noexcept;
  /// While it spares the log, a piece of the group is enough for now, but it must end with a batch.
  [[nodiscard]] bool has_enough() const noexcept;
  void collect(Take take);
  /// Adds the next piece to the group's last part, and returns how many writes it has. If it throws, it has added none.
  template <NodeLayout Layout>
  std::size_t lengthen(TreeWrites<Layout>& part);
  /// Takes writes from `next_` on, until it has enough or the index ends. Unless it spares the log, it takes whole
  /// ranges.
  void collect_writes(const MemtableSet::Member& member, Take take, FunctionRef<void(const Logged&)> add);
  template <NodeLayout Layout>
  void collect_into(std::vector<Write<Layout>>& writes, const MemtableSet::Member& member, Take take);
  template <NodeLayout Layout>
  void collect_part(const MemtableSet::Member& member, Tree<Layout>& tree, Take take);
  void collect_part(const MemtableSet::Member& member, spatial::Tree& tree, Take take);
  [[nodiscard]] std::size_t step_leaves() const noexcept;
  [[nodiscard]] std::size_t writes_left() const;
  void apply_some(bool is_last);
  void apply_to_rtree();
  void mark_linked();
  void resume_at(Ref root, std::string_view key) noexcept { next_ = {root, key}; }
  void resume_at(Ref root, std::uint64_t key) noexcept { next_ = {root, (resumed_word_ = WordBytes(key)).first(8)}; }

  Forest& forest_;
  WriteLog& log_;
  MemtableSet& set_;
  std::optional<WriteOrder> order_;
  std::size_t all_ranges_ = 0;
  std::size_t collected_ranges_ = 0;
  std::size_t earlier_writes_ = 0;  // Of the groups before the one in hand.
  std::size_t merged_nodes_ = 0;
  std::size_t wanted_bytes_;               // In a group.
  std::size_t fitting_writes_ = SIZE_MAX;  // In a store that is nearly full, about how many a step has room for.
  std::size_t fitting_nodes_ = SIZE_MAX;   // Likewise, in an R-tree.

  // The group in hand, which ends before `next_`. Small indexes share a group, and so its syncs.
  Position next_;
  WordBytes resumed_word_{0};
  Memtable::Slice slice_;
  std::deque<Gathered> writes_;  // For each part.
  std::vector<AnyTreeWrites> parts_;
  std::span<AnyTreeWrites> remaining_;
  std::size_t group_writes_ = 0;
  std::size_t group_ranges_ = 0;
  std::size_t group_bytes_ = 0;
  std::size_t piece_start_ = 0;  // In those bytes.
  std::deque<Unlinked> unlinked_;
  // An R-tree's writes end a group.
  spatial::Tree* rtree_ = nullptr;
  std::vector<spatial::Tree::Copies> copies_;
  std::span<const spatial::Tree::Copies> remaining_copies_;
};

}  // namespace pmtree::detail
