// The R-tree's contract at its edges: bad input, visitors, full and damaged stores, and killed processes.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <fstream>
#include <random>
#include <thread>

#include "pmtree/detail/data/slot_intent.hpp"
#include "pmtree/detail/engine/rtree_engine.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "spatial/helpers.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;
namespace spatial = detail::spatial;
using detail::AnyRTree;

constexpr spatial::Shape kPlane = spatial::Shape::of<2, double>();

class RTreeStore : public ::testing::Test {
 protected:
  /// The closed store's innards, in a store that is left open as a crash would leave it.
  struct Innards {
    std::unique_ptr<detail::StoreEngine> store;
    spatial::Tree& operator*() const {
      return static_cast<detail::RTreeEngine&>(*store->table("", spatial::schema_for(kPlane))).tree();
    }
    spatial::Tree* operator->() const { return &**this; }
  };
  [[nodiscard]] Innards open_innards() const {
    return {std::make_unique<detail::StoreEngine>(dir_, spatial::schema_for(kPlane),
                                                  Options{.durability = Durability::process},
                                                  detail::Environment{.background = false})};
  }

  static std::vector<spatial::Seen> nodes_of(spatial::Tree& tree) {
    std::vector nodes = {tree.see(tree.root(), spatial::Tree::kAnyLevel)};
    for (std::size_t at = 0; nodes[at].level != 0; ++at) {
      for (spatial::Slots rest = nodes[at].slots; rest != 0; rest &= rest - 1) {
        const spatial::Link link = tree.space().payload(*nodes[at].node, detail::lowest_bit(rest));
        nodes.push_back(tree.see(spatial::target_of(link), nodes[at].level - 1));
      }
    }
    return nodes;
  }

  /// How many leaves a query for a point reads, on average over the square of `box_for`.
  double leaves_at_a_point() const {
    const auto tree = open_innards();
    double area = 0;
    for (const spatial::Seen& seen : nodes_of(*tree)) {
      for (spatial::Slots rest = seen.level == 1 ? seen.slots : 0; rest != 0; rest &= rest - 1) {
        std::array<std::uint64_t, 5> record;
        tree->space().read(*seen.node, rest & -rest, record.data());
        const Plane::Box box = std::bit_cast<Plane::Entry>(record).box;
        area += (box.max[0] - box.min[0]) * (box.max[1] - box.min[1]);
      }
    }
    return area / 1e6;
  }

  Folder folder_;
  fs::path dir_ = folder_.path() / "store";
};

TEST_F(RTreeStore, RefusesBadBoxesAndChangesNothing) {
  Plane tree = open_tree(dir_);
  const auto ignore = [](const Plane::Entry&) {};
  for (const Plane::Box& bad : {Plane::Box{{0, 1}, {1, 0}}, {{NAN, 0}, {1, 1}}, {{0, 0}, {1, NAN}}}) {
    EXPECT_EQ(code_of([&] { tree.insert(bad, 1); }), Errc::invalid_argument);
    EXPECT_EQ(code_of([&] { return tree.erase(bad, 1); }), Errc::invalid_argument);
    EXPECT_EQ(code_of([&] { return tree.intersecting(bad, ignore); }), Errc::invalid_argument);
    EXPECT_EQ(code_of([&] { return tree.within(bad, ignore); }), Errc::invalid_argument);
    const std::vector<Plane::Entry> entries = {{box_for(1), 1}, {bad, 2}};
    EXPECT_EQ(code_of([&] { tree.bulk_load(entries); }), Errc::invalid_argument);
  }
  EXPECT_EQ(code_of([&] { return tree.nearest({0, NAN}, 1); }), Errc::invalid_argument);
  EXPECT_EQ(tree.stats().used_bytes, 0U);

  tree.insert({{-0.0, 0}, {1, 1}}, 1);
  EXPECT_EQ(code_of([&] { tree.bulk_load(entries_for({2})); }), Errc::invalid_argument);
  EXPECT_FALSE(tree.erase({{0, 0}, {1, 0.5}}, 1));
  EXPECT_FALSE(tree.erase({{0, 0}, {1, 2}}, 1));
  EXPECT_TRUE(tree.erase({{0, -0.0}, {1, 1}}, 1));
}

