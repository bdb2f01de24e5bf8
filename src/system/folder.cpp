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

// An `flock` has no owner that others could ask for, but a lock on a range tells anyone its start and its length. So
// the holder also locks as many bytes from 0 as its process's id, and one byte from here on for what it shows.
constexpr off_t kShownFrom = off_t{1} << 32;

/// The range is that of a conflicting lock afterwards, if the command asks for one.
bool lock_range(const Folder& folder, int command, struct flock& range) noexcept {
  return fcntl(folder.descriptor(), command, &range) == 0;
}

struct flock range_of(short type, off_t start, off_t length) noexcept {
  struct flock range = {};
  range.l_type = type;
  range.l_start = start;
  range.l_len = length;
  return range;
}

/// The length of the lock that another holds on that byte, or 0.
off_t locked_length(const Folder& folder, off_t at) {
  struct flock range = range_of(F_WRLCK, at, 1);
  if (!lock_range(folder, F_OFD_GETLK, range)) fail_system(errno, folder.path(), "ask who holds the store");
  return range.l_type != F_UNLCK ? range.l_len : 0;
}

void hold_range(const Folder& folder, off_t start, off_t length) {
  struct flock range = range_of(F_RDLCK, start, length);
  if (!lock_range(folder, F_OFD_SETLK, range)) fail_system(errno, folder.path(), "lock the store");
}

}  // namespace

Folder::Folder(const fs::path& path, Probe* probe) : Inode(AT_FDCWD, path, kFolderFlags, 0, path, probe) {}

Folder::Folder(const Folder& parent, const std::string& name)
    : Inode(parent.descriptor(), name, kFolderFlags | O_NOFOLLOW, 0, parent.path() / name, parent.probe()) {}

Folder::~Folder() {
  // Closing is not enough while a child that is only just starting shares the descriptor.
  if (!locked_ || descriptor() < 0) return;
  struct flock all = range_of(F_UNLCK, 0, 0);
  lock_range(*this, F_OFD_SETLK, all);
  flock(descriptor(), LOCK_UN);
}

void Folder::lock() {
  if (flock(descriptor(), LOCK_EX | LOCK_NB) != 0) {
    const int error = errno;
    fail_to_lock(error, static_cast<pid_t>(locked_length(*this, 0)));
  }
  locked_ = true;
  hold_range(*this, 0, getpid());
}

void Folder::show(std::uint64_t number) const { hold_range(*this, kShownFrom + static_cast<off_t>(number), 1); }

bool Folder::is_shown(std::uint64_t number) const {
  return locked_length(*this, kShownFrom + static_cast<off_t>(number)) != 0;
}

void Folder::require_no_earlier_release() const {
  // This release's writer, too, holds it for an instant before it shows its id.
  constexpr int kTries = 20;
  for (int tried = 0; tried < kTries; ++tried, usleep(5000)) {
    if (locked_length(*this, 0) != 0) return;
    if (flock(descriptor(), LOCK_SH | LOCK_NB) == 0) return static_cast<void>(flock(descriptor(), LOCK_UN));
  }
  fail(Errc::locked, path(), "release 1.0 has the store open, and tells readers nothing",
       "close it there first, or upgrade that program");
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
