#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <pmtree/options.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "pmtree/detail/platform/bytes.hpp"

namespace transactions {

struct Settings {
  std::filesystem::path dir = ".";
  pmtree::Durability durability = pmtree::Durability::adr;
  std::uint64_t records = 1'000'000;
  double seconds = 1;
  std::vector<unsigned> threads = {1};
  std::vector<std::uint64_t> hot = {};  ///< Numbers of accounts that transfers keep to, after a run over all.

  [[nodiscard]] pmtree::Options options() const { return {.durability = durability, .emulate_pmem = true}; }
};

struct Report {
  std::map<std::string, double> figures;
  std::map<std::string, std::string> builds;
  std::vector<std::string> warnings;
};

void race_transfers(const Settings& settings, Report& report);
void measure_snapshots(const Settings& settings, Report& report);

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

}  // namespace transactions
