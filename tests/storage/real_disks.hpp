// Disks on loop devices. Without the right to mount one, a test that needs it is skipped.
#pragma once

#include <fcntl.h>

#include <cstdlib>

#include "storage/small_disk.hpp"

namespace pmtree::testing {

inline bool run(const std::string& command) { return std::system(("PATH=$PATH:/usr/sbin; " + command).c_str()) == 0; }

/// Formats a sparse image with `mkfs`, and mounts it.
inline bool mount_image(const std::string& mkfs, const std::filesystem::path& image,
                        const std::filesystem::path& disk) {
  const std::string quoted = " '" + image.string() + "'";
  return run("{ truncate -s 320M" + quoted + " && " + mkfs + quoted + " && mount -o loop" + quoted + " '" +
             disk.string() + "'; } >/dev/null 2>&1");
}

/// Runs `work(disk)` on ext4, and then on XFS.
template <class F>
void on_real_disks(const F& work) {
  for (const char* const mkfs : {"mkfs.ext4 -b 4096 -m 0", "mkfs.xfs"}) {
    SCOPED_TRACE(mkfs);
    on_own_disk(
        [&](const std::filesystem::path& disk) { return mount_image(mkfs, disk.parent_path() / "image", disk); }, work);
  }
}

/// Takes every block but for `spare_bytes`, and writes next to none.
inline void reserve_whole_disk(const std::filesystem::path& file, off_t spare_bytes = 0) {
  const int descriptor = open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  off_t size = lseek(descriptor, 0, SEEK_END);
  for (off_t step = 64 << 20; step >= 4096; step /= 2) {
    while (fallocate(descriptor, 0, size, step) == 0) size += step;
  }
  if (spare_bytes != 0) {
    EXPECT_EQ(ftruncate(descriptor, size - spare_bytes), 0);
  }
  fsync(descriptor);
  close(descriptor);
}

}  // namespace pmtree::testing
