// Every change to the data layer that one node's bitmap cannot commit: splits, merges, copies, overflow records,
// batches and range erases. Each is part of a TreeUpdate, over a run of locked nodes.
//
// Until that update is applied the list is unchanged: the pending links are read through the atomic update.
#pragma once

#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "pmtree/detail/tree/locked_run.hpp"
#include "pmtree/detail/tree/tree_update.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
class Restructure final : TreeUpdate::Edit {
 public:
  using Key = typename Layout::Key;
  using Node = typename Layout::Node;
  using Record = typename Layout::Record;

  /// Two neighbours merge if they hold no more than this, which leaves room before they would split again.
  static constexpr unsigned kMergeAtMost = 40;

  Restructure(TreeUpdate& change, Tree<Layout>& tree);
  Restructure(const Restructure&) = delete;
  Restructure& operator=(const Restructure&) = delete;

  /// Takes the first of `writes`, and all that follow it in the same node, and returns how many that was. Returns 0 if
  /// `condition` fails for the first. Keys must ascend, from call to call too.
  std::size_t edit(std::span<const Write<Layout>> writes, const Condition<Layout>& condition = {});
  /// The same, until none is left. Unless their nodes `are_cached`, it fetches those ahead.
  void edit_all(std::span<const Write<Layout>> writes, bool are_cached);

  /// Erases the keys from `from` up to `to` in at most `most_nodes` nodes, and from the first at most `most_keys`.
  /// Returns where the range goes on, if it does.
  std::optional<typename Layout::OwnedKey> erase_range(Key from, std::optional<Key> to, std::size_t most_nodes,
                                                       unsigned most_keys);

  /// Makes room in the node that covers `newest`, the key that filled it, if it is still full.
  bool split_if_full(Key newest);

  /// Merges the node that covers `key` with the next, if they are still small enough and neither is held already. If it
  /// does not, and the node is oversized, it is replaced by a smaller copy.
  bool merge_with_next(Key key);

  // For compaction.ipp. Each starts at the node that covers `from`, and returns where to go on, unless the list has
  // ended.

  /// Packs the records of up to `most_nodes` nodes tightly into new ones, if that saves enough space.
  std::optional<typename Layout::OwnedKey> repack(Key from, std::size_t most_nodes);
  /// Copies up to `most_nodes` nodes that the heap wants moved, or whose overflow chains it does.
  std::optional<typename Layout::OwnedKey> relocate(Key from, std::size_t most_nodes);

  [[nodiscard]] std::int64_t entries_added() const noexcept { return entries_added_; }
  /// A key in each node that has become sparse or oversized.
  [[nodiscard]] std::vector<typename Layout::OwnedKey>& sparse() noexcept { return sparse_; }

 private:
  /// The records of a node to be, in order, and for each the slot that it has in the old node, or `kNoSlot`.
  struct Contents {
    std::pmr::vector<Record> records;
    std::pmr::vector<std::uint8_t> slots;
  };

  [[nodiscard]] Node& node_at(Ref ref) const { return tree_.node_at(ref); }
  [[nodiscard]] Ref pending(const NodeLink& link) const noexcept { return update_.get(link); }

  void before_prepare() override;
  void before_stage() override;
  void before_apply() override;
  void after_apply() noexcept override;

  [[nodiscard]] bool place(Node& node, std::uint64_t& occupied, const Record& record);
  [[nodiscard]] bool try_in_place(Ref ref, std::span<const Write<Layout>> writes);
  void flush_slots(const Node& node, std::uint64_t slots);
  [[nodiscard]] static std::uint64_t slots_with_chains(const Node& node, std::uint64_t among) noexcept;
  void free_chains(const Node& node, std::uint64_t slots);
  void set_bitmap(Ref ref, std::uint64_t bitmap);
  /// Something that a checksum covers is about to change, and the node keeps the order of its slots.
  void note_changed(Ref ref);
  void set_checksum(Ref ref, bool sorted);
  void shrink_to(Ref ref, std::uint64_t bitmap);

  void gather(const Node& node, std::uint64_t kept, std::span<const Write<Layout>> writes);
  void rebuild(Ref ref, bool appending, bool prepending);
  void refill(Ref ref, std::size_t count);
  [[nodiscard]] Ref create(Key anchor, std::span<const Record> records);
  [[nodiscard]] Ref create(Key anchor, std::span<const Record> records, std::size_t block_bytes,
                           std::size_t prefix_bytes);
  void replace(Ref ref, std::size_t block_bytes);
  void link(Ref left, Ref right);
  void drop(Ref ref, Ref search_instead);
  void unlink(Ref ref);
  void pack(std::span<const Ref> old, std::span<const Record> records, std::pmr::vector<Ref>& packed);
  [[nodiscard]] bool move_chains(BlockWriter& values, std::size_t& budget);

  Tree<Layout>& tree_;
  Storage& storage_;
  TreeUpdate& change_;
  AtomicUpdate& update_;
  OwnCounter& count_;
  LockedRun<Layout> held_;
  std::pmr::vector<Ref> rewritten_;  // The nodes whose intents must go, as a rule because their bitmaps are set.
  std::pmr::vector<Ref> changed_;    // Others that need new checksums, in the modes that keep those.
  std::vector<char> keys_;           // Of the node that was gathered last, if it has a prefix.
  Contents contents_;
  std::vector<typename Layout::OwnedKey> sparse_;
  Ref appended_ = 0;  // The last node, if it was split off for ascending keys.
  std::int64_t entries_added_ = 0;
  std::int64_t splits_ = 0;
  std::int64_t merges_ = 0;
};

/// Makes a new node that is locked and not linked. `block_bytes` is at least what its records need.
template <NodeLayout Layout>
[[nodiscard]] Ref create_node(AtomicUpdate& update, Owner owner, typename Layout::Key anchor,
                              std::span<const typename Layout::Record> records, std::size_t block_bytes,
                              std::size_t prefix_bytes = 0) {
  const Block block = update.allocate(Layer::data, block_bytes, Layout::written_for(anchor, records, prefix_bytes));
  auto& node = update.storage().template at<typename Layout::Node>(block.ref);

  node.lock.start_locked(update.storage().generation());
  node.intent.store(0);
  node.set_next(block.ref, 0);
  node.set_prev(block.ref, 0);
  node.flags.store(owner);
  Layout::fill(node, block.kind.block_bytes, anchor, records, prefix_bytes);
  node.high.store(Layout::bound(node, nullptr));
  return block.ref;
}

}  // namespace pmtree::detail
