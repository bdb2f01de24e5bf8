#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "pmtree/detail/system/access.hpp"
#include "pmtree/detail/system/folder.hpp"

namespace pmtree::detail {

/// Offsets in a file.
struct ByteRange {
  std::uint64_t begin;
  std::uint64_t end;

  [[nodiscard]] bool empty() const noexcept { return begin >= end; }
  [[nodiscard]] std::uint64_t size() const noexcept { return end - begin; }
};

/// How far the process may write in any file, as of now. Passing that raises SIGXFSZ as well as an error, so it is
/// checked beforehand.
class FileSizeLimit {
 public:
  FileSizeLimit() noexcept;
  void require_room(const std::filesystem::path& file, std::uint64_t end) const;

 private:
  std::uint64_t bytes_;
};

class File : public Inode {
 public:
  enum class Mode : std::uint8_t { read, update };

  File(const Place& place, Mode mode);
  /// For a file that belongs to no open store.
  File(const std::filesystem::path& path, Mode mode);
  /// Replaces whatever has the name, and follows no link there. Without `access`, the umask decides.
  [[nodiscard]] static File create(const Place& place, const std::optional<Access>& access);
  File(File&&) noexcept = default;
  File& operator=(File&&) = delete;
  ~File();

  [[nodiscard]] std::uint64_t size() const { return static_cast<std::uint64_t>(status().st_size); }
  [[nodiscard]] bool on_tmpfs() const noexcept;
  [[nodiscard]] bool is_dax() const noexcept;
  /// Whether a new file there would be. It leaves none, and says yes if none can be made just now.
  [[nodiscard]] static bool would_be_dax(const Folder& folder);

  /// Takes the file for this object alone until it is destroyed, or throws `locked`. It is not an `flock`, which
  /// libpmemobj takes when it formats a pool.
  void lock();

  /// Sets the size, leaving holes.
  void resize(std::uint64_t bytes);
  /// Gives the range real blocks, so that no store into a mapping of it can find the device full.
  void allocate(std::uint64_t offset, std::uint64_t bytes);
  /// Does the same for a whole file that has been copied: a copy may have holes, or share blocks with its original.
  void own_all_blocks();
  /// Only the second half of that.
  void unshare_blocks();
  /// Allocates only where blocks are lacking, since XFS wants free space for the whole of a range that it is given.
  void fill_holes(ByteRange range);
  /// The first part of the range that has no blocks, which is empty if all has. None if the file system does not tell.
  [[nodiscard]] std::optional<ByteRange> first_hole(ByteRange range) const noexcept;
  /// Gives the range's blocks back, after which it reads as zeros. It may fail, wholly or in part.
  void punch(ByteRange range) noexcept;

  /// Returns the number of bytes read, which is short only at the end of the file.
  std::size_t read(std::uint64_t offset, std::span<std::byte> bytes) const;
  void write(std::uint64_t offset, std::span<const std::byte> bytes);
  /// Writes the parts one after another, and may change `parts` as it does.
  void write(std::uint64_t offset, std::span<iovec> parts, const FileSizeLimit& limit);
  void sync();
  /// As `sync`, for a file that is mapped there.
  void sync(std::span<const std::byte> mapped);
  /// Makes durable what another process has written. A file system that cannot be written has nothing to sync.
  void sync_for_reading() const;
  /// Makes later reads come from the device, except of pages that are dirty or mapped. After a failed sync the kernel
  /// keeps pages that the device never got, calls them clean, and lets every later sync succeed.
  void drop_cached_pages() const noexcept;
  /// Gives the file, which lies at `temporary`, another name in that folder.
  void rename(const Place& temporary, const Place& place);
  /// The same, durably.
  void publish(const Place& temporary, const Place& place);

 private:
  File(const Place& place, int flags, mode_t mode);

  bool locked_ = false;
};

}  // namespace pmtree::detail
