// Small stores in every mode, for tests that open many.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "pmtree/detail/system/environment.hpp"
#include "pmtree/options.hpp"
#include "pmtree/report.hpp"
#include "support/errors.hpp"

namespace pmtree::testing {

struct Mode {
  std::string name;
  Options options;

  friend std::ostream& operator<<(std::ostream& out, const Mode& mode) { return out << mode.name; }
};

/// It drains, and its log wraps, many times in each test.
inline constexpr std::uint64_t kSmallBuffer = 64 << 10;

/// One for each path that a write can take. `eadr` takes that of `process`.
inline std::vector<Mode> every_mode() {
  return {
      {"process", {.durability = Durability::process}},
      {"adr", {.durability = Durability::adr, .emulate_pmem = true}},
      {"sync", {.durability = Durability::sync, .write_buffer = false}},
      {"sync_buffered", {.durability = Durability::sync, .write_buffer_bytes = kSmallBuffer}},
      {"deferred", {.durability = Durability::deferred, .write_buffer_bytes = kSmallBuffer}},
      {"adr_buffered",
       {.durability = Durability::adr, .emulate_pmem = true, .write_buffer = true, .write_buffer_bytes = kSmallBuffer}},
  };
}

/// Writes go straight to the tree, wherever the temporary folder lies.
inline Options unbuffered() { return {.durability = Durability::process}; }

inline detail::Environment small_pools(detail::Probe* probe = nullptr) {
  return {.probe = probe,
          .huge_pages = false,
          .sync_ahead_bytes = 16 << 10,
          .buffer_range_entries = 32,
          .replay_part_changes = 2,
          .first_pool_bytes = std::uint64_t{8} << 20,
          .sorts_before_caching = 2,
          .writes_before_backlog = 3,
          .history_before_backlog = 0,
          .backlog_round_bytes = 1024};
}

/// With no background threads, one of which would build a second pool that most tests never need.
inline detail::Environment single_threaded(detail::Probe* probe = nullptr) {
  detail::Environment environment = small_pools(probe);
  environment.background = false;
  return environment;
}

/// Nothing replays the SMO logs until one is full.
inline detail::Environment lagging(detail::Probe* probe = nullptr) {
  detail::Environment environment = single_threaded(probe);
  environment.help_updater = false;
  return environment;
}

template <class Store>
void expect_sound(Store&& index) {
  const CheckReport report = index.check();
  EXPECT_EQ(report.problems, std::vector<std::string>());
  EXPECT_EQ(report.leaked_bytes, 0U);
}

/// A number padded with zeros, so that such keys sort as their numbers do.
inline std::string padded(std::uint64_t number, std::size_t digits = 8) {
  const std::string plain = std::to_string(number);
  return std::string(digits - plain.size(), '0') + plain;
}

}  // namespace pmtree::testing
