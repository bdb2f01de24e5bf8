// A store's folder as users treat it: they move it, keep files in it, set its modes, and copy into folders of their
// own.
#include <grp.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <fstream>
#include <set>

#include "pmtree/detail/salvage/salvage.hpp"
#include "pmtree/rtree.hpp"
#include "storage/small_disk.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kUser = 65534;
constexpr gid_t kGroup = 65533;

Options buffered() { return {.durability = Durability::sync, .write_buffer_bytes = kMiB}; }

std::set<std::string> names_in(const fs::path& dir) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(dir)) names.insert(entry.path().filename());
  return names;
}

struct stat status_of(const fs::path& path) {
  struct stat status = {};
  EXPECT_EQ(stat(path.c_str(), &status), 0) << path;
  return status;
}

/// The owner, the group and the mode, in octal.
std::string access_to(const fs::path& path) {
  const struct stat status = status_of(path);
  return (std::ostringstream() << status.st_uid << ':' << status.st_gid << ' ' << std::oct << (status.st_mode & 0777))
      .str();
}

std::set<std::string> access_to_files(const fs::path& dir) {
  std::set<std::string> kinds;
  for (const auto& entry : fs::directory_iterator(dir)) kinds.insert(access_to(entry));
  return kinds;
}

std::string own(const std::string& mode) {
  return std::to_string(geteuid()) + ':' + std::to_string(getegid()) + ' ' + mode;
}

constexpr const char* kAclName = "system.posix_acl_access";

/// The owner and one other user have `rights`. The mode shows those as the group's, which has none.
std::vector<std::uint32_t> access_list(uid_t user, std::uint32_t rights) {
  constexpr std::uint32_t kNoId = UINT32_MAX;
  const std::uint32_t may = rights << 16;
  return {2, may | 0x1, kNoId, may | 0x2, user, 0x4, kNoId, may | 0x10, kNoId, 0x20, kNoId};
}

[[nodiscard]] bool set_access_list(const fs::path& path, const std::vector<std::uint32_t>& list) {
  return setxattr(path.c_str(), kAclName, list.data(), 4 * list.size(), 0) == 0;
}

void become(uid_t user, gid_t group) {
  ASSERT_TRUE(setgroups(0, nullptr) == 0 && setgid(group) == 0 && setuid(user) == 0);
}

class Folders : public ::testing::Test {
 protected:
  void SetUp() override {
    auto index = open_small<Strings>(dir_);
    fill(index, model_, 0, 10);
  }
  void TearDown() override { umask(umask_before_); }

