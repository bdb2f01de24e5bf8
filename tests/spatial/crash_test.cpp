// Every write path of the R-tree under the power-loss simulator.
#include <string>
#include <thread>

#include "spatial/helpers.hpp"
#include "support/crash_simulator.hpp"
#include "support/errors.hpp"
#include "support/ledger.hpp"

namespace pmtree::testing {
namespace {

using detail::Site;

Plane open_on(Machine machine) {
  machine.environment.dirty_step_bytes = UINT64_MAX;  // Those fences could stand in for one that a test drops.
  return detail::RTreeAccess::open<Plane>(machine.dir, machine.options, machine.environment);
}

std::string bytes_of(const Plane::Box& box) { return {reinterpret_cast<const char*>(&box), sizeof box}; }

Change arrival(const Plane::Entry& entry) { return {std::to_string(entry.id), bytes_of(entry.box)}; }

/// Beyond all of `box_for`, and further out with each id, so that every box above it must grow.
Plane::Entry outlier(std::uint64_t id) {
  const double reach = 1000 + static_cast<double>(id);
  return {{{-reach, -reach}, {reach, reach}}, id};
}

Contents contents_of(const Plane& tree) {
  Contents contents;
  tree.intersecting(everywhere<Plane>(), [&](const Plane::Entry& entry) {
    require(contents.emplace(std::to_string(entry.id), bytes_of(entry.box)).second, "an entry appears twice");
  });
  return contents;
}

void insert(Plane& tree, Ledger& ledger, const Plane::Entry& entry) {
  ledger.begin({arrival(entry)});
  tree.insert(entry.box, entry.id);
  ledger.end();
}

void erase(Plane& tree, Ledger& ledger, const Plane::Entry& entry) {
  ledger.begin({{std::to_string(entry.id), std::nullopt}});
  require(tree.erase(entry.box, entry.id), "an entry cannot be erased");
  ledger.end();
}

/// Erasing this again and again empties one leaf after another, while their neighbours are too full to merge.
Plane::Entry first_found(const Plane& tree) {
  Plane::Entry first = {};
  tree.intersecting(everywhere<Plane>(), [&](const Plane::Entry& entry) {
    first = entry;
    return false;
  });
  return first;
}

void verify(Image& image, Ledger ledger) {
  const Machine machine = image.boot([&](Image& next) { verify(next, ledger); });
  const auto before_recovery =
      image.random()() % 8 == 0 ? std::optional(contents_of(open_on(for_reading(machine)))) : std::nullopt;
  Plane tree = open_on(machine);
  require(!before_recovery || contents_of(tree) == before_recovery, "a read-only open does not read as recovery does");
  if (image.random()() % 4 == 0) require_sound(tree.check());  // With its locks still abandoned.
  ledger.settle(contents_of(tree));
  image.crash_point();
  require(tree.size() == ledger.done().size(), "the size is wrong");
  const std::uint64_t id = 1'000'000 + ledger.serial();
  insert(tree, ledger, {box_for(id), id});
  erase(tree, ledger, first_found(tree));
  image.crash_point();
  require_sound(tree.check());
}

const Files& empty_tree() {
  static const Files files = [] {
    Simulator simulator({}, {.point_share = 0}, {});
    open_on(simulator.boot(Durability::sync)).close();
    return simulator.files();
  }();
  return files;
}

/// What a step did. Steps of one kind take the same path through the code.
struct Kind {
  char operation;
  std::uint64_t splits, merges, nodes;
  bool small_tree;

  friend auto operator<=>(const Kind&, const Kind&) = default;
};

/// A fixed series of writes. Crashing at each would take minutes, so a first run sorts them into kinds.
class Life {
 public:
  Life(std::uint64_t entries, Durability mode, const CrashPlan& plan, std::set<std::size_t> crash_at)
      : crash_at_(std::move(crash_at)),
        simulator_(empty_tree(), plan, [this](Image& image) { verify(image, ledger_); }) {
    simulator_.plan().point_share = 0;
    Plane tree = open_on(simulator_.boot(mode));
    std::vector<Plane::Entry> all = entries_for(ids_from(0, entries));
    all[entries - 2] = outlier(entries - 2);
    for (const Plane::Entry& entry : all) {
      step(tree, entry.id == entries - 2 ? 'o' : 'i', [&] { insert(tree, ledger_, entry); });
    }
    for (const Plane::Entry& entry : all) step(tree, 'e', [&] { erase(tree, ledger_, entry); });
    step(tree, 'b', [&] {
      std::vector<Change> changes(all.size());
      std::transform(all.begin(), all.end(), changes.begin(), arrival);
      ledger_.begin(changes);
      tree.bulk_load(all);
      ledger_.end();
    });
    while (tree.size() != 0 && failure().empty()) step(tree, 'f', [&] { erase(tree, ledger_, first_found(tree)); });
  }

