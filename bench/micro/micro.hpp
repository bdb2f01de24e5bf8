// What the microbenchmarks share. Each runs a fixed number of iterations, so that its store is built only once.
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/system/environment.hpp"
#include "pmtree/options.hpp"
#include "scratch_dir.hpp"

namespace micro {

using benchmark::State;
using Clock = std::chrono::steady_clock;

struct Settings {
  double scale = 1;
  std::filesystem::path memory_dir = bench::default_scratch_parent();
  std::filesystem::path disk_dir = ".";
};
[[nodiscard]] inline Settings& settings() {
  static Settings chosen;
  return chosen;
}

void add_primitive_benchmarks();
void add_index_benchmarks();
void add_buffer_benchmarks();
void add_store_benchmarks();

/// Registers a benchmark that is timed by the wall clock. If it throws, that is its result.
void add(const std::string& name, std::uint64_t iterations, const std::function<void(State&)>& run);

[[nodiscard]] inline std::uint64_t scaled(std::uint64_t count) {
  return std::max<std::uint64_t>(100, static_cast<std::uint64_t>(static_cast<double>(count) * settings().scale));
}

[[nodiscard]] inline pmtree::Options emulated(pmtree::Durability mode = pmtree::Durability::adr) {
  return {.durability = mode, .emulate_pmem = true};
}

inline void require(bool holds, const char* failure) {
  if (!holds) throw std::runtime_error(failure);
}

/// Distinct for each number, and in no order.
[[nodiscard]] inline std::uint64_t random_key(std::uint64_t number) { return pmtree::detail::mix(number + 1); }

/// Shaped like YCSB's.
[[nodiscard]] inline std::string string_key(std::uint64_t number) {
  return "user" + std::to_string(random_key(number) >> 1);
}

/// A number below `limit`, which is at most 2^32, that seems unrelated to `step`.
[[nodiscard]] inline std::uint64_t pick(std::uint64_t step, std::uint64_t limit) {
  return (random_key(~step - 1) >> 32) * limit >> 32;
}

[[nodiscard]] inline double nanoseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

[[nodiscard]] inline double quantile(std::vector<double>& samples, double share) {
  const auto nth = samples.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(samples.size() - 1));
  std::nth_element(samples.begin(), nth, samples.end());
  return *nth;
}

/// The DRAM that the process holds, apart from mapped files.
[[nodiscard]] double anonymous_bytes();

/// Counts what every thread sends to the media, apart from the checksums of a close. A 256-byte block counts once for
/// each fence, since the device would combine the lines that arrive together.
class TrafficCounter final : public pmtree::detail::Probe {
 public:
  bool flushing(pmtree::detail::Site site, std::span<const std::byte> bytes) override;
  bool fencing(pmtree::detail::Site site) override;

  /// Reports the counts since the last call, as `prefix` plus "lines", "fences" and "blocks".
  void report(State& state, const std::string& prefix, std::uint64_t operations);
  void reset() { lines_ = fences_ = blocks_ = 0; }

 private:
  std::atomic<std::uint64_t> lines_ = 0;
  std::atomic<std::uint64_t> fences_ = 0;
  std::atomic<std::uint64_t> blocks_ = 0;
};

}  // namespace micro
