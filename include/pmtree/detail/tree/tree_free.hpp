#pragma once

#include "pmtree/detail/storage/stepwise_free.hpp"

namespace pmtree::detail {

/// Frees all that hangs from the root of an ordered tree which nobody uses, and for which the SMO logs hold nothing. It
/// goes on from wherever a crash has left it, and throws `corrupt` on meeting damage.
void free_tree(StepwiseFree& steps, const IndexInfo& info);

}  // namespace pmtree::detail
