#include "pmtree/detail/follower/log_cursor.hpp"

#include <sys/mman.h>

#include <cstring>

#include "pmtree/detail/buffer/log_file.hpp"
#include "pmtree/detail/storage/pool_set.hpp"

namespace pmtree::detail {

bool LogCursor::open(bool sync_first) {
  const std::uint64_t id = storage_.at<LogRoot>(kLogRoot).id.load();
  if (id == id_) return id != 0;
  close();
  if (id == 0) return false;
  const File file = LogFile::open_recorded(storage_, File::Mode::read);
  if (sync_first) file.sync_for_reading();
  mapping_.emplace(file, file.size(), Mapping::Mode::read);
  // Read-ahead could make a folio that reaches into the file's hole, which the writer must never store into.
  madvise(mapping_->bytes().data(), bytes().size(), MADV_RANDOM);
  id_ = id;
  salt_ = log_salt(storage_.id(), id);
  next_ = 0;
  return true;
}

void LogCursor::close() noexcept {
  mapping_.reset();
  id_ = 0;
}

void LogCursor::expect_whole_read() const noexcept { madvise(mapping_->bytes().data(), bytes().size(), MADV_NORMAL); }

/// None unless the record that it claims to start lies within the file.
std::optional<LogRecord> LogCursor::header_at(std::size_t offset) const noexcept {
  if (offset + sizeof(LogRecord) > bytes().size()) return std::nullopt;
  const auto header = racy_load<LogRecord>(&bytes()[offset]);
  return header.unpadded_bytes() <= bytes().size() - offset ? std::optional(header) : std::nullopt;
}

/// A segment holds consecutive numbers, so the record is in the one that starts nearest below it.
std::size_t LogCursor::search(Sequence sequence) const noexcept {
  std::size_t offset = 0;
  Sequence first = 0;
  for (std::size_t segment = 0; segment < kLogSegments; ++segment) {
    const std::size_t start = segment * log_segment_bytes(bytes().size());
    const std::optional<LogRecord> header = header_at(start);
    if (!header || header->sequence > sequence || header->sequence <= first) continue;
    first = header->sequence;
    offset = start;
  }
  for (; first < sequence; ++first) {
    const std::optional<LogRecord> header = header_at(offset);
    if (!header || header->sequence != first) break;
    offset += round_up(header->unpadded_bytes(), 8);
  }
  return offset;
}

std::optional<Logged> LogCursor::read_at(std::size_t offset, Sequence sequence, std::span<std::byte> room) noexcept {
  const std::optional<LogRecord> header = header_at(offset);
  if (!header || header->sequence != sequence || round_up(header->unpadded_bytes(), 8) > room.size())
    return std::nullopt;
  racy_copy(room.data(), &bytes()[offset], header->unpadded_bytes());
  std::memcpy(room.data(), &*header, sizeof(LogRecord));  // The lengths that were checked.
  next_ = offset + round_up(header->unpadded_bytes(), 8);
  return verified_write(*reinterpret_cast<const LogRecord*>(room.data()), salt_);
}

std::optional<Logged> LogCursor::read(Sequence sequence, std::span<std::byte> room) noexcept {
  const std::optional<Logged> write = read_at(next_, sequence, room);
  return write ? write : read_at(search(sequence), sequence, room);
}

}  // namespace pmtree::detail
