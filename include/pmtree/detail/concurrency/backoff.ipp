#include "pmtree/detail/concurrency/backoff.hpp"

#include <chrono>
#include <thread>

#include "pmtree/detail/platform/cpu.hpp"

namespace pmtree::detail {

void Backoff::wait() noexcept {
  constexpr unsigned kSpins = 128;
  constexpr unsigned kYields = 64;
  if (rounds_ >= kSpins + kYields) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  } else if (rounds_++ < kSpins) {
    cpu_relax();
  } else {
    std::this_thread::yield();
  }
}

}  // namespace pmtree::detail
