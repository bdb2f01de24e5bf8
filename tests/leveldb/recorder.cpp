#include "recorder.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <mutex>
#include <optional>
#include <utility>

namespace pmtree::testing {
namespace {

struct Recording {
  Disk disk;
  std::vector<Step> steps;
};

std::mutex mutex;
std::optional<Recording> recording;

/// Calls `effect` with the disk, after the step has been noted. Threads take turns.
void note_sync(const char* call, const std::function<void(Disk&)>& effect) {
  const std::lock_guard guard(mutex);
  if (!recording) return;
  recording->disk.observe();
  recording->steps.push_back({call, recording->disk});
  effect(recording->disk);
}

int sync_descriptor(const char* call, int descriptor) {
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) return -1;
  note_sync(call, [&](Disk& disk) { disk.sync(status.st_ino); });
  return 0;
}

void sync_mapping(Disk& disk, std::uintptr_t address, std::size_t bytes) {
  std::ifstream maps("/proc/self/maps");
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  std::size_t offset = 0;
  std::uint64_t inode = 0;
  char dash = 0;
  for (std::string skipped;
       maps >> std::hex >> begin >> dash >> end >> skipped >> offset >> skipped >> std::dec >> inode;
       std::getline(maps, skipped)) {
    const std::uintptr_t first = std::max(begin, address);
    const std::uintptr_t last = std::min(end, address + bytes);
    if (first < last) disk.sync(inode, offset + (first - begin), offset + (last - begin));
  }
}

int change_names(const char* call, const char* name, bool renames, const std::function<long()>& system_call) {
  const std::lock_guard guard(mutex);
  if (!recording) return static_cast<int>(system_call());
  recording->disk.observe();
  if (system_call() != 0) return -1;
  recording->steps.push_back({std::string(call) + ' ' + name, recording->disk});
  recording->disk.observe(renames);
  return 0;
}

}  // namespace

std::vector<Step> record(Disk start, const std::function<void()>& command) {
  start.restore();
  const auto exchange = [](std::optional<Recording> next) {
    const std::lock_guard guard(mutex);
    return std::exchange(recording, std::move(next));
  };
  exchange(Recording{std::move(start), {}});
  try {
    command();
    note_sync("the return", [](Disk&) {});
  } catch (...) {
    exchange({});
    throw;
  }
  return exchange({})->steps;
}

}  // namespace pmtree::testing

using pmtree::testing::change_names;
using pmtree::testing::Disk;
using pmtree::testing::note_sync;
using pmtree::testing::sync_descriptor;
using pmtree::testing::sync_mapping;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int fsync(int descriptor) { return sync_descriptor("fsync", descriptor); }
int fdatasync(int descriptor) { return sync_descriptor("fdatasync", descriptor); }

int syncfs(int /*descriptor*/) noexcept {
  note_sync("syncfs", [](Disk& disk) { disk.sync_all(); });
  return 0;
}

int msync(void* address, std::size_t bytes, int flags) {
  if ((flags & MS_SYNC) == 0) return 0;
  note_sync("msync", [&](Disk& disk) { sync_mapping(disk, reinterpret_cast<std::uintptr_t>(address), bytes); });
  return 0;
}

/// On tmpfs a store would fill its files, which takes far longer than the rest of a test.
int fstatfs(int /*descriptor*/, struct statfs* status) noexcept {
  *status = {};
  status->f_type = EXT4_SUPER_MAGIC;
  return 0;
}

/// A store sizes its write log by the free space, and recovery reads all of the log.
int fstatvfs(int /*descriptor*/, struct statvfs* status) noexcept {
  *status = {};
  status->f_frsize = 4096;
  status->f_bavail = 4096;
  return 0;
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) noexcept {
  return change_names("rename", from, true,
                      [&] { return syscall(SYS_renameat2, from_folder, from, to_folder, to, flags); });
}

int renameat(int from_folder, const char* from, int to_folder, const char* to) noexcept {
  return renameat2(from_folder, from, to_folder, to, 0);
}

int rename(const char* from, const char* to) noexcept { return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0); }

int unlinkat(int folder, const char* name, int flags) noexcept {
  return change_names("remove", name, false, [&] { return syscall(SYS_unlinkat, folder, name, flags); });
}

int unlink(const char* name) noexcept { return unlinkat(AT_FDCWD, name, 0); }
int rmdir(const char* name) noexcept { return unlinkat(AT_FDCWD, name, AT_REMOVEDIR); }

int remove(const char* name) noexcept {
  if (unlink(name) == 0) return 0;
  return errno == EISDIR ? rmdir(name) : -1;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
