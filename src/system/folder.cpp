#include "pmtree/detail/system/folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>

#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY;
constexpr std::string_view kMakeFolder = "create the folder";

std::optional<struct stat> status_at(int folder, const fs::path& name, const fs::path& path) {
  struct stat status = {};
  if (fstatat(folder, name.c_str(), &status, 0) == 0) return status;
  if (errno != ENOENT && errno != ENOTDIR) fail_system(errno, path, "examine it");
  return std::nullopt;
}

/// A parent that is closed to us has no name in it that we made.
bool may_have_written(int folder, const fs::path& parent) noexcept {
  return faccessat(folder, parent.c_str(), R_OK | W_OK, AT_EACCESS) == 0;
}

}  // namespace

Folder::Folder(const fs::path& path, Probe* probe) : Inode(AT_FDCWD, path, kFolderFlags, 0, path, probe) {}

Folder::Folder(const Folder& parent, const std::string& name)
    : Inode(parent.descriptor(), name, kFolderFlags | O_NOFOLLOW, 0, parent.path() / name, parent.probe()) {}

Folder::~Folder() {
  // Closing is not enough while a child that is only just starting shares the descriptor.
  if (locked_ && descriptor() >= 0) flock(descriptor(), LOCK_UN);
}

void Folder::lock() {
  if (flock(descriptor(), LOCK_EX | LOCK_NB) != 0) fail_to_lock();
  locked_ = true;
}

std::optional<struct stat> Folder::status_of(const std::string& name) const {
  return status_at(descriptor(), name, path() / name);
}

// A directory stream would insist on closing a descriptor of its own, so the entries are read directly.
std::vector<std::string> Folder::names() const {
  const Folder from_start(*this, ".");
  std::vector<std::string> names;
  for (std::array<dirent64, 16> entries;;) {
    const ssize_t bytes = getdents64(from_start.descriptor(), entries.data(), sizeof entries);
    if (bytes < 0) fail_system(errno, path(), "list the folder");
    if (bytes == 0) return names;
    for (ssize_t at = 0; at < bytes;) {
      const auto* const entry = reinterpret_cast<const dirent64*>(reinterpret_cast<const char*>(entries.data()) + at);
      if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
      at += entry->d_reclen;
    }
  }
}

bool Folder::make_folder(const std::string& name) const {
  if (mkdirat(descriptor(), name.c_str(), 0777) == 0) return true;
  if (errno != EEXIST) fail_system(errno, path() / name, kMakeFolder);
  return false;
}

void Folder::rename(const std::string& name, const Folder& target, const std::string& new_name) const {
  constexpr std::string_view kAction = "give it its name";
  const fs::path new_path = target.path() / new_name;
  permit_at(probe(), FileOp::rename, new_path, kAction);
  if (renameat(descriptor(), name.c_str(), target.descriptor(), new_name.c_str()) != 0) {
    fail_system(errno, new_path, kAction);
  }
}

void Folder::remove(const std::string& name) const noexcept {
  if (unlinkat(descriptor(), name.c_str(), 0) != 0 && errno == EISDIR)
    unlinkat(descriptor(), name.c_str(), AT_REMOVEDIR);
}

void Folder::sync() const {
  constexpr std::string_view kAction = "sync it";
  permit(FileOp::sync_directory, kAction);
  if (fsync(descriptor()) != 0) fail_system(errno, path(), kAction);
}

void Folder::sync_name() const {
  if (may_have_written(descriptor(), "..")) Folder(*this, "..").sync();
}

void make_directories(const fs::path& dir, Probe* probe) {
  fs::path so_far;
  for (const fs::path& part : dir) {
    const fs::path parent = so_far.empty() ? "." : so_far;
    so_far /= part;
    if (path_exists(so_far)) continue;
    if (may_have_written(AT_FDCWD, parent / "..")) Folder(parent / "..", probe).sync();
    permit_at(probe, FileOp::make_directory, so_far, kMakeFolder);
    if (mkdir(so_far.c_str(), 0777) != 0 && errno != EEXIST) fail_system(errno, so_far, kMakeFolder);
    Folder(parent, probe).sync();
  }
}

bool path_exists(const fs::path& path) { return status_at(AT_FDCWD, path, path).has_value(); }

}  // namespace pmtree::detail
