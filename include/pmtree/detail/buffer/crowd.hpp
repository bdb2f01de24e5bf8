#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

#include "pmtree/detail/concurrency/participants.hpp"
#include "pmtree/detail/platform/bytes.hpp"

namespace pmtree::detail {

/// Thins out the write log's writers when they outnumber the cores and keep meeting at its lock. They would take turns
/// at the same cache lines, and leave the drainer no core. So they *nap* in turn, until it has one.
class Crowd {
 public:
  using Clock = std::chrono::steady_clock;

  /// 0 stands for the machine's.
  explicit Crowd(unsigned cores = 0) noexcept : cores_(cores) {}

  static void note_free(Participant& self) noexcept { self.crowding -= std::min(self.crowding, 1U); }
  static void note_taken(Participant& self) noexcept {
    self.crowding = std::min(self.crowding + kWeightOfTaken, kMostCrowding);
  }
  /// Whether the writer has found the lock taken so often that it should call `make_way`.
  [[nodiscard]] static bool is_felt_by(const Participant& self) noexcept { return self.crowding == kMostCrowding; }

  /// Calls `nap(duration)`, which does not throw, unless there are cores enough for the writers that are awake.
  template <class F>
  void make_way(std::uint32_t thread, Clock::time_point now, const F& nap) noexcept {
    if (cores_ == 0) cores_ = std::max(std::thread::hardware_concurrency(), 1U);
    if (now - counted_since_.load() > kMemory) {
      counted_since_ = now;
      members_ = 0;
    }
    const unsigned members = count_bits(members_ |= bit(thread % 64));
    if (members <= cores_) return;
    // However many nap, they come back about as often.
    if (const unsigned napping = ++napping_; napping + cores_ <= members + 1)
      nap(std::min(napping * kNap, kLongestNap));
    --napping_;
  }

 private:
  static constexpr unsigned kWeightOfTaken = 4;
  static constexpr unsigned kMostCrowding = 4 * kWeightOfTaken;
  static constexpr std::chrono::microseconds kNap{400};
  static constexpr std::chrono::microseconds kLongestNap{5000};
  static constexpr std::chrono::milliseconds kMemory{200};

  std::atomic<unsigned> cores_;
  std::atomic<unsigned> napping_ = 0;
  std::atomic<std::uint64_t> members_ = 0;  // Bits for the threads that have called `make_way` of late.
  std::atomic<Clock::time_point> counted_since_;
};

}  // namespace pmtree::detail
