#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <thread>
#include <utility>

namespace pmtree::detail {

/// Slows writers down while a drain is under way, so that the room that is left lasts until it ends. Many writes then
/// wait a moment, where otherwise one would wait for the whole rest of the drain.
class Pacer {
 public:
  using Clock = std::chrono::steady_clock;

  void start_drain(Clock::time_point now) noexcept {
    started_ = progressed_ = last_ = now;
    done_ = 0;
    paused_since_.reset();
    waited_ = {};
    unpaced_bytes_ = paced_bytes_ = 0;
  }

  /// Counts a write, and says whether its writer must ask for the `delay`.
  [[nodiscard]] bool is_due(std::uint64_t bytes, std::uint64_t room) noexcept {
    unpaced_bytes_ += bytes;
    return paused_since_ || is_step_full(room);
  }

  /// How long the writer must wait after its write. Whoever writes during that pause waits for its end too, so each
  /// writer has a turn between two pauses. `done` is the share of the drain that has been done.
  [[nodiscard]] Clock::duration delay(Clock::time_point now, std::uint64_t room, double done) noexcept {
    // A short sleep takes much longer than was asked for, so a pause lasts until the next write.
    if (paused_since_ && now >= last_) waited_ += now - *std::exchange(paused_since_, std::nullopt);
    if (done > std::exchange(done_, done)) progressed_ = now;
    if (is_step_full(room)) {
      last_ = std::clamp(last_ + fair_time(now, room), now, std::max(last_, now) + kMostDelay);
      paced_bytes_ += std::exchange(unpaced_bytes_, 0);
    }
    if (last_ <= now) return {};
    if (!paused_since_) paused_since_ = now;
    return last_ - now;
  }

  /// Sleeps for the delay, or until `is_drained()`. Many writers' steps add up to a delay that may outlast the drain.
  template <class F>
  static void pause(Clock::duration delay, const F& is_drained) {
    const Clock::time_point end = Clock::now() + delay;
    for (; delay > Clock::duration::zero() && !is_drained(); delay = end - Clock::now()) {
      std::this_thread::sleep_for(std::min(delay, kMostDelay));
    }
  }

  /// What the writers would have written since the drain began, had they not been slowed.
  [[nodiscard]] double demand_bytes(Clock::time_point now) const noexcept {
    const std::chrono::duration<double> all = now - started_;
    const std::chrono::duration<double> running = std::max(now - started_ - waited_, Clock::duration(1));
    return static_cast<double>(paced_bytes_ + unpaced_bytes_) * (all / running);
  }

 private:
  static constexpr std::uint64_t kStepsToFill = 512;
  static constexpr double kLeastShare = 1.0 / 8;
  static constexpr Clock::duration kShortDrain = std::chrono::milliseconds(50);
  static constexpr Clock::duration kMostDelay = std::chrono::milliseconds(25);

  [[nodiscard]] bool is_step_full(std::uint64_t room) const noexcept { return unpaced_bytes_ >= room / kStepsToFill; }

  /// The share of the drain's rest that the unpaced bytes should take.
  [[nodiscard]] Clock::duration fair_time(Clock::time_point now, std::uint64_t room) const noexcept {
    // Progress is known only in steps, and the end of a drain takes time too. A short drain is a single step, so a
    // young one is not expected to go on for longer than it has lasted.
    const double least_done = now - started_ < kShortDrain ? 1 - done_ : kLeastShare;
    const double still_to_do = std::max(1 - done_, kLeastShare) / std::max(done_, least_done);
    // A step that is held up, as by a slow sync, may well last as long again.
    const auto rest = std::max<std::chrono::duration<double>>((now - started_) * still_to_do, now - progressed_);
    const double share_of_room = static_cast<double>(unpaced_bytes_) / static_cast<double>(room + unpaced_bytes_ + 1);
    return std::chrono::duration_cast<Clock::duration>(rest * share_of_room);
  }

  Clock::time_point started_;
  double done_ = 0;
  Clock::time_point progressed_;  // When `done_` last grew.
  Clock::time_point last_;        // When the last step's time is up.
  std::optional<Clock::time_point> paused_since_;
  Clock::duration waited_{};
  std::uint64_t paced_bytes_ = 0;
  std::uint64_t unpaced_bytes_ = 0;
};

}  // namespace pmtree::detail
