#include "pmtree/detail/buffer/drainer.hpp"

#include <algorithm>

#include "pmtree/detail/tree/forest.hpp"

namespace pmtree::detail {
namespace {

/// On files, a step's three syncs are worth sharing among many nodes. With cheap fences it is kept as short as the
/// paper's, since a writer may have to take one.
constexpr std::size_t kLeavesOnFiles = 16384;
constexpr std::size_t kLeavesInCaches = 2;
constexpr std::size_t kGroupBytesOnFiles = std::size_t{8} << 20;

}  // namespace

std::span<AnyTreeWrites> drain_some(Forest& forest, std::span<AnyTreeWrites> parts) {
  Storage& storage = forest.storage();
  std::size_t leaves = storage.persistence().syncs_files() ? kLeavesOnFiles : kLeavesInCaches;
  if (storage.environment().drain_leaves != 0) leaves = storage.environment().drain_leaves;
  const std::size_t most_writes = leaves * kSlots / 2;
  std::size_t writes = 0;
  for (auto part = parts.begin(); part != parts.end() && writes < most_writes; ++part) writes += count_writes(*part);
  // Copies of nodes need room until the originals are freed, and fewer need less.
  for (writes = std::min(writes, most_writes);; leaves = (leaves + 7) / 8, writes = (writes + 7) / 8) {
    try {
      return forest.apply_first(storage.participants().self(), parts, writes, leaves);
    } catch (const Error& error) {
      if (error.code() != Errc::no_space || writes == 1) throw;
    }
  }
}

void Drainer::step() {
  if (!sweep_target_) {
    sweep_target_ = log_.completed();
    from_ = {};
  }
  if (!has_group_) collect();
  if (!remaining_.empty()) {
    log_.make_durable(group_sequence_);
    remaining_ = drain_some(forest_, remaining_);
    if (!remaining_.empty()) return;
  }
  for (std::size_t at = 0; at < parts_.size(); ++at) release(shares_[at]);
  if (to_) {
    from_ = std::move(*to_);
  } else {
    log_.truncate(*sweep_target_);
    sweep_target_.reset();
    shares_.clear();
  }
  has_group_ = false;
}

void Drainer::drain_all() {
  for (const Sequence target = log_.completed(); log_.truncated() < target || is_sweeping();) step();
}

/// An index that is opened behind the sweep has only writes that are newer than the sweep.
void Drainer::collect() {
  const std::size_t enough = forest_.storage().persistence().syncs_files() ? kGroupBytesOnFiles : 1;
  group_sequence_ = log_.completed();
  parts_.clear();
  Position next = from_;
  IndexBuffer* index = indexes_.first_from(next.root);
  for (std::size_t bytes = 0; index != nullptr && bytes < enough; index = indexes_.first_from(next.root)) {
    if (shares_.size() == parts_.size()) shares_.emplace_back();
    Share& share = shares_[parts_.size()];
    share.index = index;
    share.from = next.key;
    bytes += std::visit([&](auto* tree) { return collect_share(share, *tree, enough - bytes); }, index->tree());
    const Ref root = index->base().root_ref();
    next = share.to ? Position{root, *share.to} : Position{root + 1, {}};
  }
  to_ = index != nullptr ? std::optional(std::move(next)) : std::nullopt;
  remaining_ = parts_;
  has_group_ = true;
}

/// Writes newer than `group_sequence_` stay behind, since the log is synced only that far.
template <NodeLayout Layout>
std::size_t Drainer::collect_share(Share& share, Tree<Layout>& tree, std::size_t wanted) {
  auto& [list, scratch] = std::get<Copies<Layout>>(share.copies);
  RangeTable& ranges = share.index->ranges();
  list.clear();
  for (share.to = share.from; share.to && list.memory_bytes() < wanted;) {
    RangeTable::Locked range = ranges.lock_covering(*share.to);
    ranges.absorb_empty_successors(range);
    for (const RangeBuffer::Entry& entry : range->sorted()) {
      if (entry.sequence <= group_sequence_) list.add(to_write<Layout>(range->change(entry)));
    }
    share.to = range->high();
  }
  if (list.size() != 0) parts_.emplace_back(TreeWrites<Layout>{&tree, list.view(scratch)});
  return list.memory_bytes();
}

/// Only this class joins ranges, so the share's bounds are still those of ranges.
void Drainer::release(const Share& share) {
  std::vector<RangeBuffer::Entry> staying;
  for (std::optional<std::string> next = share.from; next != share.to;) {
    const RangeTable::Locked range = share.index->ranges().lock_covering(*next);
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
