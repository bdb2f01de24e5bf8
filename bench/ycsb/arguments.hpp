#pragma once

#include <optional>
#include <pmtree/options.hpp>
#include <string>
#include <vector>

#include "plan/request.hpp"

namespace ycsb {

/// The command line. An empty string or list is a flag that was not given.
struct Arguments {
  std::vector<std::string> workloads;
  std::vector<std::string> files;
  std::vector<std::string> assignments;
  std::vector<std::string> engines;
  KeyType keys = KeyType::string;
  std::size_t threads = 0;
  pmtree::Durability durability = pmtree::Durability::automatic;
  std::optional<bool> write_buffer;
  std::string dir;
  std::string json;
  std::string trace_out;
  std::string trace_in;
  std::size_t repeats = 1;
  std::size_t sample_every = 0;
};

/// Returns nothing after it has printed the help.
std::optional<Arguments> parse_arguments(int argc, const char* const* argv);

}  // namespace ycsb
