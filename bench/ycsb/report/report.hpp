#pragma once

#include <optional>
#include <string>

#include "plan/plan.hpp"
#include "run/race.hpp"

namespace ycsb {

struct Report {
  const Race& race;
  const Plan& plan;
  Results results;
  std::string allocator;

  [[nodiscard]] double ops_per_second(std::size_t phase, std::size_t engine) const {
    return static_cast<double>(plan.phases[phase].operations) / results[phase][engine].median.seconds;
  }

  [[nodiscard]] double per_record(std::size_t phase, std::uint64_t bytes) const {
    const auto records = static_cast<double>(plan.phases[phase].after.records);
    return records == 0 ? 0 : static_cast<double>(bytes) / records;
  }

  /// The engine that ratios refer to: LMDB if it ran, otherwise the last. None if only one ran.
  [[nodiscard]] std::optional<std::size_t> baseline() const {
    if (race.engines.size() == 1) return std::nullopt;
    std::size_t engine = 0;
    while (engine + 1 < race.engines.size() && race.engines[engine].name != "lmdb") ++engine;
    return engine;
  }
};

std::string to_table(const Report& report);
std::string to_json(const Report& report);

}  // namespace ycsb
