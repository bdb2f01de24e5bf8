// The R-tree as a member of a store: buffered, at snapshots and in transactions.
#include <algorithm>
#include <cmath>
#include <deque>
#include <random>
#include <tuple>

#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/salvage/salvage.hpp"
#include "pmtree/store.hpp"
#include "spatial/helpers.hpp"

namespace pmtree::testing {
namespace {

/// A tree's entries in a list, and the answers that any state of it must give.
template <class Tree>
class Listed {
 public:
  using Entry = typename Tree::Entry;
  using Box = typename Tree::Box;

  std::vector<Entry> entries;

  bool erase(const Entry& entry) {
    const auto found = std::ranges::find(entries, entry);
    if (found == entries.end()) return false;
    entries.erase(found);
    return true;
  }

  template <class Source>
  void expect_same(const Source& source, const Box& window) const {
    for (const bool within : {false, true}) {
      std::vector<Entry> found;
      const auto take = [&](const Entry& entry) { found.push_back(entry); };
      within ? source.within(window, take) : source.intersecting(window, take);
      std::vector<Entry> expected;
      for (const Entry& entry : entries) {
        bool matches = true;
        for (std::size_t axis = 0; axis < window.min.size(); ++axis) {
          matches = matches && (within ? entry.box.min : entry.box.max)[axis] >= window.min[axis] &&
                    (within ? entry.box.max : entry.box.min)[axis] <= window.max[axis];
        }
        if (matches) expected.push_back(entry);
      }
      ASSERT_TRUE(sorted(found) == sorted(expected)) << found.size() << " for " << expected.size();
    }
    std::vector<double> distances = distances_of(entries, window.min);
    std::ranges::sort(distances);
    distances.resize(std::min<std::size_t>(distances.size(), 20));
    ASSERT_EQ(distances_of(source.nearest(window.min, 20), window.min), distances);
    std::vector<Entry> visited;
    source.nearest(window.min, [&](const Entry& entry) {
      visited.push_back(entry);
      return visited.size() < 20;
    });
    ASSERT_EQ(distances_of(visited, window.min), distances);
    Listed rest = *this;
    for (const Entry& entry : visited) ASSERT_TRUE(rest.erase(entry));
  }

 private:
  static std::vector<Entry> sorted(std::vector<Entry> list) {
    std::ranges::sort(list, {}, [](const Entry& each) { return std::tuple(each.id, each.box.min, each.box.max); });
    return list;
  }
  static std::vector<double> distances_of(const std::vector<Entry>& list, const typename Tree::Point& point) {
    std::vector<double> squares;
    for (const Entry& entry : list) {
      double& square = squares.emplace_back();
      for (std::size_t axis = 0; axis < point.size(); ++axis) {
        const auto closest = std::clamp(point[axis], entry.box.min[axis], entry.box.max[axis]);
        square += std::pow(static_cast<double>(closest) - static_cast<double>(point[axis]), 2);
      }
    }
    return squares;
  }
};

class RTreeMember : public ::testing::TestWithParam<Mode> {
 protected:
  [[nodiscard]] Store open() const { return detail::open_store(dir_, GetParam().options, single_threaded()); }

  template <std::size_t Dims, class Coord>
  void agree_with_a_list(int steps);

