// Saves the old values that snapshots need, just before a drain overwrites them.
//
// A buffered write destroys nothing: the key's earlier values are still in the memtables or in the tree, and a snapshot
// reads them there, as of its own place in the log. So its writer records nothing, and a snapshot that ends before the
// next drain has cost nothing. For one that is still alive then, this goes through the set in key order, and puts into
// the history what the snapshot sees of each key that has been written since.
//
// R-trees take no part. Their writers read the old value anyway, and record it themselves.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "pmtree/detail/buffer/memtable_set.hpp"
#include "pmtree/detail/history/history.hpp"

namespace pmtree::detail {

/// Its caller is the trees' only writer. The set takes no writes meanwhile, and none of it is in the trees but for the
/// writes up to `after`, which have been recorded before.
class LateRecorder {
 public:
  /// Readers can see the set's writes, which end with number `last`, by the first step. `older` is the set before it,
  /// if that has yet to be drained.
  LateRecorder(History& history, const MemtableSet& set, const MemtableSet* older, Sequence after,
               Sequence last) noexcept;

  /// Does one bounded piece, and returns whether any is left. After a failure it can be called again.
  [[nodiscard]] bool step();
  /// From 0 to 1. It stays where it is if the snapshots end first.
  [[nodiscard]] double share_done() const noexcept;

 private:
  /// What a key held for the snapshots before `stamp`. No write means the tree's value.
  struct OldValue {
    std::optional<Logged> write;
    Time stamp;
  };

  /// Returns false once there is nothing left to do.
  [[nodiscard]] bool record_range();
  /// `since` is the place in the log of the oldest snapshot that needs the index's old values. Returns false if the
  /// step has ended within the slice.
  template <NodeLayout Layout>
  [[nodiscard]] bool record_slice(Tree<Layout>& tree, const MemtableSet::Member& member, Sequence since);
  /// Fills `old_values_`, newest first, with what the history lacks of the key.
  void find_old_values(const MemtableSet::Member& member, std::string_view key, std::uint32_t hash, Sequence since);
  template <NodeLayout Layout>
  [[nodiscard]] SharedValue read(Tree<Layout>& tree, const typename Layout::LookupKey& lookup, KeptHint hint,
                                 const OldValue& old);
  [[nodiscard]] SharedValue keep(std::string_view value, Time stamp);
  void add(const IndexBuffer& index, std::string_view key, std::uint32_t hash, SharedValue value, Time stamp);
  bool make_room(std::uint64_t bytes, Time stamp);

  History& history_;
  const MemtableSet& set_;
  const MemtableSet* older_;
  const Sequence after_;
  const Sequence last_;
  std::shared_ptr<const Horizon> horizon_;
  std::size_t all_ranges_ = 0;
  std::size_t ranges_done_ = 0;
  std::uint64_t bytes_ = 0;  // Added in this step.
  // There was no room for the snapshots before this time. Those that could expire have done so, and trying again would
  // only take time until the oldest has gone.
  Time no_room_before_ = 0;

  // Where it goes on. The key lies in the log.
  Ref root_ = 0;
  std::string_view key_;

  Memtable::Slice slice_;
  std::vector<Logged> writes_;
  std::vector<OldValue> old_values_;
};

}  // namespace pmtree::detail
