// How a store that does not survive power loss finds out that the machine has restarted under it.
#pragma once

#include <cstdint>
#include <filesystem>

#include "pmtree/detail/storage/format.hpp"
#include "pmtree/detail/system/environment.hpp"

namespace pmtree::detail {

[[nodiscard]] std::uint64_t boot_hash(const Environment& environment);

/// Whether the store was open in such a mode, and the cache that held its writes is gone.
[[nodiscard]] bool lost_power(const Superblock& super, const Environment& environment);

/// Throws `corrupt` if `lost_power`.
void require_same_boot(const Superblock& super, const Environment& environment, const std::filesystem::path& store);

}  // namespace pmtree::detail
