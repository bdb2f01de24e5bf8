// An open R-tree: its tree, and its shares of the write buffer and of the history.
//
// A write that is buffered or recorded is a change to its entry's number of copies (spatial/entry_key.hpp), which it
// must read first. So such writers of one R-tree take turns, under its lock. Any other goes straight to the tree,
// beside others.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "pmtree/detail/engine/buffered_entries.hpp"
#include "pmtree/detail/engine/table.hpp"
#include "pmtree/detail/follower/followed_rtree.hpp"
#include "pmtree/detail/spatial/tree.hpp"

namespace pmtree::detail {

class Recorder;
class UndoTree;

class RTreeEngine final : public Table {
 public:
  /// Whole records, end to end.
  using Records = std::vector<std::uint64_t>;

  RTreeEngine(StoreEngine& store, const IndexInfo& info);
  ~RTreeEngine() override;

  [[nodiscard]] spatial::Tree& tree() noexcept { return tree_; }
  [[nodiscard]] const spatial::Space& space() const noexcept { return tree_.space(); }
  [[nodiscard]] TreeBase& base() noexcept override { return tree_; }
  [[nodiscard]] IndexBuffer* own_buffer() const noexcept override { return own_buffer_.get(); }
  [[nodiscard]] const UndoTree& undo_tree() const noexcept { return *undo_tree_; }

  /// Throws `invalid_argument` unless the box is sound, as those that the calls below get must be.
  void require_sound(const std::uint64_t* box) const;

  void insert(const std::uint64_t* record);
  bool erase(const std::uint64_t* record);
  void bulk_load(std::span<const std::uint64_t> records);
  /// A step of a compaction, as the tree's. The caller is inside the write gate.
  [[nodiscard]] bool relocate_next(Participant& self, spatial::Tree::Cursor& cursor);

  // Queries of the present, in rtree_query.ipp. A null `box` matches every entry.

  /// Returns whether to go on. Unless the batch is the last, it must throw if it has had the R-tree closed.
  using BatchVisitor = FunctionRef<bool(std::span<const std::uint64_t> batch, bool is_last)>;
  /// `visit` runs under no lock or pin.
  void search(spatial::Relation relation, const std::uint64_t* box, BatchVisitor visit);
  [[nodiscard]] Records search(spatial::Relation relation, const std::uint64_t* box);
  [[nodiscard]] Records nearest(const std::uint64_t* point, std::size_t count);
  /// The nearest entries of some other state, in which `search(window)` finds those that meet a window.
  [[nodiscard]] Records nearest(const std::uint64_t* point, std::size_t count,
                                FunctionRef<Records(const std::uint64_t*)> search);

 private:
  friend class RTreeWrite;
  class Load;

  static constexpr std::int64_t kUncounted = INT64_MIN;

  [[nodiscard]] unsigned slots_per_node() const noexcept override { return spatial::kSlots; }
  [[nodiscard]] std::uint64_t known_size() override;
  [[nodiscard]] std::uint64_t count_entries() override { return tree_.count_entries(); }
  [[nodiscard]] std::uint64_t count_followed() override;
  void audit(Audit& audit) override { tree_.audit(audit); }
  void take_in_log() override;
  void record_unsynced_writes() override;
  void copy_to(Table& copy, const std::shared_ptr<SnapshotState>& snapshot) override;

  template <class F>
  bool change(const std::uint64_t* record, bool is_insert, const F& write_plainly);
  [[gnu::noinline]] bool change_in_general(const std::uint64_t* record, bool is_insert);
  void save_old_value(Recorder& recorder, std::string_view key, std::uint64_t copies);
  /// The last buffered write to each entry. No drain and no writer is running.
  [[nodiscard]] std::vector<Logged> buffered_writes() const;
  /// The caller holds `writing_`, or has paused the writers.
  void forget_drained() noexcept;

  [[nodiscard]] bool has_buffered();
  [[nodiscard]] Records nearest_in_tree(const std::uint64_t* point, std::size_t count);

  const std::atomic<bool>& recording_;  // The history's.
  spatial::Tree tree_;
  std::unique_ptr<IndexBuffer> own_buffer_;
  std::optional<BufferedEntries> buffered_;
  std::shared_ptr<UndoTree> undo_tree_;
  std::optional<FollowedRTree> followed_;  // Only in a store that is only read. No query then goes through the tree.

  // It is taken inside the write gate: before any key of the history, and before the write buffer's locks.
  std::mutex writing_;
  std::atomic<std::int64_t> entries_ = kUncounted;  // With the buffered writes.
};

}  // namespace pmtree::detail
