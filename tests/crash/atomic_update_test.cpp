// Crashes the storage layer alone, under the simplest structure that it can hold.
#include "pmtree/detail/storage/atomic_update.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <string>

#include "pmtree/detail/storage/audit.hpp"
#include "support/crash_simulator.hpp"
#include "support/ledger.hpp"

namespace pmtree::testing {
namespace {

using detail::Layer;
using detail::Ref;
using detail::Storage;
using detail::Word;

/// Numbered slots in the root, each empty or pointing to a block that holds a length and a string.
class Shelf {
 public:
  static constexpr std::size_t kSlots = 64;

  explicit Shelf(const Machine& machine)
      : storage_(machine.dir, {"shelf", "slot", "bytes"}, machine.options, machine.environment) {
    if (storage_.is_new()) storage_.finish_creation();
  }

  void close() { storage_.close(); }
  [[nodiscard]] std::uint64_t pools() const { return storage_.stats().pools; }

  void write(const std::vector<Change>& changes) {
    detail::AtomicUpdate update(storage_);
    for (const Change& change : changes) {
      Word& word = slot(std::stoul(change.key));
      if (word.load() != 0) update.free(word.load(), Layer::overflow);
      Ref block = 0;
      if (change.value) {
        block = update.allocate(Layer::overflow, 8 + change.value->size()).ref;
        storage_.at<std::uint64_t>(block) = change.value->size();
        change.value->copy(&storage_.at<char>(block + 8), change.value->size());
      }
      update.set(Storage::kClientRoot, word, block);
    }
    update.commit();
  }

  /// Checks as it reads.
  [[nodiscard]] Contents contents() {
    Contents contents;
    detail::Audit audit(storage_);
    require_sound(audit.run([&] {
      for (std::size_t number = 0; number < kSlots; ++number) {
        const Ref block = slot(number).load();
        const std::size_t bytes = block == 0 ? 0 : audit.claim(Storage::kClientRoot, block, Layer::overflow, 8);
        if (bytes == 0) continue;
        contents[std::to_string(number)].assign(&storage_.at<char>(block + 8),
                                                std::min(bytes - 8, storage_.at<std::uint64_t>(block)));
      }
    }));
    return contents;
  }

 private:
  Word& slot(std::size_t number) { return storage_.at<Word>(Storage::kClientRoot + 24 * number); }

  Storage storage_;
};

void write_some(Shelf& shelf, Ledger& ledger, Random& random, std::size_t count, std::size_t bytes) {
  std::vector<Change> changes;
  for (std::size_t number = random(); changes.size() < count; ++number) {
    Change& change = changes.emplace_back(Change{std::to_string(number % Shelf::kSlots), {}});
    if (random() % 4 != 0) change.value = std::string(bytes, static_cast<char>(random())) + std::to_string(random());
  }
  ledger.begin(changes);
  shelf.write(changes);
  ledger.end();
}

void verify(Image& image, Ledger ledger) {
  Shelf shelf(image.boot([&](Image& next) { verify(next, ledger); }));
  ledger.settle(shelf.contents());
  image.crash_point();
  write_some(shelf, ledger, image.random(), 2, 100);
  image.crash_point();
  if (image.random()() % 8 == 0) ledger.settle(shelf.contents());
  shelf.close();
}

const Files& empty_shelf() {
  static const Files files = [] {
    Simulator simulator({}, {.point_share = 0}, {});
    Shelf(simulator.boot(Durability::sync)).close();
    return simulator.files();
  }();
  return files;
}

struct ShelfTrial {
  ShelfTrial(const Files& start, const CrashPlan& plan, Durability mode)
      : simulator(start, plan, [this](Image& image) { verify(image, ledger); }), shelf(simulator.boot(mode)) {}

  void write(std::size_t count, std::size_t bytes) {
    write_some(shelf, ledger, random, count, bytes);
    simulator.crash_point();
  }

  Random random{7};
  Ledger ledger;
  Simulator simulator;
  Shelf shelf;
};

class AtomicUpdateCrash : public ::testing::TestWithParam<Durability> {};

TEST_P(AtomicUpdateCrash, IsAllOrNothingAndLeaksNothing) {
  ShelfTrial trial(empty_shelf(), {.kill_share = 0.05, .recrash_share = 0.05}, GetParam());
  for (const std::size_t count : {1U, 1U, 3U, 30U, 2U, 1U}) trial.write(count, 200);  // 30 overflow a lane.
  trial.shelf.close();
  trial.simulator.crash_point();
  EXPECT_EQ(trial.simulator.failure(), "");
  EXPECT_GT(trial.simulator.tally().images, 60U);
  EXPECT_GT(trial.simulator.tally().later, 0U);
}

TEST_P(AtomicUpdateCrash, CreationLeavesAnEmptyStoreOrNone) {
  ShelfTrial trial({}, {.images_a_point = 2, .kill_share = 0.1}, GetParam());
  trial.write(2, 10);
  EXPECT_EQ(trial.simulator.failure(), "");
  EXPECT_GT(trial.simulator.tally().images, 10U);
}

INSTANTIATE_TEST_SUITE_P(Modes, AtomicUpdateCrash,
                         ::testing::Values(Durability::adr, Durability::eadr, Durability::sync),
                         [](const auto& mode) { return std::string(to_string(mode.param)); });

// The next run finds names that the killed one never synced, and must not build on them as they are.
TEST(CreationCrash, AKillIsFollowedByPowerLoss) {
  const CrashPlan plan = {.images_a_point = 0, .kill_share = 1, .recrash_share = 0, .later_point_share = 0};
  Simulator simulator({}, plan, [](Image& killed) {
    Ledger ledger;
    Shelf shelf(killed.boot([&](Image& next) { verify(next, ledger); }));
    write_some(shelf, ledger, killed.random(), 8, 10);
    killed.simulator()->plan() = {.images_a_point = 1, .kill_share = 0, .recrash_share = 0};
    killed.crash_point();
  });
  const Shelf shelf(simulator.boot(Durability::adr));
  EXPECT_EQ(simulator.failure(), "");
  EXPECT_GT(simulator.tally().later, 10U);
}

TEST(Simulator, NoticesAMissingFlush) {
  ShelfTrial trial(empty_shelf(), {.dropped = Barrier{detail::Site::new_block, false}}, Durability::adr);
  trial.write(8, 200);
  EXPECT_NE(trial.simulator.failure(), "");
}

}  // namespace
}  // namespace pmtree::testing
