#pragma once

#include <cstddef>
#include <vector>

#include "pmtree/detail/buffer/change.hpp"
#include "pmtree/detail/salvage/damaged_store.hpp"

namespace pmtree::detail {

/// The writes in the write log that the tree may lack, oldest first, up to the first that is lost. They point into
/// `bytes`, which receives the file.
[[nodiscard]] std::vector<Change> read_pending_writes(DamagedStore& source, std::vector<std::byte>& bytes,
                                                      SalvageReport& report);

}  // namespace pmtree::detail
