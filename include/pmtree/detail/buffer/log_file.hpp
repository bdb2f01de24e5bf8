#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "pmtree/detail/storage/storage.hpp"
#include "pmtree/detail/system/mapping.hpp"

namespace pmtree::detail {

/// The write log's file, and the store's record of it. It exists only from the first buffered write to a clean close.
class LogFile {
 public:
  /// Creates an empty log and records it in the store's root.
  LogFile(Storage& storage, std::uint64_t bytes);
  /// Opens the log that the root records.
  explicit LogFile(Storage& storage);
  LogFile(const LogFile&) = delete;
  LogFile& operator=(const LogFile&) = delete;
  ~LogFile();

  [[nodiscard]] static bool is_recorded(const Storage& storage) noexcept;
  /// Brings the device and the cache to agree on the log that a crash left. The tree must never get ahead of the log,
  /// and after a kill in `process` it may be ahead already, so this comes before the store promises any durability.
  static void recover(Storage& storage);
  /// Removes a file that a crash left just before it was recorded, or just after it was discarded, and no other.
  static void remove_leftover(const Storage& storage);

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return file_.path(); }
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return mapping_.bytes(); }
  [[nodiscard]] std::uint64_t salt() const noexcept { return salt_; }

  /// A failure is the store's, which then takes no more writes.
  void sync();

  /// Durably notes that the writes up to this number need no replay.
  void record_drained(std::uint64_t sequence);
  /// Every write has been drained.
  void discard();

 private:
  LogFile(Storage& storage, File file, std::uint64_t id);

  Storage& storage_;
  File file_;
  Mapping mapping_;
  std::uint64_t salt_;
};

}  // namespace pmtree::detail
