#pragma once

#include <cstdint>

namespace pmtree::detail {

/// What a quick get of a word has found in a store that is only read. It is returned in two registers.
struct Glimpse {
  enum Outcome : std::uint64_t { missing, found, unsure };

  Outcome outcome;
  std::uint64_t value = 0;
};

}  // namespace pmtree::detail
