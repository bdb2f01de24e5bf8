// Crashes the index in every scenario, layout and mode, and shows that each flush and fence is needed for it to pass.
//
// PMTREE_CRASH_SEED changes the seed. PMTREE_CRASH_IMAGES=N adds a soak that goes on, seed after seed, to N images.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <iostream>

#include "crash/scenarios.hpp"
#include "pmtree/detail/platform/bytes.hpp"

namespace pmtree::testing {
namespace {

using detail::Site;

constexpr std::uint64_t kLeastImages = PMTREE_ASAN ? 1000 : 20'000;
constexpr double kPointShare = PMTREE_ASAN ? 0.06 : 1;

std::uint64_t from_environment(const char* name, std::uint64_t otherwise) {
  const char* const text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

struct Totals {
  CrashTally tally;
  std::size_t scenarios = 0;

  /// Runs the scenario in both layouts and all three modes.
  void add(const Scenario& scenario, std::uint64_t seed) {
    for (const Layout layout : {Layout::words, Layout::packed}) {
      for (const Durability mode : {Durability::adr, Durability::eadr, Durability::sync}) {
        const std::uint64_t own_seed =
            detail::mix(seed) + 3 * static_cast<unsigned>(layout) + static_cast<unsigned>(mode);
        const Outcome outcome = run(scenario, {layout, mode, {.seed = own_seed, .point_share = kPointShare}});
        EXPECT_TRUE(outcome.failure.empty()) << scenario.name << (layout == Layout::words ? ", words, " : ", packed, ")
                                             << to_string(mode) << ", PMTREE_CRASH_SEED=" << seed << ":\n"
                                             << outcome.failure;
        tally.images += outcome.tally.images;
        tally.kills += outcome.tally.kills;
        tally.later += outcome.tally.later;
        tally.barriers.insert(outcome.tally.barriers.begin(), outcome.tally.barriers.end());
      }
    }
    ++scenarios;
  }

  void print() const {
    std::cout << tally.images << " images, of which " << tally.kills << " are kills and " << tally.later
              << " follow an earlier crash\n"
              << std::flush;
  }
};

Totals totals;

class IndexCrash : public ::testing::TestWithParam<Scenario> {};

TEST_P(IndexCrash, LosesNothing) {
  const std::uint64_t before = totals.tally.images;
  totals.add(GetParam(), from_environment("PMTREE_CRASH_SEED", 1));
  EXPECT_GT(totals.tally.images, before);
  std::cout << totals.tally.images - before << " images\n";
}

INSTANTIATE_TEST_SUITE_P(Scenarios, IndexCrash, ::testing::ValuesIn(all_scenarios().begin(), all_scenarios().end()),
                         [](const auto& scenario) { return std::string(scenario.param.name); });

// On a disk this mode too names its first pool only once that is built.
TEST(Creation, InProcessModeLeavesNoStoreOrASoundOne) {
  for (const Scenario& scenario : all_scenarios()) {
    if (scenario.name != "creation" && scenario.name != "creation_on_two_nodes") continue;
    for (std::uint64_t seed = 1; seed <= 8; ++seed) {
      const Layout layout = seed % 2 == 0 ? Layout::words : Layout::packed;
      const Outcome outcome = run(scenario, {layout, Durability::process, {.seed = seed}});
      EXPECT_EQ(outcome.failure, "") << scenario.name;
      EXPECT_GT(outcome.tally.images, 0U);
    }
  }
}

TEST(IndexSoak, LosesNothing) {
  const std::uint64_t wanted = from_environment("PMTREE_CRASH_IMAGES", 0);
  if (wanted == 0) GTEST_SKIP() << "PMTREE_CRASH_IMAGES is not set";
  Totals soak;
  for (std::uint64_t seed = from_environment("PMTREE_CRASH_SEED", 1); soak.tally.images < wanted && !HasFailure();
       ++seed) {
    for (const Scenario& scenario : all_scenarios()) soak.add(scenario, seed);
    std::cout << "to seed " << seed << ": ";
    soak.print();
  }
}

/// A flush or fence, and a scenario that must go wrong without it.
struct Mutation {
  Barrier barrier;
  std::string_view scenario;
  Layout layout = Layout::words;
};

constexpr Barrier flush(Site site) { return {site, false}; }
constexpr Barrier fence(Site site) { return {site, true}; }

constexpr std::array kMutations = {
    Mutation{flush(Site::open_state), "closing"},
    Mutation{fence(Site::open_state), "handovers"},
    Mutation{flush(Site::created_state), "creation"},
    Mutation{fence(Site::created_state), "creation"},
    Mutation{flush(Site::close_chunk), "closing"},
    Mutation{flush(Site::close_table), "closing"},
    Mutation{flush(Site::close_seals), "closing"},
    Mutation{fence(Site::close_seals), "closing"},
    Mutation{flush(Site::close_state), "closing"},
    Mutation{fence(Site::close_state), "closing"},
    Mutation{flush(Site::dirty_region), "first_writes"},
    Mutation{fence(Site::dirty_region), "first_writes"},
    Mutation{flush(Site::pool_count), "growth"},
    Mutation{fence(Site::pool_count), "growth"},
    Mutation{flush(Site::new_block), "splits"},
    Mutation{flush(Site::redo_record), "splits"},
    Mutation{fence(Site::redo_record), "splits"},
    Mutation{flush(Site::redo_spill), "batches"},
    Mutation{fence(Site::staged_word), "batches"},
    Mutation{flush(Site::single_word), "batches"},
    Mutation{fence(Site::single_word), "batches"},
    Mutation{flush(Site::applied_word), "splits"},
    Mutation{fence(Site::applied_word), "splits"},
    Mutation{flush(Site::applied_kind), "splits"},
    Mutation{flush(Site::applied_block), "splits"},
    Mutation{flush(Site::redo_cleared), "handovers"},
    Mutation{fence(Site::redo_cleared), "handovers"},
    Mutation{flush(Site::recovered_word), "killed_updater"},
    Mutation{fence(Site::recovered_word), "crashes_in_recovery"},
    Mutation{flush(Site::recovered_lane), "crashes_in_recovery"},
    Mutation{fence(Site::recovered_lane), "crashes_in_recovery"},
    Mutation{flush(Site::word_record), "single_writes"},
    Mutation{flush(Site::word_fingerprint), "single_writes"},
    Mutation{flush(Site::packed_record), "single_writes", Layout::packed},
    Mutation{flush(Site::packed_fingerprint), "single_writes", Layout::packed},
    Mutation{flush(Site::slot_end), "single_writes", Layout::packed},
    Mutation{flush(Site::large_value), "large_values", Layout::packed},
    Mutation{flush(Site::node_commit), "single_writes"},
    Mutation{fence(Site::node_commit), "single_writes"},
    Mutation{flush(Site::node_erase), "single_writes"},
    Mutation{fence(Site::node_erase), "single_writes"},
    Mutation{flush(Site::value_in_place), "single_writes"},
    Mutation{fence(Site::value_in_place), "single_writes"},
    Mutation{flush(Site::intent_dropped), "single_writes"},
    Mutation{fence(Site::intent_dropped), "single_writes"},
    Mutation{flush(Site::rewritten_node), "reused_slots"},
    Mutation{flush(Site::abandoned_node), "kills"},
    Mutation{fence(Site::abandoned_node), "kills"},
    Mutation{flush(Site::log_entry), "splits"},
    Mutation{flush(Site::art_slot), "art_sizes"},
};

/// In a process of its own, since an image that lacks a flush may be anything, and need not be safe to open.
bool goes_wrong(const Mutation& mutation, std::uint64_t seed) {
  const Scenario& scenario = *std::ranges::find(all_scenarios(), mutation.scenario, &Scenario::name);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // Such an image may also hang its reader, which proves nothing: the next seed is tried.
    const CrashPlan crashes = {.seed = seed, .images_a_point = 8, .dropped = mutation.barrier};
    const std::string failure = run(scenario, {mutation.layout, Durability::adr, crashes}).failure;
    _exit(failure.starts_with("a power loss") || failure.starts_with("a kill") ? 1 : 0);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) return false;
  if (WIFSIGNALED(status)) std::cout << "an image ended its process with signal " << WTERMSIG(status) << "\n";
  return status != 0 && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM);
}

TEST(Mutation, EveryDroppedFlushOrFenceIsNoticed) {
  if (PMTREE_ASAN) GTEST_SKIP() << "it tests the simulator, and is slow";
  for (const Layout layout : {Layout::words, Layout::packed}) {
    // The children inherit the folders and the empty stores.
    const Trial trial({.layout = layout, .crashes = {.point_share = 0}});
  }
  for (const Mutation& mutation : kMutations) {
    bool noticed = false;
    for (std::uint64_t seed = 1; seed <= 40 && !noticed; ++seed) noticed = goes_wrong(mutation, seed);
    EXPECT_TRUE(noticed) << "nothing went wrong without the " << (mutation.barrier.is_fence ? "fence" : "flush")
                         << " of site " << static_cast<unsigned>(mutation.barrier.site);
  }
}

/// What only all scenarios together can show.
class Coverage : public ::testing::Environment {
 public:
  void TearDown() override {
    if (totals.scenarios != all_scenarios().size()) return;
    totals.print();
    EXPECT_GE(totals.tally.images, kLeastImages);
    for (const Barrier barrier : totals.tally.barriers) {
      if (barrier.site == Site::unseen_commit) continue;  // Only files have it, so the write buffer's tests drop it.
      EXPECT_NE(std::ranges::find(kMutations, barrier, &Mutation::barrier), kMutations.end())
          << "site " << static_cast<unsigned>(barrier.site) << " is missing from kMutations";
    }
  }
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): GoogleTest supplies main().
[[maybe_unused]] const auto* const kCoverage = ::testing::AddGlobalTestEnvironment(new Coverage);

}  // namespace
}  // namespace pmtree::testing
