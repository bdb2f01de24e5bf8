#pragma once

#include <cstdint>
#include <filesystem>

namespace disk {

/// Drops the files under `dir`, which nobody may have mapped, from the page cache.
/// False if more than a hundredth of their bytes stayed, as all do on tmpfs.
[[nodiscard]] bool evict(const std::filesystem::path& dir);

/// Writes a file of at least `bytes` in `dir`, evicts it, and reads it in order. Returns the bytes read in a second.
double sequential_read_speed(const std::filesystem::path& dir, std::uint64_t bytes);

}  // namespace disk
