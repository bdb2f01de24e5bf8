#pragma once

#include <cstdint>
#include <filesystem>

namespace disk {

/// Drops the files under `dir`, which nobody may have mapped, from the page cache.
/// False if more than a hundredth of their bytes stayed, as all do on tmpfs.
[[nodiscard]] bool evict(const std::filesystem::path& dir);

/// In bytes a second.
struct PlainFileSpeeds {
  double read;
  double copy;  ///< With a sync of the copy.
};

/// Writes a file of at least `bytes` in `dir`, and times passes over it. It is evicted before each.
[[nodiscard]] PlainFileSpeeds plain_file_speeds(const std::filesystem::path& dir, std::uint64_t bytes);

}  // namespace disk
