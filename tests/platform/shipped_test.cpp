// The simulator believes what the probe is told. These show that the library which users get, with no probe, then
// really makes the calls and runs the instructions.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "platform/tracer.hpp"
#include "pmtree/rtree.hpp"
#include "storage/samples.hpp"
#include "support/folder.hpp"

#ifdef PMTREE_ASSERTIONS
#error "the library that users get has no assertions"
#endif

namespace pmtree::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using Plane = RTree<2>;

class Shipped : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!trace_syncs([](const Watch&) {})) GTEST_SKIP() << "this process may not trace its children";
  }

  Folder folder_;
  std::filesystem::path dir_ = folder_.path() / "store";
};

TEST_F(Shipped, SyncSyncsEveryWriteAndEveryName) {
  const Trace steps = trace_syncs([&](const Watch& watch) {
    std::optional<Words> index;
    watch([&] { index = open_small<Words>(dir_, {.durability = Durability::sync, .write_buffer = false}); });
    watch([&] { index->put(1, 1); });
    watch([&] { index->erase(1); });
    watch([&] { index->backup(dir_ / ".." / "backups" / "copy"); });
    auto tree = Plane::open(folder_.path() / "tree", {.durability = Durability::sync, .write_buffer = false});
    tree.insert({{0, 0}, {9, 9}}, 1);
    watch([&] { tree.insert({{1, 1}, {2, 2}}, 2); });
  });
  const auto one_sync = ElementsAre("fdatasync pool-0000");
  EXPECT_THAT(steps.value(),
              ElementsAre(IsSupersetOf({"fdatasync pool-0000.new", "fsync store", "fdatasync PMTREE"}), one_sync,
                          one_sync, IsSupersetOf({"fdatasync pool-0000", "fsync backups"}), one_sync));
}

TEST_F(Shipped, TheLogIsSyncedWhenItsModeSays) {
  const Trace steps = trace_syncs([&](const Watch& watch) {
    for (const Durability mode : {Durability::sync, Durability::deferred}) {
      auto index = open_small<Words>(dir_, {.durability = mode});
      index.put(1, 1);
      watch([&] { index.put(2, 2); });
      watch([&] { index.sync(); });
      watch([&] { index.close(); });
    }
  });
  const auto log = ElementsAre("fdatasync log");
  const auto pool = Contains("fdatasync pool-0000");
  EXPECT_THAT(steps.value(), ElementsAre(log, IsEmpty(), pool, IsEmpty(), log, pool));
}

TEST_F(Shipped, TheRootTakesUpTheLogWithOneSyncAndForgetsItWithTheLastDrain) {
  const Trace steps = trace_syncs([&](const Watch& watch) {
    open_small<Words>(dir_, {.durability = Durability::sync}).close();
    auto index = open_small<Words>(dir_, {.durability = Durability::sync});
    watch([&] { index.put(1, 1); });
    watch([&] { index.close(); });
  });
  constexpr std::size_t kOfADrain = 3;
  constexpr std::size_t kOfTheSealsAndTheState = 2;
  EXPECT_THAT(steps.value(),
              ElementsAre(ElementsAre("fdatasync log.new", "fsync store", "fdatasync pool-0000", "fdatasync log"),
                          std::vector<std::string>(kOfADrain + kOfTheSealsAndTheState, "fdatasync pool-0000")));
}

TEST_F(Shipped, ANewStoresLogSharesTheSyncsOfItsMarker) {
  const Trace steps = trace_syncs([&](const Watch& watch) {
    std::filesystem::create_directory(dir_);
    std::optional<Words> index;
    detail::Environment as_on_a_disk = small_environment();
    as_on_a_disk.sparse_on_tmpfs = true;
    watch([&] { index = open_small<Words>(dir_, {.durability = Durability::deferred}, as_on_a_disk); });
    watch([&] { index->put(1, 1); });
  });
  const std::string of_parent = "fsync " + folder_.path().filename().string();
  EXPECT_THAT(steps.value(),
              ElementsAre(ElementsAre("fdatasync pool-0000.new", "fsync store", "fdatasync log.new", "fdatasync PMTREE",
                                      "fsync store", of_parent, "fdatasync pool-0000"),
                          IsEmpty()));
}

TEST_F(Shipped, AReaderSyncsWhatAKilledWriterMayNotHave) {
  auto index = open_small<Words>(dir_, {.durability = Durability::sync});
  index.put(1, 1);
  std::filesystem::copy(dir_, folder_.path() / "killed");
  index.close();
  const Trace steps = trace_syncs([&](const Watch& watch) {
    for (const char* const name : {"killed", "store"})
      watch([&] { Words::open(folder_.path() / name, {.read_only = true}).close(); });
  });
  EXPECT_THAT(steps.value(), ElementsAre(ElementsAre("fdatasync pool-0000", "fdatasync log"), IsEmpty()));
}

TEST_F(Shipped, ProcessSyncsItsStateAndWhenAsked) {
  const Trace steps = trace_syncs([&](const Watch& watch) {
    open_small<Words>(dir_).close();
    std::optional<Words> index;
    watch([&] { index = open_small<Words>(dir_, {.durability = Durability::process}); });
    watch([&] { index->put(1, 1); });
    watch([&] { index->sync(); });
    watch([&] { index->close(); });
  });
  EXPECT_THAT(steps.value(), ElementsAre(ElementsAre("msync"), IsEmpty(), ElementsAre("fdatasync pool-0000"),
                                         ElementsAre("fdatasync pool-0000", "msync")));
}

#if defined(__x86_64__)
TEST_F(Shipped, AdrFlushesAndFencesAndEadrWritesBackOnlyLargeBlocks) {
  const Trace steps = trace_barriers([&](const Watch& watch) {
    const Options adr = {.durability = Durability::adr, .emulate_pmem = true};
    auto words = open_small<Words>(folder_.path() / "words", adr);
    watch([&] { words.put(1, 1); });
    watch([&] { words.put(1, 2); });
    auto tree = Plane::open(folder_.path() / "tree", adr);
    tree.insert({{0, 0}, {9, 9}}, 1);
    watch([&] { tree.insert({{1, 1}, {2, 2}}, 2); });
    for (const Durability mode : {Durability::adr, Durability::eadr}) {
      auto strings = open_small<Strings>(folder_.path() / to_string(mode), {.durability = mode, .emulate_pmem = true});
      strings.put("first", std::string(1000, 'v'));
      watch([&] { strings.put("small", "v"); });
      watch([&] { strings.put("large", std::string(1000, 'v')); });
    }
  });
  const auto once = ElementsAre("flush", "fence");
  const auto twice = ElementsAre("flush", "fence", "flush", "fence");
  const auto thrice = ElementsAre("flush", "fence", "flush", "fence", "flush", "fence");
  EXPECT_THAT(steps.value(), ElementsAre(once, twice, once, once, thrice, IsEmpty(), ElementsAre("flush")));
}
#endif

}  // namespace
}  // namespace pmtree::testing
