#include "pmtree/detail/buffer/log_format.hpp"

#include <algorithm>

namespace pmtree::detail {
namespace {

/// How long a stretch of damage may be, and still be told from a torn end by the good records that follow it.
constexpr std::size_t kMostDamageBytes = std::size_t{64} << 10;

struct Found {
  Sequence sequence;
  Logged write;
};

/// Drained records are stepped over like any other, since live ones may follow any number of them.
void collect_records(std::span<const std::byte> segment, std::uint64_t salt, Sequence drained, Sequence most,
                     std::vector<Found>& found) {
  const std::size_t most_search = segment.size() / kLeastRecordsInSegment + kMostDamageBytes;
  for (std::size_t at = 0, last_good = 0; at + sizeof(LogRecord) <= segment.size() && at - last_good <= most_search;) {
    const auto* const record = reinterpret_cast<const LogRecord*>(&segment[at]);
    const bool fits = record->sequence != 0 && record->sequence - std::min(record->sequence, drained) <= most &&
                      record->unpadded_bytes() <= segment.size() - at;
    const std::optional<Logged> good = fits ? verified_write(*record, salt) : std::nullopt;
    if (good && record->sequence > drained) found.push_back({record->sequence, *good});
    at += good ? round_up(record->unpadded_bytes(), 8) : 8;
    if (good) last_good = at;
  }
}

}  // namespace

void require_sound_log_root(const Storage& storage) {
  const auto& root = storage.at<LogRoot>(kLogRoot);
  const auto guard_of = [&](const LogRoot::Field& field) { return field.guard(storage.ref_within(kLogRoot, &field)); };
  const Checksum allowed = guard_of(root.file_bytes) == Checksum::absent ? Checksum::absent : Checksum::right;
  for (const LogRoot::Field* const field : {&root.id, &root.file_bytes, &root.drained, &root.durable, &root.orphans}) {
    if (guard_of(*field) != Checksum::right && guard_of(*field) != allowed) {
      storage.fail_at(kLogRoot, "the record of the write log is damaged");
    }
  }
}

LogContents read_log(std::span<const std::byte> file, std::uint64_t salt, const LogRoot& root,
                     FunctionRef<bool(const Change&)> has_value) {
  const Sequence durable = root.durable.load() & ~LogRoot::kEnds;
  const Sequence last = durable != root.durable.load() ? durable : UINT64_MAX;
  const Sequence drained = root.drained.load();
  const std::size_t segment_bytes = log_segment_bytes(file.size());
  std::vector<Found> found;
  for (std::size_t segment = 0; segment < kLogSegments; ++segment) {
    collect_records(file.subspan(segment * segment_bytes, segment_bytes), salt, drained,
                    file.size() / sizeof(LogRecord), found);
  }
  std::ranges::sort(found, {}, &Found::sequence);

  LogContents contents;
  contents.writes.reserve(found.size());
  contents.has_pointers = std::ranges::any_of(found, &Logged::by_pointer, &Found::write);
  std::size_t whole_batches = 0;
  Sequence missing = drained + 1;
  for (const auto& [sequence, write] : found) {
    if (sequence > last) break;
    if (sequence == missing && (sequence <= durable || !write.by_pointer() || has_value(write.change()))) {
      ++missing;
      contents.writes.push_back(write);
      if ((write.record->flags & LogRecord::kBatchGoesOn) == 0) whole_batches = contents.writes.size();
    } else if (sequence > missing && write.record->lead < 64 && sequence - missing >= bit(write.record->lead)) {
      contents.damaged = true;
    }
  }
  contents.writes.resize(whole_batches);
  const Sequence synced = root.synced.guard(root.id.load()) == Checksum::right ? root.synced.load() : 0;
  contents.damaged = contents.damaged || drained + whole_batches < std::max(durable, synced);
  return contents;
}

}  // namespace pmtree::detail
