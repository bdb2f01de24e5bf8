#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>
#include <thread>

namespace pmtree::cli {

/// While it lives, keeps a line on standard error up to date: the task, its time so far, and what report() last said.
/// It shows nothing unless standard error is a terminal and the task has taken half a second.
class Progress {
 public:
  /// Pass `prints_output` for a task that writes to standard output meanwhile; it is not shown if that is a terminal.
  explicit Progress(std::string_view task, bool prints_output = false);

  /// `done` out of `total` gives the percentage, in any unit. A `total` of 0 is unknown.
  void report(std::uint64_t records, std::uint64_t done, std::uint64_t total) {
    records_.store(records, std::memory_order_relaxed);
    done_.store(done, std::memory_order_relaxed);
    total_.store(total, std::memory_order_relaxed);
  }

 private:
  void show(std::string_view task, const std::stop_token& stop) const;

  std::atomic<std::uint64_t> records_ = 0;
  std::atomic<std::uint64_t> done_ = 0;
  std::atomic<std::uint64_t> total_ = 0;
  std::jthread display_;  // Last, so that it stops before the counters go.
};

}  // namespace pmtree::cli
