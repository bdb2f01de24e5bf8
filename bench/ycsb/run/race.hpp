#pragma once

#include <string>
#include <vector>

#include "engines/engines.hpp"
#include "plan/plan.hpp"
#include "run/phase_runner.hpp"

namespace ycsb {

struct Race {
  std::vector<Engine> engines;
  StoreConfig config;  ///< Its `dir` is the user's folder, in which each store gets a new one.
  bool emulated = false;
  std::size_t repeats = 1;
  std::size_t sample_every = 0;  ///< 0 chooses for each phase.

  [[nodiscard]] std::vector<std::string> warnings() const {
    std::vector<std::string> found;
    for (const Engine& engine : engines) {
      if (!engine.warning.empty()) found.push_back(engine.warning);
    }
    return found;
  }
};

/// One phase on one engine.
struct Result {
  std::vector<Measurement> repeats;
  Measurement median;  ///< Of each figure on its own.
};

/// By phase, then by engine.
using Results = std::vector<std::vector<Result>>;

/// Runs the whole plan on each engine in turn, on a new store, and all of that `repeats` times.
Results run_race(const Race& race, const Plan& plan);

}  // namespace ycsb
