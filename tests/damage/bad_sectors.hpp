#pragma once

#include <cstdint>
#include <filesystem>

namespace pmtree::testing {

/// While one exists, reading these bytes of the file with pread(2) fails as it does on a bad sector: the call stops
/// short of them, or gives EIO.
class BadSectors {
 public:
  BadSectors(const std::filesystem::path& file, std::uint64_t offset, std::uint64_t bytes);
  BadSectors(const BadSectors&) = delete;
  BadSectors& operator=(const BadSectors&) = delete;
  ~BadSectors();
};

}  // namespace pmtree::testing
