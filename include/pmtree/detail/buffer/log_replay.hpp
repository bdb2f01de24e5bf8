#pragma once

#include "pmtree/detail/tree/forest.hpp"

namespace pmtree::detail {

/// Moves whatever a crash left in the write log into the trees, and removes the log. It runs at every open, in any
/// mode, before any tree is opened.
void replay_write_log(Forest& forest);

}  // namespace pmtree::detail
