#include "pmtree/detail/system/file.hpp"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <utility>

#include "pmtree/detail/platform/cpu.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kReserveSpace = "reserve space for the file";

int open_flags(File::Mode mode) {
  // A pipe in a file's place must not hang us.
  return mode == File::Mode::read ? O_RDONLY | O_NONBLOCK | O_NOATIME : O_RDWR;
}

bool is_on(const File& file, std::uint64_t file_system) noexcept {
  struct statfs status = {};
  return fstatfs(file.descriptor(), &status) == 0 && std::cmp_equal(status.f_type, file_system);
}

bool maps_synchronously(int descriptor) noexcept {
  void* const page = mmap(nullptr, kPageBytes, PROT_READ, MAP_SHARED_VALIDATE | MAP_SYNC, descriptor, 0);
  if (page == MAP_FAILED) return false;
  munmap(page, kPageBytes);
  return true;
}

/// Sets the lock that the open file, rather than the process, holds on all of it.
bool set_lock(const File& file, short type) noexcept {
  struct flock whole = {};
  whole.l_type = type;
  return fcntl(file.descriptor(), F_OFD_SETLK, &whole) == 0;
}

/// Calls `visit` on the extents that overlap the range, in order, until it returns false. Returns false if the file
/// system does not list them.
template <class F>
bool for_each_extent(const File& file, ByteRange range, const F& visit) {
  constexpr std::uint32_t kExtents = 64;
  alignas(fiemap) std::array<std::byte, sizeof(fiemap) + kExtents * sizeof(fiemap_extent)> room = {};
  auto& map = *reinterpret_cast<fiemap*>(room.data());
  while (!range.empty()) {
    map.fm_start = range.begin;
    map.fm_length = range.size();
    map.fm_extent_count = kExtents;
    if (ioctl(file.descriptor(), FS_IOC_FIEMAP, &map) != 0) return false;
    for (const fiemap_extent& extent : std::span(&map.fm_extents[0], map.fm_mapped_extents)) {
      if (!visit(extent)) return true;
      range.begin = extent.fe_logical + extent.fe_length;
    }
    if (map.fm_mapped_extents == 0) break;
  }
  return true;
}

}  // namespace

