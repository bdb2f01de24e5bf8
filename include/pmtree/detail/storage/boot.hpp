// How a store that was not closed finds out that a restart of the machine may have taken writes from it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "pmtree/detail/storage/format.hpp"
#include "pmtree/detail/system/environment.hpp"

namespace pmtree::detail {

[[nodiscard]] std::uint64_t boot_hash(const Environment& environment);
/// None if the kernel's boot id is hidden from this process.
[[nodiscard]] std::optional<std::uint64_t> try_boot_hash(const Environment& environment);

/// For the superblock: which devices these are in the upper half, and their unsafe shutdowns in the lower. 0 for none.
[[nodiscard]] std::uint64_t shutdowns_of(std::span<const PmemDevice> devices);
[[nodiscard]] constexpr bool are_same_devices(std::uint64_t shutdowns, std::uint64_t other) noexcept {
  return shutdowns >> 32 == other >> 32;
}

enum class Loss : std::uint8_t {
  none,
  failed_sync,      ///< In a mode whose writes the cache held.
  reboot,           ///< Likewise.
  unsafe_shutdown,  ///< The persistent memory has lost power without saving the writes that it had accepted.
  unknown,          ///< It may have, since the store has been moved from it and the machine has restarted.
};

/// `shutdowns` are those of the devices that the store lies on now.
[[nodiscard]] Loss loss_of(const Superblock& super, std::uint64_t shutdowns, const Environment& environment);
/// Format 1 keeps no `shutdowns`, and so each of its pools must be asked too.
[[nodiscard]] Loss loss_of(const Superblock& super, const File& pool, const Topology& topology);

/// Throws `corrupt` unless it is `none`.
void require_no_loss(Loss loss, const Superblock& super, const std::filesystem::path& store);

}  // namespace pmtree::detail
