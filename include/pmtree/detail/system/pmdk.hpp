// All use of libpmemobj.
//
// It formats each pool and allocates the one object that we carve up. It is never asked to open one: that takes ten
// milliseconds and megabytes of DRAM a pool, signals on a damaged file, and refuses a copy beside its original.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>

#include "pmtree/detail/system/file.hpp"

namespace pmtree::detail {

// libpmemobj keeps both ends of the file. Everything between lies in the pool's one object, and is ours.
inline constexpr std::uint64_t kArenaOffset = std::uint64_t{4} << 20;
inline constexpr std::uint64_t kTailBytes = std::uint64_t{256} << 10;

/// Turns a zeroed, allocated file into a pool whose one object spans the arena.
void format_pmdk_pool(const File& file, const std::stop_token& stop);

/// Whether the file starts as a pool of ours does.
[[nodiscard]] bool has_pmdk_signature(std::span<const std::byte> file) noexcept;

/// A checksum of the part of libpmemobj's metadata that it trusts blindly and never changes after formatting.
[[nodiscard]] std::uint64_t pmdk_checksum(std::span<const std::byte> file) noexcept;

/// Release 1.0 held its pools on DAX open through libpmemobj. If that never closed this one, it has left the device's
/// count of unsafe shutdowns as of the open.
[[nodiscard]] std::optional<std::uint64_t> shutdowns_at_pmdk_open(const File& file);

[[nodiscard]] bool platform_has_eadr() noexcept;

}  // namespace pmtree::detail
