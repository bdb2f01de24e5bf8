#include "pmtree/detail/history/history.hpp"

#include <algorithm>
#include <utility>

#include "pmtree/detail/platform/at_exit.hpp"

namespace pmtree::detail {
namespace {

/// Recording goes on for this long without a snapshot, since starting it again pauses all writers.
constexpr std::uint64_t kIdleBytes = 128 << 10;
/// Freeing garbage interrupts every core, so it waits for this much.
constexpr std::uint64_t kGarbageBytes = 256 << 10;

/// A write sweeps this share of what it has added. In a hurry it sweeps this many times as much, so that a round ends
/// well before the last eighth of the budget is used.
constexpr std::uint64_t kLeisurelyShare = 4;
constexpr std::uint64_t kHurriedFactor = 32;
/// What a sweep frees counts for only this share, so that it keeps up even if all that is added becomes garbage.
constexpr std::uint64_t kGarbageShare = 4 * kLeisurelyShare;

}  // namespace

void History::close() noexcept {
  backlog_.stop();
  backlog_.discard();
  copies_.close();
  const std::lock_guard guard(sweeping_);
  open_ = false;
  round_.reset();
  for (const std::shared_ptr<UndoTree>& tree : trees_) tree->clear();
  trees_.clear();
  retired_.clear();
  heap_.trim();
}

void History::release(ListedSnapshot& snapshot) noexcept {
  if (stamp_.inherited() || snapshot.status.load(std::memory_order_relaxed) == ListedSnapshot::Status::unlisted) return;
  snapshots_.remove(snapshot, ListedSnapshot::Status::unlisted);
  copies_.note_ending(snapshot.time);
  if (snapshots_.size() != 0 || !has_grown_) return;
  has_grown_ = false;  // First, so that a writer who adds to it from now on sets it again.
  const std::uint64_t used = used_.load();
  if (used <= kSmallBytes) return;
  has_grown_ = true;
  if (used <= 2 * unfreeable_.load()) return;
  try {
    backlog_.file_all();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): as in `sweep_all`.
  }
  if (const std::unique_lock lock(sweeping_, std::try_to_lock); lock && open_) sweep_all();
}

void History::sweep(UndoTree& tree) {
  {
    const std::lock_guard guard(sweeping_);
    round_.reset();  // It may have charged a snapshot for records that its copy has replaced.
  }
  backlog_.catch_up(tree);
  const std::shared_ptr<const Horizon> horizon = snapshots_.horizon(true);
  std::string key;
  for (bool has_more = true; has_more;) {
    const std::lock_guard guard(sweeping_);
    sweeping(*horizon, {}, [&](UndoTree::Sweep& sweep) { has_more = tree.sweep_leaf(key, sweep); });
  }
  reclaim();
}

bool History::expire_up_to(Time time) noexcept {
  if (!snapshots_.expire_up_to(time)) return false;
  copies_.note_ending(0);
  return true;
}

History::Unlimited::~Unlimited() {
  --history_.unlimited_;
  try {
    static_cast<void>(history_.make_room(0));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next writer tries again.
  }
}

template <class F>
std::size_t History::sweeping(const Horizon& horizon, std::span<std::uint64_t> needed, const F& change) {
  std::list<Retired> retiring(1);
  UndoTree::Sweep sweep = {heap_, horizon, needed};
  const AtExit settle([&] {
    used_.fetch_add(sweep.allocated_bytes - sweep.freed_bytes, std::memory_order_relaxed);
    if (sweep.freed_bytes == 0) return;
    retiring.front() = {std::move(sweep.garbage), epochs_.stamp()};
    {
      const std::lock_guard guard(listing_);
      retired_.splice(retired_.end(), retiring);
      retired_bytes_ += sweep.freed_bytes;
      if (retired_bytes_ < std::min(kGarbageBytes, budget_ / 16)) return;
    }
    reclaim();
  });
  change(sweep);
  return sweep.examined_bytes - std::min(sweep.examined_bytes, sweep.freed_bytes) / kGarbageShare * (kGarbageShare - 1);
}

void History::reclaim() noexcept {
  const Epoch oldest = epochs_.advance();
  std::list<Retired> safe;
  {
    const std::lock_guard guard(listing_);
    retired_bytes_ = 0;
    safe.splice(safe.end(), retired_, retired_.begin(),
                std::ranges::find_if(retired_, [&](const Retired& retired) { return retired.epoch >= oldest; }));
  }
  for (Retired& retired : safe) retired.garbage.free_records();
}

UndoTree::Push History::push(const std::shared_ptr<UndoTree>& tree, UndoRecord& record, Participant& self,
                             const Trail& trail) {
  for (Backoff backoff;;) {
    const UndoTree::Push outcome = [&] {
      const Epochs::Pin pin(epochs_, self);
      return tree->push(record, trail.index.epoch == epochs_.current() ? &trail.undo : nullptr);
    }();
    if (outcome == UndoTree::Push::first || outcome == UndoTree::Push::on_top) return outcome;
    if (outcome == UndoTree::Push::held) {
      backoff.wait();
      continue;
    }
    std::list<std::shared_ptr<UndoTree>> listed = {tree};
    sweeping(*snapshots_.horizon(false), {}, [&](UndoTree::Sweep& sweep) {
      tree->make_room(record.key(), sweep);
      if (tree->copies() != nullptr) copies_.note_sweep(*tree->copies(), sweep.horizon, sweep.new_keys);
      if (!sweep.planted) return;
      const std::lock_guard guard(listing_);
      trees_.splice(trees_.end(), listed);
    });
  }
}

