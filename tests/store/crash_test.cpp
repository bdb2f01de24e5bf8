// Creating, dropping, compacting, and batches and transactions across indexes, under the power-loss simulator.
// PMTREE_CRASH_SEED changes the seed.
#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <iostream>
#include <set>

#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "store/any_store.hpp"
#include "support/crash_simulator.hpp"
#include "support/errors.hpp"
#include "support/journal.hpp"

namespace pmtree::testing {
namespace {

constexpr double kPointShare = PMTREE_ASAN ? 0.2 : 0.5;

struct Mode {
  const char* name;
  Durability durability;
  bool buffered;
};

constexpr std::array kModes = {
    Mode{"adr", Durability::adr, false},           Mode{"eadr", Durability::eadr, false},
    Mode{"sync", Durability::sync, false},         Mode{"buffered_adr", Durability::adr, true},
    Mode{"buffered_sync", Durability::sync, true}, Mode{"deferred", Durability::deferred, true},
};

Store open_on(Machine machine, bool buffered) {
  machine.options.write_buffer = buffered;
  machine.options.write_buffer_bytes = 64 << 10;
  machine.environment.buffer_range_entries = 24;
  machine.environment.drain_leaves = 3;
  machine.environment.compaction_nodes = 4;
  machine.environment.help_updater = false;
  machine.environment.free_step_words = 6;
  return detail::open_store(machine.dir, machine.options, machine.environment);
}

/// The files of a closed store whose built-in index is of this kind, and has these contents.
Files start_with(const detail::Schema& built_in, const std::function<void(Store&)>& fill) {
  Simulator simulator({}, {.point_share = 0}, {});
  const Machine machine = simulator.boot(Durability::sync);
  detail::StoreEngine(machine.dir, built_in, machine.options, machine.environment).close();
  Store store = open_on(machine, false);
  fill(store);
  store.close();
  return simulator.files();
}

class StoreCrash : public ::testing::TestWithParam<Mode> {
 protected:
  void start(const Files& files) {
    const char* const seed = std::getenv("PMTREE_CRASH_SEED");
    simulator_.emplace(files, CrashPlan{.seed = seed != nullptr ? std::stoull(seed) : 1, .point_share = 0},
                       [this](Image& image) { verify(image, journal_); });
    store_ = open_on(simulator_->boot(GetParam().durability), GetParam().buffered);
    journal_ = Journal(contents_of(*store_));
  }
  void start() {
    static const Files empty = start_with(detail::Schema::none(), [](Store&) {});
    start(empty);
  }
  void crash_from_now(double share = 1) { simulator_->plan().point_share = share * kPointShare; }

  void TearDown() override {
    simulator_->plan().point_share = 0;
    store_.reset();
    EXPECT_EQ(simulator_->failure(), "");
    EXPECT_GT(simulator_->tally().images, 0U);
    std::cout << simulator_->tally().images << " images\n";
  }

  /// Only in `deferred` may a change that has returned be lost, and only if it went through the log.
  void perform(const std::vector<Change>& changes, bool logged, const std::function<void()>& operation) {
    journal_.begin(changes, 0);
    operation();
    journal_.end(0);
    if (!logged || GetParam().durability != Durability::deferred) journal_.promise(journal_.returned());
    simulator_->crash_point();
  }
  void create(const std::string& name) {
    perform({creation_of(name)}, false, [&] { carry_out(*store_, {creation_of(name)}); });
  }
  void write(const std::vector<Change>& batch) {
    perform(batch, true, [&] { carry_out(*store_, batch); });
  }
  void insert_boxes(const std::string& name, std::uint64_t first, std::uint64_t end) {
    for (const Change& box : puts_of(name, first, end)) write({box});
  }
  void drop(const std::string& name) {
    perform(drop_of(name, journal_.latest()), false, [&] { store_->drop(name); });
  }
  void reopen() {
    perform({}, false, [&] { store_->close(); });
    store_ = open_on(simulator_->boot(GetParam().durability), GetParam().buffered);
  }
  void replay_smo_logs() { detail::engine_of(*store_).forest().updater().catch_up(); }

