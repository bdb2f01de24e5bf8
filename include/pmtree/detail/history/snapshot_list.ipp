#include "pmtree/detail/history/snapshot_list.hpp"

#include <utility>

namespace pmtree::detail {
namespace {

/// Each use of a horizon pays for copying this many snapshots' times.
constexpr std::size_t kSnapshotsPerUse = 32;

}  // namespace

bool SnapshotList::try_add(ListedSnapshot& snapshot) noexcept {
  const std::lock_guard guard(mutex_);
  if (!recording_.load(std::memory_order_relaxed)) return false;
  snapshot.time = clock_.now();
  snapshot.status.store(ListedSnapshot::Status::alive, std::memory_order_relaxed);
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

void SnapshotList::start_recording() noexcept {
  const std::lock_guard guard(mutex_);
  recording_ = true;
}

bool SnapshotList::stop_recording() noexcept {
  const std::lock_guard guard(mutex_);
  if (size() == 0) recording_ = false;
  return size() == 0;
}

void SnapshotList::unlink(ListedSnapshot& snapshot) noexcept {
  (snapshot.older != nullptr ? snapshot.older->newer : oldest_) = snapshot.newer;
  (snapshot.newer != nullptr ? snapshot.newer->older : newest_) = snapshot.older;
  size_.store(size() - 1, std::memory_order_relaxed);
  endings_.store(endings() + 1, std::memory_order_relaxed);
}

void SnapshotList::remove(ListedSnapshot& snapshot, ListedSnapshot::Status status) noexcept {
  const std::lock_guard guard(mutex_);
  if (snapshot.is_alive()) unlink(snapshot);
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
  horizon->now = clock_.now();
  horizon->snapshots.reserve(size());
  for (const ListedSnapshot* snapshot = oldest_; snapshot != nullptr; snapshot = snapshot->newer) {
    if (snapshot == oldest_ || snapshot->older->time != snapshot->time) horizon->snapshots.push_back(snapshot->time);
  }
  horizon_uses_ = 0;
  return horizon_ = std::move(horizon);
}

}  // namespace pmtree::detail
