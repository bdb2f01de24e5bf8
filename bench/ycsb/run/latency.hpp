#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace ycsb {

struct Percentile {
  std::string_view name;
  std::uint64_t one_in;  ///< One sample in this many is slower; 0 for none.
};

inline constexpr std::array<Percentile, 6> kPercentiles = {
    {{"p50", 2}, {"p90", 10}, {"p99", 100}, {"p99.9", 1000}, {"p99.99", 10'000}, {"max", 0}}};

struct Latency {
  std::uint64_t samples = 0;
  std::array<double, kPercentiles.size()> nanoseconds = {};
};

/// Exact percentiles, by nearest rank.
inline Latency summarize(std::vector<float> nanoseconds) {
  Latency latency{.samples = nanoseconds.size()};
  auto sorted_to = nanoseconds.begin();
  for (std::size_t i = 0; i < kPercentiles.size() && !nanoseconds.empty(); ++i) {
    const std::uint64_t slower = kPercentiles[i].one_in == 0 ? 0 : latency.samples / kPercentiles[i].one_in;
    const auto rank = nanoseconds.end() - 1 - static_cast<std::ptrdiff_t>(slower);
    std::nth_element(sorted_to, rank, nanoseconds.end());
    latency.nanoseconds[i] = *rank;
    sorted_to = rank;
  }
  return latency;
}

}  // namespace ycsb
