// What the index is made to do under the simulator. A scenario throws if it fails to reach what it is meant to test.
#pragma once

#include <span>
#include <string_view>

#include "crash/trial.hpp"

namespace pmtree::testing {

struct Scenario {
  std::string_view name;
  void (*steps)(Trial&);
  void (*adjust)(TrialPlan&) = nullptr;
};

[[nodiscard]] std::span<const Scenario> all_scenarios();

struct Outcome {
  std::string failure;
  CrashTally tally;
};

[[nodiscard]] Outcome run(const Scenario& scenario, TrialPlan plan);

}  // namespace pmtree::testing
