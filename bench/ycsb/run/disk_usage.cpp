#include "run/disk_usage.hpp"

#include <sys/stat.h>

#include <cerrno>
#include <system_error>

namespace ycsb {

std::uint64_t disk_usage(const std::filesystem::path& dir) {
  constexpr std::uint64_t kStatBlockBytes = 512;  // The unit of st_blocks, whatever the file system's block size.
  std::uint64_t bytes = 0;
  for (const std::filesystem::path& path : std::filesystem::recursive_directory_iterator(dir)) {
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0) {
      if (errno == ENOENT) continue;  // An open store's own threads may remove a file.
      throw std::filesystem::filesystem_error("cannot measure", path, {errno, std::generic_category()});
    }
    if (S_ISREG(status.st_mode)) bytes += static_cast<std::uint64_t>(status.st_blocks) * kStatBlockBytes;
  }
  return bytes;
}

}  // namespace ycsb
