// Files and mappings. Each FileOp passes the probe, and a failure is an Error that names the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "pmtree/detail/storage/environment.hpp"

namespace pmtree::detail {

class File {
 public:
  enum class Mode : std::uint8_t { read, update, create, directory };

  /// `create` empties a file that exists.
  File(std::filesystem::path path, Mode mode, Probe* probe);
  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] std::uint64_t size() const;
  [[nodiscard]] bool on_tmpfs() const noexcept;
  [[nodiscard]] bool is_dax() const noexcept;

  /// Takes the file for this object alone until it is destroyed, or throws `locked`.
  void lock();

  /// Sets the size, leaving holes.
  void resize(std::uint64_t bytes);
  /// Gives the range real blocks, so that no store into a mapping of it can find the device full.
  void allocate(std::uint64_t offset, std::uint64_t bytes);
  /// Allocates the whole file if it has holes, as a sparse copy does.
  void fill_holes();

  /// Returns the number of bytes read, which is short only at the end of the file.
  std::size_t read(std::uint64_t offset, std::span<std::byte> bytes) const;
  void write(std::uint64_t offset, std::span<const std::byte> bytes);
  void sync();
  /// As `sync`, for a file that is mapped there.
  void sync(std::span<const std::byte> mapped);
  /// Renames, replacing `target`, and syncs the target's folder.
  void publish(const std::filesystem::path& target);

  /// Asks the probe whether `operation` may go ahead, and throws if not.
  void permit(FileOp operation, std::string_view action) const;

 private:
  std::filesystem::path path_;
  Probe* probe_;
  int descriptor_ = -1;
  bool directory_;
  bool locked_ = false;
};

/// Makes a folder's own name durable. Whoever made the folder may not have, or may have been killed first.
void sync_name_of(const std::filesystem::path& dir, Probe* probe);

/// Creates a folder and any missing parents, durably.
void make_directories(const std::filesystem::path& dir, Probe* probe);

/// Whether anything is there. Throws if that cannot be told.
[[nodiscard]] bool path_exists(const std::filesystem::path& path);

/// A whole file in memory, aligned for huge pages.
class Mapping {
 public:
  enum class Mode : std::uint8_t {
    shared,
    dax,  ///< Stores are durable once flushed from the cache.
  };

  Mapping(const File& file, std::uint64_t bytes, Mode mode);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

/// After a failed sync the kernel keeps pages that the device never got, and calls them clean. This makes the next open
/// read the device instead.
void drop_cached_pages(const File& file, const Mapping& mapping) noexcept;

}  // namespace pmtree::detail
