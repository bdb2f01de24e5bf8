#pragma once

#include <chrono>
#include <cstdint>
#include <stdexcept>

#include "pmtree/detail/platform/bytes.hpp"

namespace bench {

inline void require(bool holds, const char* failure) {
  if (!holds) throw std::runtime_error(failure);
}

/// Numbers that seem random, and cost almost nothing.
class Draws {
 public:
  explicit Draws(std::uint64_t seed) noexcept : step_(seed << 40) {}
  /// `limit` is at most 2^32.
  [[nodiscard]] std::uint64_t below(std::uint64_t limit) noexcept {
    return (pmtree::detail::mix(++step_) >> 32) * limit >> 32;
  }

 private:
  std::uint64_t step_;
};

template <class F>
[[nodiscard]] double seconds_of(const F& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace bench
