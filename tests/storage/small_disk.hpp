// File systems that only one child process sees.
#pragma once

#include <sched.h>
#include <sys/mount.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "storage/expectations.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {

/// Gives the calling process mounts of its own, which end with it.
inline bool unshare_mounts() {
  const std::string user = "0 " + std::to_string(geteuid()) + " 1";
  const std::string group = "0 " + std::to_string(getegid()) + " 1";
  if (unshare(CLONE_NEWNS) != 0) {
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << user;
    std::ofstream("/proc/self/gid_map") << group;
  }
  return mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

/// Runs `work(disk)` in a child, once `mount_on(disk)` has succeeded there. Otherwise the test is skipped.
template <class Mount, class F>
void on_own_disk(const Mount& mount_on, const F& work) {
  const Folder folder;
  const std::filesystem::path disk = folder.path() / "disk";
  std::filesystem::create_directory(disk);
  in_child([&] {
    unshare_mounts() && mount_on(disk) ? work(disk) : static_cast<void>(std::ofstream(folder.path() / "refused"));
  });
  if (std::filesystem::exists(folder.path() / "refused")) GTEST_SKIP() << "this process may not mount such a disk";
}

/// On a tmpfs of 20 MiB.
template <class F>
void on_small_disk(const F& work) {
  on_own_disk(
      [](const std::filesystem::path& disk) { return mount("tmpfs", disk.c_str(), "tmpfs", 0, "size=20m") == 0; },
      work);
}

inline void use_up_disk(const std::filesystem::path& file) {
  for (std::ofstream out(file, std::ios::app); out;) out << std::string(4096, 'x') << std::flush;
}

}  // namespace pmtree::testing
