// A folder's contents as a value, and a real folder that can be made to hold such a value quickly.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pmtree::testing {

/// A file's bytes. Copies share their pages until one of them writes.
class Content {
 public:
  static constexpr std::size_t kPageBytes = 4096;

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  void resize(std::size_t bytes);

  /// Readable to the end of the page.
  [[nodiscard]] const std::byte* at(std::size_t offset) const noexcept;
  /// The bytes lie within one page.
  void write(std::size_t offset, std::span<const std::byte> bytes);

  /// True only if the two agree from the start up to `end`. It compares no bytes.
  [[nodiscard]] bool shares_start(const Content& other, std::size_t end) const noexcept;

 private:
  using Page = std::array<std::byte, kPageBytes>;

  std::size_t size_ = 0;
  std::vector<std::shared_ptr<Page>> pages_;  // Null stands for zeros.
};

/// By relative path. A folder has no content.
using Files = std::map<std::string, std::optional<Content>>;

/// How much of a file's start cannot change while it has this name: libpmemobj's part of a pool, which `check()`
/// verifies by checksum. Skipping it halves every comparison.
[[nodiscard]] std::size_t constant_start(const std::string& name);

[[nodiscard]] std::string read_file(const std::filesystem::path& file);
void overwrite(const std::filesystem::path& file, std::uint64_t offset, std::string_view bytes);

/// A temporary folder, on tmpfs if there is room.
class Folder {
 public:
  struct Entry {
    std::uint64_t inode;
    bool is_folder;
    std::span<std::byte> bytes;  ///< The file itself, until the next `list`.
  };
  using Listing = std::map<std::string, Entry>;

  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  [[nodiscard]] Listing list();
  [[nodiscard]] Files read();
  /// Rewrites only the pages that differ.
  void restore(const Files& files);

 private:
  struct View;

  std::filesystem::path path_;
  std::map<std::uint64_t, std::unique_ptr<View>> views_;  // By inode. Mapping a file anew costs more than comparing it.
};

}  // namespace pmtree::testing
