#include "pmtree/detail/buffer/drainer.hpp"

#include <algorithm>

#include "pmtree/error.hpp"

namespace pmtree::detail {
namespace {

/// On files, a step's three syncs are worth sharing among many nodes. With cheap fences it is kept as short as the
/// paper's, since a writer may have to take one.
constexpr std::size_t kLeavesOnFiles = 16384;
constexpr std::size_t kLeavesInCaches = 2;
constexpr std::size_t kGroupBytesOnFiles = std::size_t{8} << 20;

}  // namespace

template <NodeLayout Layout>
std::size_t drain_some(Tree<Layout>& tree, std::span<const Write<Layout>> writes) {
  Storage& storage = tree.storage();
  std::size_t leaves = storage.persistence().syncs_files() ? kLeavesOnFiles : kLeavesInCaches;
  if (storage.environment().drain_leaves != 0) leaves = storage.environment().drain_leaves;
  writes = writes.first(std::min(writes.size(), leaves * kSlots / 2));
  // Copies of nodes need room until the originals are freed, and fewer need less.
  for (;; leaves = (leaves + 7) / 8, writes = writes.first((writes.size() + 7) / 8)) {
    try {
      return tree.apply_first(storage.participants().self(), writes, leaves);
    } catch (const Error& error) {
      if (error.code() != Errc::no_space || writes.size() == 1) throw;
    }
  }
}

template <NodeLayout Layout>
void Drainer<Layout>::step() {
  if (!sweep_target_) {
    sweep_target_ = log_.completed();
    from_.clear();
  }
  if (!has_group_) collect();
  if (!remaining_.empty()) {
    log_.make_durable(group_sequence_);
    remaining_ = remaining_.subspan(drain_some(tree_, remaining_));
    if (!remaining_.empty()) return;
  }
  release();
  if (to_) {
    from_ = *to_;
  } else {
    log_.truncate(*sweep_target_);
    sweep_target_.reset();
    group_ = {};
    scratch_ = {};
  }
  has_group_ = false;
}

template <NodeLayout Layout>
void Drainer<Layout>::drain_all() {
  for (const Sequence target = log_.completed(); log_.truncated() < target;) step();
}

/// Writes newer than `group_sequence_` stay behind, since the log is synced only that far.
template <NodeLayout Layout>
void Drainer<Layout>::collect() {
  const std::size_t enough = tree_.storage().persistence().syncs_files() ? kGroupBytesOnFiles : 1;
  group_sequence_ = log_.completed();
  group_.clear();
  for (to_ = from_; to_ && group_.memory_bytes() < enough;) {
    RangeTable::Locked range = ranges_.lock_covering(*to_);
    ranges_.absorb_empty_successors(range);
    for (const RangeBuffer::Entry& entry : range->sorted()) {
      if (entry.sequence <= group_sequence_) group_.add(to_write<Layout>(range->change(entry)));
    }
    to_ = range->high();
  }
  remaining_ = group_.view(scratch_);
  has_group_ = true;
}

/// Only this class joins ranges, so the group's bounds are still those of ranges.
template <NodeLayout Layout>
void Drainer<Layout>::release() {
  std::vector<RangeBuffer::Entry> staying;
  for (std::optional<std::string> next = from_; next != to_;) {
    const RangeTable::Locked range = ranges_.lock_covering(*next);
    const auto is_newer = [&](const RangeBuffer::Entry& entry) { return entry.sequence > group_sequence_; };
    const std::span<const RangeBuffer::Entry> entries = range->sorted();
    staying.clear();
    std::copy_if(entries.begin(), entries.end(), std::back_inserter(staying), is_newer);
    RangeBuffer::Contents contents = range->copy(staying);
    for (const RangeBuffer::Entry& entry : entries) {
      if (!is_newer(entry)) filter_.remove(entry.hash);
    }
    range->replace(std::move(contents));
    next = range->high();
  }
}

}  // namespace pmtree::detail
