#pragma once

#include <cstdint>
#include <filesystem>

namespace ycsb {

/// The bytes that the file system has allocated to the files under `dir`. Holes do not count; space that is reserved
/// and unwritten does, even past a file's end.
std::uint64_t disk_usage(const std::filesystem::path& dir);

}  // namespace ycsb
