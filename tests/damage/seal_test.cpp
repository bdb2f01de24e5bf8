// Damage to a closed store must never come out of a write or a backup under fresh checksums.
#include <gmock/gmock.h>

#include <thread>

#include "pmtree/detail/salvage/salvage.hpp"
#include "pmtree/detail/smo/smo_log.hpp"
#include "pmtree/detail/storage/format.hpp"
#include "pmtree/rtree.hpp"
#include "storage/expectations.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

constexpr const char* kChanged = "has changed since the store was closed";

void change_byte_of(const fs::path& dir, std::string_view bytes) {
  const std::size_t offset = read_file(dir / "pool-0000").find(bytes);
  ASSERT_NE(offset, std::string::npos);
  overwrite(dir / "pool-0000", offset, "#");
}

class Seals : public ::testing::Test {
 protected:
  void SetUp() override {
    auto index = open_small<Strings>(dir_);
    index.bulk_load(ModelOf<Strings>{{"a", "1"}, {"b", "the true value"}});
    index.close();
    change_byte_of(dir_, "true value");
  }

  [[nodiscard]] detail::SalvageReport salvage() const {
    return detail::salvage(dir_, copy_, {.environment = small_environment()});
  }

  Folder folder_;
  fs::path dir_ = folder_.path() / "store";
  fs::path copy_ = folder_.path() / "copy";
};

