// What `read_only` does to a store's files, and what it lets a caller do.
#include <gmock/gmock.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cstring>

#include "damage/specimens.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/follower/followed_index.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/pmtree.hpp"
#include "storage/real_disks.hpp"
#include "store/fixture.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

Options reading() { return {.read_only = true}; }

/// Reading them would change their times, so it has none of the bytes.
std::map<fs::path, std::vector<std::int64_t>> facts_of(const fs::path& dir, const std::vector<fs::path>& files) {
  std::map<fs::path, std::vector<std::int64_t>> facts;
  for (const fs::path& path : files) {
    struct stat own = {};
    EXPECT_EQ(stat((dir / path).c_str(), &own), 0);
    facts[path] = {own.st_size};
    for (const timespec& time : {own.st_atim, own.st_mtim, own.st_ctim})
      facts[path].push_back(time.tv_sec * 1'000'000'000 + time.tv_nsec);
  }
  return facts;
}

TEST(ReadOnlyFiles, AnyStoreReadsAsAfterRecoveryAndStaysAsItWas) {
  for (const Specimen& specimen : all_specimens()) {
    SCOPED_TRACE(specimen.name);
    const Folder folder;
    const fs::path dir = folder.path() / "store";
    const Records records = specimen.build(dir);
    std::vector<fs::path> files = {"."};
    std::map<fs::path, std::string> bytes;
    for (const auto& entry : fs::directory_iterator(dir)) {
      bytes[files.emplace_back(entry.path().filename())] = read_file(entry.path());
      const std::array<timespec, 2> long_ago = {{{1, 0}, {2, 0}}};  // So that any read would renew it.
      utimensat(AT_FDCWD, entry.path().c_str(), long_ago.data(), 0);
    }
    const auto before = facts_of(dir, files);
    Store store = Store::open(dir, reading());
    const Store second = Store::open(dir, reading());
    EXPECT_TRUE(holds(store, records));
    store.backup(folder.path() / "copy");
    store.sync();
    store.close();
    EXPECT_EQ(facts_of(dir, files), before);
    for (const auto& [name, own] : bytes) EXPECT_TRUE(read_file(dir / name) == own) << name;
    EXPECT_TRUE(inspect(folder.path() / "copy").records == records);
  }
}

TEST(ReadOnlyFiles, NeedNoPermissionToWrite) {
  const Folder folder;
  const Records records = kStoreSpecimens.back().build(folder.path() / "store");
  ASSERT_TRUE(run("chmod -R a=rX '" + folder.path().string() + "'"));
  in_child([&] {
    constexpr uid_t kNobody = 65534;
    ASSERT_TRUE(geteuid() != 0 || setuid(kNobody) == 0);
    EXPECT_EQ(code_of([&] { return Store::open(folder.path() / "store"); }), Errc::io);
    EXPECT_TRUE(holds(Store::open(folder.path() / "store", reading()), records));
  });
  ASSERT_TRUE(run("chmod -R u+w '" + folder.path().string() + "'"));
}

TEST(ReadOnlyFiles, OpenOnAReadOnlyMount) {
  on_real_disks([](const fs::path& disk) {
    const Records records = kStoreSpecimens.back().build(disk / "store");
    ASSERT_EQ(mount(nullptr, disk.c_str(), nullptr, MS_REMOUNT | MS_RDONLY, nullptr), 0);
    EXPECT_EQ(code_of([&] { return Store::open(disk / "store"); }), Errc::io);
    EXPECT_TRUE(holds(Store::open(disk / "store", reading()), records));
  });
}

// Without read-ahead, each page of nodes would be a major fault, and so would each value.
TEST(ReadOnlyFiles, AColdScanReadsAhead) {
  on_real_disks([](const fs::path& disk) {
    for (const std::size_t value_bytes : {100U, 2000U}) {
      constexpr std::size_t kPages = 4000;
      const fs::path dir = disk / std::to_string(value_bytes);
      std::map<std::string, std::string> records;
      while (records.size() * value_bytes < kPages * 4096)
        records[std::to_string(records.size())].assign(value_bytes, 'v');
      Strings::open(dir).bulk_load(records);
      for (const auto& entry : fs::directory_iterator(dir)) {
        detail::File(entry.path(), detail::File::Mode::read).drop_cached_pages();
      }
      const auto major_faults = [] {
        rusage usage = {};
        getrusage(RUSAGE_SELF, &usage);
        return static_cast<std::size_t>(usage.ru_majflt);
      };
      const std::size_t before = major_faults();
      EXPECT_EQ(Strings::open(dir, reading()).scan("", SIZE_MAX, [](auto, auto) {}), records.size());
      EXPECT_GT(major_faults(), before) << "the store was cached";
      EXPECT_LT(major_faults() - before, kPages / 4);
    }
  });
}

class ReadOnly : public StoreTest {};
PMTREE_WITH_AND_WITHOUT_BUFFER(ReadOnly);

TEST_P(ReadOnly, CreatesNothing) {
  EXPECT_EQ(code_of([&] { return open(reading()); }), Errc::not_found);
  EXPECT_FALSE(fs::exists(dir_));
  fs::create_directory(dir_);
  EXPECT_EQ(code_of([&] { return open(reading()); }), Errc::not_found);
  open().close();
  EXPECT_EQ(code_of([&] { return Words::open(dir_, reading()); }), Errc::not_found);
  EXPECT_EQ(code_of([&] { return open(reading()).rtree<2>("plane"); }), Errc::not_found);
  open({.numa_dirs = {folder_.path() / "node"}, .read_only = true}).close();
  EXPECT_FALSE(fs::exists(folder_.path() / "node"));
}

TEST_P(ReadOnly, EveryWriteIsRefused) {
  Store writer = open();
  carry_out(writer, model_, {put_of("words", 1, 1), put_of("rtree", 1, 1), creation_of("w_empty")});
  writer.close();
  Store store = open(reading());
  auto index = store.index<std::uint64_t, std::uint64_t>("words");
  Plane plane = store.rtree<2>("rtree");
  Words::Batch batch;
  batch.put(1, 2);
  const std::vector<std::function<void()>> writes = {
      [&] { index.put(1, 2); },
      [&] { index.insert(1, 2); },
      [&] { index.update(1, 2); },
      [&] { index.erase(1); },
      [&] { index.compare_exchange(1, 2, 3); },
      [&] { index.fetch_add(1, 2); },
      [&] { index.erase_range(0, 9); },
      [&] { index.apply(batch); },
      [&] { store.index<std::uint64_t, std::uint64_t>("w_empty").bulk_load(ModelOf<Words>{{1, 2}}); },
      [&] { store.transact([&](Transaction& transaction) { index.in(transaction).put(1, 2); }); },
      [&] { plane.insert({}, 1); },
      [&] { plane.erase({}, 1); },
      [&] { plane.bulk_load(std::vector<Plane::Entry>(1)); },
      [&] { store.drop("words"); },
      [&] { store.compact(); },
  };
  for (const auto& write : writes) EXPECT_EQ(code_of(write), Errc::read_only) << &write - writes.data();
  EXPECT_EQ(to_string(Errc::read_only), "read_only");
  EXPECT_EQ(code_of([&] { return store.index<std::string, std::string>("words"); }), Errc::type_mismatch);
  EXPECT_TRUE(holds(store, model_));
  store.close();
  EXPECT_EQ(code_of([&] { return index.get(1); }), Errc::closed);
}

TEST_P(ReadOnly, HasSnapshotsUntilAWriterComes) {
  open().index<std::uint64_t, std::uint64_t>("words").put(1, 1);
  Store store = open(reading());
  auto index = store.index<std::uint64_t, std::uint64_t>("words");
  const Snapshot snapshot = store.snapshot();
  EXPECT_EQ(index.at(snapshot).get(1), 1U);
  EXPECT_EQ(store.transact([&](Transaction& transaction) { return index.in(transaction).get(1); }), 1U);

  Store writer = open();
  writer.index<std::uint64_t, std::uint64_t>("words").put(1, 2);
  EXPECT_EQ(code_of([&] { return index.at(snapshot).get(1); }), Errc::expired);
  EXPECT_TRUE(fails(Errc::unsupported, "writer's process", [&] { return store.snapshot(); }));
  EXPECT_TRUE(fails(Errc::unsupported, "writer's process", [&] { return store.begin(); }));
  EXPECT_TRUE(fails(Errc::unsupported, "writer's process", [&] { return store.check(); }));
  EXPECT_EQ(store.stats().entries, 1U);
  writer.close();
  EXPECT_EQ(index.at(store.snapshot()).get(1), 2U);
}

TEST_P(ReadOnly, ACursorSeesEachWriteBeforeItMoves) {
  Store writer = open();
  auto own = writer.index<std::uint64_t, std::uint64_t>("words");
  for (const std::uint64_t key : {10U, 20U, 30U, 40U}) own.put(key, 0);
  Store store = open(reading());
  auto cursor = store.index<std::uint64_t, std::uint64_t>("words").cursor();
  cursor.seek_first();
  own.put(15, 1);
  cursor.next();
  EXPECT_EQ(cursor.key(), 15U);
  ASSERT_TRUE(writer.check().ok());  // It drains.
  own.erase(20);
  cursor.next();
  EXPECT_EQ(cursor.key(), 30U);
  Words::Batch past_the_log;
  for (std::uint64_t key = 35; key < 100'000; ++key) past_the_log.put(key, 2);
  own.apply(past_the_log);
  cursor.next();
  EXPECT_EQ(cursor.key(), 35U);
}

TEST_P(ReadOnly, AHandleToADroppedIndexIsClosedThoughItsRootIsReused) {
  Store writer = open();
  Store store = open(reading());
  for (std::uint64_t round = 0; round < 3; ++round) {
    writer.index<std::uint64_t, std::uint64_t>("words").put(1, round);
    const auto index = store.index<std::uint64_t, std::uint64_t>("words");
    EXPECT_EQ(index.get(1), round);
    writer.drop("words");
    writer.compact();
    EXPECT_THAT(store.names(), ::testing::IsEmpty());
    static_cast<void>(writer.index<std::uint64_t, std::uint64_t>("words"));
    EXPECT_EQ(code_of([&] { return index.get(1); }), Errc::closed);
    EXPECT_EQ(code_of([&] { return index.size(); }), Errc::closed);
  }
}

TEST_P(ReadOnly, AGetOfWordsNoticesANewPoolAndADrop) {
  Store writer = open();
  auto own = writer.index<std::uint64_t, std::uint64_t>("words");
  Store store = open(reading());
  const auto index = store.index<std::uint64_t, std::uint64_t>("words");
  const detail::PoolSet& pools = detail::engine_of(writer).storage().pools();
  EXPECT_EQ(index.get(0), std::nullopt);
  // A load frees nothing, so only the pool can change the beacon.
  const std::uint64_t before = pools.beacon().reuses();
  writer.index<std::string, std::string>("large").bulk_load(ModelOf<Strings>{{"", std::string(9 * kMiB, 'v')}});
  ASSERT_GT(pools.size(), 1U);
  EXPECT_NE(pools.beacon().reuses(), before);
  for (std::uint64_t key = 0; key < 200; ++key) {
    own.put(key, key + 1);
    if (key % 2 != 0) own.erase(key - 1);
    for (int again = 0; again < 2; ++again) {  // The second can rely on the first.
      ASSERT_EQ(index.get(key), key + 1);
      ASSERT_EQ(index.get(key / 2 * 2).has_value(), key % 2 == 0);
    }
  }
  ASSERT_TRUE(writer.check().ok());  // It drains.
  EXPECT_EQ(index.get(1), 2U);
  writer.drop("words");
  EXPECT_EQ(code_of([&] { return index.get(1); }), Errc::closed);
}

TEST_P(ReadOnly, ReliesOnAWriterOnlyOnceThatHasVerifiedEveryNode) {
  constexpr std::uint64_t kValue = 0x6c75'6176'6572'6172;
  ModelOf<Words> model = {{1000, kValue}};
  for (std::uint64_t key = 0; key < 300; ++key) model[key] = key;
  // Its checksums keep the damage to one node.
  open({.durability = Durability::sync}).index<std::uint64_t, std::uint64_t>("words").bulk_load(model);
  for (const bool is_damaged : {false, true}) {
    const fs::path pool = detail::engine_of(open(reading())).storage().pools()[0].path();
    if (is_damaged) overwrite(pool, read_file(pool).find(detail::value_bytes(kValue)), "!");
    Store writer = open();
    const auto own = writer.index<std::uint64_t, std::uint64_t>("words");
    const auto is_verified = [&] {
      return detail::Beacon::is_verified(detail::Folder(dir_, nullptr),
                                         detail::engine_of(writer).storage().generation());
    };
    EXPECT_FALSE(is_verified());
    for (int count = 0; count < 20'000; ++count) ASSERT_EQ(own.get(1), 1U);
    EXPECT_EQ(is_verified(), !is_damaged);
    Store store = open(reading());
    const auto index = store.index<std::uint64_t, std::uint64_t>("words");
    EXPECT_EQ(index.get(1), 1U);
    EXPECT_EQ(code_of([&] { EXPECT_EQ(index.get(1000), kValue); }),
              is_damaged ? std::optional(Errc::corrupt) : std::nullopt);
  }
}

TEST(ReadOnlyBesideALog, FollowsItOnlyForAKeyThatMayBeThere) {
  const Folder folder;
  const fs::path dir = folder.path() / "store";
  const fs::path killed = folder.path() / "killed";
  auto writer = open_small<Strings>(dir, {.durability = Durability::deferred});
  const auto reader = Strings::open(dir, reading());
  const detail::LogTail& log = detail::engine_of(reader).followed()->follower().log();
  writer.put("one", "1");
  EXPECT_EQ(reader.get("one"), "1");
  writer.put("two", "2");
  EXPECT_EQ(reader.get("one"), "1");
  EXPECT_EQ(log.copied(), 1U);
  EXPECT_EQ(reader.get("two"), "2");

  // After a power loss the beacon knows nothing of the records that the next writer recovers.
  fs::copy(dir, killed);
  overwrite(killed / detail::engine_of(writer).storage().pools()[0].path().filename(),
            detail::kRootOffset + offsetof(detail::Root, last_writes),
            std::string(sizeof(detail::Root::last_writes), 0));
  const auto next_writer = open_small<Strings>(killed, {.durability = Durability::deferred});
  EXPECT_EQ(Strings::open(killed, reading()).get("two"), "2");
}

TEST(ReadOnlyBesideAFullStore, SeesAnEraseThatOnlyRevokesARecord) {
  const Folder folder;
  auto writer = open_small<Strings>(folder.path(), {.durability = Durability::sync, .max_bytes = 9 * kMiB});
  std::uint64_t count = 0;
  while (!code_of([&] { writer.put(random_key(count), value_for<Strings>(count, 200)); })) ++count;
  const auto reader = Strings::open(folder.path(), reading());
  const detail::Beacon beacon = detail::engine_of(writer).storage().pools().beacon();
  for (; count != 0 && beacon.revocations() < 3; --count) {
    ASSERT_EQ(reader.get(random_key(count - 1)), value_for<Strings>(count - 1, 200));
    ASSERT_TRUE(writer.erase(random_key(count - 1)));
    ASSERT_EQ(reader.get(random_key(count - 1)), std::nullopt);
  }
  EXPECT_GE(beacon.revocations(), 3U);
  EXPECT_EQ(reader.size(), count);
}

TEST(ReadOnlyBesideRelease1, IsRefusedSinceThatTellsNothing) {
  const Folder folder;
  const fs::path dir = folder.path() / "store";
  const Records records = kSpecimens[3].build(dir);
  detail::Superblock super = {};
  std::memcpy(&super, &read_file(dir / "pool-0000")[detail::kRootOffset], sizeof super);
  super.state.store(
      detail::with_check_bits(detail::without_check_bits(super.state.load()) & ~detail::Superblock::kUpgraded));
  overwrite(dir / "pool-0000", detail::kRootOffset, {reinterpret_cast<const char*>(&super), sizeof super});
  const int holder = ::open(dir.c_str(), O_RDONLY | O_CLOEXEC);
  ASSERT_EQ(flock(holder, LOCK_EX), 0);
  EXPECT_TRUE(fails(Errc::locked, "release 1.0", [&] { return Store::open(dir, reading()); }));
  close(holder);
  EXPECT_TRUE(holds(Store::open(dir, reading()), records));
}

}  // namespace
}  // namespace pmtree::testing