TEST_F(RTreeStore, RefusesWhatItCannotOpen) {
  const Options unlogged = {.durability = Durability::deferred, .write_buffer = false};
  EXPECT_EQ(code_of([&] { return Plane::open(dir_, unlogged); }), Errc::unsupported);
  EXPECT_EQ(code_of([&] { return Plane::open(dir_, {.create_if_missing = false}); }), Errc::not_found);
  EXPECT_FALSE(fs::exists(dir_));

  Plane tree = open_tree(dir_, {.durability = Durability::sync});
  EXPECT_EQ(tree.durability(), Durability::sync);
  EXPECT_EQ(code_of([&] { return Plane::open(dir_); }), Errc::locked);
  EXPECT_TRUE(tree.is_open());
  tree.close();
  tree.close();
  EXPECT_FALSE(tree.is_open());
  EXPECT_EQ(code_of([&] { tree.insert(box_for(1), 1); }), Errc::closed);
  EXPECT_EQ(code_of([&] { return ids_in(tree); }), Errc::closed);
  EXPECT_EQ(code_of([&] { return RTree<3>::open(dir_); }), Errc::type_mismatch);
  EXPECT_EQ(code_of([&] { return RTree<2, std::int64_t>::open(dir_); }), Errc::type_mismatch);
  EXPECT_EQ(detail::read_schema(dir_), (detail::Schema{"rtree", "box(2,f64)", "u64", 32, 8}));
  EXPECT_EQ(code_of([&] { return spatial::shape_of({"index", "u64", "u64", 8, 8}, dir_); }), Errc::type_mismatch);
}

TEST_F(RTreeStore, HoldsManyIdenticalEntries) {
  Plane tree = open_tree(dir_);
  for (int copy = 0; copy < 3000; ++copy) tree.insert(box_for(0), 7);
  EXPECT_EQ(ids_in(tree, box_for(0)), Ids(3000, 7));
  EXPECT_GT(tree.stats().fill, 0.45);
  for (int copy = 0; copy < 3000; ++copy) ASSERT_TRUE(tree.erase(box_for(0), 7));
  EXPECT_FALSE(tree.erase(box_for(0), 7));
  EXPECT_EQ(tree.stats().used_bytes, 0U);
}

TEST_F(RTreeStore, NearestTellsApartWhatADoubleCannotSquare) {
  auto line = open_tree<RTree<1>>(dir_);
  const std::array places = {1e-320, -2e-300, 3e-200, -1.0, 1e200, -2e200, 1.7e308};
  for (std::size_t at = places.size(); at-- != 0;) line.insert({{places[at]}, {places[at]}}, at);
  Ids order;
  for (const auto& entry : line.nearest({0}, 10)) order.push_back(entry.id);
  EXPECT_EQ(order, ids_from(0, places.size()));
}

TEST_F(RTreeStore, AVisitorMayStopOrThrow) {
  Plane tree = open_tree(dir_);
  insert_all(tree, ids_from(0, 3000));
  for (const std::size_t wanted : {1U, 2U, 2500U}) {
    std::size_t calls = 0;
    EXPECT_EQ(tree.within(everywhere<Plane>(), [&](const Plane::Entry&) { return ++calls < wanted; }), wanted);
    EXPECT_EQ(calls, wanted);
  }
  EXPECT_THROW(tree.within(everywhere<Plane>(), [](const Plane::Entry&) { throw std::bad_alloc(); }), std::bad_alloc);
  EXPECT_EQ(code_of([&] { return tree.within(everywhere<Plane>(), [&](const Plane::Entry&) { tree.close(); }); }),
            Errc::closed);
}