TEST(SealsAfterAKill, HoldWhereNothingWasWrittenAndAreNotMadeAgain) {
  struct Hashed final : detail::Probe {
    bool flushing(detail::Site site, std::span<const std::byte> /*bytes*/) override {
      chunks += site == detail::Site::close_chunk ? 1 : 0;
      return true;
    }
    unsigned chunks = 0;
  } hashed;
  detail::Environment environment = small_environment(&hashed);
  environment.dirty_step_bytes = 2 * detail::kChunkBytes;
  for (const Durability mode : {Durability::adr, Durability::sync, Durability::process}) {
    const Options options = {.durability = mode, .emulate_pmem = true};
    const Folder folder;
    const fs::path dir = folder.path() / "store";
    const fs::path killed = folder.path() / "killed";
    ModelOf<Strings> model;
    auto index = open_small<Strings>(dir, {.durability = Durability::process}, environment);
    fill(index, model, 0, 400, 30'000);
    index.close();
    index = open_small<Strings>(dir, options, environment);
    fill(index, model, 0, 1, 100);
    fs::copy(dir, killed);
    index.close();

    hashed.chunks = 0;
    open_small<Strings>(killed, options, environment).close();
    EXPECT_GT(hashed.chunks, 0U);
    EXPECT_LE(hashed.chunks, 12U) << "of about a hundred";
    EXPECT_TRUE(is_whole(open_small<Strings>(killed, options, environment), model));

    // So damage elsewhere is not sealed as sound by that close.
    index = open_small<Strings>(dir, options, environment);
    fs::remove_all(killed);
    fs::copy(dir, killed);
    change_byte_of(killed, model[key_for<Strings>(40)]);
    open_small<Strings>(killed, options, environment).close();
    EXPECT_FALSE(open_small<Strings>(killed, options, environment).check().ok());
  }
}

TEST_F(Seals, ABackupOfDamageIsRefused) {
  EXPECT_TRUE(fails(Errc::corrupt, kChanged, [&] { open_small<Strings>(dir_).backup(copy_); }));
  EXPECT_FALSE(fs::exists(copy_));
}

TEST_F(Seals, NoWriteChangesADamagedChunk) {
  auto index = open_small<Strings>(dir_);
  Strings::Batch batch;
  for (std::uint64_t number = 0; number < 200; ++number) batch.put(key_for<Strings>(number), "");
  EXPECT_TRUE(fails(Errc::corrupt, kChanged, [&] { index.put("c", "3"); }));
  EXPECT_TRUE(fails(Errc::corrupt, kChanged, [&] { index.put("c", std::string(1000, 'v')); }));
  EXPECT_TRUE(fails(Errc::corrupt, kChanged, [&] { index.erase("a"); }));
  EXPECT_TRUE(fails(Errc::corrupt, kChanged, [&] { index.erase_range("a", "b"); }));
  EXPECT_TRUE(fails(Errc::corrupt, kChanged, [&] { index.apply(batch); }));
  index.close();

  index = open_small<Strings>(dir_);
  EXPECT_TRUE(fails(Errc::corrupt, kChanged, [&] { return index.get("b"); }));
  EXPECT_THAT(index.check().problems, ::testing::ElementsAre(::testing::HasSubstr(kChanged)));
}

TEST_F(Seals, ABufferedWriteThatMeetsDamageStaysInTheLog) {
  auto index = open_small<Strings>(dir_, {.durability = Durability::sync, .write_buffer_bytes = kMiB});
  index.put("c", "3");
  index.close();
  for (const Options& options : {Options{.read_only = true}, Options{.durability = Durability::sync}, Options{}}) {
    index = open_small<Strings>(dir_, options);
    EXPECT_EQ(index.get("c"), "3");
    EXPECT_TRUE(fails(Errc::corrupt, kChanged, [&] { return index.get("b"); }));
    index.close();
  }
  EXPECT_GE(salvage().doubtful_records, 2U);
  EXPECT_EQ(Strings::open(copy_).get("c"), "3");
}

TEST_F(Seals, DamageThatWasFoundIsRememberedAfterAKill) {
  in_child([&] {
    const auto index = open_small<Strings>(dir_);
    _exit(index.check().ok() ? 1 : 0);
  });
  EXPECT_TRUE(fails(Errc::corrupt, "damage was found", [&] { return open_small<Strings>(dir_); }));
  EXPECT_EQ(salvage().doubtful_records, 2U);
}

TEST_F(Seals, ARepairedStoreForgetsItsDamage) {
  EXPECT_FALSE(open_small<Strings>(dir_).check().ok());
  overwrite(dir_ / "pool-0000", read_file(dir_ / "pool-0000").find("#rue value"), "t");
  in_child([&] {
    auto index = open_small<Strings>(dir_);
    index.put("c", "3");
    _exit(0);
  });
  EXPECT_TRUE(is_whole(open_small<Strings>(dir_), {{"a", "1"}, {"b", "the true value"}, {"c", "3"}}));
}

class LightSeals : public Seals {
 protected:
  static constexpr std::size_t kValueBytes = 8192;  // Its header lies in another block.

  void SetUp() override {
    auto index = open();
    index.put("a", std::string(kValueBytes, 'a'));
    index.put("b", std::string(kValueBytes, 'b'));
    index.put(long_key_, std::string(1000, 'c'));
  }
  [[nodiscard]] Strings open() const { return open_small<Strings>(dir_, {.durability = Durability::sync}); }

  /// Makes the header of "a" lead to the value of "b".
  void misdirect_header() const {
    const std::string pool = read_file(dir_ / "pool-0000");
    const auto link_to = [&](char byte) {
      return pool.find(std::string(kValueBytes, byte)) | detail::OverflowPiece::kExtent;
    };
    const std::size_t header =
        pool.find(detail::value_bytes(link_to('a')).substr(0, 4), detail::Geometry(0, pool.size()).chunks_offset);
    ASSERT_EQ(header % detail::kLineBytes, 0U);
    overwrite(dir_ / "pool-0000", header, detail::value_bytes(link_to('b')).substr(0, 4));
  }

  const std::string long_key_ = std::string(300, 'k');
};

TEST_F(LightSeals, LeaveADamagedValueToItsChecksumAndLetItBeErased) {
  overwrite(dir_ / "pool-0000", read_file(dir_ / "pool-0000").find(std::string(kValueBytes, 'a')) + 100, "#");
  EXPECT_EQ(salvage().doubtful_records, 1U);
  auto index = open();
  EXPECT_EQ(code_of([&] { return index.get("a"); }), Errc::corrupt);
  EXPECT_FALSE(index.check().ok());
  index.erase("a");
  index.close();
  EXPECT_TRUE(is_whole(open(), {{"b", std::string(kValueBytes, 'b')}, {long_key_, std::string(1000, 'c')}}));
}

TEST_F(LightSeals, LeaveADamagedKeyToItsChecksum) {
  // A key with the same fingerprint, in the same place in the order.
  std::string other = long_key_;
  const auto fingerprint = [](std::string_view key) { return detail::PackedLayout::LookupKey(key).fingerprint(); };
  for (unsigned number = 0; other == long_key_ || fingerprint(other) != fingerprint(long_key_); ++number) {
    other.replace(100, std::to_string(number).size(), std::to_string(number));
  }
  overwrite(dir_ / "pool-0000", read_file(dir_ / "pool-0000").find(long_key_ + 'c'), other);
  EXPECT_EQ(salvage().doubtful_records, 1U);
  EXPECT_FALSE(open().check().ok());
}

TEST_F(LightSeals, KeepADamagedHeaderFromFreeingAnotherValue) {
  for (const bool after_a_crash : {false, true}) {
    fs::remove_all(dir_);
    SetUp();
    if (after_a_crash) {
      in_child([&] {
        const auto index = open();
        _exit(0);
      });
    }
    misdirect_header();
    open().close();
    auto index = open_small<Strings>(dir_, {.durability = Durability::sync, .write_buffer = false});
    EXPECT_EQ(code_of([&] { index.erase("a"); }), Errc::corrupt);
  }
}

TEST(AnyChunksSeal, LeavesAStoreThatClosesAndOpensAgain) {
  const Folder folder;
  const fs::path sound = folder.path() / "sound";
  const fs::path dir = folder.path() / "store";
  ModelOf<Words> model;
  for (std::uint64_t key = 0; key < 300; ++key) model[key] = 0;
  open_small<Words>(sound).bulk_load(model);
  const std::string pool = read_file(sound / "pool-0000");
  unsigned unreplayed = 0;
  for (std::size_t chunk = detail::Geometry(0, pool.size()).chunks_offset; chunk + detail::kChunkBytes <= pool.size();
       chunk += detail::kChunkBytes) {
    if (pool.find_first_not_of('\0', chunk) >= chunk + detail::kChunkBytes) continue;
    fs::remove_all(dir);
    fs::copy(sound, dir);
    overwrite(dir / "pool-0000", chunk + detail::kChunkBytes - 1, "#");
    auto index = open_small<Words>(dir, {.durability = Durability::sync, .write_buffer = false});
    const std::optional<Errc> filling = code_of([&] { fill(index, model, 300, 600); });
    EXPECT_EQ(filling.value_or(Errc::corrupt), Errc::corrupt);
    index.close();
    index = open_small<Words>(dir);
    if (filling) continue;
    EXPECT_EQ(index.get(599), model[599]);
    unreplayed += detail::SmoLog(detail::engine_of(index).storage()).lag() != 0 ? 1 : 0;
  }
  EXPECT_GT(unreplayed, 0U) << "the updater has met no damage";
}

TEST(RTreeSeals, DamageIsNeitherCopiedNorWrittenOver) {
  const Folder folder;
  const fs::path dir = folder.path() / "store";
  RTree<2>::open(dir).insert({{0, 0}, {1, 1}}, 0x6f6e6d6c6b6a6968);
  change_byte_of(dir, "hijklmno");
  auto tree = RTree<2>::open(dir);
  EXPECT_TRUE(fails(Errc::corrupt, kChanged, [&] { tree.backup(folder.path() / "copy"); }));
  EXPECT_TRUE(fails(Errc::corrupt, kChanged, [&] { tree.insert({{0, 0}, {1, 1}}, 2); }));
  tree.close();
  EXPECT_FALSE(RTree<2>::open(dir).check().ok());
}

// Each thread hashes chunks that another has just found sound, and is changing.
TEST(SoundSeals, WritersAndABackupRaceToVerifyTheSameChunks) {
  const Folder folder;
  const fs::path dir = folder.path() / "store";
  ModelOf<Words> model;
  for (std::uint64_t key = 0; key < 60'000; ++key) model[key] = 0;
  open_small<Words>(dir).bulk_load(model);
  for (std::uint64_t round = 1; round <= 5; ++round) {
    auto index = open_small<Words>(dir);
    const auto write = [&](std::uint64_t first) {
      for (std::uint64_t key = first; key < 60'000; key += 500) EXPECT_NO_THROW(index.put(key, round));
    };
    const std::jthread one(write, 0);
    const std::jthread other(write, 250);
    EXPECT_NO_THROW(index.backup(folder.path() / std::to_string(round)));
  }
  for (std::uint64_t key = 0; key < 60'000; key += 250) model[key] = 5;
  EXPECT_TRUE(is_whole(open_small<Words>(dir), model));
}

}  // namespace
}  // namespace pmtree::testing
