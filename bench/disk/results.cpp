#include "results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace disk {
namespace {

std::string format_figure(double value, Unit unit) {
  constexpr double kMiB = 1 << 20;
  switch (unit) {
    case Unit::per_second:
      return value < 1e4 ? fmt::format("{:.0f}/s", value) : fmt::format("{:.1f}k/s", value / 1e3);
    case Unit::bytes_per_second:
      return fmt::format("{:.0f} MiB/s", value / kMiB);
    case Unit::seconds:
      return value < 1e-3 ? fmt::format("{:.2f} us", value * 1e6) : fmt::format("{:.1f} ms", value * 1e3);
    case Unit::bytes:
      return fmt::format("{:.2f} MiB", value / kMiB);
    case Unit::times_data:
      return fmt::format("{:.2f}x data", value);
    case Unit::share:
      break;
  }
  return fmt::format("{:.0f}%", value * 100);
}

}  // namespace

void Results::add(const Engine& engine, const std::string& row, double value, Unit unit) {
  auto found = std::ranges::find(rows_, row, &Row::name);
  if (found == rows_.end()) found = rows_.insert(found, {row, unit});
  found->by_engine[engine.name] = value;
}

void Results::warn(const std::string& warning) {
  if (warnings_.insert(warning).second) fmt::print(stderr, "pmtree-disk: warning: {}\n", warning);
}

std::string Results::ratio_to_best_peer(const Row& row) {
  if (row.unit != Unit::per_second || !row.by_engine.contains("pmtree") || row.by_engine.size() == 1) return {};
  double best = 0;
  for (const auto& [engine, value] : row.by_engine) {
    if (engine != "pmtree") best = std::max(best, value);
  }
  return fmt::format("{:.2f}x", row.by_engine.at("pmtree") / best);
}

std::string Results::to_table() const {
  std::string table = fmt::format("{:<26}", "");
  for (const Engine& engine : engines_) table += fmt::format("{:>14}", engine.name);
  table += engines_.size() > 1 ? "  over faster peer\n" : "\n";
  for (const Row& row : rows_) {
    table += fmt::format("{:<26}", row.name);
    for (const Engine& engine : engines_) {
      const auto figure = row.by_engine.find(engine.name);
      table += fmt::format("{:>14}", figure == row.by_engine.end() ? "-" : format_figure(figure->second, row.unit));
    }
    const std::string ratio = ratio_to_best_peer(row);
    table += ratio.empty() ? "\n" : fmt::format("{:>18}\n", ratio);
  }
  return table;
}

std::string Results::to_json() const {
  using Json = nlohmann::ordered_json;
  constexpr std::array kUnitNames = {"per_second", "bytes_per_second", "seconds", "bytes", "times_data", "share"};
  Json json = {{"builds", Json::object()}, {"warnings", warnings_}, {"results", Json::array()}};
  for (const Engine& engine : engines_) {
    if (!engine.build.empty()) json["builds"][std::string(engine.name)] = engine.build;
  }
  for (const Row& row : rows_) {
    const char* const unit = kUnitNames.at(static_cast<std::size_t>(row.unit));
    for (const auto& [engine, value] : row.by_engine) {
      json["results"].push_back({{"row", row.name}, {"engine", engine}, {"value", value}, {"unit", unit}});
    }
  }
  return json.dump(2) + '\n';
}

}  // namespace disk