// The visitor's writes free and reuse the nodes that the query has yet to read.
TEST_F(RTreeStore, AVisitorMayRebuildTheTree) {
  Plane tree = open_tree(dir_);
  Ids expected;
  for (const std::uint64_t id : ids_from(0, 3000)) expected.insert(expected.end(), 1 + id % 2, id);
  insert_all(tree, expected);
  Ids seen;
  tree.intersecting(everywhere<Plane>(), [&](const Plane::Entry& entry) {
    if (seen.size() == 100) {
      insert_all(tree, ids_from(10'000, 30'000));
      for (const std::uint64_t id : ids_from(10'000, 30'000)) tree.erase(box_for(id), id);
      EXPECT_EQ(ids_in(tree), expected);
      EXPECT_TRUE(is_sound(tree.check()));
    }
    seen.push_back(entry.id);
  });
  std::sort(seen.begin(), seen.end());
  EXPECT_EQ(seen, expected);
}

TEST_F(RTreeStore, PacksEverySizeAroundAFullLevel) {
  Plane tree = open_tree(dir_);
  for (const std::uint64_t count : {0U, 1U, 30U, 31U, 900U, 901U, 27'001U}) {
    tree.bulk_load(entries_for(ids_from(0, count)));
    ASSERT_EQ(ids_in(tree), ids_from(0, count));
    ASSERT_TRUE(is_sound(tree.check()));
    EXPECT_TRUE(count < 900 || tree.stats().fill > 0.8) << count;
    for (const std::uint64_t id : ids_from(0, count)) ASSERT_TRUE(tree.erase(box_for(id), id));
  }
}

// Leaves that tiled the square would give 1.
TEST_F(RTreeStore, LeavesHardlyOverlapAndShrinkWithTheirEntries) {
  const Ids ids = ids_from(0, 20'000);
  Plane tree = open_tree(dir_);
  insert_all(tree, ids);
  EXPECT_GT(tree.stats().fill, 0.65);
  tree.close();
  EXPECT_LT(leaves_at_a_point(), 1.25);

  tree = open_tree(dir_);
  for (const std::uint64_t id : ids) {
    if (std::fmod(box_for(id).min[0], 200) >= 100 || id % 4 != 0) tree.erase(box_for(id), id);
  }
  EXPECT_GT(tree.stats().fill, 0.3);
  tree.close();
  EXPECT_LT(leaves_at_a_point(), 0.55);
}

TEST_F(RTreeStore, DrainedLeavesHardlyOverlapEither) {
  Plane tree = open_tree(dir_, {.durability = Durability::deferred, .write_buffer_bytes = 1 << 20});
  insert_all(tree, ids_from(0, 20'000));
  tree.close();
  EXPECT_LT(leaves_at_a_point(), 1.4);
}

// A sync for each insert would write several pages for it.
TEST_F(RTreeStore, DeferredInsertsShareTheirSyncs) {
  struct Watch final : detail::Probe {
    int file_operation(detail::FileOp operation, const fs::path& /*file*/) override {
      syncs += operation == detail::FileOp::sync ? 1 : 0;
      return 0;
    }
    int syncs = 0;
  } watch;
  const Ids ids = ids_from(0, 20'000);
  Plane tree = open_tree(dir_, {.durability = Durability::deferred}, &watch);
  insert_all(tree, ids);
  tree.close();
  EXPECT_LT(watch.syncs, 100);
  EXPECT_EQ(ids_in(open_tree(dir_)), ids);
}

// Rays up from the square of `box_for`. Leaves that kept to columns would give 1.
TEST_F(RTreeStore, BoxesWithALongSideAreGroupedByTheirOthers) {
  for (const auto& [top, in_bulk] : {std::pair(HUGE_VAL, false), {HUGE_VAL, true}, {2000, false}, {2000, true}}) {
    std::vector<Plane::Entry> entries;
    for (const std::uint64_t id : ids_from(0, 20'000)) {
      const double x = static_cast<double>(detail::mix(id) % 1'000'000) / 1000;
      entries.push_back({{{x, box_for(id).min[1]}, {x, top}}, id});
    }
    fs::remove_all(dir_);
    Plane tree = open_tree(dir_);
    if (in_bulk) {
      tree.bulk_load(entries);
    } else {
      for (const Plane::Entry& entry : entries) tree.insert(entry.box, entry.id);
    }
    tree.close();
    const auto innards = open_innards();
    double width = 0;
    for (const spatial::Seen& seen : nodes_of(*innards)) {
      if (seen.level != 0) continue;
      std::array<std::uint64_t, 4> bounds;
      innards->space().bound(*seen.node, seen.slots, bounds.data());
      width += std::bit_cast<Plane::Box>(bounds).max[0] - std::bit_cast<Plane::Box>(bounds).min[0];
    }
    EXPECT_LT(width / 1000, 1.5) << "up to " << top << (in_bulk ? ", in bulk" : "");
  }
}

TEST_F(RTreeStore, AFullStoreRefusesInsertsAndStillErases) {
  Plane tree = open_tree(dir_, {.durability = Durability::process, .max_bytes = 8 << 20});
  EXPECT_EQ(code_of([&] { tree.bulk_load(entries_for(ids_from(0, 100'000))); }), Errc::no_space);
  EXPECT_EQ(tree.stats().used_bytes, 0U);
  std::uint64_t count = 0;
  const auto fill = [&] {
    for (;; ++count) tree.insert(box_for(count), count);
  };
  ASSERT_EQ(code_of(fill), Errc::no_space);
  EXPECT_GT(count, 40'000U);
  EXPECT_EQ(ids_in(tree), ids_from(0, count));
  EXPECT_TRUE(is_sound(tree.check()));
  for (const std::uint64_t id : ids_from(0, count)) ASSERT_TRUE(tree.erase(box_for(id), id));
  insert_all(tree, ids_from(0, count));  // The same tree again, so it needs every block back.
  EXPECT_TRUE(is_sound(tree.check()));
}

TEST_F(RTreeStore, EveryAllocationMayFail) {
  struct Stingy : detail::Probe {
    bool allocating(std::size_t /*bytes*/) override { return random() % 2 == 0; }
    std::mt19937_64 random{3};
  } stingy;
  Plane tree = open_tree(dir_, {.durability = Durability::process}, &stingy);
  Ids present;
  for (const std::uint64_t id : ids_from(0, 3000)) {
    if (code_of([&] { tree.insert(box_for(id), id); }) != Errc::no_space) present.push_back(id);
  }
  EXPECT_LT(present.size(), 3000U);
  EXPECT_EQ(ids_in(tree), present);
  EXPECT_TRUE(is_sound(tree.check()));
  for (const std::uint64_t id : present) ASSERT_TRUE(tree.erase(box_for(id), id));
  EXPECT_EQ(tree.stats().used_bytes, 0U);
}

TEST_F(RTreeStore, AFailedSyncStopsWritesUntilReopening) {
  struct BadDisk : detail::Probe {
    int file_operation(detail::FileOp operation, const fs::path& /*file*/) override {
      return broken && operation == detail::FileOp::sync ? EIO : 0;
    }
    bool broken = false;
  } disk;
  Plane tree = open_tree(dir_, {.durability = Durability::sync}, &disk);
  insert_all(tree, ids_from(0, 100));
  disk.broken = true;
  EXPECT_EQ(code_of([&] { return tree.erase(box_for(99), 99); }), Errc::io);
  disk.broken = false;
  EXPECT_EQ(code_of([&] { tree.insert(box_for(200), 200); }), Errc::io);
  EXPECT_EQ(code_of([&] { return tree.erase(box_for(0), 0); }), Errc::io);
  tree.close();
  tree = open_tree(dir_);
  tree.erase(box_for(99), 99);
  EXPECT_EQ(ids_in(tree), ids_from(0, 99));
  EXPECT_TRUE(is_sound(tree.check()));
}

TEST_F(RTreeStore, ABackupOpensBesideItsOriginal) {
  Plane tree = open_tree(dir_);
  insert_all(tree, ids_from(0, 2000));
  tree.backup(folder_.path() / "copy");
  EXPECT_EQ(code_of([&] { tree.backup(folder_.path() / "copy"); }), Errc::invalid_argument);
  tree.insert(box_for(5000), 5000);
  const Plane copy = open_tree(folder_.path() / "copy");
  EXPECT_EQ(ids_in(copy), ids_from(0, 2000));
  EXPECT_TRUE(is_sound(copy.check()));
}

TEST_F(RTreeStore, OpensAsTextWithoutItsTypes) {
  const auto text_of = [](const fs::path& dir) {
    const AnyRTree tree = AnyRTree::open(dir);
    std::string text;
    tree.for_each([&](AnyRTree::Record record) { return !(text += tree.to_text(record)).empty(); });
    return text;
  };
  open_tree<RTree<2, float>>(dir_).insert({{-INFINITY, 0.1F}, {3, 1e30F}}, UINT64_MAX);
  EXPECT_EQ(text_of(dir_), "-inf 0.1 3 1e+30 18446744073709551615");
  open_tree<RTree<1, std::int16_t>>(folder_.path() / "short").insert({{-32768}, {7}}, 0);
  EXPECT_EQ(text_of(folder_.path() / "short"), "-32768 7 0");
}

TEST_F(RTreeStore, BlocksGiveUpTheirCommittedEntries) {
  Plane writer = open_tree(dir_);
  insert_all(writer, ids_from(0, 1500));
  writer.close();
  const auto tree = open_innards();
  const auto salvage = [&] {
    Ids ids;
    for (const spatial::Seen& seen : nodes_of(*tree)) {
      const AnyRTree::Records records = records_in_block(*spatial::Space::of(kPlane), {seen.node->at(0), 1344});
      for (std::size_t at = 4; at < records.size(); at += 5) ids.push_back(records[at]);
    }
    std::sort(ids.begin(), ids.end());
    return ids;
  };
  EXPECT_EQ(salvage(), ids_from(0, 1500));
  for (const spatial::Seen& seen : nodes_of(*tree)) {
    for (unsigned slot = 0; slot < spatial::kSlots; ++slot) {
      if (tree->space().payload(*seen.node, slot) != 1499) continue;
      *seen.node->at(tree->space().layout().payload_of(slot)) ^= std::byte{1};  // As if the last insert were torn.
    }
  }
  EXPECT_EQ(salvage(), ids_from(0, 1499));
}

// A crash between an erase and its tidying leaves a node empty, at any level.
TEST_F(RTreeStore, EmptyNodesAreClearedAwayByLaterWrites) {
  for (const unsigned level : {0U, 1U, 2U}) {
    open_tree(dir_).bulk_load(entries_for(ids_from(0, 2000)));
    {
      const auto tree = open_innards();
      detail::AtomicUpdate update(tree->storage());
      for (const spatial::Seen& seen : nodes_of(*tree)) {
        if (seen.level == level) update.set(seen.ref, seen.node->used, 0);
        if (seen.level < level) update.free(seen.ref, detail::Layer::data);
      }
      update.commit();
    }
    Plane tree = open_tree(dir_);
    EXPECT_EQ(ids_in(tree), Ids());
    EXPECT_TRUE(tree.nearest({0, 0}, 1).empty());
    level == 0 ? tree.bulk_load(entries_for({7})) : tree.insert(box_for(7), 7);
    EXPECT_EQ(ids_in(tree), Ids{7});
    EXPECT_EQ(tree.stats().nodes, 1U);
    EXPECT_TRUE(is_sound(tree.check()));
    EXPECT_TRUE(tree.erase(box_for(7), 7));
  }
}

TEST_F(RTreeStore, AStrayRetiredMarkHangsNoErase) {
  for (const unsigned level : {0U, 1U}) {
    fs::remove_all(dir_);
    open_tree(dir_).bulk_load(entries_for(ids_from(0, 100)));
    for (const auto innards = open_innards(); const spatial::Seen& seen : nodes_of(*innards)) {
      if (seen.level == level) seen.node->retired.store(1);
    }
    Plane tree = open_tree(dir_);
    const auto erase_all = [&] {
      for (const std::uint64_t id : ids_from(0, 100)) tree.erase(box_for(id), id);
    };
    EXPECT_EQ(code_of(erase_all), Errc::corrupt);
    EXPECT_FALSE(tree.check().ok());
  }
}

// These numbers are in stores that exist.
TEST_F(RTreeStore, ALeafIsLaidOutAsFormatOneSays) {
  Plane writer = open_tree(dir_);
  writer.insert({{1, 2}, {3, 4}}, 5);
  writer.insert({{6, 7}, {8, 9}}, 10);
  writer.close();
  const auto tree = open_innards();
  const auto* const words = &tree->storage().at<std::uint64_t>(tree->root());
  EXPECT_EQ(Ids(words + 1, words + 8), (Ids{3, 0xc716d01e05c4b001, 0x6565727472000000, 0, 0, words[6] | 1, 0}))
      << "a birth is odd";
  for (const std::size_t row : {0U, 1U, 2U, 3U})
    EXPECT_EQ(std::bit_cast<double>(words[9 + 4 * row]), 6.0 + static_cast<double>(row));
  EXPECT_EQ(Ids(words + 24, words + 26), (Ids{5, 10}));
}

// An open store has no seals, so it is the structure alone that must give these away.
TEST_F(RTreeStore, CheckFindsEachKindOfDamage) {
  open_tree(dir_).bulk_load(entries_for(ids_from(0, 2000)));
  const auto tree = open_innards();
  const std::vector<spatial::Seen> nodes = nodes_of(*tree);
  const spatial::Seen& root = nodes.front();
  const spatial::Seen& leaf = nodes.back();
  const spatial::Layout& layout = tree->space().layout();
  const auto expect_found = [&](const spatial::Seen& seen, std::size_t offset, std::uint64_t bits, const char* what) {
    tree->storage().pools().touch(seen.ref);
    auto& word = *reinterpret_cast<std::uint64_t*>(seen.node->at(offset));
    const std::uint64_t before = std::exchange(word, bits);
    const CheckReport report = tree.store->check();
    EXPECT_TRUE(!report.ok() && report.problems.front().find(what) != std::string::npos) << what;
    word = before;
  };
  expect_found(root, layout.payload_of(0), 0, "no block");
  expect_found(root, layout.payload_of(0), spatial::link_to(root.ref), "another owner");
  expect_found(root, layout.payload_of(0), spatial::link_to(leaf.ref), "header");
  expect_found(root, offsetof(spatial::Node, used), root.slots & ~1U, "entries, not");
  expect_found(leaf, offsetof(spatial::Node, tag), 0, "header");
  expect_found(leaf, offsetof(spatial::Node, retired), 1, "header");
  expect_found(leaf, offsetof(spatial::Node, intent), detail::SlotIntent(0, detail::kNoSlot, 0).bits(), "checksum");
  expect_found(leaf, layout.box_of(0), std::bit_cast<std::uint64_t>(-5.0), "outside");
  expect_found(leaf, layout.box_of(0), UINT64_MAX, "not a number");
  EXPECT_TRUE(is_sound(tree.store->check()));
}

TEST_F(RTreeStore, DamageToAClosedStoreIsFoundAndHarmsNoCaller) {
  open_tree(dir_).bulk_load(entries_for(ids_from(0, 1000)));
  std::vector<detail::Ref> refs;
  fs::path pool;
  {
    const auto tree = open_innards();
    for (const spatial::Seen& seen : nodes_of(*tree)) refs.push_back(seen.ref);
    pool = tree->storage().pools()[0].path();
    tree.store->close();
  }
  const Files sound = folder_.read();
  std::mt19937_64 random(5);
  unsigned refused = 0;
  for (unsigned trial = 0; trial < 30; ++trial) {
    folder_.restore(sound);
    std::string junk(1 + random() % 300, '\0');
    for (char& byte : junk) byte = trial % 3 == 0 ? '\xff' : static_cast<char>(random());
    const detail::Ref ref = refs[random() % (trial % 2 == 0 ? 3 : refs.size())];
    const auto place = static_cast<std::streamoff>(ref + (trial % 5 == 0 ? 0 : random() % 1000));
    std::fstream(pool, std::ios::in | std::ios::out | std::ios::binary).seekp(place) << junk << std::flush;

    Plane tree = open_tree(dir_);
    EXPECT_FALSE(tree.check().ok()) << trial;
    const std::optional<Errc> error = code_of([&] {
      static_cast<void>(ids_in(tree));
      static_cast<void>(tree.nearest({500, 500}, 2000));
      insert_all(tree, ids_from(1000, 1300));
      for (const std::uint64_t id : ids_from(0, 1300)) tree.erase(box_for(id), id);
    });
    EXPECT_EQ(error.value_or(Errc::corrupt), Errc::corrupt);
    refused += error ? 1U : 0U;
  }
  EXPECT_GT(refused, 0U);
}

// Each thread inserts its own ids in order, and erases each one a thousand inserts later.
TEST_F(RTreeStore, AKilledProcessLosesNothingThatItAcknowledged) {
  constexpr std::uint64_t kThreads = 3;
  constexpr std::uint64_t kLag = 1000;
  using Steps = std::array<std::atomic<std::uint64_t>, kThreads>;
  void* const shared = mmap(nullptr, sizeof(Steps), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(shared, MAP_FAILED);
  Steps& done = *new (shared) Steps{};
  const auto take_step = [&](Plane& tree, std::uint64_t thread) {
    const std::uint64_t step = done[thread];
    const std::uint64_t id = step / 2 * kThreads + thread;
    if (step % 2 == 0) tree.insert(box_for(id), id);
    if (step % 2 == 1 && step / 2 >= kLag) tree.erase(box_for(id - kLag * kThreads), id - kLag * kThreads);
    ++done[thread];
  };

  for (unsigned round = 0; round < 8; ++round) {
    const Options options = {.durability = round % 2 == 0 ? Durability::adr : Durability::process,
                             .emulate_pmem = true};
    const std::uint64_t target = done[0] + 700;
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      alarm(60);
      Plane tree = open_tree(dir_, options);
      std::array<std::jthread, kThreads> writers;
      for (std::uint64_t thread = 0; thread < kThreads; ++thread) {
        writers[thread] = std::jthread([&, thread] {
          while (done[0] < target || thread != 0) take_step(tree, thread);
          raise(SIGKILL);
        });
      }
      writers[0].join();
    }
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);

    const Plane tree = open_tree(dir_, options);
    ASSERT_TRUE(is_sound(tree.check()));
    const Ids found = ids_in(tree);
    Ids expected;
    for (std::uint64_t thread = 0; thread < kThreads; ++thread) {
      const std::uint64_t next = done[thread] / 2 * kThreads + thread;
      const auto has = [&](std::uint64_t id) { return std::binary_search(found.begin(), found.end(), id); };
      if (done[thread] % 2 == 0 ? has(next) : !has(next - kLag * kThreads)) ++done[thread];  // It was in flight.
      const std::uint64_t steps = done[thread];
      for (std::uint64_t at = std::max(steps / 2, kLag) - kLag; at < (steps + 1) / 2; ++at) {
        expected.push_back(at * kThreads + thread);
      }
    }
    std::sort(expected.begin(), expected.end());
    ASSERT_EQ(found, expected);
    ASSERT_EQ(tree.size(), expected.size());
  }
  munmap(shared, sizeof(Steps));
}

}  // namespace
}  // namespace pmtree::testing
