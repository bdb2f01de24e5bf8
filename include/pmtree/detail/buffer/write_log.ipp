#include "pmtree/detail/buffer/write_log.hpp"

#include <algorithm>
#include <bit>

namespace pmtree::detail {

// Where every write waits for a sync, one partition lets the sync write one page rather than one for each writer.
WriteLog::WriteLog(Storage& storage, std::uint64_t bytes)
    : persistence_(storage.persistence()),
      file_(storage, bytes),
      segment_bytes_(log_segment_bytes(bytes)),
      partition_count_(persistence_.mode() == Durability::sync ? 1 : kPartitions) {}

bool WriteLog::accepts(std::uint64_t log_bytes, std::span<const Change> changes) noexcept {
  std::size_t total = 0;
  for (const Change& change : changes) {
    if (LogRecord::bytes_for(change) > log_segment_bytes(log_bytes) / kLeastRecordsInSegment) return false;
    total += LogRecord::bytes_for(change);
  }
  return total <= log_bytes / 4;
}

std::size_t WriteLog::segments_needed(const Partition& partition, std::span<const Change> changes) const noexcept {
  std::size_t segments = 0;
  std::size_t room = partition.room.size();
  for (const Change& change : changes) {
    const std::size_t bytes = LogRecord::bytes_for(change);
    if (bytes > room) {
      ++segments;
      room = segment_bytes_;
    }
    room -= bytes;
  }
  return segments;
}

bool WriteLog::reserve_segments(std::size_t count) {
  const std::lock_guard guard(segments_mutex_);
  if (used_segments_ + count > kLogSegments) return false;
  used_segments_ += count;
  return true;
}

void WriteLog::open_segment(Partition& partition) noexcept {
  const std::lock_guard guard(segments_mutex_);
  if (partition.segment) segments_[*partition.segment] = partition.last;
  const auto index = static_cast<std::size_t>(std::find(segments_.begin(), segments_.end(), kFree) - segments_.begin());
  PMTREE_ASSERT(index < kLogSegments, "a segment of the write log is reserved before it is opened");
  segments_[index] = kOpen;
  partition.segment = index;
  partition.room = file_.bytes().subspan(index * segment_bytes_, segment_bytes_);
}

void WriteLog::write_record(Partition& partition, const Change& change, Sequence sequence,
                            bool batch_goes_on) noexcept {
  const std::size_t bytes = LogRecord::bytes_for(change);
  if (bytes > partition.room.size()) open_segment(partition);
  PMTREE_ASSERT(bytes <= partition.room.size(), "a record fits in a segment of the write log");
  const Sequence durable = persistence_.syncs_files() ? commits_.durable() : completed();
  auto& record = *reinterpret_cast<LogRecord*>(partition.room.data());
  prefetch(partition.room.data() + 8 * kLineBytes);
  record.sequence = sequence;
  record.value_bytes = static_cast<std::uint32_t>(change.value.size());
  record.key_bytes = static_cast<std::uint16_t>(change.key.size());
  record.flags = (change.erase ? LogRecord::kErase : 0) | (batch_goes_on ? LogRecord::kBatchGoesOn : 0) |
                 (change.owner != 0 ? LogRecord::kHasOwner : 0);
  record.lead = static_cast<std::uint8_t>(std::bit_width(sequence - durable - 1));
  if (change.owner != 0) *reinterpret_cast<Owner*>(&record + 1) = change.owner;
  append_bytes(append_bytes(reinterpret_cast<char*>(&record + 1) + record.owner_bytes(), change.key), change.value);
  record.checksum = record.expected_checksum(file_.salt());
  if (!persistence_.syncs_files()) persistence_.flush(Site::log_record, &record, bytes);
  partition.room = partition.room.subspan(bytes);
  partition.last = sequence;
}

Sequence WriteLog::append(std::span<const Change> changes) {
  Partition& partition = partitions_[thread_number() % partition_count_];
  std::unique_lock lock(partition.mutex);
  if (const std::size_t needed = segments_needed(partition, changes); needed != 0 && !reserve_segments(needed))
    return 0;

  // Later writers wait for this one from here on, so nothing below may fail or block.
  const Sequence before = taken_.fetch_add(changes.size());
  const Sequence last = before + changes.size();
  Sequence sequence = before;
  for (const Change& change : changes) {
    ++sequence;
    write_record(partition, change, sequence, sequence != last);
  }
  if (!persistence_.syncs_files()) persistence_.fence(Site::log_record);
  persistence_.reached(Moment::prepared);
  for (Backoff backoff; completed() != before;) backoff.wait();
  completed_.store(last, std::memory_order_release);
  return last;
}

void WriteLog::make_durable(Sequence sequence) {
  if (!persistence_.syncs_files()) return;
  commits_.await(sequence, [&] {
    const Sequence covered = completed();
    file_.sync();
    return covered;
  });
}

void WriteLog::truncate(Sequence sequence) {
  make_durable(completed());  // The records that supersede what was not drained.
  file_.record_drained(sequence);
  truncated_ = sequence;
  const std::lock_guard guard(segments_mutex_);
  for (Sequence& last : segments_) {
    if (last == kFree || last > sequence) continue;
    last = kFree;
    --used_segments_;
  }
}

}  // namespace pmtree::detail
