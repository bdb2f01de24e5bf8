// Kills, unsafe shutdowns and a cut of the guest's power.
#include <libpmemobj.h>
#include <sys/mman.h>

#include <atomic>
#include <thread>

#include "dax/guest.hpp"

namespace pmtree::testing {
namespace {

std::string value_of(std::uint64_t number) { return value_for<Strings>(number, number % 50 == 0 ? 20'000 : 30); }

/// Puts records from the next number on, for ever, from both nodes in turn.
void keep_writing(Strings& index, const std::function<void(std::uint64_t count)>& acknowledge) {
  for (std::uint64_t number = index.size();; acknowledge(++number)) {
    if (number % 100 == 0) run_on(number / 100 % 2);
    index.put(random_key(number), value_of(number));
  }
}

void expect_first_records(const Strings& index, std::uint64_t at_least) {
  ModelOf<Strings> model;
  while (model.size() < std::max<std::uint64_t>(index.size(), at_least)) {
    const std::uint64_t number = model.size();
    model[random_key(number)] = value_of(number);
  }
  EXPECT_TRUE(is_whole(index, model));
}

class Recovery : public OnDax {
 protected:
  ~Recovery() override {
    for (const unsigned node : {0U, 1U}) std::ofstream(counter_on(node)) << "0\n";
  }

  /// QEMU's modules have no counter, so tests/dax/init has mounted one over each.
  static fs::path counter_on(unsigned node) {
    const fs::path region = fs::canonical("/sys/block" / mount_on(node).filename() / "device").parent_path();
    const std::string mapping = text_of(region / "mapping0");
    return region.parent_path() / mapping.substr(0, mapping.find(',')) / "nfit/dirty_shutdown";
  }
  static void shut_down_unsafely(unsigned node) {
    const std::uint64_t count = std::stoul(text_of(counter_on(node)));
    std::ofstream(counter_on(node)) << count + 1 << '\n';
  }

  void expect_refused_and_salvaged(std::size_t records) const {
    EXPECT_TRUE(fails(Errc::corrupt, "unsafe shutdown", [&] { return open(); }));
    EXPECT_THAT(tool("scan"), HasSubstr("unsafe shutdown"));
    const std::string count = std::to_string(records);
    EXPECT_THAT(tool("salvage", on_[1] / "salvaged"),
                HasSubstr("copied " + count + " records, " + count + " of them doubtful\nstatus 1"));
    EXPECT_EQ(Strings::open(on_[1] / "salvaged").size(), records);
    fs::remove_all(on_[1] / "salvaged");
  }
};

TEST_F(Recovery, AKillLosesNothingThatWasAcknowledged) {
  use_both_devices();
  auto& count =
      *new (mmap(nullptr, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) std::atomic<std::uint64_t>;
  for (std::uint64_t round = 1; round <= 6; ++round) {
    const std::uint64_t enough = count + 300 * round;
    const pid_t writer = fork();
    if (writer == 0) {
      Strings index = open();
      keep_writing(index, [&](std::uint64_t done) { count = done; });
    }
    for (; count < enough; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      ASSERT_EQ(waitpid(writer, nullptr, WNOHANG), 0);
    }
    kill(writer, SIGKILL);
    waitpid(writer, nullptr, 0);
  }
  expect_first_records(open(), count);
}

TEST_F(Recovery, AnUnsafeShutdownOfEitherDeviceRefusesAStoreThatWasOpen) {
  use_both_devices();
  for (const unsigned node : {0U, 1U}) {
    fs::remove_all(dir_);
    model_.clear();
    fill_and_die(500);
    shut_down_unsafely(node);
    expect_refused_and_salvaged(500);
  }
}

TEST_F(Recovery, OneWhileTheStoreWasClosedDoesNoHarm) {
  fill_and_die(100);
  open().close();
  shut_down_unsafely(0);
  fill_and_die(100);
  shut_down_unsafely(1);  // It has nothing there.
  EXPECT_TRUE(is_whole(open(), model_));
}

TEST_F(Recovery, AStoreThatWasMadeElsewhereIsCheckedToo) {
  {
    Strings index = Strings::open("/tmp/made");
    fill(index, model_, 0, 100);
  }
  ASSERT_EQ(shell("mv /tmp/made " + dir_.string()), "status 0\n");
  fill_and_die(100);
  shut_down_unsafely(0);
  expect_refused_and_salvaged(200);
}

TEST_F(Recovery, SoIsOneThatRelease1HadOpen) {
  shut_down_unsafely(0);
  for (const bool is_unsafe : {false, true}) {
    fs::remove_all(dir_);
    fs::copy("/stores/format1_killed_strings/store", dir_);
    const std::size_t records = Strings::open(dir_, {.read_only = true}).size();
    // The archive is from tmpfs. This leaves its pool as that release does on DAX.
    const fs::path pool = dir_ / "pool-0000";
    ASSERT_EQ(shell("pmempool feature -e SHUTDOWN_STATE " + pool.string()), "status 0\n");
    in_child([&] { ASSERT_NE(pmemobj_open(pool.c_str(), "pmtree"), nullptr) << pmemobj_errormsg(); });
    if (is_unsafe) {
      shut_down_unsafely(0);
      expect_refused_and_salvaged(records);
    } else {
      EXPECT_EQ(open().size(), records);
    }
  }
}

TEST_F(Recovery, AKilledStoreIsRecoveredOnTheOtherDevice) {
  shut_down_unsafely(1);
  fill_and_die(500);
  ASSERT_EQ(shell("cp -r " + dir_.string() + ' ' + on_[1].string()), "status 0\n");
  const Strings original = open();
  EXPECT_TRUE(is_whole(Strings::open(on_[1] / "store"), model_));
}

// The host cuts the power during the first of these, and boots the guest again for the others.

Strings open_across_the_cut() {
  return Strings::open("/mnt/pmem0/cut", {.numa_dirs = {"/mnt/pmem0/cut-pools", "/mnt/pmem1/cut-pools"}});
}

TEST(BeforeTheCut, Writes) {
  Strings unsynced = Strings::open("/mnt/pmem0/unsynced", {.durability = Durability::process});
  Strings to_move = Strings::open("/mnt/pmem0/to-move");
  for (Strings* const index : {&unsynced, &to_move}) index->put("key", "value");
  Strings index = open_across_the_cut();
  keep_writing(index, [](std::uint64_t count) {
    if (count % 500 == 0) std::cout << "acknowledged " << count << '\n' << std::flush;
  });
}

TEST(AfterTheCut, EveryAcknowledgedWriteIsThere) {
  const char* const acknowledged = std::getenv("acknowledged");
  ASSERT_NE(acknowledged, nullptr);
  const Strings index = open_across_the_cut();
  expect_first_records(index, std::stoul(acknowledged));
  EXPECT_GT(index.stats().pools, 1U);
}

TEST(AfterTheCut, AStoreInProcessModeIsRefused) {
  EXPECT_TRUE(fails(Errc::corrupt, "before a reboot", [] { return Strings::open("/mnt/pmem0/unsynced"); }));
}

TEST(AfterTheCut, ACopyOnTheOtherDeviceIsRefusedWithTwoWaysOn) {
  ASSERT_EQ(shell("cp -r /mnt/pmem0/to-move /mnt/pmem1/moved"), "status 0\n");
  const std::string refusal = shell("pmtree get /mnt/pmem1/moved key");
  EXPECT_THAT(refusal, HasSubstr("open and close it where it was"));
  const std::size_t at = refusal.find("PMTREE_SAME_BOOT=");
  ASSERT_NE(at, std::string::npos);
  EXPECT_EQ(shell(refusal.substr(at, refusal.find(' ', at) - at) + " pmtree get /mnt/pmem1/moved key"),
            "value\nstatus 0\n");

  Strings::open("/mnt/pmem0/to-move").close();
  EXPECT_EQ(shell("cp -r /mnt/pmem0/to-move /mnt/pmem1/closed && pmtree get /mnt/pmem1/closed key"),
            "value\nstatus 0\n");
}

}  // namespace
}  // namespace pmtree::testing
