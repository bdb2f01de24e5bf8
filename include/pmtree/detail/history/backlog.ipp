#include "pmtree/detail/history/backlog.hpp"

#include <algorithm>
#include <utility>

#include "pmtree/detail/history/history.hpp"
#include "pmtree/detail/platform/at_exit.hpp"

namespace pmtree::detail {
namespace {

/// No sweep can free a record that is not filed, nor has its leaf been paid for. So they are a small share of the
/// budget.
constexpr std::uint64_t kRoundsInABudget = 256;
constexpr unsigned kMostRoundsBehind = 8;
constexpr unsigned kMostHelpsInARound = 8;
/// A round in which readers do the filing is slow for everyone, so it is tried less often each time.
constexpr std::uint64_t kMostPatienceFactor = 16;
/// The cache misses of so many records overlap.
constexpr std::size_t kFiledAtOnce = 8;

}  // namespace

Backlog::Backlog(History& history, Participants& participants, const Environment& environment, std::uint64_t budget)
    : history_(history),
      participants_(participants),
      least_patience_(environment.writes_before_backlog),
      least_history_bytes_(environment.history_before_backlog),
      round_bytes_(std::min(environment.backlog_round_bytes, budget / kRoundsInABudget)),
      patience_(least_patience_),
      filer_(environment.background, [this] { file_all(); }) {}

void Backlog::enrol(const std::shared_ptr<UndoTree>& tree) {
  const std::lock_guard guard(filing_);
  if (tree->unfiled().is_enrolled) return;
  trees_.push_back(tree);
  tree->unfiled().is_enrolled = true;
}

auto Backlog::add(const std::shared_ptr<UndoTree>& tree, UndoRecord::Owned record, std::uint32_t hash) -> KeyLock& {
  UndoTree::Unfiled& list = tree->unfiled();
  if (!list.is_enrolled.load(std::memory_order_acquire)) enrol(tree);
  KeyLock& lock = key_locks_[hash % key_locks_.size()];
  for (Backoff backoff; lock.exchange(true, std::memory_order_acquire);) backoff.wait();
  UndoRecord* const added = record.release();
  UndoRecord* newest = list.newest.load(std::memory_order_relaxed);
  do {
    added->older.store(newest, std::memory_order_relaxed);
  } while (!list.newest.compare_exchange_weak(newest, added));
  return lock;
}

auto Backlog::attend() noexcept -> Advice {
  if (!is_due()) return Advice::nothing;
  if (!is_open() && !history_.is_pressed() && history_.record_bytes() >= least_history_bytes_) return Advice::open;
  gathered_.store(0, std::memory_order_relaxed);
  if (!is_open()) return Advice::nothing;
  if (helps_.exchange(0) > kMostHelpsInARound) {
    patience_ = std::min(2 * patience_.load(), kMostPatienceFactor * least_patience_);
    return Advice::close;
  }
  if (patience_ != least_patience_) patience_ = least_patience_;
  if (++rounds_behind_ > kMostRoundsBehind || history_.is_pressed()) return Advice::close;
  try {
    if (!filer_.request()) file_all();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next round tries again.
  }
  return Advice::nothing;
}

/// If it has been closed since the advice, whoever did that must first get its turn.
void Backlog::open() noexcept {
  if (is_open() || !is_due()) return;
  gathered_ = 0;
  rounds_behind_ = helps_ = 0;
  open_ = true;
}

void Backlog::close() {
  file_all();
  discard();
}

void Backlog::discard() noexcept {
  const std::lock_guard guard(filing_);
  for (const std::shared_ptr<UndoTree>& tree : trees_) {
    UndoTree::Unfiled& list = tree->unfiled();
    for (UndoRecord* record : {list.newest.exchange(nullptr), list.in_hand.exchange(nullptr)}) {
      while (record != nullptr) record = UndoRecord::Owned(record)->older.load();
    }
    list.is_enrolled = false;
  }
  trees_.clear();
  gathered_ = 0;
  open_ = false;
}

void Backlog::help(const UndoTree& tree) {
  ++helps_;
  const std::lock_guard guard(filing_);
  const auto enrolled = std::ranges::find(trees_, &tree, &std::shared_ptr<UndoTree>::get);
  if (enrolled != trees_.end()) file(*enrolled);
}

/// It sweeps without the lock, for which readers may be waiting.
void Backlog::file_all() {
  {
    const std::lock_guard guard(filing_);
    rounds_behind_ = 0;
    for (const std::shared_ptr<UndoTree>& tree : trees_) file(tree);
  }
  if (const std::uint64_t bytes = garbage_bytes_.exchange(0)) static_cast<void>(history_.tidy(bytes));
}

void Backlog::file(const std::shared_ptr<UndoTree>& tree) {
  UndoTree::Unfiled& list = tree->unfiled();
  file_in_hand(tree);                 // What a lack of memory has left.
  list.in_hand = list.newest.load();  // First, so that a reader never finds both empty.
  if (list.in_hand == nullptr) return;
  UndoRecord* oldest = nullptr;
  for (UndoRecord* record = list.newest.exchange(nullptr); record != nullptr;) {
    UndoRecord* const older = record->older.load(std::memory_order_relaxed);
    record->older.store(std::exchange(oldest, record), std::memory_order_relaxed);
    record = older;
  }
  list.in_hand = oldest;
  file_in_hand(tree);
}

/// It waits for no writer: the key's lock was taken for a record only once the one before it had been let go.
void Backlog::file_in_hand(const std::shared_ptr<UndoTree>& tree) {
  UndoRecord* next = tree->unfiled().in_hand.load();
  if (next == nullptr) return;
  Participant& self = participants_.self();
  std::uint64_t garbage_bytes = 0;
  const AtExit keep_rest([&] {
    tree->unfiled().in_hand = next;
    garbage_bytes_ += garbage_bytes;
  });
  while (next != nullptr) {
    std::array<Trail, kFiledAtOnce> trails;
    std::size_t count = 0;
    {
      const Epochs::Pin pin(history_.epochs(), self);
      for (const UndoRecord* record = next; record != nullptr && count < trails.size(); record = record->older) {
        trails[count++] = {{pin.epoch()}, tree->prefetch_for(record->key())};
      }
    }
    for (const Trail& trail : std::span(trails).first(count)) {
      // Once it is in the tree, a sweep may free it.
      UndoRecord* const following = next->older.load(std::memory_order_relaxed);
      const std::size_t bytes = next->is_held() ? next->own_bytes() : next->memory_bytes();
      if (history_.push(tree, *next, self, trail) == UndoTree::Push::on_top) garbage_bytes += bytes;
      next = following;
    }
  }
}

}  // namespace pmtree::detail
