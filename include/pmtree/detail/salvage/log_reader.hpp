#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "pmtree/detail/buffer/change.hpp"
#include "pmtree/detail/salvage/damaged_store.hpp"

namespace pmtree::detail {

/// The writes in the write log that the tree may lack, up to the first that is lost: the last for each key. They point
/// into `bytes`, which receives the file.
[[nodiscard]] std::vector<Change> read_pending_writes(DamagedStore& source, std::vector<std::byte>& bytes,
                                                      SalvageReport& report);

/// The value that a change points to, if it is whole.
[[nodiscard]] std::optional<std::string> read_pointed_value(DamagedStore& source, const Change& change);

}  // namespace pmtree::detail
