// Every call on a damaged store gives the right answer, or `corrupt`.
#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>
#include <random>

#include "damage/victim.hpp"
#include "pmtree/detail/buffer/log_format.hpp"
#include "pmtree/detail/follower/followed_index.hpp"
#include "pmtree/detail/storage/format.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/store.hpp"
#include "storage/expectations.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

/// PMTREE_DAMAGE_EFFORT multiplies it.
unsigned trials(unsigned usual) {
  const char* const effort = std::getenv("PMTREE_DAMAGE_EFFORT");
  return usual * (effort != nullptr ? static_cast<unsigned>(std::stoul(effort)) : 1) / (PMTREE_ASAN ? 10 : 1);
}

class DamagedStore : public ::testing::TestWithParam<Past> {
 protected:
  void flip(Victim::Place place, unsigned bit) const {
    place.offset += bit / 8 % 8;
    const std::string byte = victim_.read(place, 1);
    victim_.write(place, std::string(1, static_cast<char>(byte[0] ^ 1 << bit % 8)));
  }

  /// Returns the share of the records that could be read before the first write.
  double make_every_call(bool read_only) {
    Caller caller(victim_.dir(), GetParam(), victim_.holdings(), read_only, GetParam().is_covered());
    const double share = caller.readable_share();
    for (unsigned number = 0; number < (read_only ? Caller::kReads : Caller::kCalls); ++number) {
      static_cast<void>(caller.call(number, static_cast<std::uint32_t>(random_())));
    }
    if (!read_only) static_cast<void>(caller.readable_share());  // No close has sealed damage as sound.
    return share;
  }

  static std::string describe(Victim::Place place) { return *place.file + " at " + std::to_string(place.offset); }
  static bool is_in_a_chunk(Victim::Place place) {
    return *place.file != "log" && place.offset >= detail::Geometry(0, 8 * kMiB).chunks_offset;
  }

  Victim victim_{GetParam()};
  std::mt19937_64 random_{1};
};

INSTANTIATE_TEST_SUITE_P(, DamagedStore, ::testing::ValuesIn(kPasts), [](const auto& test) { return test.param.name; });

TEST_P(DamagedStore, AnswersEveryCallWhileItIsSound) {
  for (const bool read_only : {true, false}) {
    Caller caller(victim_.dir(), GetParam(), victim_.holdings(), read_only);
    EXPECT_EQ(caller.readable_share(), 1);
    for (unsigned number = 0; number < (read_only ? Caller::kReads : Caller::kCalls); ++number) {
      EXPECT_TRUE(caller.call(number, number * 37)) << number;
    }
  }
}

TEST_P(DamagedStore, AFlippedBitGivesNoWrongAnswerAndCostsLittle) {
  unsigned noticed = 0;
  unsigned in_chunks = 0;
  double readable = 0;
  // With seals one flip may cost anything from nothing to the whole store, so the mean needs every trial.
  const bool is_sealed = GetParam().closed && GetParam().durability == Durability::process;
  for (unsigned trial = 0; trial < trials(is_sealed && PMTREE_ASAN ? 1500 : 150); ++trial) {
    const Victim::Place place = victim_.word(random_());
    const auto bit = static_cast<unsigned>(random_() % 64);
    SCOPED_TRACE(describe(place) + ", bit " + std::to_string(bit));
    victim_.restore();
    flip(place, bit);
    double share = 0;
    ASSERT_NO_THROW(share = make_every_call(trial % 2 == 0));
    noticed += share < 1 ? 1 : 0;
    in_chunks += is_in_a_chunk(place) ? 1 : 0;
    readable += is_in_a_chunk(place) ? share : 0;
  }
  std::cout << noticed << " flips noticed; " << readable / in_chunks << " of the store stays readable\n";
  EXPECT_GT(noticed, 0U);
  // A seal speaks for a whole chunk, which here is much of the store.
  EXPECT_GT(readable / in_chunks, GetParam().durability == Durability::process ? 0.5 : 0.9);
}

