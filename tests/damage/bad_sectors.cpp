#include "damage/bad_sectors.hpp"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <system_error>

namespace pmtree::testing {
namespace {

struct Stretch {
  struct stat file;
  off_t begin;
  off_t end;
};
std::optional<Stretch> bad;

bool is_bad_file(int descriptor) {
  struct stat status = {};
  return bad && fstat(descriptor, &status) == 0 && status.st_dev == bad->file.st_dev &&
         status.st_ino == bad->file.st_ino;
}

}  // namespace

BadSectors::BadSectors(const std::filesystem::path& file, std::uint64_t offset, std::uint64_t bytes) {
  Stretch stretch = {{}, static_cast<off_t>(offset), static_cast<off_t>(offset + bytes)};
  if (stat(file.c_str(), &stretch.file) != 0) throw std::system_error(errno, std::generic_category(), file);
  bad = stretch;
}

BadSectors::~BadSectors() { bad.reset(); }

// Takes the place of the C library's, in this program.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t pread(int descriptor, void* buffer, size_t count, off_t offset) {
  if (is_bad_file(descriptor) && offset < bad->end) {
    if (offset >= bad->begin) {
      errno = EIO;
      return -1;
    }
    count = std::min(count, static_cast<size_t>(bad->begin - offset));
  }
  return syscall(SYS_pread64, descriptor, buffer, count, offset);
}

}  // namespace pmtree::testing
