// Lets a transaction that keeps losing have its way. It takes a *turn*, and claims the tables that it reads. Whoever
// else would write to those waits for a turn too. Turns are given in the order in which they were asked for.
//
// A turn is a lease. The caller's code runs during it, and may itself wait for a writer, so when the lease is over the
// next in line takes its place.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "pmtree/detail/platform/process_stamp.hpp"

namespace pmtree::detail {

class Table;

class Turns {
 public:
  using Clock = std::chrono::steady_clock;

  /// Enough for a write that has its turn to get past the claims.
  static constexpr std::chrono::milliseconds kShortLease{2};

  struct Claim {
    std::vector<const Table*> tables = {};  ///< Only compared, since they may have been dropped.
    bool all = false;
  };

  /// It may outlive the store.
  class Turn {
   public:
    /// Waits for it. The caller is outside the write gate.
    Turn(std::shared_ptr<Turns> turns, Claim claim, Clock::duration lease);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    /// Starts the lease again, unless the turn has been lost.
    void renew(Clock::duration lease);

   private:
    std::shared_ptr<Turns> turns_;
    std::uint64_t ticket_;
  };

  /// Whether the caller needs a turn to write to these tables.
  [[nodiscard]] bool holds_back(std::span<Table* const> tables) { return is_claimed_.load() && is_claimed(tables); }

 private:
  [[nodiscard]] bool is_claimed(std::span<Table* const> tables);
  void serve_next() noexcept;

  const ProcessStamp stamp_;
  std::atomic<bool> is_claimed_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t next_ticket_ = 0;
  std::uint64_t serving_ = 0;
  // These describe the present turn, once its thread has woken.
  std::thread::id holder_;
  Claim claim_;
  Clock::time_point deadline_;
};

}  // namespace pmtree::detail
