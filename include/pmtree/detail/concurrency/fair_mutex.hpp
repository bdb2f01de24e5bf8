#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>

namespace pmtree::detail {

/// A mutex that starves nobody. A plain one goes to whoever is running, which is fast, but with more threads than
/// cores a sleeper can lose again and again. This one does the same for a *round*, which begins when a thread has to
/// sleep. Once the round has lasted `kRound`, newcomers stay out until all its waiters have had the lock.
class FairMutex {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::duration kRound = std::chrono::milliseconds(4);

  [[nodiscard]] bool try_lock() { return waiters_.load(std::memory_order_relaxed) == 0 && mutex_.try_lock(); }
  void lock() {
    if (!try_lock()) lock_in_turn();
  }
  void unlock() noexcept { mutex_.unlock(); }

  [[nodiscard]] unsigned waiters() const noexcept { return waiters_; }

 private:
  void lock_in_turn();
  [[nodiscard]] bool try_briefly();

  std::mutex mutex_;
  std::atomic<unsigned> waiters_ = 0;
  std::atomic<std::uint32_t> rounds_ = 0;  // That have ended.
  std::atomic<Clock::time_point> round_began_;
};

}  // namespace pmtree::detail
