#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "input/properties.hpp"
#include "plan/request.hpp"

namespace ycsb {

enum class Distribution { uniform, zipfian, latest, hotspot, sequential };
enum class InsertOrder { hashed, ordered, hotspot };

/// How a thread issues consecutive reads.
struct ReadStyle {
  std::size_t batch = 1;   ///< Keys in one call, at most.
  bool dependent = false;  ///< Each read's key waits for the result of the one before.
};

/// What the properties say, checked. The defaults are YCSB's.
struct Workload {
  std::string name;
  std::uint64_t records = 0;
  std::uint64_t operations = 0;
  std::array<double, kKinds> proportions = {0.95, 0.05, 0, 0, 0};  ///< By `Kind`. They sum to 1.

  Distribution distribution = Distribution::uniform;
  double zipfian_constant = 0.99;
  double hot_data = 0.2;
  double hot_operations = 0.8;

  std::uint32_t min_scan = 1;
  std::uint32_t max_scan = 1000;
  Distribution scan_distribution = Distribution::uniform;

  InsertOrder order = InsertOrder::hashed;
  std::string key_prefix = "user";
  std::size_t key_digits = 1;
  std::size_t value_bytes = 0;

  ReadStyle reads;
  std::size_t threads = 1;
  std::uint64_t seed = 1;

  std::vector<std::string> warnings;  ///< About properties in files that have no effect here.

  [[nodiscard]] double share(Kind kind) const { return proportions[static_cast<std::size_t>(kind)]; }
};

/// The properties of "a" to "f", "insert", "get", "get-many", "get-dependent" or "scan".
Properties built_in_workload(std::string_view name);

Workload parse_workload(std::string name, Properties properties);

}  // namespace ycsb
