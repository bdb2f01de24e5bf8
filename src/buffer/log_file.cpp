#include "buffer/log_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "buffer/log_format.hpp"
#include "pmtree/detail/storage/failure.hpp"
#include "storage/file_sync.hpp"
#include "storage/transaction.hpp"

namespace pmtree::detail {
namespace {

std::filesystem::path log_path(const Store& store) { return store.path() / kLogFileName; }

File create_file(const Store& store, std::uint64_t bytes) {
  File file(temporary_name(log_path(store)), File::Mode::create, store.environment().probe);
  try {
    file.allocate(0, bytes);
    file.sync();
    file.publish(log_path(store));
  } catch (...) {
    unlink(file.path().c_str());
    throw;
  }
  return file;
}

File open_file(const Store& store) {
  if (!path_exists(log_path(store))) fail_corrupt(log_path(store), "the file is missing");
  File file(log_path(store), File::Mode::update, store.environment().probe);
  if (file.size() == 0 || file.size() != store.at<LogRoot>(kLogRoot).file_bytes.load()) {
    fail_corrupt(file.path(), "the file is not of the recorded size");
  }
  file.fill_holes();
  return file;
}

void set_root(Store& store, std::uint64_t id, std::uint64_t file_bytes, std::uint64_t drained) {
  auto& root = store.at<LogRoot>(kLogRoot);
  Transaction transaction(store);
  transaction.set(kLogRoot, root.id, id);
  transaction.set(kLogRoot, root.file_bytes, file_bytes);
  transaction.set(kLogRoot, root.drained, drained);
  transaction.commit();
}

}  // namespace

LogFile::LogFile(Store& store, std::uint64_t bytes) : LogFile(store, create_file(store, bytes), store.generation()) {
  set_root(store, store.generation(), bytes, 0);
}

LogFile::LogFile(Store& store) : LogFile(store, open_file(store), store.at<LogRoot>(kLogRoot).id.load()) {}

LogFile::LogFile(Store& store, File file, std::uint64_t id)
    : store_(store),
      file_(std::move(file)),
      mapping_(file_, file_.size(), file_.is_dax() ? Mapping::Mode::dax : Mapping::Mode::shared),
      salt_(log_salt(store.id(), id)) {
  // A sync writes whole folios. Large ones save page faults when syncs are rare, and cost milliseconds when they are
  // not.
  madvise(bytes().data(), bytes().size(), store.persistence().mode() == Durability::sync ? MADV_RANDOM : MADV_HUGEPAGE);
  if (Probe* const probe = store.environment().probe) probe->mapped(path(), bytes());
}

LogFile::~LogFile() {
  if (Probe* const probe = store_.environment().probe) probe->unmapping(bytes());
  if (store_.health().failed()) drop_cached_pages(file_, mapping_);
}

bool LogFile::is_recorded(const Store& store) noexcept { return store.at<LogRoot>(kLogRoot).id.load() != 0; }

void LogFile::remove_leftover(const Store& store) {
  // A log takes no write before it is recorded, and its size stays recorded for good.
  if (store.at<LogRoot>(kLogRoot).file_bytes.load() == 0 && path_exists(log_path(store))) {
    LogRecord first = {};
    File(log_path(store), File::Mode::read, nullptr).read(0, std::as_writable_bytes(std::span(&first, 1)));
    if (first.sequence != 0) store.fail_at(kLogRoot, "the record of the write log is lost");
  }
  unlink(temporary_name(log_path(store)).c_str());
  unlink(log_path(store).c_str());
}

void LogFile::sync() {
  store_.health().require_writable();
  attempt_sync(store_.health(), [&] { file_.sync(bytes()); });
  store_.health().require_writable();
}

void LogFile::record_drained(std::uint64_t sequence) {
  set_root(store_, store_.at<LogRoot>(kLogRoot).id.load(), bytes().size(), sequence);
}

void LogFile::discard() {
  set_root(store_, 0, bytes().size(), 0);
  unlink(path().c_str());
}

}  // namespace pmtree::detail
