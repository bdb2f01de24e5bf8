#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "pmtree/detail/system/descriptor.hpp"
#include "pmtree/detail/system/environment.hpp"

namespace pmtree::detail {

/// An open file or folder. Each FileOp on it passes the probe, and a failure is an Error that names it.
class Inode {
 public:
  /// For messages only: by now it may lead elsewhere.
  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  [[nodiscard]] int descriptor() const noexcept { return descriptor_.get(); }
  [[nodiscard]] Probe* probe() const noexcept { return probe_; }
  [[nodiscard]] struct stat status() const;
  /// What is free on its device; the largest number if that is unknown.
  [[nodiscard]] std::uint64_t available_bytes() const noexcept;

  /// Asks the probe whether `operation` may go ahead, and throws if not.
  void permit(FileOp operation, std::string_view action) const;

 protected:
  /// Opens `name` within the folder `at`, as `openat` does; `path` is what to call it.
  Inode(int at, const std::filesystem::path& name, int flags, mode_t mode, std::filesystem::path path, Probe* probe);

  void renamed(std::filesystem::path path) noexcept { path_ = std::move(path); }
  /// For a lock that was not granted. `holder` is a process's id, if that is known.
  [[noreturn]] void fail_to_lock(int error, pid_t holder = 0) const;

 private:
  std::filesystem::path path_;
  Probe* probe_;
  Descriptor descriptor_;
};

/// As `Inode::permit`, for a name that is not open.
void permit_at(Probe* probe, FileOp operation, const std::filesystem::path& path, std::string_view action);

/// Whether the two are of one file.
[[nodiscard]] inline bool same_inode(const struct stat& one, const struct stat& other) noexcept {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

}  // namespace pmtree::detail
