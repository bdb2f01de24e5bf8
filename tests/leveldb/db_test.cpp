// What a comparison with the real LevelDB cannot show: durability, threads, repair, and what is refused.
#include <leveldb/comparator.h>
#include <leveldb/env.h>
#include <leveldb/write_batch.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <thread>

#include "fixture.hpp"
#include "pmtree/index.hpp"

namespace {

std::atomic<std::uint64_t> syncs = 0;
std::atomic<bool> syncs_fail = false;

}  // namespace

/// Takes the C library's place for the replacement too.
extern "C" int fdatasync(int descriptor) {  // NOLINT(readability-inconsistent-declaration-parameter-name)
  ++syncs;
  errno = EIO;
  return syncs_fail ? -1 : static_cast<int>(syscall(SYS_fdatasync, descriptor));
}

namespace pmtree::testing {
namespace {

using leveldb::Slice;

std::string key_of(unsigned number) { return std::to_string(1'000'000 + number); }

class LevelDb : public InLevelDb {
 protected:
  Model fill(unsigned count, std::size_t value_bytes) {
    Model model;
    for (unsigned number = 0; number < count; ++number) {
      const std::string& value = model[key_of(number)] = "<" + key_of(number) + std::string(value_bytes - 8, 'v');
      EXPECT_OK(db_->Put({}, key_of(number), value));
    }
    return model;
  }

