#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <pmtree/options.hpp>
#include <string>
#include <vector>

#include "measuring.hpp"

namespace transactions {

using bench::Draws;
using bench::require;
using bench::seconds_of;

struct Settings {
  std::filesystem::path dir = ".";
  pmtree::Durability durability = pmtree::Durability::adr;
  std::uint64_t records = 1'000'000;
  double seconds = 1;
  std::vector<unsigned> threads = {1};
  std::vector<std::uint64_t> hot = {};  ///< Numbers of accounts that transfers keep to, after a run over all.
  bool copies = true;                   ///< Off: snapshots fare as with indexes that are too large to copy.

  [[nodiscard]] pmtree::Options options() const { return {.durability = durability, .emulate_pmem = true}; }
};

struct Report {
  std::map<std::string, double> figures;
  std::map<std::string, std::string> builds;
  std::vector<std::string> warnings;
};

void race_transfers(const Settings& settings, Report& report);
void measure_snapshots(const Settings& settings, Report& report);

}  // namespace transactions