// Few of a store's words steer it, so a random choice seldom meets those of its root.
TEST_P(DamagedStore, NorDoesAnyWordOfTheRootOrTheTables) {
  if (!GetParam().is_covered()) GTEST_SKIP() << "nothing vouches for them";
  std::vector<Victim::Place> places;
  for (std::size_t number = 0; number < victim_.words(); ++number) {
    const Victim::Place place = victim_.word(number);
    const bool is_in_a_lane =
        place.offset - (detail::kRootOffset + 4096) < sizeof(detail::Root::lanes) + sizeof(detail::Root::reserve_spill);
    if (*place.file != "log" && !is_in_a_chunk(place) && !is_in_a_lane) places.push_back(place);
  }
  for (unsigned trial = 0; trial < trials(GetParam().closed ? 30 : 130); ++trial) {
    const Victim::Place place = places[random_() % places.size()];
    const auto bit = static_cast<unsigned>(random_() % (trial % 2 == 0 ? 8 : 80));
    SCOPED_TRACE(describe(place) + ", bit " + std::to_string(bit));
    victim_.restore();
    bit < 64 ? flip(place, bit) : victim_.write(place, std::string(8, '\0'));
    ASSERT_NO_THROW(make_every_call(trial % 3 == 0));
  }
}

TEST_P(DamagedStore, NorDoesARunOfZerosOrOfAnotherBlock) {
  for (unsigned trial = 0; trial < trials(GetParam().is_covered() ? 60 : 0); ++trial) {
    const Victim::Place place = victim_.word(random_());
    const std::size_t bytes = std::size_t{8} << random_() % 10;
    SCOPED_TRACE(describe(place) + ", " + std::to_string(bytes) + " bytes");
    victim_.restore();
    victim_.write(place, trial % 2 == 0 ? std::string(bytes, '\0') : victim_.read(victim_.word(random_()), bytes));
    ASSERT_NO_THROW(make_every_call(trial % 4 < 2));
  }
}

class Verification : public ::testing::Test {
 protected:
  template <class Store>
  static detail::Storage& storage_of(const Store& index) {
    return detail::engine_of(index).storage();
  }

  Folder folder_;
  fs::path dir_ = folder_.path() / "store";
  fs::path pool_ = dir_ / "pool-0000";
};

TEST_F(Verification, ADamagedSearchLayerCostsNoRecord) {
  for (const Durability mode : {Durability::deferred, Durability::process}) {
    fs::remove_all(dir_);
    ModelOf<Words> model;
    auto index = open_small<Words>(dir_, {.durability = mode});
    fill(index, model, 0, 3000);
    index.close();
    const detail::Ref root = detail::engine_of(open_small<Words>(dir_)).tree().index_root().art.load();
    overwrite(pool_, detail::untagged(root) + 24, "damaged!");
    for (const bool read_only : {true, false}) {
      index = open_small<Words>(dir_, {.read_only = read_only});
      for (const auto& [key, value] : model) ASSERT_EQ(index.get(key), value);
      EXPECT_EQ(contents(index), model);
      EXPECT_EQ((*index.all().reversed().begin()).first, 2999U);
      EXPECT_FALSE(index.check().ok());
    }
    index.close();
  }
}

// A writer may reuse a search node that a reader trusts, which then leads anywhere.
TEST_F(Verification, AReaderTakesNoStrayWordForADataNode) {
  auto index = open_small<Strings>(dir_, {.durability = Durability::deferred});
  index.put("a", "value");
  const detail::Ref root = detail::engine_of(index).tree().root_ref();
  index.close();
  index = open_small<Strings>(dir_, {.read_only = true});
  ASSERT_EQ(index.get("a"), "value");
  const detail::Ref node = storage_of(index).at<detail::IndexRoot>(root).art.load();
  ASSERT_FALSE(detail::is_inner(node));
  for (const detail::Ref stray : {node + 32, node + detail::make_ref(256, 8), ~detail::Ref{7}}) {
    overwrite(pool_, root + offsetof(detail::IndexRoot, art),
              std::string(reinterpret_cast<const char*>(&stray), sizeof stray));
    EXPECT_TRUE(fails(Errc::corrupt, "data node", [&] { return index.get("a"); }));
  }
}

