#pragma once

#include <algorithm>
#include <chrono>

#include "signals.hpp"

namespace disk {

/// Starts when it is made. Times are in seconds.
class Stopwatch {
 public:
  [[nodiscard]] double elapsed() const { return Seconds(Clock::now() - start_).count(); }

  /// Ends one operation and begins the next, with one look at the clock. Throws if the user has interrupted the run.
  void lap() {
    const Clock::time_point now = Clock::now();
    longest_lap_ = std::max(longest_lap_, now - lap_start_);
    lap_start_ = now;
    bench::throw_if_signalled();
  }

  /// From the start to the end of the last lap.
  [[nodiscard]] double lapped() const { return Seconds(lap_start_ - start_).count(); }
  [[nodiscard]] double longest_lap() const { return Seconds(longest_lap_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  Clock::time_point start_ = Clock::now();
  Clock::time_point lap_start_ = start_;
  Clock::duration longest_lap_{};
};

}  // namespace disk
