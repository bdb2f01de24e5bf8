// What opening accepts and refuses, and where it puts pools.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/storage/pool.hpp"
#include "pmtree/detail/tree/forest.hpp"
#include "storage/expectations.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;
using detail::Environment;
using detail::File;

class Opening : public ::testing::Test {
 protected:
  [[nodiscard]] Strings open(const Options& options = {}) const {
    return open_small<Strings>(dir_, options, environment_);
  }

  /// A closed store of two pools.
  void create(const Options& options = {}) {
    Strings index = open(options);
    fill(index, model_, 0, 45, 100'000);
  }

  [[nodiscard]] ::testing::AssertionResult refused(Errc code, const std::string& words,
                                                   const Options& options = {}) const {
    return fails(code, words, [&] { return open(options); });
  }

  Folder folder_;
  fs::path dir_ = folder_.path() / "store";
  Environment environment_ = small_environment();
  ModelOf<Strings> model_;
};

TEST_F(Opening, ASecondOpenIsLocked) {
  Strings index = open();
  fs::create_directory_symlink(dir_, folder_.path() / "alias");
  EXPECT_TRUE(refused(Errc::locked, dir_));
  EXPECT_TRUE(fails(Errc::locked, "alias", [&] { return Strings::open(folder_.path() / "alias"); }));
  in_child([&] { EXPECT_TRUE(refused(Errc::locked, dir_)); });
  fill(index, model_, 0, 10);
  index.close();
  EXPECT_TRUE(is_whole(open(), model_));
}

TEST_F(Opening, OtherTypesAreRefused) {
  create();
  EXPECT_TRUE(fails(Errc::type_mismatch, "bytes to bytes", [&] { return Words::open(dir_); }));
  EXPECT_TRUE(is_whole(open(), model_));
}

TEST_F(Opening, WhatIsNotAStoreIsLeftAlone) {
  std::ofstream(dir_) << "text";
  EXPECT_TRUE(refused(Errc::invalid_argument, "not a folder"));
  EXPECT_TRUE(fails(Errc::invalid_argument, "not a store", [&] { return Words::open(folder_.path()); }));
  EXPECT_TRUE(fails(Errc::invalid_argument, "empty", [&] { return Words::open(""); }));
  EXPECT_TRUE(fails(Errc::io, dir_, [&] { return Words::open(dir_ / "below"); }));
  EXPECT_EQ(folder_.list().size(), 1U);
  EXPECT_EQ(fs::file_size(dir_), 4U);
}

TEST_F(Opening, NothingIsCreatedUnlessAsked) {
  EXPECT_TRUE(refused(Errc::not_found, dir_, {.create_if_missing = false}));
  EXPECT_FALSE(fs::exists(dir_));
  fs::create_directory(dir_);
  EXPECT_TRUE(refused(Errc::not_found, dir_, {.create_if_missing = false}));
  EXPECT_TRUE(fs::is_empty(dir_));
}

TEST_F(Opening, ANewerFormatIsRefused) {
  create();
  for (const char* const name : {"pool-0000", "pool-0001"}) {
    File file(dir_ / name, File::Mode::update);
    const auto set_format = [&, header = detail::read_pool_header(file)](std::uint32_t format) {
      detail::PoolHeader changed = header;
      changed.format = format;
      changed.checksum = changed.expected_checksum();
      file.write(detail::kArenaOffset, std::as_bytes(std::span(&changed, 1)));
    };
    set_format(detail::kFormatVersion + 1);
    EXPECT_TRUE(refused(Errc::unsupported, "newer pmtree"));
    set_format(detail::kFormatVersion);
  }
  EXPECT_TRUE(is_whole(open(), model_));
}

TEST_F(Opening, CacheModesNeedDaxOrEmulation) {
  for (const Durability mode : {Durability::adr, Durability::eadr}) {
    in_child([&] {
      setenv("PMEM_IS_PMEM_FORCE", "0", 1);
      EXPECT_TRUE(refused(Errc::unsupported, "emulate_pmem", {mode}));
      EXPECT_TRUE(fs::is_empty(dir_));
      EXPECT_EQ(open({.durability = mode, .emulate_pmem = true}).durability(), mode);
      EXPECT_TRUE(refused(Errc::unsupported, "DAX", {mode}));
      setenv("PMEM_IS_PMEM_FORCE", "1", 1);
      EXPECT_EQ(open({.durability = mode, .create_if_missing = false}).durability(), mode);
    });
    fs::remove_all(dir_);
  }
}

TEST_F(Opening, AutomaticFollowsTheFileSystem) {
  for (const fs::path& parent : {folder_.path(), fs::current_path()}) {
    dir_ = parent / folder_.path().filename();
    struct statfs status = {};
    ASSERT_EQ(statfs(parent.c_str(), &status), 0);
    EXPECT_EQ(open().durability(), status.f_type == TMPFS_MAGIC ? Durability::process : Durability::sync);
    fs::remove_all(dir_);
  }
}

TEST_F(Opening, OnDaxTheModeIsTheCachesAndCopiesOpenBesideTheirOriginal) {
  environment_.assume_dax = true;
  create();
  const Strings index = open();
  EXPECT_EQ(index.durability(), detail::platform_has_eadr() ? Durability::eadr : Durability::adr);
  EXPECT_TRUE(is_whole(index, model_));
  fs::copy(dir_, folder_.path() / "copy");
  index.backup(folder_.path() / "backup");
  dir_ = folder_.path() / "copy";
  EXPECT_TRUE(is_whole(open(), model_));
  dir_ = folder_.path() / "backup";
  EXPECT_TRUE(is_whole(open(), model_));
}

TEST_F(Opening, PmempoolAcceptsThePools) {
  if (std::system("command -v pmempool >/dev/null") != 0) GTEST_SKIP() << "pmempool (pmdk-tools) is not installed";
  create();
  for (const char* const name : {"pool-0000", "pool-0001"}) {
    EXPECT_EQ(std::system(("pmempool check '" + (dir_ / name).string() + "'").c_str()), 0);
  }
  EXPECT_TRUE(is_whole(open(), model_));
}

TEST_F(Opening, AKillAtAnyStepOfCreationLeavesAnEmptyStore) {
  struct Killer final : detail::Probe {
    int steps_left = 0;
    void step() {
      if (steps_left-- == 0) raise(SIGKILL);
    }
    int file_operation(detail::FileOp /*operation*/, const fs::path& /*file*/) override { return step(), 0; }
    bool fencing(detail::Site /*site*/) override { return step(), true; }
  } killer;
  for (int status = SIGKILL; status != 0; ++killer.steps_left) {
    const pid_t child = fork();
    if (child == 0) _exit(open_small<Strings>(dir_, {}, small_environment(&killer)).is_open() ? 0 : 1);
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_TRUE(status == 0 || status == SIGKILL);
    Strings index = open();
    EXPECT_TRUE(is_whole(index, {}));
    EXPECT_TRUE(index.insert("key", "value"));
    fs::remove_all(dir_);
  }
  EXPECT_GT(killer.steps_left, 10);
}

TEST_F(Opening, AHalfBuiltPoolIsRemoved) {
  create();
  for (const bool background : {false, true}) {
    environment_.background = background;
    std::ofstream(dir_ / "pool-0002.new") << "unfinished";
    EXPECT_TRUE(is_whole(open(), model_));
    EXPECT_FALSE(fs::exists(dir_ / "pool-0002.new"));
  }
}

// The simulator cannot rename a folder. It shows that a closed store is durable, and this that only such a one is
// named.
TEST_F(Opening, ABackupIsDurableBeforeItHasItsName) {
  struct Watch final : detail::Probe {
    bool flushing(detail::Site site, std::span<const std::byte> /*bytes*/) override {
      events.emplace_back(site == detail::Site::close_state ? "closed" : "changed");
      return true;
    }
    int file_operation(detail::FileOp operation, const fs::path& file) override {
      const bool syncs = operation == detail::FileOp::sync || operation == detail::FileOp::sync_directory;
      events.push_back((syncs                                 ? "sync "
                        : operation == detail::FileOp::rename ? "name "
                                                              : "") +
                       file.filename().string());
      return 0;
    }
    std::vector<std::string> events;
  } watch;
  create();
  environment_.probe = &watch;
  const Strings index = open();
  index.backup(dir_.parent_path() / "backups" / "copy");
  const std::vector<std::string> expected = {"sync pool-0000", "sync pool-0001", "closed",
                                             "sync pool-0000", "name copy",      "sync backups"};
  EXPECT_EQ(std::vector(watch.events.end() - std::ssize(expected), watch.events.end()), expected);
}

TEST_F(Opening, ACreationThatWasCutShortLeavesNoPoolToTheNext) {
  create();
  const std::uint64_t being_created = detail::with_check_bits(1);
  File(dir_ / "pool-0000", File::Mode::update).write(detail::kRootOffset, std::as_bytes(std::span(&being_created, 1)));
  fs::remove(dir_ / "PMTREE");
  EXPECT_TRUE(refused(Errc::not_found, "no store", {.create_if_missing = false}));
  EXPECT_TRUE(fs::exists(dir_ / "pool-0001"));

  open().put("key", "value");
  EXPECT_EQ(open().get("key"), "value");
  EXPECT_EQ(open().size(), 1U);
}

TEST_F(Opening, AStoreCanBeMovedAndCopied) {
  create();
  fs::copy(dir_, folder_.path() / "copy");
  fs::rename(dir_, folder_.path() / "moved");
  auto moved = open_small<Strings>(folder_.path() / "moved");
  const auto copy = open_small<Strings>(folder_.path() / "copy");
  ModelOf<Strings> grown = model_;
  fill(moved, grown, 45, 100, 100'000);
  EXPECT_TRUE(is_whole(moved, grown));
  EXPECT_TRUE(is_whole(copy, model_));
}

TEST_F(Opening, AStoreThatNeedsItsBootIsRefusedAfterAnother) {
  for (const Durability mode : {Durability::process, Durability::adr, Durability::sync}) {
    environment_.boot_id = "first";
    Strings index = open({.durability = mode, .emulate_pmem = true});
    fill(index, model_, 0, 10);
    const Files left_open = folder_.read();
    index.close();
    environment_.boot_id = "second";
    EXPECT_TRUE(is_whole(open(), model_));
    folder_.restore(left_open);
    for (int attempt = 0; attempt < 2 && mode != Durability::sync; ++attempt) {
      EXPECT_TRUE(refused(Errc::corrupt, "before a reboot; restore a backup, or copy what is readable"));
    }
    if (mode != Durability::sync) environment_.boot_id = "first";
    EXPECT_TRUE(is_whole(open(), model_));
  }
}

TEST_F(Opening, AnOperatorCanVouchForOneBoot) {
  const auto open_and_die = [&] {
    Strings index = open({.durability = Durability::process});
    fill(index, model_, model_.size(), model_.size() + 10);
    const Files left_open = folder_.read();
    index.close();
    folder_.restore(left_open);
  };
  in_child([&] {
    environment_.boot_id = "first container";
    open_and_die();
    environment_.boot_id = "second container";
    const std::string message = error_of([&] { return open(); }).value().what();
    const std::size_t value = message.find("PMTREE_SAME_BOOT=") + std::strlen("PMTREE_SAME_BOOT=");
    setenv("PMTREE_SAME_BOOT", message.substr(value, message.find(' ', value) - value).c_str(), 1);
    EXPECT_TRUE(is_whole(open(), model_));
    open_and_die();
    environment_.boot_id = "after a real reboot";
    EXPECT_TRUE(refused(Errc::corrupt, "before a reboot"));
  });
}

TEST_F(Opening, AThreadTakesAgainTheBlocksThatItHasRetiredUnlessTheyAreToBeVacated) {
  const auto index = open_small<Words>(dir_, {.durability = Durability::process}, environment_);
  detail::Heap& heap = detail::engine_of(index).storage().heap();
  if (detail::engine_of(index).storage().pools()[0].is_sparse()) GTEST_SKIP() << "a disk's heap has no bins";
  const auto take = [&] { return heap.reserve(detail::Layer::overflow, 1024).ref; };
  const auto retire_most = [&](const std::function<void()>& meanwhile) {
    std::list<detail::RetiredBlocks> retired(1);
    for (unsigned count = 0; count < 400; ++count) {
      if (const detail::Ref ref = take(); count % 100 != 0) retired.front().blocks.push_back(ref);
    }
    const detail::Ref last = retired.front().blocks.back();
    meanwhile();
    heap.retire(std::move(retired));
    heap.reclaim_if_due();
    return last;
  };
  const detail::Ref last = retire_most([] {});
  EXPECT_EQ(take(), last);

  const detail::Ref kept_back = retire_most([&] {
    static_cast<void>(heap.vacate_chunks());
    for (unsigned count = 0; count < 3; ++count) static_cast<void>(take());  // The thread has a bin again.
  });
  EXPECT_NE(take(), kept_back);
}

struct TwoNodes final : detail::Topology {
  unsigned node = 0;
  [[nodiscard]] unsigned node_count() const noexcept override { return 2; }
  [[nodiscard]] unsigned current_node() const noexcept override { return node; }
};

TEST_F(Opening, ANodeThatIsSplitEarlyStaysOnItsWritersNode) {
  TwoNodes topology;
  environment_.topology = &topology;
  topology.node = 1;
  auto index = open_small<Words>(dir_, {.durability = Durability::process}, environment_);
  topology.node = 0;
  ASSERT_TRUE(detail::engine_of(index).storage().heap().keep_free(6 * kMiB));  // Gives this node a pool too.
  topology.node = 1;
  for (std::uint64_t key = 0; key < detail::kSlots; ++key) index.put(key, key);
  topology.node = 0;
  detail::engine_of(index).tree().forest().split_noted();
  EXPECT_EQ(index.stats().nodes, 2U);
  const detail::Storage& storage = detail::engine_of(index).storage();
  const detail::Ref head = detail::tree_root(storage).built_in.head.load();
  EXPECT_EQ(storage.pools()[detail::pool_of(storage.at<detail::DataNode>(head).next.load())].numa_node(), 1U);
}

TEST_F(Opening, PoolsAndBlocksAreOnTheWritersNode) {
  TwoNodes topology;
  environment_.topology = &topology;
  const Options options = {.numa_dirs = {folder_.path() / "node0", folder_.path() / "node1"}};
  const auto pools_on = [&](unsigned node) {
    return std::distance(fs::directory_iterator(options.numa_dirs[node]), {});
  };
  create(options);
  EXPECT_EQ(pools_on(0), 1);
  EXPECT_EQ(pools_on(1), 0);
  {
    Strings index = open(options);
    topology.node = 1;
    fill(index, model_, 100, 130, 100'000);
    EXPECT_EQ(pools_on(0), 1);
    EXPECT_EQ(pools_on(1), 1);
    index.erase_range(key_for<Strings>(0), key_for<Strings>(20));
    model_.erase(model_.begin(), model_.find(key_for<Strings>(20)));
    for (topology.node = 0; topology.node < 2; ++topology.node) {
      const Stats before = index.stats();
      fill(index, model_, 200 + topology.node, 201 + topology.node, 100'000);
      const Stats after = index.stats();
      EXPECT_GE(after.numa_used_bytes.at(topology.node), before.numa_used_bytes.at(topology.node) + 100'000);
      EXPECT_EQ(after.numa_used_bytes.at(1 - topology.node), before.numa_used_bytes.at(1 - topology.node));
    }
    topology.node = 0;
    fs::copy(dir_, folder_.path() / "copy");
    EXPECT_TRUE(fails(Errc::locked, "node0", [&] { return open_small<Strings>(folder_.path() / "copy", options); }));
  }
  EXPECT_TRUE(refused(Errc::corrupt, "numa_dirs"));

  // Gathered in one folder, the pools open on a machine of any shape.
  for (const fs::path& node : options.numa_dirs) fs::copy(node, dir_);
  environment_.topology = nullptr;
  EXPECT_TRUE(is_whole(open(), model_));
}

}  // namespace
}  // namespace pmtree::testing
