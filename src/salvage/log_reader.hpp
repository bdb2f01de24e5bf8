#pragma once

#include <cstddef>
#include <vector>

#include "buffer/change.hpp"
#include "salvage/wreck.hpp"

namespace pmtree::detail {

/// The writes in the write log that the tree may lack, oldest first, up to the first that is lost. They point into
/// `bytes`, which receives the file.
[[nodiscard]] std::vector<Change> read_pending_writes(Wreck& wreck, std::vector<std::byte>& bytes,
                                                      SalvageReport& report);

}  // namespace pmtree::detail