  /// Makes a log and a pool.
  void grow(Strings& index) {
    fill(index, model_, 10, 20);
    fill(index, model_, 20, 60, 100'000);
    fill(index, model_, 60, 70);
  }

  void set_modes(mode_t of_folder, mode_t of_files) const {
    for (const auto& entry : fs::directory_iterator(dir_)) fs::permissions(entry, fs::perms(of_files));
    fs::permissions(dir_, fs::perms(of_folder));
  }

  [[nodiscard]] bool give_away() const {
    for (const fs::path& path : {dir_, dir_ / "PMTREE", dir_ / "pool-0000"}) {
      if (chown(path.c_str(), kUser, kGroup) != 0) return false;
    }
    return true;
  }

  /// Runs `test(copy)` with each way to copy the store.
  void for_each_copier(const std::function<void(const std::function<void(const fs::path&)>&)>& test) const {
    test([&](const fs::path& to) { open_small<Strings>(dir_).backup(to); });
    test([&](const fs::path& to) {
      static_cast<void>(detail::salvage(dir_, to, {.environment = small_environment()}));
    });
  }

  mode_t umask_before_ = umask(022);
  Folder folder_;
  fs::path top_ = folder_.path();
  fs::path dir_ = top_ / "store";
  ModelOf<Strings> model_;
};

TEST_F(Folders, WritesGoToTheStoreThatWasOpenedThoughItsLinkIsRepointed) {
  ModelOf<Strings> other_model;
  auto other = open_small<Strings>(top_ / "other", buffered());
  fill(other, other_model, 500, 560, 100'000);
  fs::create_directory_symlink("store", top_ / "current");
  auto index = open_small<Strings>(top_ / "current", buffered());
  fs::remove(top_ / "current");
  fs::create_directory_symlink("other", top_ / "current");
  grow(index);
  index.close();
  other.close();
  EXPECT_TRUE(is_whole(Strings::open(dir_), model_));
  EXPECT_TRUE(is_whole(Strings::open(top_ / "other"), other_model));
}

TEST_F(Folders, AnOpenStoreAndItsNumaFoldersCanBeMoved) {
  Options options = buffered();
  options.numa_dirs = {top_ / "node"};
  auto index = open_small<Strings>(dir_, options);
  fs::rename(dir_, top_ / "moved");
  fs::rename(top_ / "node", top_ / "moved node");
  grow(index);
  index.backup(top_ / "copy");
  index.close();
  EXPECT_EQ(names_in(top_), (std::set<std::string>{"copy", "moved", "moved node"}));
  EXPECT_EQ(names_in(top_ / "moved"), (std::set<std::string>{"PMTREE", "pool-0000"}));
  EXPECT_TRUE(is_whole(Strings::open(top_ / "moved", {.numa_dirs = {top_ / "moved node"}}), model_));
}

TEST_F(Folders, WithoutItsOwnProcAStoreGrowsOnlyWhereItsPathStillLeads) {
  if (PMTREE_ASAN) GTEST_SKIP() << "the sanitizer needs /proc";
  on_own_disk([](const fs::path&) { return mount("tmpfs", "/proc", "tmpfs", 0, "") == 0; },
              [&](const fs::path&) {
                fs::create_directories("/proc/sys/kernel/random");  // For libpmemobj.
                std::ofstream("/proc/sys/kernel/random/uuid") << "0f3c5a1e-7b2d-4c69-8e40-91d6a7b3c2f5\n";
                auto index = open_small<Strings>(dir_, buffered());
                grow(index);
                fs::rename(dir_, top_ / "moved");
                EXPECT_TRUE(fails(Errc::io, "no longer leads", [&] { fill(index, model_, 100, 200, 100'000); }));
                EXPECT_TRUE(is_whole(index, model_));
              });
}

TEST_F(Folders, AUsersFileWithTheLogsNameStays) {
  // First in a store that has never had a log, and then in one whose last log was of the very size of the file.
  for (const std::size_t bytes : {0UL, 11UL, kMiB, 0UL, 11UL, kMiB}) {
    for (const char* const name : {"log", "log.new"}) {
      if (bytes == 0 && name == std::string_view("log.new")) continue;  // A crash leaves just that.
      const std::string text(bytes, 'x');
      std::ofstream(dir_ / name) << text;
      auto index = open_small<Strings>(dir_, buffered());
      EXPECT_TRUE(fails(Errc::invalid_argument, "move it out", [&] { index.put("key", "value"); }));
      EXPECT_TRUE(is_whole(index, model_));
      index.close();
      EXPECT_EQ(read_file(dir_ / name), text);
      fs::remove(dir_ / name);
    }
    auto index = open_small<Strings>(dir_, buffered());
    if (bytes == kMiB) fill(index, model_, 10, 11);
  }
  fs::create_directory(dir_ / "log");
  EXPECT_TRUE(is_whole(open_small<Strings>(dir_, buffered()), model_));
  EXPECT_TRUE(fs::is_directory(dir_ / "log"));
}

TEST_F(Folders, ALinkInANewFilesPlaceIsNotFollowed) {
  std::ofstream(top_ / "precious") << "text";
  auto index = open_small<Strings>(dir_);
  fs::create_symlink(top_ / "precious", dir_ / "pool-0001.new");
  grow(index);
  EXPECT_TRUE(read_file(top_ / "precious") == "text");
  EXPECT_TRUE(is_whole(index, model_));
}

TEST_F(Folders, NewFilesHaveTheStoresModeWhateverTheUmask) {
  for (const auto& [mode, mask, text] : {std::tuple(0600U, 0U, "600"), {0660U, 077U, "660"}}) {
    set_modes(0770, mode);
    umask(mask);
    auto index = open_small<Strings>(dir_, buffered());
    fill(index, model_, mode, mode + 40, 100'000);
    index.put("small", model_["small"]);
    EXPECT_TRUE(fs::exists(dir_ / "log"));
    EXPECT_EQ(access_to_files(dir_), std::set{own(text)});
  }
  EXPECT_TRUE(fs::exists(dir_ / "pool-0002"));
}

TEST_F(Folders, NewFilesHaveTheStoresAccessList) {
  const std::vector<std::uint32_t> list = access_list(geteuid(), 6);
  if (!set_access_list(dir_ / "pool-0000", list)) GTEST_SKIP() << "this file system has no access lists";
  auto index = open_small<Strings>(dir_, buffered());
  grow(index);
  for (const char* const name : {"log", "pool-0001"}) {
    std::vector<std::uint32_t> found(list.size());
    getxattr((dir_ / name).c_str(), kAclName, found.data(), 4 * found.size());
    EXPECT_EQ(found, list) << name;
  }
}

TEST_F(Folders, WhatAGuestAddsThroughAnAccessListStaysOpenToTheOwnerAlone) {
  constexpr uid_t kGuest = 65532;
  if (!give_away() || !set_access_list(dir_, access_list(kGuest, 7)) ||
      !set_access_list(dir_ / "pool-0000", access_list(kGuest, 6))) {
    GTEST_SKIP() << "this process may not give files away, or set access lists";
  }
  fs::permissions(top_, fs::perms(0755));
  fs::permissions(dir_, fs::perms::others_exec, fs::perm_options::add);
  in_child([&] {
    become(kGuest, kGuest);
    auto index = open_small<Strings>(dir_);
    grow(index);
  });
  in_child([&] {
    become(kUser, kGroup);
    EXPECT_EQ(open_small<Strings>(dir_).size(), 70U);
  });
  in_child([&] {
    become(kGuest - 1, kGuest);
    EXPECT_TRUE(fs::exists(dir_ / "pool-0001") && access((dir_ / "pool-0001").c_str(), R_OK) != 0);
  });
}

TEST_F(Folders, AStoreGrowsAndIsCopiedAfterItsHostHasDroppedPrivileges) {
  if (!give_away()) GTEST_SKIP() << "this process may not give files away";
  set_modes(0700, 0600);
  ASSERT_EQ(chown((dir_ / "pool-0000").c_str(), 0, 0) | chown(top_.c_str(), kUser, kGroup), 0);
  in_child([&] {
    auto index = open_small<Strings>(dir_, buffered());
    become(kUser, kGroup);
    grow(index);
    index.backup(top_ / "copy");
    EXPECT_TRUE(is_whole(Strings::open(top_ / "copy"), model_));
  });
}

TEST_F(Folders, AnOpenStoreThatWasDeletedCanBeRescued) {
  auto index = open_small<Strings>(dir_);
  fs::remove_all(dir_);
  index.backup(top_ / "copy");
  EXPECT_TRUE(is_whole(Strings::open(top_ / "copy"), model_));
}

TEST_F(Folders, SalvageTakesAPoolThatCannotBeExaminedForMissing) {
  fs::create_symlink("pool-0001", dir_ / "pool-0001");
  static_cast<void>(detail::salvage(dir_, top_ / "copy", {.environment = small_environment()}));
  EXPECT_TRUE(is_whole(Strings::open(top_ / "copy"), model_));
}

TEST_F(Folders, WhatRootAddsToAUsersStoreIsThatUsers) {
  if (!give_away()) GTEST_SKIP() << "this process may not give files away";
  set_modes(0700, 0600);
  Options options = buffered();
  options.numa_dirs = {top_ / "node"};
  auto index = open_small<Strings>(dir_, options);
  grow(index);
  index.backup(top_ / "copy");
  for (const fs::path& dir : {dir_, top_ / "node", top_ / "copy"}) {
    EXPECT_EQ(access_to(dir), "65534:65533 700") << dir;
    EXPECT_EQ(access_to_files(dir), std::set<std::string>{"65534:65533 600"}) << dir;
  }
}

TEST_F(Folders, AGroupThatCannotBeKeptGainsNothing) {
  if (!give_away()) GTEST_SKIP() << "this process may not give files away";
  set_modes(0700, 0664);
  fs::permissions(top_, fs::perms(0755));
  in_child([&] {
    become(kUser, kUser);
    auto index = open_small<Strings>(dir_);
    grow(index);
  });
  EXPECT_EQ(access_to(dir_ / "pool-0001"), "65534:65534 644");
}

TEST_F(Folders, ACopyIsNoMoreOpenThanItsSourceOrTheUmask) {
  struct Case {
    mode_t folder, files, mask;
    const char *copy_folder, *copy_files;
  };
  for (const Case& given : {Case{0755, 0644, 022, "755", "644"}, Case{0755, 0600, 022, "755", "600"},
                            Case{0700, 0644, 022, "700", "600"}, Case{0755, 0644, 077, "700", "600"}}) {
    set_modes(given.folder, given.files);
    umask(given.mask);
    for_each_copier([&](const auto& copy) {
      copy(top_ / "copy");
      EXPECT_EQ(access_to(top_ / "copy"), own(given.copy_folder));
      EXPECT_EQ(access_to_files(top_ / "copy"), std::set{own(given.copy_files)});
      fs::remove_all(top_ / "copy");
    });
  }
}

TEST_F(Folders, ACopyIsClosedToWhomTheSourcesAccessListKeepsOut) {
  if (!set_access_list(dir_, access_list(kUser, 7))) GTEST_SKIP() << "this file system has no access lists";
  for_each_copier([&](const auto& copy) {
    fs::create_directory(top_ / "copy");
    copy(top_ / "copy");
    EXPECT_EQ(access_to_files(top_ / "copy"), std::set{own("600")});
    fs::remove_all(top_ / "copy");
  });
}

TEST_F(Folders, ACopyIsPrivateWhileItIsBuilt) {
  struct Watch final : detail::Probe {
    int file_operation(detail::FileOp operation, const fs::path& file) override {
      if (operation == detail::FileOp::create) folders.insert(access_to(file.parent_path()));
      return 0;
    }
    std::set<std::string> folders;
  } watch;
  open_small<Strings>(dir_, {}, small_environment(&watch)).backup(top_ / "copy");
  EXPECT_EQ(watch.folders, std::set{own("700")});
}

TEST_F(Folders, ACopyKeepsTheEmptyFolderThatItIsGiven) {
  for_each_copier([&](const auto& copy) {
    const fs::path to = top_ / "private";
    fs::create_directories(to / "PMTREE.partial");
    std::ofstream(to / "PMTREE.partial" / "pool-0000") << "of a copy that was killed";
    fs::permissions(to, fs::perms(0700));
    const ino_t inode = status_of(to).st_ino;
    in_child([&] {
      fs::current_path(to);
      copy(".");
      EXPECT_EQ(names_in("."), (std::set<std::string>{"PMTREE", "pool-0000"}));
    });
    EXPECT_EQ(status_of(to).st_ino, inode);
    EXPECT_EQ(access_to(to), own("700"));
    EXPECT_TRUE(is_whole(Strings::open(to), model_));
    EXPECT_TRUE(fails(Errc::invalid_argument, "new or empty", [&] { copy(to); }));
    fs::remove_all(to);
  });
}

TEST_F(Folders, ACopyGoesOntoAMountPoint) {
  for_each_copier([&](const auto& copy) {
    on_small_disk([&](const fs::path& disk) {
      fs::create_directory(disk / "lost+found");
      use_up_disk(disk / "lost+found" / "ballast");
      EXPECT_TRUE(fails(Errc::no_space, disk, [&] { copy(disk); }));
      EXPECT_EQ(names_in(disk), std::set<std::string>{"lost+found"});
      fs::remove(disk / "lost+found" / "ballast");
      copy(disk);
      EXPECT_TRUE(is_whole(Strings::open(disk), model_));
    });
  });
}

}  // namespace
}  // namespace pmtree::testing