void History::start_round(bool may_expire) {
  Round round = {snapshots_.endings(), snapshots_.horizon(true), {}, {}, {}};
  if (may_expire) round.needed.resize(round.horizon->snapshots.size());
  const std::lock_guard guard(listing_);
  trees_.remove_if([](const std::shared_ptr<UndoTree>& tree) { return tree->is_empty(); });
  trees_.sort();
  trees_.unique();
  round.trees.assign(trees_.begin(), trees_.end());
  round_ = std::move(round);
}

std::size_t History::step() {
  Round& round = *round_;
  try {
    return sweeping(*round.horizon, round.needed, [&](UndoTree::Sweep& sweep) {
      if (round.trees.back()->sweep_leaf(round.key, sweep)) return;
      round.trees.pop_back();
      round.key.clear();
    });
  } catch (...) {
    round_.reset();  // It would count that leaf twice.
    throw;
  }
}

bool History::end_round(std::uint64_t bytes, Time stamp) {
  Round round = *std::exchange(round_, std::nullopt);
  swept_endings_ = round.endings;
  unfreeable_ = std::min(unfreeable_.load(), record_bytes());
  if (round.needed.empty() || unlimited_ != 0) return false;
  copies_.add_needs(*round.horizon, round.needed);
  const std::vector<Time>& times = round.horizon->snapshots;
  const std::shared_ptr<const Horizon> alive = snapshots_.horizon(true);
  std::uint64_t needed = 0;
  for (std::size_t at = times.size(); at-- != 0;) {
    if (!std::ranges::binary_search(alive->snapshots, times[at])) continue;
    needed += round.needed[at];
    if (needed + (times[at] < stamp ? bytes : 0) > ample_bytes()) return expire_up_to(times[at]);
  }
  return false;
}

void History::sweep_all() noexcept {
  try {
    for (start_round(false); !round_->trees.empty();) step();
    round_.reset();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): writers sweep the rest.
  }
  unfreeable_ = record_bytes();
  reclaim();
}

bool History::free_up(std::uint64_t bytes, Time stamp) {
  backlog_.file_all();
  const std::lock_guard guard(sweeping_);
  // A few old records can keep many slabs from serving any other size.
  for (bool has_expired = true; has_expired && heap_.is_overgrown();) {
    sweep_all();
    const std::shared_ptr<const Horizon> alive = snapshots_.horizon(true);
    has_expired = heap_.is_overgrown() && !alive->snapshots.empty() && expire_up_to(alive->snapshots.front());
  }
  const auto fits = [&] { return record_bytes() + copies_.give_way() + bytes <= budget_; };
  // A round that began earlier may have kept what has become garbage since. A fresh one finds whom to expire, and the
  // next frees what they needed.
  for (unsigned fresh_rounds = 0; !fits();) {
    if (!round_) {
      if (fresh_rounds++ == 2) return false;
      start_round(true);
    }
    while (!round_->trees.empty() && !fits()) step();
    if (round_->trees.empty() && !end_round(bytes, stamp) && fresh_rounds != 0) return fits();
  }
  return true;
}

/// Stopping frees what is left while writers wait, so it comes only when that is little.
bool History::tidy(std::uint64_t bytes) noexcept {
  const bool is_idle = snapshots_.size() == 0;
  const bool may_stop = is_idle && snapshots_.add_idle_bytes(bytes) >= kIdleBytes;
  if (record_bytes() <= kSmallBytes && (may_stop || !is_pressed())) return may_stop;

  const std::uint64_t share = is_idle || is_pressed() ? bytes * kHurriedFactor : bytes / kLeisurelyShare;
  // Two writers may lose each other's share here, which only slows the sweep.
  const std::int64_t debt = owed_.load(std::memory_order_relaxed) + static_cast<std::int64_t>(share);
  owed_.store(debt, std::memory_order_relaxed);
  if (debt <= 0) return false;
  const std::unique_lock lock(sweeping_, std::try_to_lock);
  if (!lock || !open_) return false;
  try {
    if (!round_) start_round(is_pressed());
    // A round that follows ascending keys never ends, and would go on keeping what its first snapshots needed.
    if (round_->needed.empty() && !is_idle) round_->horizon = snapshots_.horizon(false);
    std::int64_t owed = owed_.exchange(0);
    while (owed > 0 && !round_->trees.empty()) owed -= static_cast<std::int64_t>(step());
    owed_ += std::min<std::int64_t>(owed, 0);
    if (!round_->trees.empty()) return false;
    const bool kept_nothing = round_->horizon->snapshots.empty();
    end_round(0, 0);
    return may_stop && kept_nothing;
  } catch (const std::bad_alloc&) {
    return false;  // The write is done, and the next tries again.
  }
}

void History::restart_filter(Time latest) noexcept {
  if (filter_.is_sparse()) return;
  snapshots_.doubt_before(latest);
  filter_.restart(latest);
}

std::unique_lock<std::mutex> History::keep_recording() {
  std::unique_lock lock(stopping_);
  if (!snapshots_.recording()) lock.unlock();
  return lock;
}

/// Readers of snapshots that have expired may still be in the trees.
void History::stop_recording() noexcept {
  const std::lock_guard no_drainer(stopping_);
  if (!snapshots_.stop_recording()) return;
  backlog_.discard();
  const std::lock_guard guard(sweeping_);
  round_.reset();
  std::list<std::shared_ptr<UndoTree>> trees;
  std::list<Retired> retired;
  {
    const std::lock_guard listing(listing_);
    trees.swap(trees_);
    retired.swap(retired_);
  }
  for (const std::shared_ptr<UndoTree>& tree : trees) tree->detach();
  epochs_.await_readers();
  for (const std::shared_ptr<UndoTree>& tree : trees) tree->clear();
  retired.clear();
  heap_.trim();
  used_ = unfreeable_ = 0;
  owed_ = 0;
}

}  // namespace pmtree::detail
