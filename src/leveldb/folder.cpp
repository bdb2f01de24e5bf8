#include "folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <fstream>
#include <system_error>
#include <utility>

namespace pmtree::ldb {
namespace {

namespace fs = std::filesystem;

/// LevelDB's snapshots never expire, and many of its callers would take an iterator's failure for the end of the data.
constexpr std::uint64_t kUnlimitedHistory = std::uint64_t{1} << 50;

constexpr const char* kStore = "pmtree";
/// A store is renamed to this, and then removed.
constexpr const char* kRemains = "pmtree.destroyed";
constexpr const char* kLost = "lost";

fs::path made(const fs::path& dir, bool create) {
  if (create) fs::create_directory(dir);
  return dir;
}

bool is_leveldb_file(const fs::directory_entry& entry) {
  const fs::path name = entry.path().filename();
  if (name.native().starts_with("MANIFEST-")) return true;
  const bool is_numbered = name.stem().native().find_first_not_of("0123456789") == std::string::npos;
  return is_numbered && (name.extension() == ".ldb" || name.extension() == ".sst" || name.extension() == ".log");
}

bool is_store_file(const fs::directory_entry& entry) {
  const std::string name = entry.path().stem();  // A file that is being made ends in ".new".
  return entry.is_regular_file() && (name == "PMTREE" || name == "log" || name.starts_with("pool-"));
}

/// LevelDB reads the line as its manifest's name, and so shows it in its error. A name that is too long gives an I/O
/// error; a missing one would be a corruption, which many hosts answer by destroying the database.
std::string guard_text() {
  return "this database is in pmtree's format, which `pmtree-leveldb export` converts" + std::string(NAME_MAX, '.') +
         '\n';
}

/// A crash may have left the file torn, or whole and not synced.
void keep_guard(const fs::path& file) {
  const std::string text = guard_text();
  std::string found(text.size() + 1, '\0');
  found.resize(static_cast<std::size_t>(std::ifstream(file).read(found.data(), std::ssize(found)).gcount()));
  if (found != text && !(std::ofstream(file) << text << std::flush)) fail_system(file);
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_system(file);
  const int error = fsync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  errno = error;
  if (error != 0) fail_system(file);
}

bool is_on_dax(const fs::path& file) {
  struct statx status = {};
  return statx(AT_FDCWD, file.c_str(), 0, 0, &status) == 0 && (status.stx_attributes & STATX_ATTR_DAX) != 0;
}

}  // namespace

void fail_system(const fs::path& path) {
  const int error = errno;
  throw Error(error == ENOENT ? Errc::not_found : Errc::io,
              path.string() + ": " + std::generic_category().message(error));
}

FolderHandle::FolderHandle(fs::path path)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail_system(path_);
}

FolderHandle::~FolderHandle() {
  flock(descriptor_, LOCK_UN);  // Closing is not enough if a child of `fork` shares the descriptor.
  close(descriptor_);
}

void FolderHandle::lock() const {
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
  if (errno != EWOULDBLOCK) fail_system(path_);
  throw Error(Errc::locked, path_.string() + ": the database is in use; close it first");
}

void FolderHandle::sync() const {
  if (fsync(descriptor_) != 0) fail_system(path_);
}

void FolderHandle::sync_file_system() const {
  if (syncfs(descriptor_) != 0) fail_system(path_);
}

DatabaseFolder::DatabaseFolder(const fs::path& dir, bool create)
    : dir_(dir), store_(dir / kStore), handle_(made(dir, create)) {
  handle_.lock();
  if (holds_leveldb(dir)) {
    throw Error(Errc::unsupported,
                dir.string() + " is in LevelDB's own format; convert it with `pmtree-leveldb import OLD NEW`");
  }
  // A run that was killed may have left names that a power loss would take back, with all that is built on them.
  sync_names();
}

void DatabaseFolder::sync_names() const {
  for (const char* const name : {"..", ".", kLost}) {
    // One that is missing, or closed to us, has no name in it that we changed.
    const fs::path folder = dir_ / name / "";
    if (faccessat(AT_FDCWD, folder.c_str(), R_OK | W_OK, AT_EACCESS) == 0) FolderHandle(folder).sync();
  }
}

bool DatabaseFolder::holds_leveldb(const fs::path& dir) {
  if (std::ranges::none_of(fs::directory_iterator(dir), is_leveldb_file)) return false;
  if (!fs::exists(dir / kStore)) return true;
  throw Error(Errc::unsupported,
              dir.string() + " holds both LevelDB's files and pmtree's; move away those that you do not want");
}

bool DatabaseFolder::has_store() const { return fs::exists(store_ / "PMTREE"); }

Records DatabaseFolder::open(bool create) const {
  fs::remove_all(dir_ / kRemains);
  const fs::path guard = dir_ / "CURRENT";
  if (create || fs::exists(store_)) {
    keep_guard(guard);
    handle_.sync();
  }
  // In `deferred` a write survives a kill at once, and a power loss after `sync()`: LevelDB's two kinds of write.
  return Records::open(store_, {.durability = is_on_dax(guard) ? Durability::automatic : Durability::deferred,
                                .create_if_missing = create,
                                .history_bytes = kUnlimitedHistory});
}

void DatabaseFolder::destroy() const {
  const fs::path remains = dir_ / kRemains;
  fs::remove_all(remains);
  if (fs::exists(store_)) {
    if (!std::ranges::all_of(fs::directory_iterator(store_), is_store_file)) {
      throw Error(Errc::invalid_argument,
                  store_.string() + " holds files that are not a store's; move them away first");
    }
    const FolderHandle store(store_);
    store.lock();
    fs::rename(store_, remains);
    handle_.sync();
    fs::remove_all(remains);
  }
  for (const char* const name : {"CURRENT", "LOCK", "LOG", "LOG.old"}) fs::remove(dir_ / name);
  handle_.sync();
  rmdir(dir_.c_str());
}

/// A damaged store is only read.
bool DatabaseFolder::is_sound() const {
  FolderHandle(store_).lock();  // Only to refuse one that is in use.
  try {
    if (!Records::open(store_, {.read_only = true}).check().ok()) return false;
    open(false).close();
    return true;
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt) throw;
    return false;
  }
}

SalvageReport DatabaseFolder::repair() const {
  if (is_sound()) return {};
  const FolderHandle store(store_);
  const fs::path lost = dir_ / kLost;
  fs::path other;
  for (unsigned number = 1; other.empty() || fs::exists(other); ++number) other = lost / std::to_string(number);
  if (fs::create_directory(lost)) handle_.sync();
  SalvageReport report;
  try {
    report = salvage(store_, other);
    store.lock();
    if (renameat2(AT_FDCWD, other.c_str(), AT_FDCWD, store_.c_str(), RENAME_EXCHANGE) != 0) fail_system(store_);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(other, ignored);
    fs::remove(lost, ignored);
    throw;
  }
  sync_names();
  return report;
}

}  // namespace pmtree::ldb