  /// The first step of each kind.
  static std::set<std::size_t> telling_steps(std::uint64_t entries) {
    std::set<std::size_t> steps;
    for (const auto& [kind, step] : Life(entries, Durability::adr, {}, {}).first_of_kind_) steps.insert(step);
    return steps;
  }

  [[nodiscard]] const std::string& failure() const { return simulator_.failure(); }
  [[nodiscard]] const CrashTally& tally() const { return simulator_.tally(); }

 private:
  void step(Plane& tree, char operation, const std::function<void()>& write) {
    if (!failure().empty()) return;
    const Stats before = tree.stats();
    simulator_.plan().point_share = crash_at_.contains(steps_) ? 1 : 0;
    write();
    simulator_.crash_point();
    const Stats after = tree.stats();
    const Kind kind = {operation, after.splits - before.splits, after.merges - before.merges,
                       after.nodes - before.nodes, after.nodes <= 1};
    first_of_kind_.emplace(kind, steps_++);
  }

  std::set<std::size_t> crash_at_;
  std::map<Kind, std::size_t> first_of_kind_;
  std::size_t steps_ = 0;
  Ledger ledger_;
  Simulator simulator_;
};

constexpr std::uint64_t kTwoLevels = 80;
constexpr std::uint64_t kThreeLevels = 1500;

class RTreeCrash : public ::testing::TestWithParam<Durability> {};

TEST_P(RTreeCrash, EveryKindOfWriteIsAtomicAndDurable) {
  static const std::set<std::size_t> steps = Life::telling_steps(kThreeLevels);
  EXPECT_GE(steps.size(), 18U);
  const Life life(kThreeLevels, GetParam(), {.images_a_point = 3}, steps);
  EXPECT_EQ(life.failure(), "");
  EXPECT_GT(life.tally().images, 150U);
}

INSTANTIATE_TEST_SUITE_P(Modes, RTreeCrash, ::testing::Values(Durability::adr, Durability::eadr, Durability::sync),
                         [](const auto& mode) { return std::string(to_string(mode.param)); });

/// Kills at every point of a few plain writes, and loses power in the run that follows.
std::string kill_then_lose_power(Durability mode, std::optional<Barrier> dropped) {
  const CrashPlan plan = {.images_a_point = 1, .kill_share = 1, .later_point_share = 0, .dropped = dropped};
  Ledger ledger;
  Simulator simulator(empty_tree(), plan, [&](Image& image) {
    if (!image.killed()) return;
    Ledger seen = ledger;
    const Plane tree = open_on(image.boot([&](Image& next) { verify(next, seen); }));
    seen.settle(contents_of(tree));
    image.simulator()->plan() = {.images_a_point = 2, .kill_share = 0, .recrash_share = 0};
    image.crash_point();
  });
  simulator.plan().point_share = 0;
  Plane tree = open_on(simulator.boot(mode));
  for (const Plane::Entry& entry : entries_for(ids_from(0, 40))) insert(tree, ledger, entry);
  simulator.plan().point_share = 1;
  insert(tree, ledger, outlier(40));
  erase(tree, ledger, outlier(40));
  require(simulator.tally().later > 0, "no power was lost after a kill");
  return simulator.failure();
}

TEST(RTreeCrashes, WhatIsReadAfterAKillSurvivesPowerLoss) {
  EXPECT_EQ(kill_then_lose_power(Durability::adr, {}), "");
  EXPECT_EQ(kill_then_lose_power(Durability::sync, {}), "");
}

// Over many leaves, since only in one that spans two pages can the header reach the disk without the entry.
TEST(RTreeCrashes, AFailedSyncLeavesNoPhantom) {
  Ledger ledger;
  Simulator simulator(empty_tree(),
                      {.point_share = 0, .images_a_point = 2, .kill_share = 0.3, .later_point_share = 0.1},
                      [&](Image& image) { verify(image, ledger); });
  Plane tree = open_on(simulator.boot(Durability::sync));
  tree.bulk_load(entries_for(ids_from(0, 600)));
  ledger = Ledger(contents_of(tree));
  for (unsigned id = 600; id < 680; ++id) {
    simulator.fail_after(id % 4 == 0 ? id / 4 % 5 : 0);
    const auto write = [&] {
      for (std::uint64_t other = id; other < 10'000; other += 1000) insert(tree, ledger, {box_for(other), other});
    };
    ASSERT_EQ(error_of(write).value().code(), Errc::io);
    simulator.plan().point_share = 1;
    simulator.crash_point();
    simulator.plan().point_share = 0;
    ASSERT_NO_THROW(Ledger(ledger).settle(contents_of(tree)));  // Reading goes on.
    tree.close();
    tree = open_on(simulator.boot(Durability::sync));
    ASSERT_NO_THROW(ledger.settle(contents_of(tree)));
  }
  EXPECT_TRUE(tree.check().ok());
  EXPECT_EQ(simulator.failure(), "");
}

// Each writer relies on boxes that the other has grown, and on leaves that it has split.
TEST(RTreeCrashes, TwoWritersLoseNothing) {
  Ledger ledger;
  Simulator simulator(empty_tree(), {.point_share = 0.15, .images_a_point = 2, .kill_share = 0, .recrash_share = 0},
                      [&](Image& image) {
                        const Plane tree = open_on(image.boot({}));
                        Ledger(ledger).settle(contents_of(tree));
                        require_sound(tree.check());
                      });
  Plane tree = open_on(simulator.boot(Durability::adr));
  const auto write = [&](unsigned writer) {
    for (std::uint64_t step = 0; step < 100; ++step) {
      const Plane::Entry entry = {outlier(step).box, 2 * step + writer};
      simulator.exclusively([&] { ledger.begin({arrival(entry)}, Ledger::Survives::all_or_nothing, writer); });
      tree.insert(entry.box, entry.id);
      simulator.exclusively([&] { ledger.end(writer); });
    }
  };
  std::jthread other(write, 1);
  write(0);
  other.join();
  EXPECT_EQ(simulator.failure(), "");
  EXPECT_GT(simulator.tally().images, 30U);
}

TEST(RTreeCrashes, NoFlushOrFenceCanBeDropped) {
  const std::set<std::size_t> steps = Life::telling_steps(kTwoLevels);
  const CrashPlan no_kills = {.kill_share = 0, .recrash_share = 0};
  const Life whole(kTwoLevels, Durability::adr, no_kills, steps);
  ASSERT_EQ(whole.failure(), "");
  unsigned dropped = 0;
  for (const Barrier barrier : whole.tally().barriers) {
    if (barrier.site < Site::spatial_growth || barrier.site >= Site::spatial_abandoned) continue;
    CrashPlan plan = no_kills;
    plan.dropped = barrier;
    std::string failure;  // Few images show a missing fence, and they are a sample.
    for (const std::uint64_t end = plan.seed + 8; failure.empty() && plan.seed != end; ++plan.seed) {
      failure = Life(kTwoLevels, Durability::adr, plan, steps).failure();
    }
    EXPECT_NE(failure, "") << "site " << static_cast<int>(barrier.site) << (barrier.is_fence ? ", fence" : ", flush");
    ++dropped;
  }
  EXPECT_EQ(dropped, 8U);
  for (const bool is_fence : {false, true}) {
    EXPECT_NE(kill_then_lose_power(Durability::adr, Barrier{Site::spatial_abandoned, is_fence}), "");
  }
}

TEST(RTreeCrashes, AnInsertTakesOneFenceOrTwo) {
  struct Counter : detail::Probe {
    bool fencing(Site /*site*/) override { return ++fences != 0; }
    unsigned fences = 0;
  } counter;
  const Folder folder;
  Plane tree = open_tree(folder.path(), {.durability = Durability::adr, .emulate_pmem = true}, &counter);
  tree.bulk_load(entries_for(ids_from(0, 2000)));
  counter.fences = 0;
  tree.insert(box_for(5), 5);
  EXPECT_EQ(counter.fences, 1U);
  tree.insert(outlier(1).box, 1);
  EXPECT_EQ(counter.fences, 1U + 2U);
  EXPECT_TRUE(tree.erase(outlier(1).box, 1));
  EXPECT_EQ(counter.fences, 1U + 2U + 1U);
}

}  // namespace
}  // namespace pmtree::testing
