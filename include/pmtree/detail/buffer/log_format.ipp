#include "pmtree/detail/buffer/log_format.hpp"

#include <algorithm>

namespace pmtree::detail {
namespace {

/// How long a stretch of damage may be, and still be told from a torn end by the good records that follow it.
constexpr std::size_t kMostDamageBytes = std::size_t{64} << 10;

/// Drained records are stepped over like any other, since live ones may follow any number of them.
void collect_records(std::span<const std::byte> segment, std::uint64_t salt, Sequence drained, Sequence most,
                     std::vector<const LogRecord*>& found) {
  const std::size_t most_search = segment.size() / kLeastRecordsInSegment + kMostDamageBytes;
  for (std::size_t at = 0, last_good = 0; at + sizeof(LogRecord) <= segment.size() && at - last_good <= most_search;) {
    const auto* const record = reinterpret_cast<const LogRecord*>(&segment[at]);
    const bool good = record->sequence != 0 && record->sequence - std::min(record->sequence, drained) <= most &&
                      record->unpadded_bytes() <= segment.size() - at &&
                      record->checksum == record->expected_checksum(salt);
    if (good && record->sequence > drained) found.push_back(record);
    at += good ? round_up(record->unpadded_bytes(), 8) : 8;
    if (good) last_good = at;
  }
}

}  // namespace

LogContents read_log(std::span<const std::byte> file, std::uint64_t salt, Sequence drained) {
  const std::size_t segment_bytes = log_segment_bytes(file.size());
  std::vector<const LogRecord*> records;
  for (std::size_t segment = 0; segment < kLogSegments; ++segment) {
    collect_records(file.subspan(segment * segment_bytes, segment_bytes), salt, drained,
                    file.size() / sizeof(LogRecord), records);
  }
  std::sort(records.begin(), records.end(), [](const auto* a, const auto* b) { return a->sequence < b->sequence; });

  LogContents contents;
  std::size_t whole_batches = 0;
  Sequence missing = drained + 1;
  for (const LogRecord* const record : records) {
    if (record->sequence == missing) {
      ++missing;
      contents.changes.push_back(record->change());
      if ((record->flags & LogRecord::kBatchGoesOn) == 0) whole_batches = contents.changes.size();
    } else if (record->sequence > missing && record->lead < 64 && record->sequence - missing >= bit(record->lead)) {
      contents.damaged = true;
    }
  }
  contents.changes.resize(whole_batches);
  return contents;
}

}  // namespace pmtree::detail
