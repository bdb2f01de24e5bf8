#include "pmtree/detail/history/copies.hpp"

#include <algorithm>
#include <utility>

#include "pmtree/detail/history/snapshot_list.hpp"

namespace pmtree::detail {
namespace {

/// Each changed key pays for so much of a copy, which is about the path that a copy-on-write B-tree would copy.
constexpr std::uint64_t kBytesPerChangedKey = 16 << 10;
constexpr std::uint64_t kShareOfBudget = 4;
/// A very large budget means that no snapshot shall expire, and not that there is memory to spare.
constexpr std::uint64_t kMostBudgetForCopies = std::uint64_t{1} << 30;
/// That is a few thousand writes. Freeing writers from recording pauses them, and so does the next snapshot.
constexpr unsigned kIdleSweeps = 128;

}  // namespace

auto CopyList::slot_of(const AnyIndexCopy* copy) noexcept -> Slot* {
  for (Slot& slot : slots_) {
    if (slot.load() == copy) return &slot;
  }
  return nullptr;
}

/// If the last snapshot has ended before its copy was ready, others of its kind are likely to follow.
void CopyList::turn_to(Time next) noexcept {
  patience_ = std::exchange(is_begun_, false) ? 2 * changed_keys_ : patience_ - patience_ / 8;
  next_ = next;
  changed_keys_ = 0;
  wanted_keys_ = patience_;
}

Copies::Copies(SnapshotList& snapshots, Epochs& epochs, const Environment& environment, std::uint64_t history_budget)
    : snapshots_(snapshots),
      epochs_(epochs),
      least_keys_(environment.changes_before_copy),
      budget_(history_budget >= environment.least_budget_for_copies
                  ? std::min(history_budget, kMostBudgetForCopies) / kShareOfBudget
                  : 0) {}

void Copies::close() noexcept {
  const std::lock_guard guard(mutex_);
  for (const Entry& entry : entries_) *entry.list->slot_of(entry.copy.get()) = nullptr;
  entries_.clear();
  retired_.clear();
  bytes_ = 0;
}

std::uint64_t Copies::give_way() noexcept {
  const std::lock_guard guard(mutex_);
  must_give_way_ = true;
  return bytes() - unfinished_bytes_;
}

void Copies::add_needs(const Horizon& horizon, std::span<std::uint64_t> needed) {
  const std::lock_guard guard(mutex_);
  for (const Entry& entry : entries_) {
    const Time time = entry.copy->time();
    if (const auto place = horizon.newest_within(time, time + 1)) needed[*place] += entry.copy->bytes();
  }
}

void Copies::note_sweep(CopyList& list, const Horizon& horizon, unsigned new_keys) noexcept {
  if (budget_ == 0 || horizon.snapshots.empty()) return;
  const std::optional<Time> next = horizon.oldest_from(list.copied_before_.load());
  if (next && new_keys == 0) return;
  const std::lock_guard guard(mutex_);
  if (next) {
    if (list.next_ != *next) list.turn_to(*next);
    list.changed_keys_ += new_keys;
    if (list.changed_keys_ < std::max(list.wanted_keys_, least_keys_)) return;
  } else {
    const std::uint64_t endings = snapshots_.endings();
    if (std::exchange(list.endings_, endings) != endings) list.idle_sweeps_ = 0;
    if (++list.idle_sweeps_ != kIdleSweeps) return;
  }
  if (!list.is_due_.exchange(true)) wake_();
}

void Copies::note_detours(CopyList& list, std::uint64_t logged, std::uint64_t completed, unsigned count) noexcept {
  if (budget_ == 0 || completed - logged < least_keys_) return;
  try {
    const std::shared_ptr<const Horizon> horizon = snapshots_.horizon(false);
    if (horizon->logged_from(list.copied_before_.load()) == logged) note_sweep(list, *horizon, count);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the copy only comes later.
  }
}

void Copies::note_drop(CopyList& list) noexcept {
  {
    const std::lock_guard guard(mutex_);
    list.is_dropped_ = true;
  }
  retire_unused();
}

auto Copies::take_order(CopyList& list) noexcept -> std::optional<Order> {
  const std::lock_guard guard(mutex_);
  list.is_due_ = false;
  if (list.changed_keys_ < std::max(list.wanted_keys_, least_keys_)) return std::nullopt;
  list.wanted_keys_ = 2 * list.changed_keys_;  // If this try fails, so that all of them cost about as much as the last.
  if (list.slot_of(nullptr) == nullptr || !snapshots_.is_next_to_copy(list.next_, list.copied_before_)) {
    return std::nullopt;
  }
  list.is_begun_ = true;
  must_give_way_ = false;
  return Order{list.next_, std::min(list.changed_keys_ * kBytesPerChangedKey, budget_ - std::min(budget_, bytes()))};
}

void Copies::put_off(CopyList& list, std::uint64_t bytes) noexcept {
  const std::lock_guard guard(mutex_);
  list.is_begun_ = false;
  const std::uint64_t keys = bytes / kBytesPerChangedKey;
  if (keys > list.wanted_keys_ / 2) list.wanted_keys_ = keys;
}

bool Copies::set_unfinished(std::uint64_t bytes) noexcept {
  const std::lock_guard guard(mutex_);
  bytes_ += bytes - std::exchange(unfinished_bytes_, bytes);
  return !must_give_way_;
}

void Copies::publish(std::shared_ptr<CopyList> list, std::unique_ptr<const AnyIndexCopy> copy) {
  {
    const std::lock_guard guard(mutex_);
    const Entry& entry = entries_.emplace_back(Entry{std::move(list), std::move(copy)});
    const Time after = entry.copy->time() + 1;
    *entry.list->slot_of(nullptr) = entry.copy.get();
    bytes_ += entry.copy->bytes() - std::exchange(unfinished_bytes_, 0);
    entry.list->is_begun_ = false;
    entry.list->patience_ = 0;
    snapshots_.doubt_before(after);
    entry.list->copied_before_ = after;
    copied_before_ = std::max(copied_before_.load(), after);
  }
  retire_unused();  // Its last snapshot may have ended just before.
}

void Copies::retire_unused() noexcept {
  const std::lock_guard guard(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (!entry->list->is_dropped_ && snapshots_.has_any_at(entry->copy->time())) continue;
    *entry->list->slot_of(entry->copy.get()) = nullptr;
    bytes_ -= entry->copy->bytes();
    retired_.splice(retired_.end(), entries_, entry);
    has_retired_ = true;
    wake_();
  }
}

void Copies::free_retired() noexcept {
  if (!has_retired_.load(std::memory_order_relaxed)) return;
  std::list<Entry> retired;
  {
    const std::lock_guard guard(mutex_);
    retired.swap(retired_);
    has_retired_ = false;
  }
  epochs_.await_readers();
}

}  // namespace pmtree::detail
