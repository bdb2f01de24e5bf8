#pragma once

#include <gmock/gmock.h>
#include <leveldb/db.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <sstream>
#include <string>

namespace pmtree::testing {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

#define ASSERT_OK(status) ASSERT_EQ((status).ToString(), "OK")
#define EXPECT_OK(status) EXPECT_EQ((status).ToString(), "OK")

inline std::string text_of(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

/// A temporary folder on the disk, and a database to be opened in it.
class InLevelDb : public ::testing::Test {
 protected:
  using Model = std::map<std::string, std::string>;

  InLevelDb() { options_.create_if_missing = true; }
  ~InLevelDb() override {
    db_.reset();
    fs::remove_all(root_);
  }

  leveldb::Status open() {
    db_.reset();
    leveldb::DB* db = nullptr;
    leveldb::Status status = leveldb::DB::Open(options_, dir_, &db);
    db_.reset(db);
    return status;
  }

  [[nodiscard]] Model contents() const {
    Model found;
    const std::unique_ptr<leveldb::Iterator> entry(db_->NewIterator({}));
    for (entry->SeekToFirst(); entry->Valid(); entry->Next())
      found[entry->key().ToString()] = entry->value().ToString();
    EXPECT_OK(entry->status());
    return found;
  }

  static fs::path new_folder() {
    std::string name = fs::temp_directory_path() / "pmtree-leveldb-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
    return name;
  }

  const fs::path root_ = new_folder();
  fs::path dir_ = root_ / "db";
  leveldb::Options options_;
  std::unique_ptr<leveldb::DB> db_;
};

}  // namespace pmtree::testing
