// pmtree-leveldb: copies a database between LevelDB's format and the replacement's. It links the real LevelDB.
#include <fcntl.h>
#include <leveldb/db.h>
#include <leveldb/write_batch.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "folder.hpp"

namespace pmtree::ldb {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kBatchBytes = std::size_t{4} << 20;

constexpr std::string_view kUsage =
    "Usage: pmtree-leveldb import OLD NEW   Copies a LevelDB database into pmtree's format\n"
    "       pmtree-leveldb export OLD NEW   Copies it back\n"
    "OLD must not be in use, and NEW must not exist. NEW appears only when it is complete.\n";

void require(const leveldb::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

std::unique_ptr<leveldb::DB> open_leveldb(const fs::path& dir, bool create) {
  leveldb::Options options;
  options.create_if_missing = create;
  options.paranoid_checks = true;
  leveldb::DB* db = nullptr;
  require(leveldb::DB::Open(options, dir, &db));
  return std::unique_ptr<leveldb::DB>(db);
}

std::uint64_t import_records(const fs::path& from, const fs::path& to) {
  // LevelDB leaves files in any folder that it fails to open.
  if (!DatabaseFolder::holds_leveldb(from)) throw std::runtime_error(from.string() + " holds no LevelDB database");
  if (fs::exists(from / "pmtree")) {
    throw std::runtime_error(from.string() +
                             " holds both LevelDB's files and pmtree's; move away those that you do not want");
  }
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

int run(const std::vector<std::string_view>& arguments) {
  if (arguments.size() == 1 && (arguments[0] == "--help" || arguments[0] == "-h")) {
    std::cout << kUsage;
    return 0;
  }
  if (arguments.size() != 3 || (arguments[0] != "import" && arguments[0] != "export")) {
    std::cerr << kUsage;
    return 2;
  }
  const std::uint64_t count =
      convert(arguments[0] == "import" ? import_records : export_records, arguments[1], arguments[2]);
  std::cout << "records copied: " << count << '\n';
  return 0;
}

}  // namespace
}  // namespace pmtree::ldb

int main(int argc, char** argv) {
  try {
    return pmtree::ldb::run({argv + 1, argv + argc});
  } catch (const std::exception& failure) {
    std::cerr << "pmtree-leveldb: " << failure.what() << '\n';
    return 2;
  }
}
