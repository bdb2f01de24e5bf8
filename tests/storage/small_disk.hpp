// File systems that only one child process sees.
#pragma once

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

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

/// Leaves a hole for each page of zeros.
inline void copy_sparsely(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::filesystem::create_directory(to);
  for (const auto& entry : std::filesystem::directory_iterator(from)) {
    std::ifstream in(entry.path());
    std::ofstream out(to / entry.path().filename());
    for (std::string page(4096, '\0'); in.read(page.data(), 4096);) {
      page.find_first_not_of('\0') != std::string::npos ? out.write(page.data(), 4096) : out.seekp(4096, std::ios::cur);
    }
    out.close();
    std::filesystem::resize_file(to / entry.path().filename(), entry.file_size());
  }
}

/// What the store's pools take from their disk.
inline std::uint64_t disk_bytes(const std::filesystem::path& dir, std::string_view prefix = "pool-") {
  std::uint64_t total = 0;
  for (const auto& entry : std::filesystem::directory_iterator(dir)) {
    struct stat status = {};
    if (entry.path().filename().string().starts_with(prefix) && stat(entry.path().c_str(), &status) == 0) {
      total += static_cast<std::uint64_t>(status.st_blocks) * 512;
    }
  }
  return total;
}

}  // namespace pmtree::testing