FileSizeLimit::FileSizeLimit() noexcept {
  rlimit limit = {};
  bytes_ = getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

void FileSizeLimit::require_room(const fs::path& file, std::uint64_t end) const {
  if (end > bytes_) fail_system(EFBIG, file, "extend the file");
}

File::File(const Place& place, int flags, mode_t mode)
    : Inode(place.folder->descriptor(), place.name, flags, mode, place.path(), place.folder->probe()) {}

File::File(const Place& place, Mode mode) : File(place, open_flags(mode), 0) {}

File::File(const fs::path& path, Mode mode) : Inode(AT_FDCWD, path, open_flags(mode), 0, path, nullptr) {}

File File::create(const Place& place, const std::optional<Access>& access) {
  permit_at(place.folder->probe(), FileOp::create, place.path(), "create the file");
  place.remove();
  File file(place, O_RDWR | O_CREAT | O_EXCL, access ? 0600 : 0666);
  try {
    if (access) access->grant(file);
  } catch (...) {
    place.remove();
    throw;
  }
  return file;
}

File::~File() {
  // Closing is not enough while a child that is only just starting shares the descriptor.
  if (locked_ && descriptor() >= 0) set_lock(*this, F_UNLCK);
}

bool File::on_tmpfs() const noexcept { return is_on(*this, TMPFS_MAGIC); }

bool File::is_dax() const noexcept { return maps_synchronously(descriptor()); }

bool File::would_be_dax(const Folder& folder) {
  const Descriptor nameless(folder.descriptor(), ".", O_TMPFILE | O_RDWR, 0600);
  return nameless.get() >= 0 ? maps_synchronously(nameless.get()) : errno != EOPNOTSUPP;
}

void File::lock() {
  if (!set_lock(*this, F_WRLCK)) fail_to_lock(errno);
  locked_ = true;
}

void File::resize(std::uint64_t bytes) {
  FileSizeLimit().require_room(path(), bytes);
  if (ftruncate(descriptor(), static_cast<off_t>(bytes)) != 0) fail_system(errno, path(), "extend the file");
}

void File::allocate(std::uint64_t offset, std::uint64_t bytes) {
  permit(FileOp::allocate, kReserveSpace);
  FileSizeLimit().require_room(path(), offset + bytes);
  int error = EINTR;
  while (error == EINTR) error = posix_fallocate(descriptor(), static_cast<off_t>(offset), static_cast<off_t>(bytes));
  if (error != 0) fail_system(error, path(), kReserveSpace);
}

void File::own_all_blocks() {
  unshare_blocks();
  const struct stat own = status();
  if (own.st_blocks * 512 < own.st_size) fill_holes({0, static_cast<std::uint64_t>(own.st_size)});
}

// Extent by extent, since XFS wants free space for the whole of a range even if none of it is shared.
void File::unshare_blocks() {
  // Of the file systems that share blocks, only XFS overwrites in place once they are unshared.
  if (!is_on(*this, XFS_SUPER_MAGIC)) return;
  for_each_extent(*this, {0, size()}, [&](const fiemap_extent& extent) {
    while ((extent.fe_flags & FIEMAP_EXTENT_SHARED) != 0 &&
           fallocate(descriptor(), FALLOC_FL_UNSHARE_RANGE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(extent.fe_logical),
                     static_cast<off_t>(extent.fe_length)) != 0) {
      if (errno != EINTR) fail_system(errno, path(), "separate the file from a copy that shares its blocks");
    }
    return true;
  });
}

void File::fill_holes(ByteRange range) {
  while (!range.empty()) {
    const ByteRange hole = first_hole(range).value_or(range);
    if (hole.empty()) return;
    allocate(hole.begin, hole.size());
    range.begin = hole.end;
  }
}

// SEEK_HOLE would not do: it takes allocated blocks that were never written for holes, and may take holes for data.
std::optional<ByteRange> File::first_hole(ByteRange range) const noexcept {
  ByteRange hole = range;
  const bool known = for_each_extent(*this, range, [&](const fiemap_extent& extent) {
    if (extent.fe_logical > hole.begin) {
      hole.end = std::min<std::uint64_t>(hole.end, extent.fe_logical);
      return false;
    }
    hole.begin = std::min<std::uint64_t>(hole.end, extent.fe_logical + extent.fe_length);
    return true;
  });
  return known ? std::optional(hole) : std::nullopt;
}

void File::punch(ByteRange range) noexcept {
  if (probe() != nullptr && probe()->file_operation(FileOp::punch, path()) != 0) return;
  while (fallocate(descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(range.begin),
                   static_cast<off_t>(range.size())) != 0 &&
         errno == EINTR) {
  }
}

std::size_t File::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  std::size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count = pread(descriptor(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_system(errno, path(), "read the file");
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return done;
}

void File::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  iovec whole = {const_cast<std::byte*>(bytes.data()), bytes.size()};
  write(offset, {&whole, 1}, FileSizeLimit());
}

void File::write(std::uint64_t offset, std::span<iovec> parts, const FileSizeLimit& limit) {
  constexpr std::string_view kAction = "write the file";
  permit(FileOp::write, kAction);
  std::uint64_t end = offset;
  for (const iovec& part : parts) end += part.iov_len;
  limit.require_room(path(), end);
  while (offset < end) {
    const int taken = static_cast<int>(std::min<std::size_t>(parts.size(), IOV_MAX));
    const ssize_t count = pwritev(descriptor(), parts.data(), taken, static_cast<off_t>(offset));
    if (count < 0 && errno != EINTR) fail_system(errno, path(), kAction);
    auto done = static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    offset += done;
    for (; parts.size() > 1 && done >= parts.front().iov_len; parts = parts.subspan(1)) done -= parts.front().iov_len;
    parts.front() = {static_cast<std::byte*>(parts.front().iov_base) + done, parts.front().iov_len - done};
  }
}

void File::sync() {
  constexpr std::string_view kAction = "sync it";
  permit(FileOp::sync, kAction);
  if (fdatasync(descriptor()) != 0) fail_system(errno, path(), kAction);
}

void File::sync(std::span<const std::byte> mapped) {
  if (probe() != nullptr) probe()->syncing(mapped);
  sync();
  if (probe() != nullptr) probe()->synced(mapped);
}

void File::sync_for_reading() const {
  if (fdatasync(descriptor()) != 0 && errno != EROFS && errno != EINVAL) fail_system(errno, path(), "sync it");
}

void File::drop_cached_pages() const noexcept {
  if (probe() != nullptr) probe()->dropping_cache(path());
  posix_fadvise(descriptor(), 0, 0, POSIX_FADV_DONTNEED);
}

void File::rename(const Place& temporary, const Place& place) {
  fs::path new_path = place.path();
  place.folder->rename(temporary.name, *place.folder, place.name);
  renamed(std::move(new_path));
}

void File::publish(const Place& temporary, const Place& place) {
  rename(temporary, place);
  place.folder->sync();
}

}  // namespace pmtree::detail
