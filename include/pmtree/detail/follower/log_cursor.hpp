#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "pmtree/detail/buffer/log_format.hpp"
#include "pmtree/detail/system/mapping.hpp"

namespace pmtree::detail {

/// Reads the write log of a writer in another process, which overwrites a record soon after it has been drained. So a
/// record is copied first and verified then.
class LogCursor {
 public:
  explicit LogCursor(Storage& storage) noexcept : storage_(storage) {}

  /// Opens the log that the root records now, unless that is open. Returns false if there is none.
  [[nodiscard]] bool open(bool sync_first = false);
  void close() noexcept;

  // It is open for these.
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return mapping_->bytes(); }
  [[nodiscard]] std::uint64_t salt() const noexcept { return salt_; }
  /// Has the kernel read on ahead, for a log that nobody appends to.
  void expect_whole_read() const noexcept;

  /// Copies the record with this number, which is complete, to the start of `room`. None if it is no longer there, or
  /// does not fit. It is quick if the record follows the last one read.
  [[nodiscard]] std::optional<Logged> read(Sequence sequence, std::span<std::byte> room) noexcept;
  /// The same, for a record whose place in `bytes` is known.
  [[nodiscard]] std::optional<Logged> read_at(std::size_t offset, Sequence sequence,
                                              std::span<std::byte> room) noexcept;

 private:
  [[nodiscard]] std::optional<LogRecord> header_at(std::size_t offset) const noexcept;
  [[nodiscard]] std::size_t search(Sequence sequence) const noexcept;

  Storage& storage_;
  std::optional<Mapping> mapping_;
  std::uint64_t id_ = 0;
  std::uint64_t salt_ = 0;
  std::size_t next_ = 0;
};

}  // namespace pmtree::detail
