#pragma once

#include "pmtree/detail/storage/stepwise_free.hpp"

namespace pmtree::detail {

/// Frees every ART node under the word at `root_word`, and clears it. Throws `corrupt` on meeting a damaged one.
void free_art(StepwiseFree& steps, Ref root_word);

}  // namespace pmtree::detail
