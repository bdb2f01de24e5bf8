#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pmtree/detail/storage/atomic_update.hpp"

namespace pmtree::detail {

/// Copies the search nodes that lie in chunks which the heap is vacating, in key order from the path `from`, until it
/// has looked at `most_nodes`. Returns the path to go on from, if any. Nothing else may be changing the ART.
[[nodiscard]] std::optional<std::string> relocate_art(AtomicUpdate& update, Ref root_word, std::string_view from,
                                                      std::size_t most_nodes);

}  // namespace pmtree::detail
