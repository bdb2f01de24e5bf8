// How much `compact` gives back.
#include "storage/counted_new.hpp"
#include "storage/real_disks.hpp"
#include "store/fixture.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

/// Puts records in random order, erases nine in ten, and returns the size of the rest.
std::uint64_t fill_and_thin(Strings& index, ModelOf<Strings>& model, std::uint64_t count, std::size_t value_bytes) {
  std::uint64_t bytes = 0;
  for (std::uint64_t number = 0; number < count; ++number)
    index.put(random_key(number), value_for<Strings>(number, value_bytes));
  for (std::uint64_t number = 0; number < count; ++number) {
    if (number % 10 != 0) {
      index.erase(random_key(number));
      continue;
    }
    model[random_key(number)] = value_for<Strings>(number, value_bytes);
    bytes += random_key(number).size() + value_bytes;
  }
  return bytes;
}

class Compaction : public StoreTest {};
PMTREE_WITH_AND_WITHOUT_BUFFER(Compaction);

TEST_P(Compaction, ADiskIsLeftWithLittleMoreThanTheData) {
  for (const auto& [count, value_bytes] :
       {std::pair(500'000U, 100U), {50'000U, 1024U}, {3000U, 16384U}, {300U, 300'000U}}) {
    SCOPED_TRACE(value_bytes);
    fs::remove_all(dir_);
    ModelOf<Strings> model;
    Options own = options();
    if (GetParam()) own.durability = Durability::deferred;
    Store store = open(own, {.sparse_on_tmpfs = true});
    auto index = store.index<std::string, std::string>("s");
    const std::uint64_t data = fill_and_thin(index, model, count, value_bytes);
    store.compact();
    EXPECT_LE(disk_bytes(dir_), data * 3 / 2);
    EXPECT_TRUE(is_whole(index, model));
  }
}

TEST_P(Compaction, PoolsThatHaveAllTheirBlocksAreReleasedAndTakenBack) {
  ModelOf<Strings> model;
  Store store = open();
  auto index = store.index<std::string, std::string>("s");
  fill_and_thin(index, model, 13'000, 1000);
  const std::uint64_t before = disk_bytes(dir_);
  store.compact();
  EXPECT_EQ(store.stats().pools, 1U);
  EXPECT_LT(disk_bytes(dir_), before * 2 / 3);
  EXPECT_TRUE(is_whole(open_killed_copy().index<std::string, std::string>("s"), model));
  EXPECT_FALSE(fs::exists(copy_ / "pool-0001") || fs::exists(copy_ / "pool-0003"));

  fill(index, model, 0, 2000, 1000);
  EXPECT_TRUE(is_whole(index, model));
  const std::uint64_t pools = store.stats().pools;
  store.close();
  EXPECT_GT(pools, 1U);
  EXPECT_EQ(disk_bytes(dir_), pools * 8 * kMiB);
  EXPECT_TRUE(is_whole(open().index<std::string, std::string>("s"), model));
}

TEST_P(Compaction, EveryKindOfTreeMoves) {
  Store store = open();
  for (const char* const name : {"w", "r", "ballast"}) carry_out(store, model_, {creation_of(name)});
  carry_out(store, puts_of("ballast", 0, 40, 100'000));
  carry_out(store, model_, puts_of("w", 0, 20'000));
  carry_out(store, model_, puts_of("r", 0, 5000));
  drop(store, model_, "ballast");
  store.compact();
  EXPECT_EQ(store.stats().pools, 1U);
  EXPECT_TRUE(holds(store, model_));
}

TEST_P(Compaction, ValuesInSeveralPiecesMoveWhole) {
  struct NoRuns final : detail::Probe {
    bool allocating(std::size_t bytes) override { return bytes <= detail::kChunkBytes; }
  } no_runs;
  Store store = open(options(), sparse_environment(&no_runs));
  for (const char* const name : {"s", "ballast"}) carry_out(store, model_, {creation_of(name)});
  carry_out(store, puts_of("ballast", 0, 80, 100'000));
  carry_out(store, model_, puts_of("s", 0, 3, 600'000));
  drop(store, model_, "ballast");
  ASSERT_GT(store.stats().pools, 1U);
  store.compact();
  EXPECT_EQ(store.stats().pools, 1U);
  EXPECT_TRUE(holds(store, model_));
}

TEST_P(Compaction, AStoreThatIsCompactAlreadyKeepsItsNodes) {
  Store store = open();
  store.compact();
  for (const char* const name : {"w", "r", "s_empty", "r_empty"}) carry_out(store, model_, {creation_of(name)});
  carry_out(store, model_, puts_of("w", 0, 20'000));
  carry_out(store, model_, puts_of("s", 0, 20'000, 50));
  store.compact();
  const Stats before = store.stats();
  store.compact();
  EXPECT_EQ(store.stats().merges, before.merges);
  EXPECT_EQ(store.stats().used_bytes, before.used_bytes);
  store.close();
  EXPECT_EQ(code_of([&] { store.compact(); }), Errc::closed);
  EXPECT_TRUE(holds(open(), model_));
}

TEST_P(Compaction, ALackOfMemoryOrOfBlocksAtAnyPointLosesNothing) {
  struct Starver final : detail::Probe {
    bool allocating(std::size_t /*bytes*/) override { return blocks == 0 ? false : (--blocks, true); }
    std::size_t blocks = SIZE_MAX;
  } starver;
  {
    Store store = open({.write_buffer = false}, sparse_environment());
    for (const char* const name : {"s", "r", "ballast"}) carry_out(store, model_, {creation_of(name)});
    carry_out(store, puts_of("ballast", 0, 30, 100'000));
    carry_out(store, model_, puts_of("s", 0, 600, 50));
    carry_out(store, model_, puts_of("s", 600, 604, 500));
    carry_out(store, model_, puts_of("r", 0, 50));
    drop(store, model_, "ballast");
    for (std::uint64_t number = 0; number < 600; number += 2) carry_out(store, model_, {erase_of("s", number)});
  }
  const Files before = folder_.read();
  static std::size_t allowed = 0;
  for (const bool of_memory : {false, true}) {
    for (std::size_t number = 0, struck = 1; struck != 0; number += of_memory ? 3 : 1) {
      folder_.restore(before);
      Store store = open(options(), sparse_environment(&starver));
      (of_memory ? allowed : starver.blocks) = number;
      if (of_memory) new_shall_fail = []() noexcept { return allowed-- == 0; };
      const std::optional<Errc> code = code_of([&] { store.compact(); });
      new_shall_fail = nullptr;
      struck = (of_memory ? allowed > number : starver.blocks == 0) ? 1 : 0;
      starver.blocks = SIZE_MAX;
      ASSERT_TRUE(!code || (of_memory && code == Errc::no_space)) << number;
      ASSERT_TRUE(holds(store, model_)) << number;
      store.compact();
      ASSERT_EQ(store.stats().pools, 1U) << number;
    }
  }
}

TEST_P(Compaction, ItNeedsNoRoomOnTheDisk) {
  on_real_disks([](const fs::path& disk) {
    for (const auto& [count, value_bytes] : {std::pair(500'000U, 100U), {50'000U, 1024U}}) {
      SCOPED_TRACE(value_bytes);
      ModelOf<Strings> model;
      Options own = options();
      own.durability = Durability::process;
      Store store = Store::open(disk / "store", own);
      auto index = store.index<std::string, std::string>("s");
      const std::uint64_t data = fill_and_thin(index, model, count, value_bytes);
      store.close();
      reserve_whole_disk(disk / "ballast");
      store = Store::open(disk / "store", own);
      store.compact();
      EXPECT_LE(disk_bytes(disk / "store"), data * 3 / 2);
      EXPECT_TRUE(is_whole(store.index<std::string, std::string>("s"), model));
      store.close();
      fs::remove_all(disk / "store");
      fs::remove(disk / "ballast");
    }
  });
}

}  // namespace
}  // namespace pmtree::testing
