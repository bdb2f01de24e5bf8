// Machines and devices that the guest in tests/dax cannot be.
#include <fstream>

#include "pmtree/detail/system/pmem_device.hpp"
#include "storage/expectations.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

TEST(SparseNodes, EachGetsItsOwnFolder) {
  struct ZeroAndEight final : detail::Topology {
    unsigned node = 0;
    [[nodiscard]] unsigned node_count() const noexcept override { return 9; }
    [[nodiscard]] unsigned rank_of(unsigned own) const noexcept override { return own == 0 ? 0 : 1; }
    [[nodiscard]] unsigned current_node() const noexcept override { return node; }
  } topology;
  detail::Environment environment = small_environment();
  environment.topology = &topology;
  const Folder folder;
  const Options options = {.numa_dirs = {folder.path() / "zero", folder.path() / "eight"}};
  auto index = open_small<Strings>(folder.path() / "store", options, environment);
  ModelOf<Strings> model;
  topology.node = 8;
  fill(index, model, 0, 45, 100'000);
  EXPECT_TRUE(fs::is_empty(options.numa_dirs[0]));
  EXPECT_FALSE(fs::is_empty(options.numa_dirs[1]));
  EXPECT_GT(index.stats().numa_used_bytes.at(8), 0U);
}

/// Two regions as sysfs shows them: the first is interleaved over two modules.
class Sysfs : public ::testing::Test {
 protected:
  Sysfs() {
    write("ndbus0/region0/mappings", "2");
    write("ndbus0/region0/mapping0", "nmem0,0,1024,0");
    write("ndbus0/region0/mapping1", "nmem1,0,1024,1");
    write("ndbus0/region0/numa_node", "8");
    write("ndbus0/region0/pfn0.1/block/pmem0/pmem0p1/partition", "1");
    write("ndbus0/region1/mappings", "1");
    write("ndbus0/region1/mapping0", "nmem2,0,1024,0");
    write("ndbus0/region1/numa_node", "-1");
    write("ndbus0/region1/pfn1.1/block/pmem1/size", "2");
    for (const std::string module : {"nmem0", "nmem1"}) write("ndbus0/" + module + "/nfit/id", module);
    write("ndbus0/nmem0/nfit/dirty_shutdown", "1");
    write("ndbus0/nmem1/nfit/dirty_shutdown", "20");
    write("ndbus0/nmem2/papr/dirty_shutdown", "300");
  }

  void write(const fs::path& name, const std::string& text) const {
    fs::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << '\n';
  }

  const Folder folder_;
  const fs::path root_ = folder_.path();
  const fs::path first_ = root_ / "ndbus0/region0/pfn0.1/block/pmem0";
  const fs::path second_ = root_ / "ndbus0/region1/pfn1.1/block/pmem1";
};

TEST_F(Sysfs, ADeviceAndItsPartitionsHaveTheRegionsNodeAndAllItsModulesCounts) {
  for (const fs::path& block_device : {first_, first_ / "pmem0p1"}) {
    const detail::PmemDevice device = detail::read_pmem_device(block_device).value();
    EXPECT_EQ(device.unsafe_shutdowns, 21U);
    EXPECT_EQ(device.numa_node, 8U);
    EXPECT_NE(device.id, detail::read_pmem_device(second_).value().id);
  }
  EXPECT_EQ(detail::read_pmem_device(second_).value().numa_node, std::nullopt);
}

TEST_F(Sysfs, AMappedDeviceHasTheCountsOfAllBelowIt) {
  const fs::path slaves = root_ / "virtual/block/dm-0/slaves";
  fs::create_directories(slaves);
  EXPECT_FALSE(detail::read_pmem_device(slaves.parent_path()));
  fs::create_directory_symlink(first_, slaves / "pmem0");
  fs::create_directory_symlink(first_ / "pmem0p1", slaves / "pmem0p1");
  EXPECT_EQ(detail::read_pmem_device(slaves.parent_path()).value().numa_node, 8U);
  fs::create_directory_symlink(second_, slaves / "pmem1");
  const detail::PmemDevice both = detail::read_pmem_device(slaves.parent_path()).value();
  EXPECT_EQ(both.unsafe_shutdowns, 321U);
  EXPECT_EQ(both.numa_node, std::nullopt);
}

TEST_F(Sysfs, ACountThatCannotBeReadIsNotTakenForNone) {
  EXPECT_FALSE(detail::read_pmem_device(root_ / "absent"));
  write("ndbus0/nmem1/nfit/dirty_shutdown", "-1");
  EXPECT_TRUE(fails(Errc::io, "nmem1", [&] { return detail::read_pmem_device(first_); }));
}

}  // namespace
}  // namespace pmtree::testing
