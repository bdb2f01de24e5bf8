// Which device a pool and a block lie on.
#include "dax/guest.hpp"
#include "storage/real_disks.hpp"

namespace pmtree::testing {
namespace {

constexpr std::size_t kValueBytes = 100'000;

class Placement : public OnDax {
 protected:
  [[nodiscard]] std::uint64_t pool_bytes_on(unsigned node) const {
    std::uint64_t total = 0;
    for (const auto& entry : fs::directory_iterator(on_[node] / "pools")) total += entry.file_size();
    return total;
  }
  void add(Strings& index, std::uint64_t count) {
    fill(index, model_, model_.size(), model_.size() + count, kValueBytes);
  }
};

TEST_F(Placement, FollowsTheWriterInEitherOrderOfTheFolders) {
  for (const bool reversed : {false, true}) {
    use_both_devices();
    if (reversed) std::ranges::reverse(options_.numa_dirs);
    run_on(1);
    Strings index = open();
    add(index, 200);
    index.close();
    EXPECT_EQ(pool_bytes_on(0), 0U);
    EXPECT_GT(pool_bytes_on(1), 0U);

    index = open();
    EXPECT_GT(index.stats().numa_used_bytes.at(0), 0U) << "the first pool is on node 0, whoever has made it";
    const std::uint64_t on_first = index.stats().numa_used_bytes.at(0);
    add(index, 10);
    EXPECT_EQ(index.stats().numa_used_bytes.at(0), on_first);
    run_on(0);
    add(index, 500);
    EXPECT_TRUE(is_whole(index, std::exchange(model_, {})));
    index.close();
    EXPECT_GT(pool_bytes_on(0), 0U);
    for (const fs::path& folder : {dir_, on_[0] / "pools", on_[1] / "pools"}) fs::remove_all(folder);
  }
}

TEST_F(Placement, AStoreOnOneDeviceIsAllOnThatNodeAndGrowsOnlyAsNeeded) {
  run_on(1);
  Strings index = open();
  add(index, 200);
  const Stats stats = index.stats();
  EXPECT_EQ(stats.numa_used_bytes, (std::vector<std::uint64_t>{stats.used_bytes, 0}));
  EXPECT_LE(stats.file_bytes, 72 * kMiB);
}

TEST_F(Placement, AFullDeviceLeavesItsWritersTheOther) {
  use_both_devices();
  Strings index = open();
  reserve_whole_disk(on_[1] / "ballast");
  run_on(1);
  add(index, 300);
  EXPECT_EQ(index.stats().numa_used_bytes.at(1), 0U);
  EXPECT_LE(index.stats().file_bytes, 72 * kMiB);
  add(index, 200);
  EXPECT_GT(index.stats().file_bytes, index.stats().pools * 16 * kMiB) << "the pools do not get larger";
  EXPECT_TRUE(is_whole(index, model_));
}

TEST_F(Placement, WithBothFullTheStoreOpensReadsAndErases) {
  use_both_devices();
  Strings index = open();
  for (const fs::path& folder : on_) reserve_whole_disk(folder / "ballast", 20 * kMiB);
  EXPECT_EQ(code_of([&] { add(index, 1000); }), Errc::no_space);
  index.close();
  EXPECT_GT(pool_bytes_on(1), 0U);
  for (const fs::path& folder : on_) reserve_whole_disk(folder / "ballast");
  index = open();
  EXPECT_TRUE(is_whole(index, model_));
  EXPECT_EQ(index.erase_range(key_for<Strings>(0), key_for<Strings>(20)), 20U);
  fill(index, model_, 0, 20, 1000);
  EXPECT_TRUE(is_whole(index, model_));
}

TEST_F(Placement, AFolderThatIsNotDaxIsRefusedAtTheOpen) {
  const Options wrong = {.numa_dirs = {on_[0] / "pools", "/tmp/pools"}};
  EXPECT_TRUE(fails(Errc::unsupported, "/tmp/pools", [&] { return Strings::open(dir_, wrong); }));
  EXPECT_TRUE(fs::is_empty(dir_));
  fill_and_die(10);
  EXPECT_TRUE(fails(Errc::unsupported, "/tmp/pools", [&] { return Strings::open(dir_, wrong); }));
  EXPECT_TRUE(is_whole(open(), model_));
}

}  // namespace
}  // namespace pmtree::testing
