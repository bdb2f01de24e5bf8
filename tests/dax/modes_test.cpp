// Opening, reading and copying stores on DAX.
#include <malloc.h>

#include <chrono>

#include "dax/guest.hpp"
#include "support/process_memory.hpp"

namespace pmtree::testing {
namespace {

using Modes = OnDax;
/// The guest runs this suite on both of its platforms.
using Platform = OnDax;

TEST_F(Platform, DecidesBetweenAdrAndEadr) {
  const char* const expected = std::getenv("expected_mode");
  ASSERT_NE(expected, nullptr);
  for (const fs::path& folder : on_) {
    dir_ = folder / "store";
    fill_and_die(1000);
    EXPECT_EQ(to_string(open().durability()), expected);
    EXPECT_THAT(tool("stat", "--json"), HasSubstr('"' + std::string(expected) + '"'));
    EXPECT_TRUE(is_whole(open(), std::exchange(model_, {})));
  }
}

TEST_F(Modes, EachRecoversFromTheOneBefore) {
  for (const Durability mode :
       {Durability::adr, Durability::sync, Durability::eadr, Durability::deferred, Durability::process}) {
    options_.durability = mode;
    fill_and_die(100, 300);
  }
  options_ = {.durability = Durability::adr, .write_buffer = true, .write_buffer_bytes = kMiB};
  fill_and_die(100);
  options_ = {};
  EXPECT_TRUE(is_whole(open(), model_));
}

TEST_F(Modes, ManyPoolsAreEachMappedOnceAndTakeLittleDram) {
  constexpr std::uint64_t kPools = 18;
  const std::string value(100'000, 'v');
  std::uint64_t records = 0;
  for (std::uint64_t pools = 1; pools <= kPools; ++pools) {
    options_.max_bytes = pools * 8 * kMiB;
    Strings index = open();
    while (index.stats().pools < pools) index.put(key_for<Strings>(records++), value);
  }
  malloc_trim(0);  // Or the open could reuse what the earlier ones have freed.
  const ResidentGrowth growth;
  const auto start = std::chrono::steady_clock::now();
  const Strings index = open();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  const std::uint64_t gained = growth.bytes();
  std::cout << "The open took " << time.count() << " emulated ms and " << gained / 1024 << " KiB\n";
  EXPECT_LT(gained, 2 * kMiB);
  EXPECT_EQ(shell("grep -c pool- /proc/" + std::to_string(getpid()) + "/maps"), "18\nstatus 0\n");
  EXPECT_EQ(index.size(), records);
}

TEST_F(Modes, ThePoolsPassPmempoolsCheckEvenAfterAKill) {
  fill_and_die(100);
  EXPECT_EQ(shell("pmempool check " + (dir_ / "pool-0000").string()), "status 0\n");
}

TEST_F(Modes, ABackupIsRestoredByMovingItIntoPlace) {
  use_both_devices();
  {
    Strings index = open();
    run_on(1);
    fill(index, model_, 0, 150, 100'000);
    index.backup("/tmp/backup");
  }
  EXPECT_EQ(tool("backup", on_[1] / "backup"), "status 0\n");
  for (const fs::path& backup : {fs::path("/tmp/backup"), on_[1] / "backup"}) {
    fs::remove_all(dir_);
    ASSERT_EQ(shell("mv " + backup.string() + ' ' + dir_.string()), "status 0\n");
    ModelOf<Strings> model = model_;
    Strings index = open();
    EXPECT_EQ(index.durability(), Durability::adr);
    fill(index, model, 1000, 1100, 100'000);
    EXPECT_TRUE(is_whole(index, model));
  }
}

TEST_F(Modes, OtherProcessesReadBesideTheWriter) {
  use_both_devices();
  Strings writer = open();
  const Strings reader = Strings::open(dir_, {.numa_dirs = options_.numa_dirs, .read_only = true});
  for (std::uint64_t round = 0; round < 4; ++round) {
    run_on(round % 2);
    fill(writer, model_, 1000 * round, 1000 * round + 1000, 5000);
    const auto& [key, value] = *model_.rbegin();
    EXPECT_EQ(tool("get", key + " --raw"), value + "status 0\n");
    EXPECT_EQ(reader.get(key), value);
  }
  EXPECT_GT(writer.stats().pools, 1U);
  EXPECT_THAT(tool("put", "key value"), HasSubstr("already open in process " + std::to_string(getpid())));
  in_child([&] {
    EXPECT_TRUE(contents(Strings::open(dir_, {.numa_dirs = options_.numa_dirs, .read_only = true})) == model_);
  });
}

TEST_F(Modes, StoresOfFormat1OpenWholeAndGrow) {
  for (const fs::path archive : {"/stores/format1_strings", "/stores/format1_killed_strings"}) {
    fs::remove_all(dir_);
    fs::copy(archive / "store", dir_);
    Strings index = open();
    ModelOf<Strings> model = contents(index);
    std::string listing;
    for (const auto& [key, value] : model) {
      for (const std::string* field : {&key, &value}) listing += std::to_string(field->size()) + '\n' + *field;
    }
    EXPECT_TRUE(listing == text_of(archive / "records")) << archive;
    fill(index, model, 0, 100, 100'000);
    index.close();
    EXPECT_TRUE(is_whole(open(), model));
  }
}

}  // namespace
}  // namespace pmtree::testing
