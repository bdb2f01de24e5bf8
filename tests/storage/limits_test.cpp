// Caps, full disks, a process's limits and rights, and the memory that a long run takes.
#include <grp.h>
#include <sys/resource.h>

#include <climits>
#include <fstream>
#include <random>
#include <vector>

#include "pmtree/detail/system/file.hpp"
#include "storage/counted_new.hpp"
#include "storage/expectations.hpp"
#include "storage/small_disk.hpp"
#include "support/folder.hpp"
#include "support/process_memory.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

/// Puts keys from `first` on until there is no room, and returns the number of the one that failed.
template <class Store>
std::uint64_t fill_up(Store& index, ModelOf<Store>& model, std::uint64_t first, std::size_t value_bytes) {
  const std::size_t before = model.size();
  EXPECT_TRUE(
      fails(Errc::no_space, "erase entries", [&] { fill(index, model, first, first + 10'000'000, value_bytes); }));
  const std::uint64_t failed = first + model.size() - before;
  EXPECT_FALSE(index.contains(key_for<Store>(failed)));
  return failed;
}

template <class Store>
void fill_erase_and_refill(const fs::path& dir, const Options& options, std::size_t value_bytes) {
  ModelOf<Store> model;
  Store index = Store::open(dir, options);
  const std::uint64_t count = fill_up(index, model, 0, value_bytes);
  ASSERT_GT(count, 100U);
  // The pools may have had no room for what is in the log, which then takes the first that is freed.
  const std::uint64_t logged = index.stats().log_bytes / value_bytes;
  EXPECT_TRUE(is_whole(index, model));

  typename Store::Batch batch;
  for (std::uint64_t number = count; number < 2 * count; ++number) {
    batch.put(key_for<Store>(number), value_for<Store>(number, value_bytes));
  }
  EXPECT_TRUE(fails(Errc::no_space, dir, [&] { index.apply(batch); }));
  index.close();
  index = Store::open(dir, options);
  EXPECT_TRUE(is_whole(index, model));

  EXPECT_EQ(index.erase_range(key_for<Store>(0), key_for<Store>(count / 4)), count / 4);
  const std::uint64_t more = fill_up(index, model, count, value_bytes);
  EXPECT_GT(more - count + logged, count / 5);
  for (std::uint64_t number = count / 4; number < count / 2; ++number) ASSERT_TRUE(index.erase(key_for<Store>(number)));
  EXPECT_GT(fill_up(index, model, more, value_bytes) - more, count / 5);
  model.erase(model.begin(), model.find(key_for<Store>(count / 2)));
  EXPECT_TRUE(is_whole(index, model));
}

