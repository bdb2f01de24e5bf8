#include "storage/file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "pmtree/detail/storage/failure.hpp"
#include "storage/format.hpp"
#include "storage/poison.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

void permit_at(Probe* probe, FileOp operation, const fs::path& path, std::string_view action) {
  if (const int error = probe != nullptr ? probe->file_operation(operation, path) : 0) fail_system(error, path, action);
}

int open_flags(File::Mode mode) {
  switch (mode) {
    case File::Mode::read:
      return O_RDONLY | O_NONBLOCK;  // A pipe in a file's place must not hang us.
    case File::Mode::update:
      return O_RDWR;
    case File::Mode::create:
      return O_RDWR | O_CREAT | O_TRUNC;
    case File::Mode::directory:
      break;
  }
  return O_RDONLY | O_DIRECTORY;
}

struct stat status_of(const File& file) {
  struct stat status = {};
  if (fstat(file.descriptor(), &status) != 0) fail_system(errno, file.path(), "examine the file");
  return status;
}

fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

/// Passing the limit raises SIGXFSZ as well as an error, so it is checked beforehand.
void require_size_allowed(const fs::path& path, std::uint64_t bytes) {
  rlimit limit = {};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) fail_system(EFBIG, path, "extend the file");
}

}  // namespace

File::File(fs::path path, Mode mode, Probe* probe)
    : path_(std::move(path)), probe_(probe), directory_(mode == Mode::directory) {
  const std::string_view action = mode == Mode::create ? "create the file" : "open it";
  if (mode == Mode::create) permit(FileOp::create, action);
  descriptor_ = open(path_.c_str(), open_flags(mode) | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_system(errno, path_, action);
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)),
      probe_(other.probe_),
      descriptor_(std::exchange(other.descriptor_, -1)),
      directory_(other.directory_),
      locked_(other.locked_) {}

File::~File() {
  if (descriptor_ < 0) return;
  if (locked_) flock(descriptor_, LOCK_UN);  // Closing is not enough while a forked child shares the descriptor.
  close(descriptor_);
}

std::uint64_t File::size() const { return static_cast<std::uint64_t>(status_of(*this).st_size); }

bool File::on_tmpfs() const noexcept {
  struct statfs status = {};
  return fstatfs(descriptor_, &status) == 0 && status.f_type == TMPFS_MAGIC;
}

bool File::is_dax() const noexcept {
  void* const page = mmap(nullptr, kPageBytes, PROT_READ | PROT_WRITE, MAP_SHARED_VALIDATE | MAP_SYNC, descriptor_, 0);
  if (page == MAP_FAILED) return false;
  munmap(page, kPageBytes);
  return true;
}

void File::lock() {
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) {
    locked_ = true;
  } else if (errno == EWOULDBLOCK) {
    fail(Errc::locked, path_, "the store is already open", "close it there first; threads can share one open store");
  } else {
    fail_system(errno, path_, "lock the store");
  }
}

void File::resize(std::uint64_t bytes) {
  require_size_allowed(path_, bytes);
  if (ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) fail_system(errno, path_, "extend the file");
}

void File::allocate(std::uint64_t offset, std::uint64_t bytes) {
  constexpr std::string_view kAction = "reserve space for the file";
  permit(FileOp::allocate, kAction);
  require_size_allowed(path_, offset + bytes);
  int error = EINTR;
  while (error == EINTR) error = posix_fallocate(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(bytes));
  if (error != 0) fail_system(error, path_, kAction);
}

void File::fill_holes() {
  const struct stat status = status_of(*this);
  if (status.st_blocks * 512 < status.st_size) allocate(0, static_cast<std::uint64_t>(status.st_size));
}

std::size_t File::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  std::size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count = pread(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_system(errno, path_, "read the file");
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return done;
}

void File::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  constexpr std::string_view kAction = "write the file";
  permit(FileOp::write, kAction);
  require_size_allowed(path_, offset + bytes.size());
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) fail_system(errno, path_, kAction);
    if (count > 0) done += static_cast<std::size_t>(count);
  }
}

void File::sync() {
  constexpr std::string_view kAction = "sync it";
  permit(directory_ ? FileOp::sync_directory : FileOp::sync, kAction);
  if ((directory_ ? fsync(descriptor_) : fdatasync(descriptor_)) != 0) fail_system(errno, path_, kAction);
}

void File::sync(std::span<const std::byte> mapped) {
  if (probe_ != nullptr) probe_->syncing(mapped);
  sync();
  if (probe_ != nullptr) probe_->synced(mapped);
}

void File::publish(const fs::path& target) {
  constexpr std::string_view kAction = "give it its name";
  fs::path renamed = target;
  permit_at(probe_, FileOp::rename, target, kAction);
  if (rename(path_.c_str(), target.c_str()) != 0) fail_system(errno, target, kAction);
  path_ = std::move(renamed);
  File(folder_of(target), Mode::directory, probe_).sync();
}

void File::permit(FileOp operation, std::string_view action) const { permit_at(probe_, operation, path_, action); }

void sync_name_of(const fs::path& dir, Probe* probe) {
  // A parent that is closed to us has no name in it that we made.
  if (const fs::path parent = dir / ".."; faccessat(AT_FDCWD, parent.c_str(), R_OK | W_OK, AT_EACCESS) == 0) {
    File(parent, File::Mode::directory, probe).sync();
  }
}

void make_directories(const fs::path& dir, Probe* probe) {
  constexpr std::string_view kAction = "create the folder";
  fs::path so_far;
  for (const fs::path& part : dir) {
    so_far /= part;
    if (path_exists(so_far)) continue;
    sync_name_of(folder_of(so_far), probe);
    permit_at(probe, FileOp::make_directory, so_far, kAction);
    if (mkdir(so_far.c_str(), 0777) != 0 && errno != EEXIST) fail_system(errno, so_far, kAction);
    File(folder_of(so_far), File::Mode::directory, probe).sync();
  }
}

bool path_exists(const fs::path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) == 0) return true;
  if (errno != ENOENT && errno != ENOTDIR) fail_system(errno, path, "examine it");
  return false;
}

Mapping::Mapping(const File& file, std::uint64_t bytes, Mode mode) {
  constexpr std::string_view kAction = "map the file";
  file.permit(FileOp::map, kAction);
  const std::size_t padded = round_up(bytes, kPageBytes) + kHugePageBytes;
  void* const reserved = mmap(nullptr, padded, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) fail_system(errno, file.path(), kAction);

  auto* const first = static_cast<std::byte*>(reserved);
  auto* const base = reinterpret_cast<std::byte*>(round_up(reinterpret_cast<std::uintptr_t>(first), kHugePageBytes));
  const int flags = mode == Mode::dax ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
  if (mmap(base, bytes, PROT_READ | PROT_WRITE, flags | MAP_FIXED, file.descriptor(), 0) == MAP_FAILED) {
    const int error = errno;
    munmap(reserved, padded);
    fail_system(error, file.path(), kAction);
  }
  std::byte* const end = base + round_up(bytes, kPageBytes);
  if (base != first) munmap(first, static_cast<std::size_t>(base - first));
  munmap(end, static_cast<std::size_t>(first + padded - end));
  bytes_ = {base, bytes};
}

void drop_cached_pages(const File& file, const Mapping& mapping) noexcept {
  madvise(mapping.bytes().data(), mapping.bytes().size(), MADV_DONTNEED);
  posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
}

Mapping::~Mapping() {
  unpoison(bytes_);
  munmap(bytes_.data(), bytes_.size());
}

}  // namespace pmtree::detail
