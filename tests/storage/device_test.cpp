// What only a real file system shows. These need the right to mount a loop device, and are skipped without it.
#include <fcntl.h>

#include "pmtree/detail/salvage/salvage.hpp"
#include "storage/real_disks.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

TEST(Devices, AStoreThatSharesBlocksWithACopyGetsItsOwnOrIsRefused) {
  on_own_disk(
      [](const fs::path& disk) { return mount_image("mkfs.xfs -m reflink=1", disk.parent_path() / "image", disk); },
      [](const fs::path& disk) {
        ModelOf<Strings> model;
        auto index = open_small<Strings>(disk / "store", {.durability = Durability::process});
        fill(index, model, 0, 20'000, 100);
        index.close();
        ASSERT_TRUE(run("cd '" + disk.string() + "' && cp -r --reflink=always store copy"));
        reserve_whole_disk(disk / "ballast");
        const auto overwrite_all = [&] {
          index = open_small<Strings>(disk / "store", {.durability = Durability::process});
          reserve_whole_disk(disk / "ballast");
          fill(index, model, 0, 20'000, 99);
          index.close();
        };
        EXPECT_TRUE(fails(Errc::no_space, "shares its blocks", overwrite_all));
        fs::resize_file(disk / "ballast", 0);
        overwrite_all();
        // It needs no room once it has its own.
        EXPECT_TRUE(is_whole(open_small<Strings>(disk / "store"), model));
      });
}

/// The image lies on a tmpfs in "backing". Once that is full, the device fails each write to a block that it has never
/// held.
bool mount_thin_disk(const fs::path& disk) {
  const fs::path backing = disk.parent_path() / "backing";
  return fs::create_directory(backing) && mount("tmpfs", backing.c_str(), "tmpfs", 0, "size=32m") == 0 &&
         mount_image("mkfs.ext4 -b 4096 -O ^has_journal -E lazy_itable_init=0", backing / "image", disk);
}

TEST(Devices, RecoveryReadsTheDeviceAfterASyncHasFailedAndNoDestructorHasRun) {
  on_own_disk(mount_thin_disk, [](const fs::path& disk) {
    const fs::path backing = disk.parent_path() / "backing";
    const Options options = {.durability = Durability::sync, .write_buffer_bytes = 4 * kMiB};
    const std::string value(10'000, 'v');
    in_child([&] {
      auto index = open_small<Strings>(disk / "store", options);
      index.put("acknowledged", value);
      use_up_disk(backing / "ballast");
      EXPECT_TRUE(fails(Errc::io, "sync", [&] { index.put("failed", value); }));
      _exit(::testing::Test::HasFailure() ? 1 : 0);
    });
    fs::remove(backing / "ballast");
    // The cache held the whole of the second record, and the device never had it. Some kernels cannot read such a page
    // until the file system is mounted again.
    const auto expect_only_the_first = [&] {
      EXPECT_TRUE(is_whole(open_small<Strings>(disk / "store", options), {{"acknowledged", value}}));
    };
    EXPECT_EQ(code_of(expect_only_the_first).value_or(Errc::io), Errc::io);
    ASSERT_TRUE(run("umount '" + disk.string() + "' && mount -o loop '" + (backing / "image").string() + "' '" +
                    disk.string() + "'"));
    expect_only_the_first();
  });
}

TEST(Devices, AFailedSyncInProcessModeLeavesAStoreThatIsRefusedAndCanBeSalvaged) {
  on_own_disk(mount_thin_disk, [](const fs::path& disk) {
    const fs::path ballast = disk.parent_path() / "backing" / "ballast";
    ModelOf<Strings> model;
    auto index = open_small<Strings>(disk / "store", {.durability = Durability::process});
    use_up_disk(ballast);
    fill(index, model, 0, 1000);
    EXPECT_TRUE(fails(Errc::io, "salvage", [&] { index.sync(); }));
    fs::remove(ballast);
    EXPECT_TRUE(fails(Errc::io, "salvage", [&] { index.close(); }));
    EXPECT_TRUE(fails(Errc::corrupt, "a sync failed", [&] { return open_small<Strings>(disk / "store"); }));
    EXPECT_EQ(detail::salvage(disk / "store", disk.parent_path() / "copy").doubtful_records, model.size());
    EXPECT_TRUE(is_whole(Strings::open(disk.parent_path() / "copy"), model));
  });
}

TEST(Devices, AFailedWriteBackAfterAKillInProcessModeIsNotForgotten) {
  on_own_disk(mount_thin_disk, [](const fs::path& disk) {
    const fs::path ballast = disk.parent_path() / "backing" / "ballast";
    const auto open_store = [&] { return open_small<Strings>(disk / "store", {.durability = Durability::process}); };
    in_child([&] {
      ModelOf<Strings> model;
      auto index = open_store();
      fill(index, model, 0, 5000);
      _exit(0);
    });
    use_up_disk(ballast);
    const int pool = open((disk / "store" / "pool-0000").c_str(), O_RDONLY | O_CLOEXEC);
    syncfs(pool);  // Like the kernel's own write-back, it leaves the failure for the file's next sync to report.
    close(pool);
    fs::remove(ballast);
    EXPECT_TRUE(fails(Errc::io, "salvage", open_store));
    EXPECT_TRUE(fails(Errc::corrupt, "a sync failed", open_store));
  });
}

}  // namespace
}  // namespace pmtree::testing