TEST_F(Verification, AReaderMakesNoRoomForADamagedSize) {
  const std::uint32_t size = 0x23456;
  auto index = open_small<Strings>(dir_, {.durability = Durability::deferred});
  index.put("a", std::string(size, 'v'));
  index.close();
  const std::size_t chunks = detail::Geometry(0, 8 * kMiB).chunks_offset;
  const std::size_t place = read_file(pool_).find(reinterpret_cast<const char*>(&size), chunks, sizeof size);
  ASSERT_EQ(place % detail::kLineBytes, offsetof(detail::OverflowPiece, value_bytes));
  overwrite(pool_, place + 3, "\x20");

  index = open_small<Strings>(dir_, {.read_only = true});
  std::string value;
  const auto room = [&](std::size_t bytes) { return value.assign(bytes, '\0').data(); };
  EXPECT_TRUE(fails(Errc::corrupt, "overflow", [&] { return detail::engine_of(index).followed()->get("a", room); }));
  EXPECT_EQ(value.size(), 0U);
}

TEST_F(Verification, AColdGetOnADiskHashesNoChunk) {
  ModelOf<Strings> model;
  auto index = open_small<Strings>(dir_, {.durability = Durability::deferred}, sparse_environment());
  fill(index, model, 0, 3000, 300);
  index.close();
  index = open_small<Strings>(dir_, {.durability = Durability::deferred}, sparse_environment());
  for (const auto& [key, value] : model) ASSERT_EQ(index.get(key), value);
  const detail::Pool& pool = storage_of(index).pools()[0];
  for (std::size_t chunk = 0; chunk < pool.geometry().chunk_count; ++chunk) {
    EXPECT_EQ(pool.standing(chunk), detail::Pool::Standing::unknown);
  }
}