  Folder folder_;
  std::filesystem::path dir_ = folder_.path() / "store";
};
INSTANTIATE_TEST_SUITE_P(, RTreeMember, ::testing::ValuesIn(every_mode()), ::testing::PrintToStringParamName());

template <std::size_t Dims, class Coord>
void RTreeMember::agree_with_a_list(int steps) {
  using Tree = RTree<Dims, Coord>;
  std::mt19937_64 random(Dims);  // NOLINT(bugprone-random-generator-seed)
  const auto any_box = [&](std::uint64_t most_side) {
    typename Tree::Box box;
    for (std::size_t axis = 0; axis < Dims; ++axis) {
      box.min[axis] = static_cast<Coord>(static_cast<int>(random() % 64) - 32);
      if (random() % 2 == 0) box.min[axis] = static_cast<Coord>(-box.min[axis]);  // Some zeros are negative.
      box.max[axis] = static_cast<Coord>(box.min[axis] + static_cast<Coord>(random() % most_side));
      if (random() % 50 == 0) box.max[axis] = everywhere<Tree>().max[axis];
    }
    return box;
  };
  const auto change = [&](auto&& target, Listed<Tree>& list, bool grows) {
    const bool is_known = !list.entries.empty() && random() % 10 < (grows ? 3U : 8U);
    const auto entry =
        is_known ? list.entries[random() % list.entries.size()] : typename Tree::Entry{any_box(4), random() % 9};
    if (is_known ? random() % 8 == 0 : random() % 8 != 0) {
      target.insert(entry.box, entry.id);
      list.entries.push_back(entry);
    } else {
      ASSERT_EQ(static_cast<bool>(target.erase(entry.box, entry.id)), list.erase(entry));
    }
  };

  Store store = open();
  Tree tree = store.rtree<Dims, Coord>("tree");
  Listed<Tree> list;
  std::deque<std::pair<Snapshot, Listed<Tree>>> past;
  for (int step = 0; step < steps && !HasFailure(); ++step) {
    const bool grows = step < steps * 2 / 3;
    change(tree, list, grows);
    if (step % 16 == 0) list.expect_same(tree, any_box(30));
    if (step % 97 == 0) past.emplace_back(store.snapshot(), list);
    if (past.size() > 4) past.pop_front();
    if (step % 16 == 8 && !past.empty()) {
      const auto& [snapshot, old] = past[random() % past.size()];
      old.expect_same(tree.at(snapshot), any_box(30));
    }
    if (step % 61 == 0) {
      Transaction txn = store.begin();
      Listed<Tree> own = list;
      for (std::uint64_t left = random() % 60; left != 0; --left) change(tree.in(txn), own, grows);
      own.expect_same(tree.in(txn), any_box(30));
      list.expect_same(tree, any_box(30));
      if (random() % 4 != 0) txn.commit(), list = own;
      ASSERT_EQ(tree.size(), list.entries.size());
    }
    detail::WriteBuffer* const buffer = detail::engine_of(store).write_path().buffer();
    if (step % 113 == 0 && buffer != nullptr) buffer->drain_step();
    if (step % 211 == 0) {
      Store reader = Store::open(dir_, {.read_only = true});
      list.expect_same(reader.rtree<Dims, Coord>("tree"), any_box(30));
      EXPECT_EQ((reader.rtree<Dims, Coord>("tree").size()), list.entries.size());
    }
    if (step % 701 == 700) {
      store.compact();
      expect_sound(store);
      past.clear();
      store.close();
      store = open();
      tree = store.rtree<Dims, Coord>("tree");
    }
  }
  expect_sound(store);
}

TEST_P(RTreeMember, DoublesAgreeWithAList) { agree_with_a_list<2, double>(PMTREE_ASAN ? 800 : 2400); }
TEST_P(RTreeMember, IntegersAgreeWithAList) { agree_with_a_list<3, std::int16_t>(400); }

TEST_P(RTreeMember, ATransactionConflictsOnlyWithWhatItHasRead) {
  Store store = open();
  Plane tree = store.rtree<2>("tree");
  auto notes = store.index<std::uint64_t, std::uint64_t>("notes");
  insert_all(tree, ids_from(0, 200));
  const Plane::Box window = {{-50, -50}, {-10, -10}};
  const auto outcome = [&](const auto& read, const auto& meanwhile) {
    Transaction txn = store.begin();
    read(tree.in(txn));
    notes.in(txn).put(1, 1);
    meanwhile();
    return code_of([&] { txn.commit(); });
  };
  const auto in_window = [&](const Plane::Edit& edit) { edit.intersecting(window, [](const Plane::Entry&) {}); };
  const auto nearest = [](const Plane::Edit& edit) { static_cast<void>(edit.nearest({-500, -500}, 1)); };
  const auto erase = [](std::uint64_t id) { return [id](auto&& target) { target.erase(box_for(id), id); }; };

  EXPECT_EQ(outcome(in_window, [&] { insert_all(tree, ids_from(200, 260)); }), std::nullopt);
  EXPECT_EQ(outcome(in_window, [&] { tree.insert({{-10, -10}, {5, 5}}, 7); }), Errc::conflict);
  EXPECT_EQ(outcome(in_window, [&] { tree.erase({{-10, -10}, {5, 5}}, 7); }), Errc::conflict);
  EXPECT_EQ(outcome(nearest, [&] { tree.insert({{-400, -400}, {-400, -400}}, 8); }), Errc::conflict);
  EXPECT_EQ(outcome(nearest, [&] { insert_all(tree, ids_from(260, 270)); }), std::nullopt);
  EXPECT_EQ(outcome(erase(1), [&] { erase(1)(tree); }), std::nullopt);
  const auto erase_and_ask = [](const Plane::Edit& edit) { EXPECT_TRUE(edit.erase(box_for(2), 2)); };
  EXPECT_EQ(outcome(erase_and_ask, [&] { erase(2)(tree); }), Errc::conflict);
  // Neither reads, and each adds a copy.
  const auto insert = [](auto&& target) { target.insert(box_for(3), 3); };
  EXPECT_EQ(outcome(insert, [&] { insert(tree); }), std::nullopt);
  EXPECT_EQ(std::ranges::count(ids_in(tree), 3), 3);
  EXPECT_EQ(tree.size(), 271U);
}

TEST_P(RTreeMember, AnExpiredTransactionThatOnlyWritesCommits) {
  Options options = GetParam().options;
  options.history_bytes = 16 << 10;
  Store store = detail::open_store(dir_, options, single_threaded());
  Plane tree = store.rtree<2>("tree");
  const Snapshot old = store.snapshot();
  Transaction txn = store.begin();
  tree.in(txn).insert(box_for(5000), 5000);
  insert_all(tree, ids_from(0, 1500));
  EXPECT_EQ(code_of([&] { return tree.at(old).nearest({0, 0}, 1); }), Errc::expired);
  txn.commit();
  EXPECT_EQ(ids_in(tree).back(), 5000U);
  EXPECT_EQ(code_of([&] { tree.in(txn).insert(box_for(1), 1); }), Errc::closed);
}

TEST_P(RTreeMember, ASnapshotOutlastsALoadAHugeCommitAndABackupButNoDrop) {
  Store store = open();
  Plane tree = store.rtree<2>("tree");
  const auto count_at = [&](const Plane::View& view) { return view.within(everywhere<Plane>(), [](const auto&) {}); };
  const Snapshot empty = store.snapshot();
  tree.bulk_load(entries_for(ids_from(0, 500)));
  tree.insert(box_for(500), 500);
  const Plane::View loaded = tree.at(store.snapshot());
  store.transact([&](Transaction& txn) {
    for (const std::uint64_t id : ids_from(501, 3000)) tree.in(txn).insert(box_for(id), id);
    tree.in(txn).erase(box_for(500), 500);
  });
  tree.insert(box_for(500), 500);
  store.backup(folder_.path() / "copy");
  EXPECT_EQ(ids_in(Store::open(folder_.path() / "copy").rtree<2>("tree")), ids_from(0, 3000));
  EXPECT_EQ(ids_in(tree), ids_from(0, 3000));
  EXPECT_EQ(count_at(tree.at(empty)), 0U);
  EXPECT_EQ(count_at(loaded), 501U);
  store.drop("tree");
  EXPECT_EQ(code_of([&] { return count_at(loaded); }), Errc::closed);
  expect_sound(store);
}

TEST_P(RTreeMember, AFullStoreKeepsEveryInsertAndStillErases) {
  Options options = GetParam().options;
  options.max_bytes = 10 << 20;
  const auto open_capped = [&] { return detail::open_store(dir_, options, single_threaded()); };
  Store store = open_capped();
  Plane tree = store.rtree<2>("tree");
  auto filler = store.index<std::uint64_t, std::string>("filler");
  insert_all(tree, ids_from(0, 100));
  for (std::uint64_t key = 0; !code_of([&] { filler.put(key, std::string(100'000, 'f')); });) ++key;
  std::uint64_t count = 100;
  while (!code_of([&] { tree.insert(box_for(count), count); })) ++count;
  EXPECT_EQ(code_of([&] { tree.insert(box_for(count), count); }), Errc::no_space);
  EXPECT_EQ(ids_in(tree), ids_from(0, count));
  for (std::uint64_t at = 0; at < 40; ++at) {
    ASSERT_TRUE(tree.erase(box_for(at), at));
    --count;
    ASSERT_TRUE(tree.erase(box_for(count), count));
  }
  EXPECT_EQ(ids_in(tree), ids_from(40, count));
  store.close();
  store = open_capped();
  tree = store.rtree<2>("tree");
  EXPECT_EQ(ids_in(tree), ids_from(40, count));
  EXPECT_EQ(tree.size(), count - 40);
  store.drop("filler");
  tree.insert(box_for(count), count);
  EXPECT_EQ(ids_in(tree), ids_from(40, count + 1));
  expect_sound(store);
}

TEST(RTreeBuffered, LoggedEntriesReachALiveBackupAndASalvage) {
  const Folder folder;
  Plane tree = open_tree(folder.path() / "store", {.durability = Durability::deferred});
  tree.bulk_load(entries_for(ids_from(0, 300)));
  insert_all(tree, ids_from(300, 400));
  for (const std::uint64_t id : ids_from(0, 50)) tree.erase(box_for(id), id);
  ASSERT_GT(tree.stats().log_bytes, 0U);
  Plane::open(folder.path() / "store", {.read_only = true}).backup(folder.path() / "backup");
  EXPECT_EQ(ids_in(open_tree(folder.path() / "backup")), ids_from(50, 400));

  tree.sync();
  std::filesystem::copy(folder.path() / "store", folder.path() / "killed");
  EXPECT_EQ(detail::salvage(folder.path() / "killed", folder.path() / "salvaged").records, 350U);
  EXPECT_EQ(ids_in(open_tree(folder.path() / "salvaged")), ids_from(50, 400));
}

TEST(RTreeBuffered, OptionsOfTheBufferThatAreOutOfRangeAreIgnored) {
  const Folder folder;
  Plane tree =
      Plane::open(folder.path(), {.durability = Durability::sync, .write_buffer_bytes = 0, .sync_interval = {}});
  tree.insert(box_for(1), 1);
  EXPECT_EQ(ids_in(tree), Ids{1});
}

TEST(RTreeNearest, AVisitorGetsEachEntryOnceWhileItChangesTheTree) {
  const Folder folder;
  Plane tree = open_tree(folder.path());
  for (const std::uint64_t id : ids_from(0, 300)) tree.insert(box_for(id % 3), id);  // Ties span the rounds.
  Ids visited;
  tree.nearest({0, 0}, [&](const Plane::Entry& entry) {
    visited.push_back(entry.id);
    if (entry.id % 2 == 0) tree.erase(entry.box, entry.id);
  });
  std::ranges::sort(visited);
  EXPECT_EQ(visited, ids_from(0, 300));
  EXPECT_EQ(code_of([&] { return tree.nearest({0, 0}, [&](const Plane::Entry&) { tree.close(); }); }), Errc::closed);
}

TEST(RTreeLimits, ACallThatWouldHoldTooManyEntriesIsRefused) {
  const Folder folder;
  detail::Environment environment = single_threaded();
  environment.most_entry_bytes = 1000 * sizeof(Plane::Entry);
  auto tree = detail::RTreeAccess::open<Plane>(folder.path() / "store", unbuffered(), environment);
  EXPECT_EQ(code_of([&] { tree.bulk_load(entries_for(ids_from(0, 1001))); }), Errc::too_large);
  tree.bulk_load(entries_for(ids_from(0, 1000)));
  EXPECT_EQ(ids_in(tree).size(), 1000U);
  insert_all(tree, ids_from(1000, 2000));
  EXPECT_EQ(code_of([&] { return ids_in(tree); }), Errc::too_large);
  EXPECT_EQ(code_of([&] { tree.backup(folder.path() / "copy"); }), Errc::too_large);
  EXPECT_FALSE(ids_in(tree, {{0, 0}, {300, 300}}).empty());
}

}  // namespace
}  // namespace pmtree::testing
