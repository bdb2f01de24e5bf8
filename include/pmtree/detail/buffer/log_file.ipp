#include "pmtree/detail/buffer/log_file.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/storage/file_sync.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

Place log_place(const Storage& storage) { return {&storage.pools().directory().folder(), std::string(kLogFileName)}; }

bool is_blank(const File& file) {
  std::vector<std::byte> bytes(kLogSizeStep);
  for (std::uint64_t offset = 0; const std::size_t count = file.read(offset, bytes); offset += count) {
    if (std::ranges::any_of(std::span(bytes).first(count), [](std::byte byte) { return byte != std::byte{}; }))
      return false;
  }
  return true;
}

/// Whether the file, which the root does not record, is a log of this store's. A user's file may have the same name.
bool is_leftover(const Storage& storage, const Place& place, bool temporary) {
  const std::optional<struct stat> status = place.folder->status_of(place.name);
  if (!status || !S_ISREG(status->st_mode)) return false;
  const auto bytes = static_cast<std::uint64_t>(status->st_size);
  if (bytes == 0) return temporary;
  // A crash can cut short the allocation of a temporary, but only at a block's end.
  if (bytes % (temporary ? 512 : kLogSizeStep) != 0) return false;
  const File file(place, File::Mode::read);
  LogRecord first = {};
  file.read(0, std::as_writable_bytes(std::span(&first, 1)));
  if (!first.is_plausible()) return false;
  // A log takes no write before it is recorded, and its size stays recorded for good.
  const std::uint64_t recorded_bytes = storage.at<LogRoot>(kLogRoot).file_bytes.load();
  if (!temporary && recorded_bytes == 0 && first.sequence != 0) {
    storage.fail_at(kLogRoot, "the record of the write log is lost");
  }
  return (!temporary && bytes == recorded_bytes) || is_blank(file);
}

/// On tmpfs even reading a hole takes memory, and on DAX a fault that allocates is slow.
bool keeps_holes(const File& file) noexcept { return !file.on_tmpfs() && !file.is_dax(); }

File create_file(Storage& storage, std::uint64_t bytes) {
  const bool is_creating = storage.is_new();
  LogFile::remove_leftover(storage);
  const Place log = log_place(storage);
  const Place temporary = log.temporary();
  for (const Place* const place : {&log, &temporary}) {
    if (!place->exists()) continue;
    fail(Errc::invalid_argument, place->path(), "the file is not the store's, and the write log needs its name",
         "move it out of the store's folder");
  }
  File file = File::create(temporary, storage.pools().file_access());
  try {
    file.resize(bytes);
    file.allocate(0, keeps_holes(file) ? kLogSizeStep : bytes);
    file.sync();
    file.rename(temporary, log);
    is_creating ? storage.write_marker() : log.folder->sync();
  } catch (...) {
    temporary.remove();
    log.remove();
    throw;
  }
  return file;
}

}  // namespace

File LogFile::open_recorded(const Storage& storage, File::Mode mode) {
  const Place log = log_place(storage);
  if (!log.exists()) fail_corrupt(log.path(), "the file is missing");
  File file(log, mode);
  if (file.size() == 0 || file.size() != storage.at<LogRoot>(kLogRoot).file_bytes.load()) {
    fail_corrupt(file.path(), "the file is not of the recorded size");
  }
  if (mode == File::Mode::update && !keeps_holes(file)) file.own_all_blocks();
  return file;
}

LogFile::LogFile(Storage& storage, std::uint64_t bytes, std::uint64_t drained)
    : LogFile(storage, create_file(storage, bytes), storage.generation()) {
  allocated_ = keeps_holes(file_) ? kLogSizeStep : bytes;
  // A store into a folio needs blocks for all of it, so read-ahead must not make one that reaches into the hole.
  madvise(mapping_.bytes().data(), bytes, keeps_holes(file_) ? MADV_RANDOM : MADV_HUGEPAGE);
  // `file_bytes` comes last, since its guard says that the others have one.
  record_id(storage.generation(), {{&LogRoot::id, 0},
                                   {&LogRoot::drained, drained},
                                   {&LogRoot::durable, 0},
                                   {&LogRoot::orphans, 0},
                                   {&LogRoot::file_bytes, bytes}});
}

LogFile::LogFile(Storage& storage)
    : LogFile(storage, open_recorded(storage, File::Mode::update), storage.at<LogRoot>(kLogRoot).id.load()) {
  // A page that the last run failed to write may fail to be read.
  if (keeps_holes(file_)) mapping_.require_readable(file_, {0, file_.size()});
}

