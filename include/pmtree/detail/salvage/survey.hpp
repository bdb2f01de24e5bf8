// Finds out which indexes a damaged store had, and which of its nodes are whose.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "pmtree/detail/salvage/damaged_store.hpp"
#include "pmtree/detail/storage/index_root.hpp"

namespace pmtree::detail {

struct FoundIndex {
  IndexInfo info;
  std::vector<Ref> nodes = {};  ///< Those that the chunk tables hold to be allocated, and that seem to be its own.
};

/// By name. An index that cannot be identified is reported as a problem of `source`, and is given a name
/// if its records can still be read.
[[nodiscard]] std::map<std::string, FoundIndex> survey(DamagedStore& source);

}  // namespace pmtree::detail