  static void verify(Image& image, Journal journal) {
    if (!image.killed()) journal.lose_power();
    const Machine machine = image.boot([&](Image& next) { verify(next, journal); });
    std::optional<Contents> before_recovery;
    if (image.random()() % 4 == 0) {
      const Store reader = open_on(for_reading(machine), false);
      before_recovery = contents_of(reader);
      require_sound(reader.check());
    }
    Store store = open_on(machine, GetParam().buffered);
    const Contents found = contents_of(store);
    require(!before_recovery || found == before_recovery, "a read-only open does not read as recovery does");
    require(journal.allows(found), "the contents are not what any permitted prefix of the changes leaves");
    journal = Journal(found);  // What has been recovered may not be lost again.
    image.crash_point();
    if (!found.contains("w_later") && (image.simulator() != nullptr || image.random()() % 8 == 0)) {
      journal.begin({creation_of("w_later")}, 0);
      carry_out(store, {creation_of("w_later")});
      journal.end(0);
      journal.promise(journal.returned());
      image.crash_point();
    }
    require_sound(store.check());
  }

  Journal journal_;
  std::optional<Simulator> simulator_;
  std::optional<Store> store_;
};

INSTANTIATE_TEST_SUITE_P(, StoreCrash, ::testing::ValuesIn(kModes), [](const auto& test) { return test.param.name; });

TEST_P(StoreCrash, CreatingIsAtomic) {
  start();
  crash_from_now();
  create("w");
  write(puts_of("w", 0, 3));
  create("r");
  insert_boxes("r", 0, 1);
  write(puts_of("w", 3, 6));
  insert_boxes("r", 1, 2);
  create(std::string(255, 's'));  // Its entry overflows.
  crash_from_now(0);
  const detail::Participant& self = detail::engine_of(*store_).storage().participants().self();
  // Up to the split of the catalogue's node, of which only a part can be afforded.
  for (unsigned number = 0; self.splits.read() == 0; ++number) {
    crash_from_now(number < 54 ? 0 : 0.5);
    create("s" + std::to_string(number));
  }
  crash_from_now();
  replay_smo_logs();
  reopen();
}

TEST_P(StoreCrash, DroppingIsAtomicAndLeaksNothing) {
  start();
  for (const char* const name : {"w", "s", "r", "w_stays"}) create(name);
  for (std::uint64_t group = 0; group < 3; ++group) write(puts_of("w", group << 16, (group << 16) + 200));
  write(puts_of("s", 0, 150, 10));
  write({put_of("s", 1, 1, 140'000), put_of("s", 2, 1, 400), put_of("s", 149, 1, 400)});
  insert_boxes("r", 0, 150);
  write({put_of("w", 1, 1), put_of("w_stays", 1, 1)});
  crash_from_now(0.6);
  for (const char* const name : {"w", "s", "r"}) drop(name);
  // The same blocks, and so the same root, for an index that the log must not confuse with the old one.
  create("s_new");
  write({put_of("s_new", 1, 1), put_of("w_stays", 2, 1)});
}

TEST_P(StoreCrash, CompactingKeepsEveryRecord) {
  // Ballast pushes the others into a second and a third pool, which the compaction empties and releases.
  static const Files files = start_with(detail::Schema::none(), [](Store& store) {
    for (const char* const name : {"w", "s", "r", "ballast"}) carry_out(store, {creation_of(name)});
    for (std::uint64_t round = 0; round < 2; ++round) {
      carry_out(store, puts_of("ballast", 28 * round, 28 * round + 28, 100'000));
      carry_out(store, {put_of("s", 1000 + round, 1, 140'000), put_of("s", 1002 + round, 1, round == 0 ? 400 : 8192)});
    }
    carry_out(store, puts_of("w", 0, 9000));
    carry_out(store, puts_of("s", 0, 400, 60));
    carry_out(store, puts_of("r", 0, 100));
    store.drop("ballast");
    std::vector<Change> erases;
    for (std::uint64_t number = 0; number < 9000; ++number) {
      if (number % 3 != 0 && number < 400) erases.push_back(erase_of("s", number));
      if (number % 3 != 0 || (number > 300 && number < 8700)) erases.push_back(erase_of("w", number));
    }
    carry_out(store, erases);
  });
  start(files);
  const Stats before = store_->stats();
  write({erase_of("w", 3), put_of("s", 3, 2)});
  crash_from_now();
  perform({}, true, [&] { store_->compact(); });
  EXPECT_GE(before.pools, 3U);
  EXPECT_EQ(store_->stats().pools, 1U);
  EXPECT_LT(store_->stats().nodes, before.nodes);
  // One pool joins again, and the close removes the other.
  crash_from_now(0.3);
  write(puts_of("s", 2000, 2022, 100'000));
  EXPECT_EQ(store_->stats().pools, 2U);
  crash_from_now();
  reopen();
}

// A kill leaves a write in the caches, and nothing reads its node before the drop does.
TEST(StoreCrashAfterAKill, ADropTrustsNoUnflushedSlot) {
  const Files files = start_with(detail::Schema::none(), [](Store& store) {
    carry_out(store, {put_of("s", 0, 1, 400), put_of("s", 1, 1, 400), put_of("s", 2, 1, 400), put_of("s", 3, 1)});
    for (std::uint64_t number = 4; number < 8; ++number) carry_out(store, {put_of("s", number, 1, 400)});
  });
  const auto drop_and_check = [](const Machine& machine) {
    Store store = open_on(machine, false);
    store.drop("s");
    require_sound(store.check());
  };
  const CrashPlan plan = {.point_share = 0, .kill_share = 1, .recrash_share = 0, .later_point_share = kPointShare};
  Simulator simulator(files, plan, [&](Image& image) {
    if (!image.killed()) return;
    const Machine machine = image.boot([&](Image& next) { drop_and_check(next.boot({})); });
    image.simulator()->plan().kill_share = 0;
    drop_and_check(machine);
  });
  Store store = open_on(simulator.boot(Durability::adr), false);
  auto index = store.index<std::string, std::string>("s");
  simulator.plan().point_share = 1;
  for (const char* const key : {"a", "b", "c"}) index.put(key, std::string(100, 'v'));
  simulator.plan().point_share = 0;
  EXPECT_EQ(simulator.failure(), "");
  EXPECT_GT(simulator.tally().later, 0U);
}

TEST_P(StoreCrash, TheBuiltInIndexIsDroppedLikeAnyOther) {
  static const Files files = start_with(schema_for("w"), [](Store& store) {
    auto index = store.index<std::uint64_t, std::uint64_t>("");
    for (std::uint64_t key = 0; key < 300; ++key) index.put(key, key);
  });
  start(files);
  std::vector<Change> all;
  for (const auto& [key, value] : journal_.latest()) all.push_back({key, {}});
  crash_from_now();
  perform(all, false, [&] { store_->drop(""); });
  reopen();
}

/// Drops an index whose list of nodes breaks off half way, with crashes throughout.
void drop_a_damaged_index(const std::string& name, Durability mode) {
  using Words = Index<std::uint64_t, std::uint64_t>;
  Contents others;
  const Files files = start_with(schema_for("w"), [&](Store& store) {
    if (!name.empty()) store.drop("");
    Words index = store.index<std::uint64_t, std::uint64_t>(name);
    for (std::uint64_t key = 0; key < 600; ++key) index.put(key, key);
    carry_out(store, others, puts_of("w_stays", 0, 3));
  });

  bool returned = false;
  std::set<std::uint64_t> leaks;
  const auto drop_and_check = [&](Store& store) {
    require(!store.drop(name) || !returned, "the index has come back");
    const detail::TreeRoot& root = detail::tree_root(detail::engine_of(store).storage());
    require(root.dropped.load() == 0 && root.built_in.head.load() == 0 && root.built_in.art.load() == 0,
            "the next open would meet the damage again");
    require(contents_of(store) == others, "another index has changed");
    const CheckReport report = store.check();
    for (const std::string& problem : report.problems) require(problem.ends_with("cannot be reached"), problem);
    leaks.insert(report.leaked_bytes);
  };
  const Verifier verify = [&](Image& image) {
    Store store = open_on(image.boot(verify), false);
    drop_and_check(store);
  };
  Simulator simulator(files, {.point_share = 0}, verify);
  Store store = open_on(simulator.boot(mode), false);

  detail::StoreEngine& engine = detail::engine_of(store);
  engine.forest().updater().catch_up();
  detail::Storage& storage = engine.storage();
  detail::Ref ref = engine.table(name, schema_for("w"))->base().index_root().head.load();
  for (int steps = 0; steps < 5; ++steps) ref = storage.at<detail::DataNode>(ref).next.load();
  auto& node = storage.at<detail::DataNode>(ref);
  storage.pools().touch(ref);
  storage.persistence().store(node.next.raw, 0x5a5a5a5a5a5a5a5a);
  storage.persistence().persist(detail::Site::node_commit, &node, 1);
  const std::uint64_t used_before = store.stats().used_bytes;

  simulator.plan().point_share = PMTREE_ASAN ? 0.3 : 1;
  ASSERT_TRUE(store.drop(name));
  returned = true;
  simulator.crash_point();
  simulator.plan().point_share = 0;
  drop_and_check(store);
  EXPECT_EQ(simulator.failure(), "");
  EXPECT_GT(simulator.tally().images, 0U);
  EXPECT_LT(store.stats().used_bytes, used_before) << "what lies before the damage is freed";
  ASSERT_EQ(leaks.size(), 1U) << "a crash must not add to the leak";
  EXPECT_NE(*leaks.begin(), 0U);
}

TEST(StoreCrashWithDamage, ADropGivesUpWhatLiesBeyondIt) {
  for (const Durability mode : {Durability::adr, Durability::sync}) drop_a_damaged_index("w", mode);
}

TEST(StoreCrashWithDamage, SoDoesADropOfTheBuiltInIndex) {
  for (const Durability mode : {Durability::adr, Durability::sync}) drop_a_damaged_index("", mode);
}

TEST_P(StoreCrash, ABatchIsAtomicAcrossIndexes) {
  start();
  const std::array<std::string, 3> names = {"w_a", "s", "w_b"};
  for (const std::string& name : names) create(name);
  const auto across = [&](const std::function<Change(const std::string&, std::uint64_t)>& change, std::uint64_t first,
                          std::uint64_t end) {
    std::vector<Change> batch;
    for (const std::string& name : names) {
      for (std::uint64_t number = first; number < end; ++number) batch.push_back(change(name, number));
    }
    write(batch);
  };
  crash_from_now(PMTREE_ASAN ? 2 : 0.6);  // It has few crash points.
  across([](const auto& name, auto number) { return put_of(name, number, 1); }, 0, 1);
  across([](const auto& name, auto number) { return put_of(name, number, 2); }, 0, 90);  // Splits.
  replay_smo_logs();
  across([](const auto& name, auto number) { return put_of(name, number, 3, 2000); }, 5, 6);  // Too large for the log.
  across(erase_of, 0, 85);                                                                    // Merges.
  reopen();
}

TEST_P(StoreCrash, ACommitIsWholeOrAbsentAcrossIndexes) {
  start();
  for (const char* const name : {"w", "s"}) create(name);
  auto words = store_->index<std::uint64_t, std::uint64_t>("w");
  auto strings = store_->index<std::string, std::string>("s");
  const auto key_of = [](const Change& change) { return change.key.substr(2); };
  const auto write_in = [&](Transaction& txn, std::uint64_t count, std::uint64_t serial, std::size_t extra) {
    std::vector<Change> changes;
    for (std::uint64_t number = 0; number < count; ++number) {
      static_cast<void>(words.in(txn).get(number));
      words.in(txn).put(number, serial);
      changes.insert(changes.end(), {put_of("w", number, serial), put_of("s", number, serial, extra)});
      strings.in(txn).put(key_of(changes.back()), *changes.back().value);
    }
    return changes;
  };
  const auto commit = [&](std::uint64_t count, std::uint64_t serial, std::size_t extra) {
    Transaction txn = store_->begin();
    perform(write_in(txn, count, serial, extra), true, [&] { txn.commit(); });
  };
  const Snapshot empty = store_->snapshot();
  crash_from_now(PMTREE_ASAN ? 2 : 1);
  commit(1, 1, 0);
  commit(80, 2, 0);    // Splits.
  commit(1, 3, 2000);  // Too large for the log.

  // The loser has placed records and split nodes by the time that it is refused.
  Transaction loser = store_->begin();
  write_in(loser, 130, 4, 0);
  perform({put_of("w", 129, 5)}, true, [&] { words.fetch_add(129, 5); });
  perform({}, true, [&] { EXPECT_EQ(code_of([&] { loser.commit(); }), Errc::conflict); });
  perform({put_of("w", 129, 6)}, true, [&] { store_->transact([&](auto& txn) { words.in(txn).fetch_add(129, 1); }); });

  // Beside a snapshot a range erase and a load take paths of their own. Each is one step here.
  std::vector<Change> erases;
  erases.reserve(130);
  for (std::uint64_t number = 0; number < 130; ++number) erases.push_back(erase_of("w", number));
  perform(erases, true, [&] { words.erase_range(0, 130); });
  std::map<std::uint64_t, std::uint64_t> pairs;
  for (std::uint64_t number = 0; number < 70; ++number) pairs[number] = ~number;
  perform(puts_of("w", 0, 70), false, [&] { words.bulk_load(pairs); });
  // So do single writes, once a few have come in a row.
  for (std::uint64_t number = 64; number < 76; ++number) {
    perform({put_of("w", number, 7)}, true, [&] { words.put(number, 7); });
  }
  EXPECT_FALSE(words.at(empty).contains(0));
  reopen();
}

TEST_P(StoreCrash, AnRTreeCommitsWithAnIndexAndDrains) {
  start();
  create("r");
  create("w");
  auto plane = store_->rtree<2>("r");
  auto words = store_->index<std::uint64_t, std::uint64_t>("w");
  const auto commit = [&](std::uint64_t first, std::uint64_t end, std::uint64_t erased) {
    std::vector<Change> changes = puts_of("r", first, end);
    for (std::uint64_t number = first - erased; number < first; ++number) changes.push_back(erase_of("r", number));
    Transaction txn = store_->begin();
    for (const Change& change : changes) {
      RTree<2>::Entry entry;
      std::memcpy(&entry, &change.key[2], sizeof entry);
      change.value ? plane.in(txn).insert(entry.box, entry.id)
                   : static_cast<void>(plane.in(txn).erase(entry.box, entry.id));
    }
    changes.push_back(put_of("w", first, end));
    words.in(txn).put(first, end);
    perform(changes, true, [&] { txn.commit(); });
  };
  const auto drain = [&] {
    detail::WriteBuffer* const buffer = detail::engine_of(*store_).write_path().buffer();
    perform({}, true, [&] { require(buffer == nullptr || buffer->drain(), "the store is full"); });
  };
  crash_from_now(2);
  commit(0, 1, 0);
  commit(1, 60, 0);
  insert_boxes("r", 60, 64);
  if (GetParam().durability == Durability::adr && GetParam().buffered) crash_from_now(0.2);  // It drains one by one.
  drain();
  commit(64, 70, 50);  // Leaves are emptied, and dissolved.
  write({erase_of("r", 69)});
  drain();
  crash_from_now(0.5);
  commit(70, 1000, 0);  // Too large for the log.
  insert_boxes("r", 1000, 1002);
  reopen();
}

TEST_P(StoreCrash, AFailedSyncLeavesADropWholeOrAbsent) {
  start();
  create("w");
  write(puts_of("w", 0, 200));
  crash_from_now(PMTREE_ASAN ? 1 : 0.1);
  const bool syncs = detail::engine_of(*store_).storage().persistence().syncs_files();
  for (unsigned operations = 0; syncs && operations < 12; ++operations) {
    reopen();
    simulator_->fail_after(operations);
    const std::optional<Errc> code = code_of([&] { drop("w"); });
    ASSERT_EQ(code, Errc::io) << operations;
    store_.reset();
    store_ = open_on(simulator_->boot(GetParam().durability), GetParam().buffered);
    const Contents found = contents_of(*store_);
    ASSERT_TRUE(journal_.allows(found) && store_->check().ok()) << operations;
    journal_ = Journal(found);
    if (found.empty()) create("w"), write(puts_of("w", 0, 200));
  }
  crash_from_now();
  drop("w");
}

}  // namespace
}  // namespace pmtree::testing
