#include "pmtree/detail/buffer/drainer.hpp"

#include <algorithm>
#include <list>
#include <utility>

#include "pmtree/detail/tree/bulk_merge.hpp"
#include "pmtree/detail/tree/checked_locator.hpp"
#include "pmtree/detail/tree/forest.hpp"

namespace pmtree::detail {
namespace {

/// On files, a step's three syncs are worth sharing among many nodes. With cheap fences it is kept as short as
/// LodgeTree's leaf-count flush, since readers wait while its nodes change.
constexpr std::size_t kLeavesOnFiles = 4096;
constexpr std::size_t kLeavesInCaches = 2;
/// The more values a step frees at once, the more of their blocks are neighbours, which the next step fills with fewer
/// writes. But the old and the new ones take room together, so a group is a small share of the store.
constexpr std::uint64_t kGroupsInStore = 12;
constexpr std::uint64_t kLeastGroupBytes = std::uint64_t{8} << 20;
constexpr std::uint64_t kMostGroupBytes = std::uint64_t{64} << 20;
/// Writes that are taken in order follow each other in the log.
constexpr std::size_t kLogBytesAhead = 2 * kPageBytes;

std::size_t most_group_bytes(const Storage& storage) noexcept {
  if (!storage.persistence().syncs_files()) return 1;
  return std::clamp(storage.pools().file_bytes() / kGroupsInStore, kLeastGroupBytes, kMostGroupBytes);
}

}  // namespace

Drainer::Drainer(Forest& forest, WriteLog& log, MemtableSet& set, std::optional<WriteOrder> order, Gathered spare)
    : forest_(forest),
      log_(log),
      set_(set),
      order_(std::move(order)),
      wanted_bytes_(most_group_bytes(forest.storage())) {
  for (const auto& [root, member] : set.members()) all_ranges_ += member.memtable.ranges();
  writes_.push_back(std::move(spare));
}

double Drainer::share_done() const {
  const std::size_t unapplied = group_writes_ != 0 ? group_ranges_ * writes_left() / group_writes_ : 0;
  const std::size_t applied = collected_ranges_ - unapplied;
  return applied < all_ranges_ ? static_cast<double>(applied) / static_cast<double>(all_ranges_) : 1;
}

std::size_t Drainer::writes_left() const {
  std::size_t left = 0;
  for (const AnyTreeWrites& part : remaining_) left += count_writes(part);
  return left;
}

void Drainer::rely_on_log() {
  order_.reset();
  log_.vouch_for(set_.last);
}

bool Drainer::step(Take take, bool is_last) {
  if (!order_ || take != Take::all) rely_on_log();
  if (remaining_.empty() && remaining_copies_.empty()) collect(take);
  try {
    if (!remaining_.empty()) {
      apply_some(is_last && take == Take::all);
    } else if (!remaining_copies_.empty()) {
      apply_to_rtree();
    }
    mark_linked();
  } catch (...) {
    // The set may lose an index, or have a put revoked, before the next try.
    if (remaining_.empty()) {
      resume_at(rtree_->root_ref(), remaining_copies_.front().key);
    } else {
      std::visit([&](const auto& part) { resume_at(part.tree->root_ref(), part.writes.front().key()); },
                 remaining_.front());
    }
    order_.reset();
    remaining_ = {};
    remaining_copies_ = {};
    wanted_bytes_ = 1;
    throw;
  }
  wanted_bytes_ = std::min(wanted_bytes_ * 64, most_group_bytes(forest_.storage()));
  const bool goes_on = !remaining_.empty() || !remaining_copies_.empty() || has_more_groups();
  if (!goes_on && order_ && order_->last() != set_.last) rely_on_log();
  return goes_on;
}

void Drainer::mark_linked() {
  if (unlinked_.empty()) return;
  const std::size_t left = writes_left();
  for (; !unlinked_.empty() && unlinked_.front().number + left < group_writes_; unlinked_.pop_front()) {
    set_.values.mark_linked(unlinked_.front().first);
  }
}

std::size_t Drainer::step_leaves() const noexcept {
  const Storage& storage = forest_.storage();
  if (storage.environment().drain_leaves != 0) return storage.environment().drain_leaves;
  return storage.persistence().syncs_files() ? kLeavesOnFiles : kLeavesInCaches;
}

void Drainer::apply_to_rtree() {
  rely_on_log();
  Storage& storage = forest_.storage();
  std::size_t nodes = storage.persistence().syncs_files() ? std::min(step_leaves(), fitting_nodes_) : 0;
  remaining_copies_ = remaining_copies_.subspan(rtree_->drain(storage.participants().self(), remaining_copies_, nodes));
  fitting_nodes_ = 2 * nodes + 1;
}

void Drainer::apply_some(bool is_last) {
  std::tuple<std::list<CheckedLocator<WordLayout>>, std::list<CheckedLocator<PackedLayout>>> locators;
  for (const AnyTreeWrites& any : set_.recovered ? remaining_ : remaining_.first(0)) {
    std::visit(
        [&]<class Layout>(const TreeWrites<Layout>& part) {
          std::get<std::list<CheckedLocator<Layout>>>(locators).emplace_back(*part.tree);
        },
        any);
  }

  Storage& storage = forest_.storage();
  std::size_t leaves = step_leaves();
  const std::size_t most_writes = std::min(leaves * kSlots / 2, fitting_writes_);
  const auto lengthen_group = [&] { return std::visit([&](auto& part) { return lengthen(part); }, parts_.back()); };
  const auto before_commit = [&](AtomicUpdate& update, bool has_taken_all) {
    if (!order_ || !has_taken_all || !copies_.empty() || !order_->ends_batch() || !order_->verify()) rely_on_log();
    if (is_last && has_taken_all && copies_.empty() && !has_more_groups() && (!order_ || order_->last() == set_.last))
      log_.file().record_all_drained(update, set_.last);
  };
  try {
    if (storage.persistence().syncs_files() && wanted_bytes_ != 1 && most_writes != fitting_writes_) {
      const Merged merged = merge_first(forest_, storage.participants().self(), remaining_, leaves,
                                        MergeOf::buffered_writes, lengthen_group, before_commit);
      remaining_ = merged.parts_left;
      merged_nodes_ += merged.old_nodes;
      return;
    }
  } catch (const Error& error) {
    if (error.code() != Errc::no_space) throw;  // Changing nodes in place takes less room, and for erases none.
  }
  rely_on_log();
  std::size_t writes = 0;
  for (auto part = remaining_.begin(); part != remaining_.end() && writes < most_writes; ++part) {
    writes += count_writes(*part);
  }
  // Copies of nodes need room until the originals are freed, and fewer need less.
  for (writes = std::min(writes, most_writes);; leaves = (leaves + 7) / 8, writes = (writes + 7) / 8) {
    try {
      remaining_ = forest_.apply_first(storage.participants().self(), remaining_, writes, leaves);
      fitting_writes_ = std::min(fitting_writes_, SIZE_MAX / 2) * 2;
      return;
    } catch (const Error& error) {
      if (error.code() != Errc::no_space || writes == 1) throw;
      fitting_writes_ = (writes + 7) / 8;
    }
  }
}

bool Drainer::is_group_full() const noexcept {
  return group_bytes_ >= wanted_bytes_ || group_writes_ >= forest_.storage().environment().drain_group_writes;
}

bool Drainer::has_enough() const noexcept {
  if (!order_) return is_group_full();
  return order_->ends_batch() &&
         (is_group_full() || group_bytes_ - piece_start_ >= forest_.storage().environment().drain_piece_bytes);
}

void Drainer::collect(Take take) {
  const Position from = next_;
  earlier_writes_ += std::exchange(group_writes_, 0);
  parts_.clear();
  unlinked_.clear();
  copies_.clear();
  group_ranges_ = group_bytes_ = piece_start_ = 0;
  try {
    while (!has_enough() && copies_.empty()) {
      const auto found = set_.members().lower_bound(next_.root);
      if (found == set_.members().end()) break;
      if (found->first != next_.root) next_ = {found->first, {}};
      const MemtableSet::Member& member = found->second;
      std::visit([&](auto* tree) { collect_part(member, *tree, take); }, member.index.tree());
    }
  } catch (...) {
    order_.reset();
    next_ = from;
    throw;
  }
  remaining_ = parts_;
  remaining_copies_ = copies_;
}

template <NodeLayout Layout>
std::size_t Drainer::lengthen(TreeWrites<Layout>& part) {
  if (!order_ || is_group_full() || next_.root != part.tree->root_ref()) return 0;
  // An earlier step that had left some of the group would have relied on the log, so the part is all of these.
  auto& writes = std::get<std::vector<Write<Layout>>>(writes_[parts_.size() - 1]);
  const Position from = next_;
  const std::size_t had = group_writes_;
  piece_start_ = group_bytes_;
  try {
    collect_into(writes, set_.members().at(next_.root), Take::all);
  } catch (...) {
    order_.reset();
    next_ = from;
    group_writes_ = had;
    unlinked_.clear();  // No write that followed the order points to its value.
    part.writes = std::span(writes).first(part.writes.size());
    throw;
  }
  part.writes = writes;
  return group_writes_ - had;
}

template <NodeLayout Layout>
void Drainer::collect_into(std::vector<Write<Layout>>& writes, const MemtableSet::Member& member, Take take) {
  collect_writes(member, take, [&](const Logged& write) {
    writes.emplace_back() = to_write<Layout>(write.change());
    if (write.by_pointer()) unlinked_.push_back({group_writes_, write.change().pointer().first});
    ++group_writes_;
  });
}

template <NodeLayout Layout>
void Drainer::collect_part(const MemtableSet::Member& member, Tree<Layout>& tree, Take take) {
  if (writes_.size() == parts_.size()) writes_.emplace_back();
  auto& writes = std::get<std::vector<Write<Layout>>>(writes_[parts_.size()]);
  writes.clear();
  if (parts_.empty()) {  // Only the first, since a group may have thousands of short ones.
    const Environment& environment = forest_.storage().environment();
    const std::size_t likely = std::min({member.memtable.ranges() * environment.buffer_range_entries,
                                         wanted_bytes_ / sizeof(LogRecord), environment.drain_group_writes});
    writes.reserve(likely + likely / 16);  // A group overshoots by a range or a batch.
  }
  collect_into(writes, member, take);
  if (!writes.empty()) parts_.emplace_back(TreeWrites<Layout>{&tree, writes});
}

void Drainer::collect_part(const MemtableSet::Member& member, spatial::Tree& tree, Take take) {
  rtree_ = &tree;
  collect_writes(member, take,
                 [&](const Logged& write) { copies_.push_back({write.record->key(), copies_after(write)}); });
}

void Drainer::collect_writes(const MemtableSet::Member& member, Take take, FunctionRef<void(const Logged&)> add) {
  const auto is_taken = [&](const Logged& write) {
    // A value that is no longer reserved was linked by an earlier run.
    if (write.by_pointer() && !set_.values.is_reserved(write.change().pointer().first)) return false;
    return take == Take::all ||
           ((write.erase || take == Take::latest) && member.index.find(write.record->key())->record == write.record);
  };
  const std::size_t first_byte = group_bytes_;
  while (!has_enough() && next_.root == member.index.base().root_ref()) {
    [[maybe_unused]] const bool read = member.memtable.read({next_.key, false, next_.key}, UINT64_MAX, slice_);
    PMTREE_ASSERT(read, "a set takes no writes while it is drained");
    if (!order_) {
      for (const Memtable::Entry& entry : slice_.entries)
        prefetch(member.memtable.write_of(entry).record, 2 * kLineBytes);
    }
    for (const Memtable::Entry& entry : slice_.entries) {
      const Logged write = member.memtable.write_of(entry);
      // Only sort words were compared with the start, and those can tie.
      if ((group_bytes_ == first_byte && write.record->key() < next_.key) || !is_taken(write)) continue;
      if (order_) {
        prefetch_for_later(reinterpret_cast<const char*>(write.record) + kLogBytesAhead,
                           std::min(write.record->unpadded_bytes(), 4 * kLineBytes));
      }
      if (order_ && has_enough()) {
        next_.key = write.record->key();
        return;
      }
      if (order_ && !order_->take(write)) rely_on_log();
      add(write);
      group_bytes_ += write.record->unpadded_bytes();
    }
    ++collected_ranges_;
    ++group_ranges_;
    next_ = slice_.high ? Position{next_.root, *slice_.high} : Position{next_.root + 1, {}};
  }
}

}  // namespace pmtree::detail
