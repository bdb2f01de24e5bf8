#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <span>

#include "pmtree/detail/buffer/log_format.hpp"
#include "pmtree/detail/storage/storage.hpp"
#include "pmtree/detail/system/mapping.hpp"

namespace pmtree::detail {

class AtomicUpdate;

/// The write log's file, and the store's record of it. It exists from the first buffered write at the latest, until
/// all are drained by a close, or by the next run.
class LogFile {
 public:
  /// Creates a log whose first write will follow number `drained`, and records it in the store's root. In a new store,
  /// whose first pool has its name, this also finishes the creation.
  LogFile(Storage& storage, std::uint64_t bytes, std::uint64_t drained);
  /// Opens the log that the root records. Nothing is stored through its mapping.
  explicit LogFile(Storage& storage);
  LogFile(const LogFile&) = delete;
  LogFile& operator=(const LogFile&) = delete;
  ~LogFile();

  /// Has a new store's root say that there is no log. A page's first sync also changes the file system's own records,
  /// and creation's sync does that anyway.
  static void prepare_root(Storage& storage) noexcept;
  [[nodiscard]] static bool is_recorded(const Storage& storage) noexcept;
  /// Throws `corrupt` if the file is missing, or not of the recorded size.
  [[nodiscard]] static File open_recorded(const Storage& storage, File::Mode mode);
  /// Brings the device and the cache to agree on the log that a crash left. After a kill in `process` the trees may
  /// hold part of a batch that only the cached log has whole, so this comes before the store promises any durability.
  static void recover(Storage& storage);
  /// Removes a file that a crash left just before it was recorded, or just after it was discarded, and no other.
  static void remove_leftover(const Storage& storage);

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return file_.path(); }
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return mapping_.bytes(); }
  [[nodiscard]] std::uint64_t salt() const noexcept { return salt_; }

  [[nodiscard]] LogRoot& root() const noexcept { return storage_.at<LogRoot>(kLogRoot); }

  /// On a disk the file starts as a hole. This gives it blocks at least up to `end`, or throws `no_space`.
  void allocate_to(std::uint64_t end) {
    if (end > allocated_) grow(end);
  }

  /// Takes back some of the blocks beyond `end`, and returns false if it has none to spare.
  [[nodiscard]] bool shrink_towards(std::uint64_t end) noexcept;

  /// A failure is the store's, which then takes no more writes.
  void sync();
  /// Durably turns one of its puts into an erase.
  void revoke(const LogRecord& record);

  /// Durably sets one word of the root.
  void record(LogRoot::Field LogRoot::* word, std::uint64_t value);
  /// Records that the writes up to `last` are drained and that none will follow, which spares `discard` its fence.
  void record_all_drained(Sequence last);
  /// The same as the last steps of an atomic update that drains them, which spares the other its fence too.
  void record_all_drained(AtomicUpdate& update, Sequence last);
  /// Every write has been drained. The file loses its name now, and its space with this object.
  void discard();

 private:
  struct Setting {
    LogRoot::Field LogRoot::* word;
    std::uint64_t value;
  };

  LogFile(Storage& storage, File file, std::uint64_t id);
  [[nodiscard]] std::uint64_t size_for(std::uint64_t end) const noexcept;
  void grow(std::uint64_t end);
  /// Stores `before` in order, and then `id`. They share a line, so one fence serves all, and a crash keeps a prefix.
  void record_id(std::uint64_t id, std::initializer_list<Setting> before);

  Storage& storage_;
  File file_;
  Mapping mapping_;
  std::uint64_t salt_;
  std::uint64_t allocated_ = 0;
  bool is_discarded_ = false;
};

}  // namespace pmtree::detail
