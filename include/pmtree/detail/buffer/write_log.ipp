#include "pmtree/detail/buffer/write_log.hpp"

#include <algorithm>
#include <bit>

#include "pmtree/detail/buffer/reserved_values.hpp"
#include "pmtree/detail/concurrency/background.hpp"
#include "pmtree/detail/storage/file_sync.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {

std::vector<Logged> WriteLog::recover() {
  file_ = std::make_unique<LogFile>(storage_);
  LogFile& file = *file_;
  LogContents contents = read_log(file.bytes(), file.salt(), file.root(),
                                  [&](const Change& change) { return has_value(storage_, change); });
  if (contents.damaged) fail_corrupt(file.path(), "a record in the middle of the log is damaged");
  completed_ = appended_ = file.root().drained.load() + contents.writes.size();
  commits_.await(appended_, [&] {
    if (storage_.sealed()) file.sync();  // It may be a fresh copy. After a crash the store has synced it.
    return appended_;
  });
  // What lay where a lost value should be may change from now on, and so may values that are superseded.
  if (contents.has_pointers) file.record(&LogRoot::durable, appended_ | LogRoot::kEnds);
  used_bytes_ = file.bytes().size();
  return std::move(contents.writes);
}

void WriteLog::create(std::uint64_t bytes) {
  file_ = std::make_unique<LogFile>(storage_, bytes, appended_);
  segment_bytes_ = log_segment_bytes(bytes);
}

void WriteLog::discard() {
  file_->discard();
  file_.reset();
  used_bytes_ = 0;
}

void WriteLog::discard_at_close() {
  if (!storage_.environment().background) return discard();
  file_->discard();
  used_bytes_ = 0;
  try {
    freeing_ = start_background([last = std::move(file_)]() mutable { last.reset(); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): this thread has then destroyed the file.
  }
}

bool WriteLog::accepts(std::uint64_t log_bytes, std::span<const Change> changes, std::size_t large_bytes) noexcept {
  std::size_t total = 0;
  for (Change change : changes) {
    if (change.value.size() >= large_bytes) change.value = change.value.substr(0, sizeof(ValuePointer));
    if (LogRecord::bytes_for(change) > most_record_bytes(log_bytes)) return false;
    total += LogRecord::bytes_for(change);
  }
  return total <= log_bytes / 4;
}

/// The lowest are used first, so the file takes no more of the disk than the writes have needed at once.
std::size_t WriteLog::free_segment_from(std::size_t first) const noexcept {
  while (first < kLogSegments && segments_[first] != kFree) ++first;
  return first;
}

bool WriteLog::make_room(std::span<const Change> changes) {
  prefetch_to_write(room_.data());  // A reader in another process may have both lines.
  beacon_.prefetch_visible();
  std::size_t segment = open_;
  std::size_t room = room_.size();
  for (std::size_t unseen = 0; const Change& change : changes) {
    const std::size_t bytes = LogRecord::bytes_for(change);
    if (bytes > room) {
      segment = free_segment_from(unseen);
      if (segment == kLogSegments) return false;
      unseen = segment + 1;
      room = segment_bytes_;
    }
    room -= bytes;
    file_->allocate_to((segment + 1) * segment_bytes_ - room);
  }
  return true;
}

const LogRecord& WriteLog::append(const Change& change, bool batch_goes_on) noexcept {
  const std::size_t bytes = LogRecord::bytes_for(change);
  if (bytes > room_.size()) {
    open_ = free_segment_from(0);
    PMTREE_ASSERT(open_ < kLogSegments, "room is made in the write log before it is used");
    room_ = file_->bytes().subspan(open_ * segment_bytes_, segment_bytes_);
    used_bytes_ += segment_bytes_;
  }
  PMTREE_ASSERT(bytes <= room_.size(), "a record fits in a segment of the write log");
  const Sequence durable = persistence_.syncs_files() ? commits_.durable() : completed_.load();
  auto& record = *reinterpret_cast<LogRecord*>(room_.data());
  // The checksum waits for the stores before it, and they wait for lines that the drainer's core may still share.
  prefetch_to_write(room_.data() + bytes + 8 * kLineBytes, std::min(bytes, 4 * kLineBytes));
  record.sequence = segments_[open_] = ++appended_;
  record.value_bytes = static_cast<std::uint32_t>(change.value.size());
  record.key_bytes = static_cast<std::uint16_t>(change.key.size());
  record.flags = (change.erase ? LogRecord::kErase : 0) | (batch_goes_on ? LogRecord::kBatchGoesOn : 0) |
                 (change.owner != 0 ? LogRecord::kHasOwner : 0) | (change.by_pointer ? LogRecord::kByPointer : 0);
  if (change.by_pointer) last_pointer_ = appended_;
  record.lead = static_cast<std::uint8_t>(std::bit_width(appended_ - durable - 1));
  if (change.owner != 0) *reinterpret_cast<Owner*>(&record + 1) = change.owner;
  append_bytes(append_bytes(reinterpret_cast<char*>(&record + 1) + record.owner_bytes(), change.key), change.value);
  record.checksum = record.expected_checksum(file_->salt());
  if (!persistence_.syncs_files()) persistence_.flush(Site::log_record, &record, bytes);
  room_ = room_.subspan(bytes);
  return record;
}

Sequence WriteLog::complete() {
  if (!persistence_.syncs_files()) persistence_.fence(Site::log_record);
  persistence_.reached(Moment::prepared);
  if (persistence_.mode() != Durability::sync) beacon_.set_visible(appended_);
  completed_.store(appended_, std::memory_order_release);
  return appended_;
}

void WriteLog::make_durable(Sequence sequence) {
  if (!persistence_.syncs_files()) return;
  commits_.await(sequence, [&] {
    const Sequence covered = completed_.load();
    if (last_pointer_ > commits_.durable()) storage_.files().sync_marked();
    file_->sync();
    file_->root().synced.store(file_->root().id.load(), covered);
    if (persistence_.mode() == Durability::sync) beacon_.set_visible(covered);
    return covered;
  });
}

void WriteLog::vouch_for(Sequence sequence) {
  make_durable(sequence);
  const LogRoot& root = file_->root();
  const Sequence vouched = std::max(root.durable.load(), root.drained.load());
  if (last_pointer_ > vouched && sequence > vouched) file_->record(&LogRoot::durable, sequence);
}

void WriteLog::end() {
  make_durable(completed_);
  file_->sync();  // In the modes that have not.
  file_->record(&LogRoot::durable, completed_ | LogRoot::kEnds);
}

bool WriteLog::shrink() noexcept {
  std::size_t used = kLogSegments;
  while (used != 0 && segments_[used - 1] == kFree) --used;
  return file_->shrink_towards(used * segment_bytes_);
}

void WriteLog::release(Sequence sequence) noexcept {
  if (segments_[open_] <= sequence) room_ = {};
  for (Sequence& last : segments_) {
    if (last == kFree || last > sequence) continue;
    last = kFree;
    used_bytes_ -= segment_bytes_;
  }
}

}  // namespace pmtree::detail
