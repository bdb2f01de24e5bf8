#pragma once

#include <filesystem>
#include <optional>

#include "pmtree/detail/system/environment.hpp"

namespace pmtree::detail {

/// Given a block device's folder in sysfs. None unless it lies on persistent memory: directly, as a partition, or
/// through the device mapper. Throws `io` if a module counts unsafe shutdowns and does not tell how many.
[[nodiscard]] std::optional<PmemDevice> read_pmem_device(const std::filesystem::path& block_device);

}  // namespace pmtree::detail
