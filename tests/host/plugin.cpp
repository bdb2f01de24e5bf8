// A plugin that holds its own copy of pmtree, and a store that stays open until it is unloaded.
#include <cstdint>

#include "pmtree/index.hpp"

extern "C" std::uint64_t count_visit(const char* dir) {
  static auto visits = pmtree::Index<std::uint64_t, std::uint64_t>::open(dir);
  visits.put(visits.size(), 0);
  return visits.size();
}
