// The store's clock, and a snapshot's reading of it.
//
// The clock is the sum of two counts: the writes that the log shows to readers, and the recorded changes that went
// straight to the trees. While there is a log, the second moves only when all other writers are paused and the log is
// durable. So every time names one state of the store for as long as a snapshot has it. A change that is not recorded
// need not move the clock, since no snapshot that reads the live index is alive then.
#pragma once

#include <atomic>
#include <cstdint>

#include "pmtree/detail/platform/cpu.hpp"

namespace pmtree::detail {

using Time = std::uint64_t;

/// A place in a SnapshotList.
struct ListedSnapshot {
  enum class Status : std::uint8_t {
    unlisted,
    expired,  ///< It is set before any record that the snapshot needs is taken away.
    alive,
    spared,    ///< Alive, and it does not expire: its transaction is committing.
    stand_in,  ///< It reads as if it were alive, but is in no list.
  };

  Time time = 0;
  std::uint64_t logged = 0;  ///< As in a reading of the clock.
  std::atomic<Status> status = Status::unlisted;
  bool wants_copies = false;  ///< A transaction needs the records themselves, and a backup reads each key only once.
  /// It is alive, wants copies and has none, and the change filter reaches back to it. So a lookup of a key that the
  /// filter lacks has nothing else to ask. It is cleared before any such lookup could go wrong.
  std::atomic<bool> is_plain = false;
  mutable std::atomic<bool> is_behind = false;  ///< A reader has seen the clock past its time.
  ListedSnapshot* older = nullptr;
  ListedSnapshot* newer = nullptr;

  [[nodiscard]] bool is_alive() const noexcept { return status.load() >= Status::alive; }
};

class Clock {
 public:
  /// Before anything is recorded.
  void follow_log(const std::atomic<std::uint64_t>& visible) noexcept { logged_ = &visible; }

  struct Reading {
    Time time;
    std::uint64_t logged;  ///< The log's share of it, which is the number of its last visible write.
  };
  [[nodiscard]] Reading read() const noexcept {
    for (;;) {
      const Time ticks = ticks_.load();
      const std::uint64_t logged = logged_->load();
      if (ticks_.load() == ticks) return {ticks + logged, logged};
    }
  }
  [[nodiscard]] Time now() const noexcept { return read().time; }
  /// Once it has moved on, readers leave its line alone, or each write would have to fetch that back.
  [[nodiscard, gnu::always_inline]] bool stands_at(const ListedSnapshot& snapshot) const noexcept {
    if (snapshot.is_behind.load(std::memory_order_relaxed)) return false;
    if (ticks_.load() + logged_->load() == snapshot.time) return true;
    snapshot.is_behind.store(true, std::memory_order_relaxed);
    return false;
  }

  void prefetch_to_tick() const noexcept { prefetch_to_write(&ticks_); }
  /// For a change that goes straight to the trees. Returns its time.
  [[nodiscard]] Time tick() noexcept { return ticks_.fetch_add(1) + 1 + logged_->load(); }
  [[nodiscard]] Time time_of_logged(std::uint64_t sequence) const noexcept { return ticks_.load() + sequence; }

 private:
  static constexpr std::atomic<std::uint64_t> kNoLog = 0;

  alignas(kLineBytes) std::atomic<Time> ticks_ = 0;
  const std::atomic<std::uint64_t>* logged_ = &kNoLog;
};

}  // namespace pmtree::detail