LogFile::LogFile(Storage& storage, File file, std::uint64_t id)
    : storage_(storage),
      file_(std::move(file)),
      mapping_(file_, file_.size(), file_.is_dax() ? Mapping::Mode::dax : Mapping::Mode::shared),
      salt_(log_salt(storage.id(), id)) {
  if (Probe* const probe = storage.environment().probe) probe->mapped(path(), bytes());
}

LogFile::~LogFile() {
  if (is_discarded_) file_.punch({0, bytes().size()});  // A reader that has it open would otherwise keep its space.
  if (Probe* const probe = storage_.environment().probe) probe->unmapping(bytes());
}

void LogFile::prepare_root(Storage& storage) noexcept { storage.at<LogRoot>(kLogRoot).id.store(kLogRoot, 0); }

bool LogFile::is_recorded(const Storage& storage) noexcept { return storage.at<LogRoot>(kLogRoot).id.load() != 0; }

void LogFile::recover(Storage& storage) {
  const Place log = log_place(storage);
  if (!is_recorded(storage) || !log.exists()) return;
  File file(log, File::Mode::read);
  storage.files().sync_other([&] { file.sync(); });
  file.drop_cached_pages();
}

void LogFile::remove_leftover(const Storage& storage) {
  const Place log = log_place(storage);
  if (is_leftover(storage, log, false)) log.remove();
  if (const Place temporary = log.temporary(); is_leftover(storage, temporary, true)) temporary.remove();
}

void LogFile::sync() {
  storage_.files().sync_other([&] { file_.sync(bytes()); });
}

/// It doubles up to a huge page, and goes on by those, so no folio of either kind reaches past it.
std::uint64_t LogFile::size_for(std::uint64_t end) const noexcept {
  const std::uint64_t rounded = end <= kHugePageBytes ? std::bit_ceil(end) : round_up(end, kHugePageBytes);
  return std::clamp<std::uint64_t>(rounded, kLogSizeStep, bytes().size());
}

bool LogFile::shrink_towards(std::uint64_t end) noexcept {
  const std::uint64_t to =
      size_for(std::max(end, allocated_ - std::min<std::uint64_t>(allocated_, 2 * kHugePageBytes)));
  if (to >= allocated_ || !keeps_holes(file_)) return false;
  file_.punch({to, std::exchange(allocated_, to)});
  return true;
}

void LogFile::grow(std::uint64_t end) {
  const std::uint64_t to = size_for(end);
  file_.allocate(allocated_, to - allocated_);
  mapping_.evict_folios_over_holes(file_, {allocated_, to});
  // A sync writes whole folios. Large ones save page faults when syncs are rare, and cost milliseconds when they are
  // not.
  const std::uint64_t first = round_up(allocated_, kHugePageBytes);
  if (const std::uint64_t last = to / kHugePageBytes * kHugePageBytes;
      first < last && storage_.persistence().mode() != Durability::sync) {
    madvise(&bytes()[first], last - first, MADV_HUGEPAGE);
  }
  allocated_ = to;
}

// Not through the mapping, which could signal if the file shares its blocks with a copy.
void LogFile::revoke(const LogRecord& record) {
  const std::uint64_t checksum = record.checksum ^ LogRecord::kRevoked;
  const auto offset = static_cast<std::uint64_t>(reinterpret_cast<const std::byte*>(&record) - bytes().data());
  file_.write(offset, std::as_bytes(std::span(&checksum, 1)));
  sync();
  storage_.pools().beacon().note_revocation();
}

void LogFile::record(LogRoot::Field LogRoot::* word, std::uint64_t value) {
  AtomicUpdate update(storage_);
  update.set(kLogRoot, root().*word, value);
  update.commit();
}

void LogFile::record_id(std::uint64_t id, std::initializer_list<Setting> before) {
  AtomicUpdate update(storage_);
  update.set(kLogRoot, root().id, id);
  update.stage();  // From here on, the recovery from a kill flushes the line.
  for (const auto& [word, value] : before) {
    LogRoot::Field& field = root().*word;
    storage_.persistence().store(field.raw, LogRoot::Field::encode(storage_.ref_within(kLogRoot, &field), value));
  }
  update.apply();
  update.finish();
}

void LogFile::record_all_drained(Sequence last) { record_id(0, {{&LogRoot::drained, last}}); }

void LogFile::record_all_drained(AtomicUpdate& update, Sequence last) {
  update.set(kLogRoot, root().drained, last);
  update.set(kLogRoot, root().id, 0);
}

void LogFile::discard() {
  const Place log = log_place(storage_);
  record(&LogRoot::id, 0);
  log.remove();
  is_discarded_ = true;
}

}  // namespace pmtree::detail