  [[nodiscard]] std::uint64_t bytes_on_disk() const {
    std::uint64_t bytes = 0;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(dir_)) {
      struct stat about = {};
      if (stat(entry.path().c_str(), &about) == 0) bytes += static_cast<std::uint64_t>(about.st_blocks) * 512;
    }
    return bytes;
  }
};

TEST_F(LevelDb, UnsyncedWritesSurviveAKill) {
  const pid_t child = fork();
  if (child == 0) {
    if (!open().ok()) _exit(1);
    fill(1000, 100);
    leveldb::WriteBatch batch;
    batch.Delete(key_of(0));
    batch.Put("last", "write");
    if (db_->Write({}, &batch).ok()) raise(SIGKILL);
    _exit(1);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  ASSERT_TRUE(WIFSIGNALED(status));
  ASSERT_OK(open());
  const Model found = contents();
  EXPECT_EQ(found.size(), 1000U);
  EXPECT_EQ(found.begin()->first, key_of(1));
  EXPECT_EQ(found.at("last"), "write");
}

TEST_F(LevelDb, OnlyASyncedWriteWaitsForTheDisk) {
  ASSERT_OK(open());
  std::string mode;
  ASSERT_TRUE(db_->GetProperty("pmtree.durability", &mode));
  EXPECT_EQ(mode, "deferred");
  const std::uint64_t at_first = syncs;
  fill(1000, 100);
  EXPECT_LT(syncs - at_first, 200U);

  leveldb::WriteOptions synced;
  synced.sync = true;
  leveldb::WriteBatch empty;
  for (unsigned round = 0; round < 30; ++round) {
    const std::uint64_t before = syncs;
    ASSERT_OK(db_->Put({}, "unsynced", key_of(round)));
    // Hosts flush with an empty batch, and a delete of a missing key must serve as well.
    ASSERT_OK(round % 3 == 0   ? db_->Put(synced, "key", "value")
              : round % 3 == 1 ? db_->Write(synced, &empty)
                               : db_->Delete(synced, "missing"));
    EXPECT_GT(syncs, before) << round;
  }
  syncs_fail = true;
  EXPECT_TRUE(db_->Put(synced, "key", "other").IsIOError());
  syncs_fail = false;
  EXPECT_FALSE(db_->Put({}, "key", "third").ok());
}

TEST_F(LevelDb, IteratorsSeeWholeBatchesBesideWriters) {
  ASSERT_OK(open());
  const auto write_all = [&](const std::string& value) {
    leveldb::WriteBatch batch;
    for (unsigned number = 0; number < 200; ++number) batch.Put(key_of(number), value);
    EXPECT_OK(db_->Write({}, &batch));
  };
  write_all("first");
  std::vector<std::jthread> threads;
  for (const char* const name : {"a", "b"}) {
    threads.emplace_back([&, name] {
      for (unsigned round = 0; round < 100; ++round) write_all(name + key_of(round));
      db_->CompactRange(nullptr, nullptr);
    });
    threads.emplace_back([&] {
      for (unsigned round = 0; round < 100; ++round) {
        const Model found = contents();
        ASSERT_EQ(found.size(), 200U);
        for (const auto& [key, value] : found) ASSERT_EQ(value, found.begin()->second);
      }
    });
  }
}

TEST_F(LevelDb, AKeyPastTheLimitIsRefusedAndReadsAsAbsent) {
  ASSERT_OK(open());
  const std::string longest(65'535, 'k');
  const std::string longer = longest + 'k';
  ASSERT_OK(db_->Put({}, longest, "kept"));
  ASSERT_OK(db_->Put({}, "l", "next"));
  EXPECT_TRUE(db_->Put({}, longer, "").IsNotSupportedError());
  leveldb::WriteBatch batch;
  batch.Delete(longer);
  EXPECT_OK(db_->Write({}, &batch));
  batch.Delete("l");
  batch.Put(longer, "");
  EXPECT_TRUE(db_->Write({}, &batch).IsNotSupportedError());
  EXPECT_OK(db_->Delete({}, longer));
  std::string value = "unchanged";
  EXPECT_TRUE(db_->Get({}, longer, &value).IsNotFound());
  EXPECT_EQ(value, "unchanged");
  const std::unique_ptr<leveldb::Iterator> entry(db_->NewIterator({}));
  entry->Seek(longer);
  ASSERT_TRUE(entry->Valid());
  EXPECT_EQ(entry->key().ToString(), "l");
  EXPECT_EQ(contents().size(), 2U);
}

TEST_F(LevelDb, AnotherOrderOrEnvironmentIsRefusedBeforeAnythingIsMade) {
  struct Reverse final : leveldb::Comparator {
    [[nodiscard]] int Compare(const Slice& a, const Slice& b) const override { return b.compare(a); }
    [[nodiscard]] const char* Name() const override { return "reverse"; }
    void FindShortestSeparator(std::string*, const Slice&) const override {}
    void FindShortSuccessor(std::string*) const override {}
  } reverse;
  options_.comparator = &reverse;
  EXPECT_THAT(open().ToString(), ::testing::MatchesRegex("Not implemented: .*comparator reverse.*"));
  leveldb::EnvWrapper wrapper(leveldb::Env::Default());
  options_.comparator = leveldb::BytewiseComparator();
  options_.env = &wrapper;
  EXPECT_THAT(open().ToString(), ::testing::MatchesRegex("Not implemented: .*another Env.*"));
  EXPECT_TRUE(leveldb::DestroyDB(dir_, options_).IsNotSupportedError());
  EXPECT_FALSE(fs::exists(dir_));
}

TEST_F(LevelDb, DestroyLeavesAHostsFilesAndAStoreInUse) {
  fs::create_directory(dir_);
  std::ofstream(dir_ / "host.log") << "mine";
  ASSERT_OK(open());
  fill(10, 10);
  db_.reset();
  {
    const auto store = Index<std::string, std::string>::open(dir_ / "pmtree");
    EXPECT_TRUE(leveldb::DestroyDB(dir_, options_).IsIOError());
    EXPECT_TRUE(leveldb::RepairDB(dir_, options_).IsIOError());
    EXPECT_EQ(store.size(), 10U);
  }
  std::ofstream(dir_ / "pmtree/notes") << "mine";
  EXPECT_TRUE(leveldb::DestroyDB(dir_, options_).IsInvalidArgument());
  EXPECT_TRUE(fs::remove(dir_ / "pmtree/notes"));
  EXPECT_OK(leveldb::DestroyDB(dir_, options_));
  EXPECT_EQ(std::distance(fs::directory_iterator(dir_), {}), 1);
  fs::remove(dir_ / "host.log");
  EXPECT_OK(leveldb::DestroyDB(dir_, options_));
  EXPECT_FALSE(fs::exists(dir_));
  EXPECT_OK(leveldb::DestroyDB(dir_, options_));
}

TEST_F(LevelDb, ADestroyThatWasCutShortIsFinished) {
  ASSERT_OK(open());
  fill(10, 10);
  db_.reset();
  fs::rename(dir_ / "pmtree", dir_ / "pmtree.destroyed");
  options_.error_if_exists = true;
  ASSERT_OK(open());
  EXPECT_TRUE(contents().empty());
  EXPECT_FALSE(fs::exists(dir_ / "pmtree.destroyed"));
}

TEST_F(LevelDb, DamageIsCorruptionAndRepairKeepsTheRest) {
  ASSERT_OK(open());
  const Model model = fill(5000, 100);
  db_.reset();
  ASSERT_OK(leveldb::RepairDB(dir_, options_));
  EXPECT_FALSE(fs::exists(dir_ / "lost"));
  ASSERT_OK(open());
  ASSERT_TRUE(contents() == model);
  db_.reset();

  const fs::path pool = dir_ / "pmtree/pool-0000";
  const std::size_t place = text_of(pool).find("<" + key_of(2500));
  ASSERT_NE(place, std::string::npos);
  std::fstream(pool).seekp(static_cast<std::streamoff>(place)) << '#';
  const std::string damaged = text_of(pool);
  struct Lines final : leveldb::Logger {
    void Logv(const char*, std::va_list) override { ++count; }
    unsigned count = 0;
  } log;
  options_.info_log = &log;
  fs::copy(dir_, root_ / "copy", fs::copy_options::recursive);
  ASSERT_OK(leveldb::RepairDB(dir_, options_));
  EXPECT_GT(log.count, 0U);
  EXPECT_TRUE(text_of(dir_ / "lost/1/pool-0000") == damaged);
  options_.info_log = nullptr;
  ASSERT_OK(open());
  Model found = contents();
  found.erase(key_of(2500));
  EXPECT_GT(found.size(), 4900U);
  EXPECT_TRUE(std::ranges::includes(model, found));

  dir_ = root_ / "copy";
  ASSERT_OK(open());
  std::string value;
  EXPECT_TRUE(db_->Get({}, key_of(2500), &value).IsCorruption());
  const std::unique_ptr<leveldb::Iterator> entry(db_->NewIterator({}));
  for (entry->SeekToFirst(); entry->Valid();) entry->Next();
  EXPECT_TRUE(entry->status().IsCorruption());
}

TEST_F(LevelDb, SizesFollowTheDataAndCompactionGivesSpaceBack) {
  ASSERT_OK(open());
  fill(20'000, 1000);
  ASSERT_OK(open());
  const std::string middle = key_of(5000);
  const std::array<leveldb::Range, 4> ranges = {{{"", "z"}, {"", middle}, {"a", "z"}, {"z", ""}}};
  std::array<std::uint64_t, 4> sizes = {1, 1, 1, 1};
  db_->GetApproximateSizes(ranges.data(), 4, sizes.data());
  const std::uint64_t before = bytes_on_disk();
  EXPECT_NEAR(static_cast<double>(sizes[0]) / static_cast<double>(before), 1, 0.25);
  EXPECT_THAT(sizes, ::testing::ElementsAre(::testing::_, sizes[0] / 4, 0, 0));

  for (unsigned number = 0; number < 20'000; ++number) {
    if (number % 10 != 0) {
      ASSERT_OK(db_->Delete({}, key_of(number)));
    }
  }
  const Slice end = middle;
  db_->CompactRange(nullptr, &end);
  ASSERT_OK(open());
  EXPECT_LT(bytes_on_disk(), before / 3);
  EXPECT_EQ(contents().size(), 2000U);
}

TEST_F(LevelDb, AnIteratorRunsItsCleanups) {
  unsigned runs = 0;
  std::unique_ptr<leveldb::Iterator> entry(leveldb::NewErrorIterator(leveldb::Status::Corruption("one", "two")));
  for (unsigned times = 0; times < 3; ++times) {
    entry->RegisterCleanup([](void* count, void*) { ++*static_cast<unsigned*>(count); }, &runs, nullptr);
  }
  entry->SeekToFirst();
  EXPECT_FALSE(entry->Valid());
  EXPECT_EQ(entry->status().ToString(), "Corruption: one: two");
  EXPECT_EQ(runs, 0U);
  entry.reset();
  EXPECT_EQ(runs, 3U);
}

}  // namespace
}  // namespace pmtree::testing
