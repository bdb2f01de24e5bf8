// From pmtree_options to Options.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "arguments.ipp"
#include "pmtree.h"
#include "pmtree/options.hpp"

namespace {

using pmtree::Durability;

static_assert(PMTREE_DURABILITY_AUTOMATIC == static_cast<int>(Durability::automatic));
static_assert(PMTREE_DURABILITY_PROCESS == static_cast<int>(Durability::process));

pmtree::Options options_of(const pmtree_options* maybe_given) {
  if (maybe_given == nullptr) return {};
  const pmtree_options given = read_options(maybe_given);
  if (given.durability > PMTREE_DURABILITY_PROCESS) refuse("`durability` is not a pmtree_durability");
  if (given.write_buffer > PMTREE_WRITE_BUFFER_OFF) refuse("`write_buffer` is not a pmtree_write_buffer");

  pmtree::Options options;
  options.durability = static_cast<Durability>(given.durability);
  options.emulate_pmem = given.emulate_pmem != 0;
  options.create_if_missing = given.must_exist == 0;
  options.max_bytes = given.max_bytes;
  options.read_only = given.read_only != 0;
  if (given.history_bytes != 0) options.history_bytes = given.history_bytes;
  if (given.write_buffer_bytes != 0) options.write_buffer_bytes = given.write_buffer_bytes;
  if (given.sync_interval_ms != 0) {
    options.sync_interval = std::chrono::milliseconds(std::min<std::uint64_t>(given.sync_interval_ms, INT64_MAX));
  }
  if (given.write_buffer != PMTREE_WRITE_BUFFER_AUTOMATIC) {
    options.write_buffer = given.write_buffer == PMTREE_WRITE_BUFFER_ON;
  }
  for (std::size_t node = 0; node < given.numa_dir_count; ++node) {
    options.numa_dirs.emplace_back(required(required(given.numa_dirs, "numa_dirs")[node], "numa_dirs[i]"));
  }
  return options;
}

}  // namespace

const char* pmtree_durability_name(pmtree_durability durability) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are string literals.
  return to_string(static_cast<Durability>(durability)).data();
}
