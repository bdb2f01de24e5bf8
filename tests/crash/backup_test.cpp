// A backup into a folder that exists, under the power-loss simulator.
#include <gtest/gtest.h>

#include "crash/subject.hpp"
#include "storage/samples.hpp"

namespace pmtree::testing {
namespace {

TEST(BackupCrash, LeavesAWholeCopyOrOneThatIsRefused) {
  ModelOf<Strings> model;
  bool returned = false;
  unsigned refused = 0;
  Files start = empty_store(Layout::packed);
  start["copy"];
  Simulator simulator(start, {.point_share = 0, .kill_share = 0.1, .recrash_share = 0}, [&](Image& image) {
    Machine machine = image.boot([](Image&) {});
    machine.options.create_if_missing = false;
    machine.environment.probe = nullptr;
    ModelOf<Strings> found;
    if (error_of([&] {
          found = contents(open_small<Strings>(machine.dir / ".." / "copy", machine.options, machine.environment));
        })) {
      ++refused;
      return require(!returned, "the copy is refused, though backup() has returned");
    }
    require(found == model, "part of a copy is taken for the whole");
  });
  const Machine machine = simulator.boot(Durability::sync);
  auto index = open_small<Strings>(machine.dir, machine.options, machine.environment);
  fill(index, model, 0, 35, 100'000);  // Two pools.
  simulator.plan().point_share = PMTREE_ASAN ? 0.1 : 1;
  index.backup(machine.dir.parent_path() / "copy");
  returned = true;
  simulator.plan().point_share = 1;
  simulator.crash_point();
  simulator.plan().point_share = 0;
  EXPECT_EQ(simulator.failure(), "");
  EXPECT_GT(refused, 0U);
  EXPECT_GT(simulator.tally().images, refused);
}

}  // namespace
}  // namespace pmtree::testing
