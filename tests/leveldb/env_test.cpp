// The parts of LevelDB's interface that a host can use by themselves.
#include <leveldb/cache.h>
#include <leveldb/env.h>
#include <leveldb/filter_policy.h>
#include <leveldb/helpers/memenv.h>

#include <thread>

#include "fixture.hpp"

namespace pmtree::testing {
namespace {

using leveldb::Slice;
using LevelDbEnv = InLevelDb;

TEST_F(LevelDbEnv, FilesWorkOnTheDiskAndInMemory) {
  const std::unique_ptr<leveldb::Env> memory(leveldb::NewMemEnv(leveldb::Env::Default()));
  for (leveldb::Env* const env : {memory.get(), leveldb::Env::Default()}) {
    const std::string name = dir_ / "file";
    ASSERT_OK(env->CreateDir(dir_));
    EXPECT_EQ(fs::exists(dir_), env != memory.get());
    std::string text;
    EXPECT_TRUE(leveldb::ReadFileToString(env, name, &text).IsNotFound());
    ASSERT_OK(leveldb::WriteStringToFile(env, "one ", name + ".new"));
    ASSERT_OK(env->RenameFile(name + ".new", name));
    leveldb::WritableFile* tail = nullptr;
    ASSERT_OK(env->NewAppendableFile(name, &tail));
    EXPECT_OK(tail->Append("two"));
    EXPECT_OK(tail->Sync());
    EXPECT_OK(leveldb::ReadFileToString(env, name, &text));
    EXPECT_EQ(text, "one two");
    EXPECT_OK(tail->Close());
    EXPECT_FALSE(tail->Append("three").ok());
    delete tail;

    leveldb::RandomAccessFile* file = nullptr;
    ASSERT_OK(env->NewRandomAccessFile(name, &file));
    Slice piece;
    EXPECT_OK(file->Read(4, text.size(), &piece, text.data()));
    EXPECT_EQ(piece.ToString(), "two");
    delete file;

    leveldb::FileLock* lock = nullptr;
    leveldb::FileLock* second = nullptr;
    ASSERT_OK(env->LockFile(name, &lock));
    EXPECT_TRUE(env->LockFile(name, &second).IsIOError());
    EXPECT_OK(env->UnlockFile(lock));

    leveldb::Logger* log = nullptr;
    ASSERT_OK(env->NewLogger(name, &log));
    leveldb::Log(log, "%d %s", 1, "line");
    std::uint64_t size = 0;
    EXPECT_OK(env->GetFileSize(name, &size));
    EXPECT_EQ(size, sizeof "1 line");
    delete log;

    std::vector<std::string> names;
    EXPECT_OK(env->GetChildren(dir_, &names));
    EXPECT_THAT(names, ::testing::ElementsAre("file"));
    EXPECT_OK(env->DeleteFile(name));
    EXPECT_OK(env->DeleteDir(dir_));
    EXPECT_FALSE(env->FileExists(dir_));
  }
}

TEST_F(LevelDbEnv, ADatabaseInMemoryLastsAsLongAsItsEnv) {
  for (unsigned round = 0; round < 2; ++round) {
    const std::unique_ptr<leveldb::Env> memory(leveldb::NewMemEnv(leveldb::Env::Default()));
    options_.env = memory.get();
    ASSERT_OK(open());
    EXPECT_TRUE(contents().empty());
    ASSERT_OK(db_->Put({}, "key", "value"));
    ASSERT_OK(open());
    EXPECT_EQ(contents(), (Model{{"key", "value"}}));
    db_.reset();
  }
  EXPECT_FALSE(fs::exists(dir_));
}

void count_deletion(const Slice& /*key*/, void* count) { ++*static_cast<std::atomic<unsigned>*>(count); }

TEST(LevelDbCache, EvictsTheLeastRecentlyUsedThatNobodyHolds) {
  std::atomic<unsigned> deleted = 0;
  const std::unique_ptr<leveldb::Cache> cache(leveldb::NewLRUCache(3));
  const auto has = [&](const char* key) {
    leveldb::Cache::Handle* const handle = cache->Lookup(key);
    if (handle != nullptr) cache->Release(handle);
    return handle != nullptr;
  };
  leveldb::Cache::Handle* const held = cache->Insert("held", &deleted, 1, count_deletion);
  for (const char* const key : {"a", "b"}) cache->Release(cache->Insert(key, &deleted, 1, count_deletion));
  EXPECT_TRUE(has("a"));
  cache->Release(cache->Insert("c", &deleted, 1, count_deletion));
  EXPECT_TRUE(has("held") && has("a") && !has("b") && has("c"));
  cache->Erase("held");
  EXPECT_EQ(deleted, 1U);
  EXPECT_EQ(cache->Value(held), &deleted);
  cache->Release(held);
  EXPECT_EQ(cache->TotalCharge(), 2U);
  for (std::array<std::jthread, 2> threads; std::jthread & thread : threads) {
    thread = std::jthread([&] {
      for (unsigned round = 0; round < 1000; ++round) {
        cache->Release(cache->Insert(std::to_string(round % 5), &deleted, 1, count_deletion));
      }
    });
  }
  cache->Prune();
  EXPECT_EQ(deleted, 2004U);
}

TEST(LevelDbBloom, HasEveryKeyAndFewOthers) {
  const std::unique_ptr<const leveldb::FilterPolicy> bloom(leveldb::NewBloomFilterPolicy(10));
  std::vector<std::string> keys(1000);
  for (std::size_t number = 0; number < keys.size(); ++number) keys[number] = std::to_string(number);
  const std::vector<Slice> slices(keys.begin(), keys.end());
  std::string filter = "#";
  bloom->CreateFilter(slices.data(), 1000, &filter);
  filter.erase(0, 1);
  unsigned others = 0;
  for (const std::string& key : keys) {
    EXPECT_TRUE(bloom->KeyMayMatch(key, filter));
    others += bloom->KeyMayMatch(key + "x", filter) ? 1 : 0;
  }
  EXPECT_LT(others, 25U);
}

}  // namespace
}  // namespace pmtree::testing
