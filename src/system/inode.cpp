#include "pmtree/detail/system/inode.hpp"

#include <fcntl.h>

#include <sys/statvfs.h>

#include <cerrno>
#include <string>
#include <utility>

#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {

Inode::Inode(int at, const std::filesystem::path& name, int flags, mode_t mode, std::filesystem::path path,
             Probe* probe)
    : path_(std::move(path)), probe_(probe), descriptor_(at, name.c_str(), flags, mode) {
  if (descriptor() < 0) fail_system(errno, path_, (flags & O_CREAT) != 0 ? "create the file" : "open it");
}

struct stat Inode::status() const {
  struct stat status = {};
  if (fstat(descriptor(), &status) != 0) fail_system(errno, path_, "examine it");
  return status;
}

std::uint64_t Inode::available_bytes() const noexcept {
  struct statvfs status = {};
  return fstatvfs(descriptor(), &status) == 0 ? status.f_bavail * status.f_frsize : UINT64_MAX;
}

void Inode::permit(FileOp operation, std::string_view action) const { permit_at(probe_, operation, path_, action); }

void Inode::fail_to_lock(int error, pid_t holder) const {
  if (error != EWOULDBLOCK && error != EACCES) fail_system(error, path_, "lock the store");
  fail(Errc::locked, path_, "the store is already open" + (holder != 0 ? " in process " + std::to_string(holder) : ""),
       "close it there first, or open it read_only; threads can share one open store");
}

void permit_at(Probe* probe, FileOp operation, const std::filesystem::path& path, std::string_view action) {
  if (const int error = probe != nullptr ? probe->file_operation(operation, path) : 0) fail_system(error, path, action);
}

}  // namespace pmtree::detail
