#pragma once

#include <mutex>

#include "pmtree/detail/platform/cpu.hpp"

namespace pmtree::detail {

/// A mutex that is held for less time than it takes to sleep and be woken, so a waiter spins first.
class BriefMutex {
 public:
  void lock() {
    for (unsigned tries = 0; tries < kTries; ++tries) {
      if (mutex_.try_lock()) return;
      for (unsigned spins = 0; spins <= tries; ++spins) cpu_relax();
    }
    mutex_.lock();
  }
  void unlock() noexcept { mutex_.unlock(); }

 private:
  static constexpr unsigned kTries = 16;

  std::mutex mutex_;
};

}  // namespace pmtree::detail
