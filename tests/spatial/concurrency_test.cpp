// Readers beside writers that split, merge and shrink nodes.
#include <atomic>
#include <functional>
#include <random>
#include <thread>

#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/store.hpp"
#include "spatial/helpers.hpp"

namespace pmtree::testing {
namespace {

/// Gives up the core inside protocols, so that threads interleave there even on one core.
class Jitter final : public detail::Probe {
  void reached(detail::Moment /*moment*/) override {
    thread_local std::minstd_rand random;
    if (random() % 16 == 0) std::this_thread::yield();
  }
};

class RTreeThreads : public ::testing::Test {
 protected:
  static constexpr std::uint64_t kWriters = 3;

  /// Runs `write(number)` in each writer, and each of `readers` again and again until they are done.
  static void race(const std::function<void(std::uint64_t)>& write, const std::vector<std::function<void()>>& readers) {
    std::vector<std::jthread> reading;
    reading.reserve(readers.size());
    for (const auto& read : readers) {
      reading.emplace_back([&](const std::stop_token& stop) {
        do {
          read();
          std::this_thread::yield();
        } while (!stop.stop_requested() && !HasFailure());
      });
    }
    std::array<std::jthread, kWriters> writing;
    for (std::uint64_t number = 0; number < kWriters; ++number) writing[number] = std::jthread(write, number);
  }

  /// Fills the tree with the writer's own ids and takes them out again.
  void come_and_go(std::uint64_t writer, std::uint64_t count, unsigned rounds) {
    for (unsigned round = 0; round < rounds; ++round) {
      // New ids each time: a query may rightly meet both an erased entry and a later one that equals it.
      const std::uint64_t first = (writer + 1) * 100'000 + round * count;
      const Ids ids = ids_from(first, first + count);
      insert_all(tree_, ids);
      for (const std::uint64_t id : ids) ASSERT_TRUE(tree_.erase(box_for(id), id)) << id;
    }
  }

