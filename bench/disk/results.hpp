#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine.hpp"

namespace disk {

enum class Unit { per_second, bytes_per_second, seconds, bytes, times_data, share };

/// Named rows of figures, with one figure for each engine that has one.
class Results {
 public:
  explicit Results(std::vector<Engine> engines) : engines_(std::move(engines)) {}

  void add(const Engine& engine, const std::string& row, double value, Unit unit);
  /// Says why figures mislead: at once on standard error, and in the JSON.
  void warn(const std::string& warning);

  [[nodiscard]] std::string to_table() const;
  [[nodiscard]] std::string to_json() const;

 private:
  struct Row {
    std::string name;
    Unit unit;
    std::map<std::string_view, double> by_engine = {};
  };

  static std::string ratio_to_best_peer(const Row& row);

  std::vector<Engine> engines_;
  std::vector<Row> rows_;
  std::set<std::string> warnings_;
};

}  // namespace disk
