#include "convert.hpp"

#include <fcntl.h>
#include <leveldb/db.h>
#include <leveldb/env.h>
#include <leveldb/write_batch.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>

#include "folder.hpp"

namespace pmtree::ldb {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kBatchBytes = std::size_t{4} << 20;

void require(const leveldb::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

/// On opening, LevelDB renames a new `CURRENT` into place and removes the old manifest and log with no sync between.
/// A power loss that kept only the removals would break the database that is being copied.
class OrderedRemovals final : public leveldb::EnvWrapper {
 public:
  OrderedRemovals() : EnvWrapper(Default()) {}

  leveldb::Status RemoveFile(const std::string& file) override {
    try {
      FolderHandle(fs::path(file).parent_path()).sync();
    } catch (const Error& error) {
      return leveldb::Status::IOError(error.what());
    }
    return target()->RemoveFile(file);
  }
};

std::unique_ptr<leveldb::DB> open_leveldb(const fs::path& dir, bool create) {
  static OrderedRemovals env;
  leveldb::Options options;
  options.env = &env;
  options.create_if_missing = create;
  options.paranoid_checks = true;
  leveldb::DB* db = nullptr;
  require(leveldb::DB::Open(options, dir, &db));
  return std::unique_ptr<leveldb::DB>(db);
}

std::uint64_t import_records(const fs::path& from, const fs::path& to) {
  // LevelDB leaves files in any folder that it fails to open.
  if (!DatabaseFolder::holds_leveldb(from)) throw std::runtime_error(from.string() + " holds no LevelDB database");
  const std::unique_ptr<leveldb::DB> source = open_leveldb(from, false);
  leveldb::ReadOptions reading;
  reading.verify_checksums = true;
  reading.fill_cache = false;
  const std::unique_ptr<leveldb::Iterator> entry(source->NewIterator(reading));
  Records target = DatabaseFolder(to, true).open(true);
  std::uint64_t count = 0;
  for (entry->SeekToFirst(); entry->Valid();) {
    Records::Batch batch;
    for (std::size_t bytes = 0; bytes < kBatchBytes && entry->Valid(); entry->Next(), ++count) {
      const leveldb::Slice key = entry->key();
      const leveldb::Slice value = entry->value();
      batch.put({key.data(), key.size()}, {value.data(), value.size()});
      bytes += key.size() + value.size();
    }
    target.apply(batch);
  }
  require(entry->status());
  target.close();
  return count;
}

std::uint64_t export_records(const fs::path& from, const fs::path& to) {
  if (DatabaseFolder::holds_leveldb(from)) throw std::runtime_error(from.string() + " holds LevelDB's files already");
  const Records source = DatabaseFolder(from, false).open(false);
  const std::unique_ptr<leveldb::DB> target = open_leveldb(to, true);
  leveldb::WriteBatch batch;
  std::uint64_t count = 0;
  for (const auto& [key, value] : source.all()) {
    batch.Put({key.data(), key.size()}, {value.data(), value.size()});
    ++count;
    if (batch.ApproximateSize() < kBatchBytes) continue;
    require(target->Write({}, &batch));
    batch.Clear();
  }
  require(target->Write({}, &batch));
  return count;
}

std::uint64_t convert(decltype(import_records)& copy, const fs::path& from, fs::path to) {
  if (!to.has_filename()) to = to.parent_path();
  if (fs::exists(to)) throw std::runtime_error(to.string() + " exists; name a new folder");
  std::string partial = to.string() + ".partial-XXXXXX";
  if (mkdtemp(partial.data()) == nullptr) fail_system(to);
  try {
    const std::uint64_t count = copy(from, partial);
    fs::permissions(partial, fs::status(from).permissions());
    const FolderHandle folder(partial);
    folder.sync_file_system();
    if (renameat2(AT_FDCWD, partial.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) != 0) fail_system(to);
    folder.sync_file_system();
    return count;
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(partial, ignored);
    throw;
  }
}

}  // namespace

std::uint64_t import_database(const fs::path& from, const fs::path& to) { return convert(import_records, from, to); }

std::uint64_t export_database(const fs::path& from, const fs::path& to) { return convert(export_records, from, to); }

}  // namespace pmtree::ldb