  /// Sorted ids, each once, that start with exactly `resident`.
  static void expect_residents(const Ids& found, const Ids& resident) {
    EXPECT_EQ(std::adjacent_find(found.begin(), found.end()), found.end()) << "an entry came twice";
    EXPECT_EQ(Ids(found.begin(), std::lower_bound(found.begin(), found.end(), 100'000)), resident);
  }

  Jitter jitter_;
  Folder folder_;
  Plane tree_ = open_tree(folder_.path() / "store", {.durability = Durability::adr, .emulate_pmem = true}, &jitter_);
};

TEST_F(RTreeThreads, QueriesMissNothingAndRepeatNothing) {
  const Ids resident = ids_from(0, 400);
  insert_all(tree_, resident);
  const auto scan = [&] { expect_residents(ids_in(tree_), resident); };
  const auto probe = [&] {
    for (const std::uint64_t id : resident) {
      int copies = 0;
      tree_.within(box_for(id), [&](const Plane::Entry& entry) {
        EXPECT_EQ(entry.box, box_for(entry.id));
        copies += entry.id == id ? 1 : 0;
      });
      ASSERT_EQ(copies, 1) << id;
    }
  };
  const auto rank = [&] {
    Ids found;
    for (const Plane::Entry& entry : tree_.nearest({300, 300}, SIZE_MAX)) found.push_back(entry.id);
    std::sort(found.begin(), found.end());
    expect_residents(found, resident);
  };
  race([&](std::uint64_t writer) { come_and_go(writer, 1500, 3); }, {scan, probe, rank});
  EXPECT_EQ(ids_in(tree_), resident);
  EXPECT_TRUE(is_sound(tree_.check()));
  EXPECT_GT(tree_.stats().merges, 100U);
}

TEST_F(RTreeThreads, TheRootComesAndGoes) {
  race([&](std::uint64_t writer) { come_and_go(writer, 1 + writer * 25, 150 / (1 + static_cast<unsigned>(writer))); },
       {[&] { expect_residents(ids_in(tree_), {}); }});
  EXPECT_EQ(tree_.stats().nodes, 0U);
  EXPECT_TRUE(is_sound(tree_.check()));
}

// All writers grow the same boxes, while their erases shrink them.
TEST_F(RTreeThreads, AnInsertIsFoundWhileBoxesShrink) {
  insert_all(tree_, ids_from(0, 1200));
  race(
      [&](std::uint64_t writer) {
        for (std::uint64_t step = 0; step < 2000; ++step) {
          const double place = 2000 + static_cast<double>(step * 7 % 5);
          const Plane::Box box = {{place, place}, {place, place}};
          tree_.insert(box, writer);
          ASSERT_TRUE(tree_.erase(box, writer));
        }
      },
      {});
  EXPECT_EQ(ids_in(tree_), ids_from(0, 1200));
  EXPECT_TRUE(is_sound(tree_.check()));
}

TEST_F(RTreeThreads, EachEntryIsErasedOnce) {
  const Ids ids = ids_from(0, 3000);
  tree_.bulk_load(entries_for(ids));
  std::atomic<std::uint64_t> erased = 0;
  race(
      [&](std::uint64_t /*writer*/) {
        for (const std::uint64_t id : ids) erased += tree_.erase(box_for(id), id) ? 1 : 0;
      },
      {});
  EXPECT_EQ(erased, ids.size());
  EXPECT_EQ(tree_.stats().nodes, 0U);
}

TEST_F(RTreeThreads, ChecksAndBackupsSeeOneInstant) {
  unsigned copies = 0;
  const auto copy = [&] {
    const std::filesystem::path dir = folder_.path() / std::to_string(++copies);
    tree_.backup(dir);
    // Each writer's ids arrive in order.
    for (const Ids ids = ids_in(open_tree(dir)); const std::uint64_t id : ids) {
      ASSERT_TRUE(id < kWriters || std::binary_search(ids.begin(), ids.end(), id - kWriters)) << id;
    }
    std::filesystem::remove_all(dir);
  };
  race(
      [&](std::uint64_t writer) {
        for (std::uint64_t id = writer; id < 6000; id += kWriters) tree_.insert(box_for(id), id);
      },
      {copy, [&] { EXPECT_TRUE(is_sound(tree_.check())); }});
  EXPECT_EQ(ids_in(tree_), ids_from(0, 6000));
  EXPECT_EQ(tree_.size(), 6000U);
}

class RTreeInStore : public ::testing::TestWithParam<Mode> {};
INSTANTIATE_TEST_SUITE_P(, RTreeInStore, ::testing::ValuesIn(every_mode()), ::testing::PrintToStringParamName());

// Transactions move places, and an index says where each is. Others book a spot only if a query finds it free.
TEST_P(RTreeInStore, TransactionsSnapshotsAndPlainWritesKeepItInStepWithAnIndex) {
  constexpr std::uint64_t kPlaces = 60;
  constexpr std::uint64_t kPlain = 1000;  // The ids of plain inserts start here.
  constexpr std::uint64_t kRounds = 150;
  const Folder folder;
  Store store = detail::open_store(folder.path(), GetParam().options, small_pools());
  Plane tree = store.rtree<2>("tree");
  auto spots = store.index<std::uint64_t, std::uint64_t>("spots");
  for (const std::uint64_t id : ids_from(0, kPlaces)) tree.insert(box_for(id), id), spots.put(id, id);

  const auto move_and_book = [&](std::uint64_t own) {
    for (std::uint64_t round = 0; round < kRounds; ++round) {
      store.transact([&](Transaction& txn) {
        const std::uint64_t id = detail::mix(2 * round + own) % kPlaces;
        const std::uint64_t spot = spots.in(txn).get(id).value();
        EXPECT_TRUE(tree.in(txn).erase(box_for(spot), id));
        tree.in(txn).insert(box_for(spot + kPlaces), id);
        spots.in(txn).put(id, spot + kPlaces);
      });
      store.transact([&](Transaction& txn) {
        const Plane::Box room = {{-1 - static_cast<double>(round), -1}, {-1 - static_cast<double>(round), -1}};
        if (tree.in(txn).intersecting(room, [](const Plane::Entry&) {}) == 0) tree.in(txn).insert(room, kPlaces + own);
      });
    }
  };
  std::atomic<std::uint64_t> inserted = kPlain;
  std::atomic<bool> done = false;
  const std::jthread reader([&] {
    while (!done) {
      const std::uint64_t known = inserted;
      const Ids live = ids_in(tree);
      const auto first = std::ranges::lower_bound(live, kPlain);
      EXPECT_TRUE(Ids(first, std::ranges::lower_bound(live, known)) == ids_from(kPlain, known));
      const Snapshot now = store.snapshot();
      std::uint64_t places = 0;
      tree.at(now).intersecting(everywhere<Plane>(), [&](const Plane::Entry& entry) {
        places += entry.id < kPlaces ? 1 : 0;
        EXPECT_TRUE(entry.id >= kPlaces || entry.box == box_for(spots.at(now).get(entry.id).value()));
      });
      EXPECT_EQ(places, kPlaces);
      EXPECT_EQ(tree.nearest({0, 0}, 3).size(), 3U);
    }
  });
  {
    const std::jthread one(move_and_book, 0);
    const std::jthread other(move_and_book, 1);
    for (std::uint64_t id = kPlain; id < kPlain + 4 * kRounds; inserted = ++id) {
      tree.insert(box_for(id), id);
      if (id % 300 == 0) store.compact();
    }
  }
  done = true;
  EXPECT_EQ(tree.size(), kPlaces + kRounds + 4 * kRounds);
  expect_sound(store);
}

// Each commit replaces nodes up to the root, and the writer goes on until the reader has finished.
TEST(RTreeReadOnly, LongQueriesEndBesideAWriterThatNeverStopsCommitting) {
  constexpr std::uint64_t kEntries = PMTREE_ASAN || PMTREE_TSAN ? 20'000 : 200'000;
  const Folder folder;
  Store store = detail::open_store(folder.path(), {.durability = Durability::process}, single_threaded());
  Plane tree = store.rtree<2>("tree");
  tree.bulk_load(entries_for(ids_from(0, kEntries)));
  Store reader = Store::open(folder.path(), {.read_only = true});
  const Plane followed = reader.rtree<2>("tree");

  std::atomic<std::uint64_t> commits = 0;
  const std::jthread writer([&](const std::stop_token& stop) {
    for (std::uint64_t id = kEntries; !stop.stop_requested(); ++id, ++commits) {
      store.transact([&](Transaction& txn) {
        tree.in(txn).erase(box_for(id), id);
        tree.in(txn).insert(box_for(id + 1), id + 1);
      });
    }
  });
  while (commits < 1000) std::this_thread::yield();
  for (int round = 0; round < 3; ++round) {
    Ids ids = ids_in(followed);
    ids.erase(std::ranges::lower_bound(ids, kEntries), ids.end());
    EXPECT_TRUE(ids == ids_from(0, kEntries));
    EXPECT_NEAR(static_cast<double>(followed.size()), kEntries, kEntries / 100.0);
  }
  const auto nearest = followed.nearest({-1, -1}, kEntries / 2);
  EXPECT_EQ(nearest.size(), kEntries / 2);
  EXPECT_TRUE(std::ranges::is_sorted(nearest, {}, [](const Plane::Entry& entry) {
    return (entry.box.min[0] + 1) * (entry.box.min[0] + 1) + (entry.box.min[1] + 1) * (entry.box.min[1] + 1);
  }));
}

// An erase revokes its entry's insert here, and queries must not go on seeing that.
TEST(RTreeInAFullStore, ASnapshotShowsOneStateWhileBufferedEntriesAreErased) {
  const Folder folder;
  Store store =
      detail::open_store(folder.path(), {.durability = Durability::deferred, .max_bytes = 9 << 20}, single_threaded());
  Plane tree = store.rtree<2>("tree");
  std::uint64_t count = 0;
  while (!code_of([&] { tree.insert(box_for(count), count); })) ++count;

  const Snapshot keeps_recording = store.snapshot();
  std::atomic<std::uint64_t> next = count - 1;
  const std::jthread reader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const Plane::Box box = box_for(next);
      const Snapshot now = store.snapshot();
      const auto seen = [&] { return tree.at(now).within(box, [](const Plane::Entry&) {}); };
      const auto first = seen();
      EXPECT_EQ(seen(), first);
    }
  });
  const detail::Beacon beacon = detail::engine_of(store).storage().pools().beacon();
  for (; next != 0 && beacon.revocations() < 1000; --next) EXPECT_TRUE(tree.erase(box_for(next), next));
  EXPECT_GE(beacon.revocations(), 100U);
}

}  // namespace
}  // namespace pmtree::testing