TEST(Limits, ACappedStoreRefusesWritesUntilEntriesAreErased) {
  const Folder folder;
  fill_erase_and_refill<Words>(folder.path() / "words", {.max_bytes = 8 * kMiB}, 8);
  fill_erase_and_refill<Strings>(folder.path() / "inline", {.max_bytes = 8 * kMiB}, 100);
  fill_erase_and_refill<Strings>(folder.path() / "overflow", {.max_bytes = 27 * kMiB}, 20'000);
  std::uintmax_t total = 0;
  for (const auto& entry : fs::directory_iterator(folder.path() / "overflow")) total += entry.file_size();
  EXPECT_LE(total, 27 * kMiB);
  EXPECT_GT(total, 24 * kMiB);
  EXPECT_TRUE(
      fails(Errc::no_space, "max_bytes", [&] { return Words::open(folder.path() / "tiny", {.max_bytes = kMiB}); }));
}

TEST(Limits, AFullDiskRefusesWritesUntilEntriesAreErased) {
  for (const Durability durability : {Durability::process, Durability::sync}) {
    on_small_disk([&](const fs::path& disk) { fill_erase_and_refill<Strings>(disk / "store", {durability}, 5000); });
  }
}

TEST(Limits, AFullDiskLeavesNoHalfMadeStoreOrBackup) {
  on_small_disk([](const fs::path& disk) {
    ModelOf<Words> model;
    auto index = open_small<Words>(disk / "store");
    use_up_disk(disk / "ballast");
    fill(index, model, 0, 1000);
    EXPECT_TRUE(fails(Errc::no_space, "copy", [&] { index.backup(disk / "copy"); }));
    EXPECT_EQ(std::distance(fs::directory_iterator(disk), {}), 2);
    EXPECT_TRUE(fails(Errc::no_space, "second", [&] { return Words::open(disk / "second"); }));
    index.close();
    EXPECT_TRUE(is_whole(Words::open(disk / "store"), model));
    fs::remove(disk / "ballast");
    EXPECT_TRUE(is_whole(Words::open(disk / "second"), {}));
  });
}

TEST(Limits, ASparseCopyOnAFullDiskIsRefusedRatherThanMapped) {
  on_small_disk([](const fs::path& disk) {
    ModelOf<Words> model;
    auto index = open_small<Words>(disk.parent_path() / "original");
    fill(index, model, 0, 1000);
    index.close();
    copy_sparsely(disk.parent_path() / "original", disk / "store");
    use_up_disk(disk / "ballast");
    EXPECT_TRUE(fails(Errc::no_space, "pool-0000", [&] { return Words::open(disk / "store"); }));
    fs::remove(disk / "ballast");
    index = Words::open(disk / "store");
    use_up_disk(disk / "ballast");
    fill_up(index, model, 1000, 8);
    EXPECT_TRUE(is_whole(index, model));
  });
}

/// Writes under a limit until that stops it, then lifts the limit and expects exactly the writes that returned.
template <class Resource>
void write_under_limit(const fs::path& dir, Resource resource, rlim_t limit) {
  const std::string value(100'000, 'v');
  rlimit limits = {};
  ASSERT_EQ(getrlimit(resource, &limits), 0);
  const rlimit lowered = {limit, limits.rlim_max};
  ASSERT_EQ(setrlimit(resource, &lowered), 0);
  std::uint64_t written = 0;
  const std::optional<Error> error = error_of([&] {
    for (Strings index = Strings::open(dir); written < 5000; ++written) index.put(key_for<Strings>(written), value);
  });
  ASSERT_EQ(setrlimit(resource, &limits), 0);
  ASSERT_TRUE(error);
  EXPECT_EQ(error->code(), Errc::no_space) << error->what();
  const Strings index = Strings::open(dir);
  EXPECT_EQ(index.size(), written);
  EXPECT_TRUE(index.check().ok());
}

TEST(Limits, RunningOutOfAddressSpaceIsAnError) {
  if (PMTREE_ASAN) GTEST_SKIP() << "the sanitizer needs the address space for itself";
  for (std::uint64_t spare = kMiB; spare < 100 * kMiB; spare += spare < 40 * kMiB ? 2 * kMiB : 15 * kMiB) {
    SCOPED_TRACE(spare);
    const Folder folder;
    in_child([&] { write_under_limit(folder.path(), RLIMIT_AS, process_bytes("VmSize:") + spare); });
  }
}

TEST(Limits, AFileSizeLimitGivesSmallerPoolsOrAnErrorAndNoSignal) {
  const Folder folder;
  in_child([&] {
    write_under_limit(folder.path() / "none", RLIMIT_FSIZE, 7 * kMiB);
    write_under_limit(folder.path() / "none", RLIMIT_FSIZE, 0);
    const rlimit limit = {9 * kMiB, 9 * kMiB};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
    ModelOf<Strings> model;
    Strings index = Strings::open(folder.path() / "small");
    fill(index, model, 0, 100, 100'000);
    EXPECT_TRUE(is_whole(index, model));
  });
}

TEST(Limits, AWriteMayHaveMorePartsThanOneSystemCallTakes) {
  const Folder folder;
  const std::string text = "0123456789";
  std::vector<iovec> parts;
  std::string expected;
  for (std::size_t at = 0; at < 3 * std::size_t{IOV_MAX}; ++at) {
    parts.push_back({const_cast<char*>(text.data()), at % text.size()});
    expected += text.substr(0, at % text.size());
  }
  std::ofstream(folder.path() / "file").close();
  detail::File file(folder.path() / "file", detail::File::Mode::update);
  file.write(5, parts, detail::FileSizeLimit());
  std::string found(expected.size() + 1, '\0');
  found.resize(file.read(5, std::as_writable_bytes(std::span(found))));
  EXPECT_EQ(found, expected);
}

TEST(Limits, AnOrdinaryUserNeedsRightsToTheStoreAlone) {
  constexpr uid_t kNobody = 65534;
  const Folder folder;
  const fs::path dir = folder.path() / "store";
  fs::create_directory(dir);
  if (geteuid() == 0 && chown(dir.c_str(), kNobody, kNobody) != 0) GTEST_SKIP() << "there is no other user here";
  fs::permissions(folder.path(), fs::perms(0111));
  in_child([&] {
    ASSERT_TRUE(geteuid() != 0 || (setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0));
    EXPECT_TRUE(fails(Errc::io, "access", [&] { return Strings::open(folder.path() / "other"); }));
    ModelOf<Strings> model;
    auto index = open_small<Strings>(dir);
    fill(index, model, 0, 50, 100'000);
    fs::permissions(dir, fs::perms(0555));
    EXPECT_TRUE(fails(Errc::io, "access", [&] { fill(index, model, 50, 200, 100'000); }));
    index.close();
    for (const fs::path& file : {dir / "pool-0000", dir / "pool-0001", dir}) {
      for (const int rights : {0, 0444}) {
        fs::permissions(file, fs::perms(rights));
        EXPECT_TRUE(fails(Errc::io, file, [&] { return open_small<Strings>(dir); }));
      }
      fs::permissions(file, fs::perms(0700));
    }
    EXPECT_TRUE(is_whole(open_small<Strings>(dir), model));
  });
  fs::permissions(folder.path(), fs::perms(0700));
}

// Once it has freed a large block, glibc serves the next ones from its heap, where `calloc` clears them.
TEST(Dram, AStoreOfOneRecordTakesLittleEvenAfterAnotherHasBeenClosed) {
  if (PMTREE_ASAN || PMTREE_TSAN) GTEST_SKIP() << "the sanitizer's own memory would count";
  constexpr std::size_t kStores = 8;
  const Folder folder;
  const auto open = [&](const std::string& name) {
    Strings index = Strings::open(folder.path() / name, {.durability = Durability::deferred});
    index.put("key", "value");
    return index;
  };
  open("closed");
  const ResidentGrowth growth;
  std::vector<Strings> stores;
  while (stores.size() < kStores) stores.push_back(open(std::to_string(stores.size())));
  EXPECT_LT(growth.bytes(), kStores * kMiB);
}

/// Replaces entries, the oldest or any, until many times the store's size has passed through it.
template <class Store>
void churn(bool sliding) {
  constexpr std::uint64_t kEntries = 10'000;
  constexpr std::uint64_t kSteps = PMTREE_ASAN ? 40'000 : 250'000;
  const Folder folder;
  Store index = Store::open(folder.path(), {.durability = Durability::process});
  std::mt19937_64 random(1);
  std::vector<std::uint64_t> live(kEntries, UINT32_MAX);
  std::uint64_t step = 0;
  const auto run = [&](std::uint64_t steps) {
    for (const std::uint64_t end = step + steps; step < end; ++step) {
      std::uint64_t& number = live[sliding || step < kEntries ? step % kEntries : random() % kEntries];
      index.erase(key_for<Store>(number));
      do {
        number = sliding ? step : random() % 1'000'000'000;
      } while (
          !index.insert(key_for<Store>(number), value_for<Store>(number, random() % 16 == 0 ? 600 : random() % 40)));
      if (step % 64 == 0) index.scan(key_for<Store>(number), 10, [](auto, auto) {});
    }
    EXPECT_TRUE(index.check().ok());
    detail::engine_of(index).storage().reclaim();
    return index.stats();
  };
  const Stats warm = run(kSteps);
  const std::size_t warm_dram = live_dram_bytes();
  const ResidentGrowth growth;
  const Stats last = run(4 * kSteps);
  EXPECT_EQ(last.entries, kEntries);
  EXPECT_EQ(last.file_bytes, warm.file_bytes);
  EXPECT_LT(last.used_bytes, warm.used_bytes + warm.used_bytes / 5);
  EXPECT_LT(live_dram_bytes(), warm_dram + 32'768);
  EXPECT_TRUE(PMTREE_ASAN || growth.bytes() < 3 * kMiB);
}

TEST(Churn, RandomWordsHoldSizeAndDramFlat) { churn<Words>(false); }
TEST(Churn, RandomStringsHoldSizeAndDramFlat) { churn<Strings>(false); }
TEST(Churn, ASlidingWindowOfWordsHoldsSizeAndDramFlat) { churn<Words>(true); }
TEST(Churn, ASlidingWindowOfStringsHoldsSizeAndDramFlat) { churn<Strings>(true); }

}  // namespace
}  // namespace pmtree::testing
