#include "pmtree/detail/history/snapshot_list.hpp"

#include <algorithm>
#include <utility>

namespace pmtree::detail {
namespace {

/// Each use of a horizon pays for copying this many snapshots' times.
constexpr std::size_t kSnapshotsPerUse = 32;

}  // namespace

bool SnapshotList::try_add(ListedSnapshot& snapshot) noexcept {
  const std::lock_guard guard(mutex_);
  if (!recording_.load(std::memory_order_relaxed) || has_exemptions_) return false;
  const Clock::Reading now = clock_.read();
  snapshot.time = now.time;
  snapshot.logged = now.logged;
  snapshot.status.store(ListedSnapshot::Status::alive, std::memory_order_relaxed);
  snapshot.is_plain.store(snapshot.wants_copies && snapshot.time >= doubted_before_, std::memory_order_relaxed);
  snapshot.is_behind.store(false, std::memory_order_relaxed);
  snapshot.newer = nullptr;
  snapshot.older = std::exchange(newest_, &snapshot);
  (snapshot.older != nullptr ? snapshot.older->newer : oldest_) = &snapshot;
  size_.store(size() + 1, std::memory_order_relaxed);
  idle_bytes_.store(0, std::memory_order_relaxed);
  return true;
}

bool SnapshotList::has_only(const ListedSnapshot& snapshot) noexcept {
  const std::lock_guard guard(mutex_);
  return oldest_ == &snapshot && newest_ == &snapshot;
}

std::optional<std::uint64_t> SnapshotList::logged_at(Time time) noexcept {
  const std::lock_guard guard(mutex_);
  const ListedSnapshot* const snapshot = oldest_from(time);
  return snapshot != nullptr && snapshot->time == time ? std::optional(snapshot->logged) : std::nullopt;
}

bool SnapshotList::are_all_before(Time time) noexcept {
  const std::lock_guard guard(mutex_);
  return ends_before(time);
}

bool SnapshotList::is_next_to_copy(Time time, Time copied_before) noexcept {
  const std::lock_guard guard(mutex_);
  const ListedSnapshot* snapshot = oldest_from(copied_before);
  if (snapshot == nullptr || snapshot->time != time || clock_.now() == time) return false;
  for (; snapshot != nullptr && snapshot->time == time; snapshot = snapshot->newer) {
    if (!snapshot->wants_copies) return false;
  }
  return true;
}

const ListedSnapshot* SnapshotList::oldest_from(Time time) const noexcept {
  const ListedSnapshot* snapshot = oldest_;
  while (snapshot != nullptr && snapshot->time < time) snapshot = snapshot->newer;
  return snapshot;
}

bool SnapshotList::try_to_exempt(Time copied_before) noexcept {
  const std::lock_guard guard(mutex_);
  if (!ends_before(copied_before)) return false;
  return has_exemptions_ = true;
}

void SnapshotList::end_exemptions() noexcept {
  const std::lock_guard guard(mutex_);
  has_exemptions_ = false;
}

void SnapshotList::start_recording() noexcept {
  const std::lock_guard guard(mutex_);
  recording_ = true;
}

bool SnapshotList::stop_recording() noexcept {
  const std::lock_guard guard(mutex_);
  if (size() == 0) recording_ = false;
  return size() == 0;
}

void SnapshotList::doubt_before(Time time) noexcept {
  const std::lock_guard guard(mutex_);
  doubted_before_ = std::max(doubted_before_, time);
  for (ListedSnapshot* snapshot = oldest_; snapshot != nullptr && snapshot->time < time; snapshot = snapshot->newer) {
    snapshot->is_plain = false;
  }
}

void SnapshotList::unlink(ListedSnapshot& snapshot) noexcept {
  snapshot.is_plain.store(false, std::memory_order_release);
  (snapshot.older != nullptr ? snapshot.older->newer : oldest_) = snapshot.newer;
  (snapshot.newer != nullptr ? snapshot.newer->older : newest_) = snapshot.older;
  size_.store(size() - 1, std::memory_order_relaxed);
  endings_.store(endings() + 1, std::memory_order_relaxed);
}

void SnapshotList::remove(ListedSnapshot& snapshot, ListedSnapshot::Status status) noexcept {
  const std::lock_guard guard(mutex_);
  if (snapshot.is_alive() && snapshot.status != ListedSnapshot::Status::stand_in) unlink(snapshot);
  snapshot.status.store(status, std::memory_order_release);
}

bool SnapshotList::expire_up_to(Time time) noexcept {
  const std::lock_guard guard(mutex_);
  const std::size_t before = size();
  for (ListedSnapshot* snapshot = oldest_; snapshot != nullptr && snapshot->time <= time; snapshot = snapshot->newer) {
    auto alive = ListedSnapshot::Status::alive;
    if (snapshot->status.compare_exchange_strong(alive, ListedSnapshot::Status::expired)) unlink(*snapshot);
  }
  return size() != before;
}

std::shared_ptr<const Horizon> SnapshotList::horizon(bool fresh) {
  const std::lock_guard guard(mutex_);
  if (!fresh && horizon_ != nullptr && ++horizon_uses_ * kSnapshotsPerUse < size()) return horizon_;
  auto horizon = std::make_shared<Horizon>();
  const Clock::Reading now = clock_.read();
  horizon->now = now.time;
  horizon->logged_now = now.logged;
  horizon->snapshots.reserve(size());
  horizon->logged.reserve(size());
  for (const ListedSnapshot* snapshot = oldest_; snapshot != nullptr; snapshot = snapshot->newer) {
    if (snapshot != oldest_ && snapshot->older->time == snapshot->time) continue;
    horizon->snapshots.push_back(snapshot->time);
    horizon->logged.push_back(snapshot->logged);
  }
  horizon_uses_ = 0;
  return horizon_ = std::move(horizon);
}

}  // namespace pmtree::detail