TEST_F(Verification, LookupsSoonStopAsking) {
  ModelOf<Words> model;
  auto index = open_small<Words>(dir_);
  fill(index, model, 0, 30'000);
  fs::copy(dir_, folder_.path() / "killed");
  index.close();
  for (const fs::path& dir : {dir_, folder_.path() / "killed"}) {
    index = open_small<Words>(dir);
    EXPECT_NE(detail::engine_of(index).tree().state(), 0);
    for (unsigned round = 0; round < 10'000; ++round) ASSERT_EQ(index.get(7), model[7]);
    EXPECT_EQ(detail::engine_of(index).tree().state(), 0);
  }
}

TEST_F(Verification, AndOnADiskIfAllTheNodesAreCached) {
  ModelOf<Words> model;
  auto index = open_small<Words>(dir_, {.durability = Durability::deferred}, sparse_environment());
  fill(index, model, 0, 30'000);
  index.close();
  index = open_small<Words>(dir_, {.durability = Durability::deferred}, sparse_environment());
  EXPECT_FALSE(storage_of(index).verified().has_all_nodes());
  for (unsigned round = 0; round < 10'000; ++round) ASSERT_EQ(index.get(7), model[7]);
  EXPECT_TRUE(storage_of(index).verified().has_all_nodes());
}

TEST_F(Verification, ADamagedChunkKeepsNobodyFromBlocksOfItsSize) {
  const std::string value(1000, 'v');
  auto index = open_small<Strings>(dir_);
  index.put("a", "first " + value);
  index.close();
  overwrite(pool_, read_file(pool_).find("first"), "#");
  index = open_small<Strings>(dir_);
  index.put("b", "other " + value);
  EXPECT_EQ(index.get("b"), "other " + value);
  EXPECT_TRUE(fails(Errc::corrupt, "has changed", [&] { return index.get("a"); }));
}

// The first block of a size is taken alone, and later ones several at a time.
TEST_F(Verification, NoBlockIsTakenAheadFromADamagedChunk) {
  const std::string value(1000, 'v');
  constexpr unsigned kKeys = 600;
  auto index = open_small<Strings>(dir_);
  for (unsigned key = 0; key < kKeys; ++key) index.put(std::to_string(key), "first " + value);
  for (unsigned key = 0; key < kKeys; key += 2) index.erase(std::to_string(key));
  index.close();
  const std::string sound = read_file(pool_);
  const auto chunk_at = [&](std::size_t offset) { return offset / detail::kChunkBytes * detail::kChunkBytes; };
  const std::size_t chunk = chunk_at(sound.find("first", chunk_at(sound.find("first")) + 2 * detail::kChunkBytes));
  overwrite(pool_, sound.find("first", chunk), "#");
  const std::string damaged = read_file(pool_).substr(chunk, detail::kChunkBytes);

  index = open_small<Strings>(dir_);
  for (unsigned key = 0; key < kKeys; ++key) index.put("new " + std::to_string(key), "other " + value);
  index.close();
  EXPECT_TRUE(read_file(pool_).substr(chunk, detail::kChunkBytes) == damaged);
}

TEST_F(Verification, AStoreWithADamagedSearchLayerOpensAgainAfterSplits) {
  ModelOf<Words> model;
  auto index = open_small<Words>(dir_);
  fill(index, model, 0, 300);
  index.close();
  const detail::Ref root = detail::engine_of(open_small<Words>(dir_)).tree().index_root().art.load();
  overwrite(pool_, detail::untagged(root) + 24, "damaged!");
  index = open_small<Words>(dir_);
  fill(index, model, 300, 600);
  index.close();
  EXPECT_EQ(contents(open_small<Words>(dir_)), model);
}

/// The store is one that was killed, and has only been written in `sync` with no buffer.
class AfterAKill : public Verification {
 protected:
  void SetUp() override {
    for (const char* const key : {"a", "b", "c", "d"}) index_.put(key, "value");
    index_.erase("b");
    index_.erase("c");
    fs::copy(folder_.path() / "open", dir_);
  }

  void flip(const void* byte, unsigned bit) {
    const auto* const start = reinterpret_cast<const char*>(storage_of(index_).pools()[0].bytes().data());
    const auto* const own = static_cast<const char*>(byte);
    overwrite(pool_, static_cast<std::size_t>(own - start), std::string(1, static_cast<char>(*own ^ 1 << bit)));
  }

  const Options options_ = {.durability = Durability::sync, .write_buffer = false};
  Strings index_ = open_small<Strings>(folder_.path() / "open", options_);
  detail::TreeRoot& root_ = detail::tree_root(storage_of(index_));
};

TEST_F(AfterAKill, TheSizeOfAFreeSlotIsNotTakenOnTrust) {
  const auto& node = storage_of(index_).at<detail::PackedLayout::Node>(root_.built_in.head.load());
  flip(reinterpret_cast<const char*>(&node.ends[1]) + 1, 6);
  EXPECT_TRUE(
      fails(Errc::corrupt, "data node", [&] { open_small<Strings>(dir_, options_).put("e", std::string(200, 'v')); }));
}

TEST_F(AfterAKill, NoiseInALockExcusesNothing) {
  const detail::Ref head = root_.built_in.head.load();
  for (const std::string& noise : {std::string(8, '\0'), std::string("some other bytes")}) {
    overwrite(pool_, head, noise);
    const auto reader = open_small<Strings>(dir_, {.read_only = true});
    EXPECT_TRUE(fails(Errc::corrupt, "data node", [&] { return reader.get("a"); }));
    EXPECT_FALSE(reader.check().ok());
  }
}

TEST_F(AfterAKill, AReaderDoesNotTakeADamagedRootForADroppedOne) {
  Store store = Store::open(dir_, options_);
  const detail::Ref root = detail::engine_of(store.index<std::uint64_t, std::uint64_t>("other")).tree().root_ref();
  store.close();
  overwrite(pool_, root + sizeof(detail::IndexRoot), "damaged!");
  store = Store::open(dir_, {.read_only = true});
  EXPECT_TRUE(fails(Errc::corrupt, "damaged", [&] { return store.stats(); }));
}

TEST_F(AfterAKill, NoOtherModeLaundersTheChunkTable) {
  const detail::Pool& pool = storage_of(index_).pools()[0];
  flip(&pool.table()[pool.chunk_at(root_.built_in.head.load())].allocated, 0);
  for (unsigned tried = 0; tried < 2; ++tried) {
    EXPECT_TRUE(fails(Errc::corrupt, "chunk table",
                      [&] { return open_small<Strings>(dir_, {.durability = Durability::process}); }));
  }
}

TEST_F(AfterAKill, NoStructuralChangeIsTakenForReplayed) {
  flip(&root_.replayed, 3);
  EXPECT_TRUE(fails(Errc::corrupt, "structural changes", [&] { return open_small<Strings>(dir_, options_); }));
}

TEST_F(Verification, ASyncedLogCannotLoseARecordUnnoticed) {
  ModelOf<Strings> model;
  auto index =
      open_small<Strings>(folder_.path() / "open", {.durability = Durability::deferred, .write_buffer_bytes = kMiB});
  fill(index, model, 0, 100);
  index.sync();
  fs::copy(folder_.path() / "open", dir_);
  overwrite(dir_ / "log", read_file(dir_ / "log").find(key_for<Strings>(99)), "#");
  for (const bool read_only : {true, false}) {
    EXPECT_TRUE(fails(Errc::corrupt, "log", [&] { return open_small<Strings>(dir_, {.read_only = read_only}); }));
  }
}

TEST_F(Verification, ChecksumsSurviveAnyOrderOfModes) {
  ModelOf<Strings> strings;
  ModelOf<Words> words;
  std::mt19937_64 random(1);
  constexpr std::array kModes = {Durability::deferred, Durability::adr, Durability::sync, Durability::process};
  for (std::uint64_t round = 0; round < 12; ++round) {
    const Options options = {.durability = kModes[round % 4], .emulate_pmem = true, .write_buffer = round % 4 == 0};
    auto index = open_small<Strings>(dir_, options);
    auto numbers = index.store().index<std::uint64_t, std::uint64_t>("words");
    auto plane = index.store().rtree<2>("plane");
    ASSERT_TRUE(is_whole(index, strings));
    ASSERT_TRUE(is_whole(numbers, words));
    for (int step = 0; step < (round == 0 ? 2000 : 60); ++step) {
      const std::uint64_t number = random() % 2000;
      const RTree<2>::Point point = {static_cast<double>(number), static_cast<double>(number % 13)};
      if (step % 3 != 0) {
        fill(index, strings, number, number + 1, random() % 300);
        numbers.put(number, words[number] = random());
        plane.insert({point, point}, number);
      } else {
        ASSERT_EQ(index.erase(key_for<Strings>(number)), strings.erase(key_for<Strings>(number)) != 0);
        ASSERT_EQ(numbers.erase(number), words.erase(number) != 0);
        plane.erase({point, point}, number);
      }
    }
  }
}

TEST_F(Verification, ABackupOfAStoreWithChecksumsHasThemAll) {
  ModelOf<Strings> model;
  auto index = open_small<Strings>(dir_, {.durability = Durability::deferred});
  fill(index, model, 0, 1000, 300);
  index.backup(folder_.path() / "copy");
  const auto copy = open_small<Strings>(folder_.path() / "copy", {.durability = Durability::deferred});
  EXPECT_TRUE(storage_of(copy).has_all_checksums());
  EXPECT_TRUE(is_whole(copy, model));
}

}  // namespace
}  // namespace pmtree::testing
