#pragma once

#include <algorithm>
#include <filesystem>
#include <list>
#include <string>
#include <vector>

#include "engine.hpp"
#include "results.hpp"
#include "scratch_dir.hpp"

namespace disk {

/// What the command line asks of every engine.
struct Settings {
  std::vector<std::string> phases;
  std::size_t records = 2'000'000;
  std::size_t value_bytes = 100;
  double seconds = 1;  ///< For each phase that runs for a time, not for a count.
  std::filesystem::path dir = ".";
};

/// One engine's turn: what it is to do, with which records, and where its figures go.
struct Trial {
  const Settings& settings;
  Keys keys;
  const Values& values;
  std::uint64_t data_bytes;
  const Engine& engine;
  Results& results;
  std::list<bench::ScratchDir>& kept_dirs;  ///< They are removed once every engine has had its turn.

  [[nodiscard]] bool wants(std::string_view phase) const {
    return std::ranges::find(settings.phases, phase) != settings.phases.end();
  }

  [[nodiscard]] bool wants_any(std::initializer_list<std::string_view> phases) const {
    return std::ranges::any_of(phases, [this](std::string_view phase) { return wants(phase); });
  }

  /// Some phases measure what only pmtree has or promises.
  [[nodiscard]] bool wants_of_pmtree(std::string_view phase) const { return engine.name == "pmtree" && wants(phase); }

  [[nodiscard]] std::unique_ptr<Store> open(const std::filesystem::path& dir, Access access = Access::warm) const {
    return engine.open(dir, {data_bytes, access});
  }

  void report(const std::string& row, double value, Unit unit) const { results.add(engine, row, value, unit); }

  void report_rate(const std::string& row, std::uint64_t count, double seconds) const {
    report(row, static_cast<double>(count) / seconds, Unit::per_second);
  }
};

}  // namespace disk
