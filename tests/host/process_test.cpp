// What a host may do to its whole process while a store is open: fork, exit, enter a sandbox, handle signals.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <future>
#include <thread>

#include "host/helpers.hpp"
#include "pmtree/detail/system/descriptor.hpp"
#include "pmtree/rtree.hpp"

// The objects that a child inherits are leaked on purpose.
extern "C" const char* __asan_default_options() { return "detect_leaks=0"; }  // NOLINT: the sanitizer names it.

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Plane = RTree<2>;

constexpr Plane::Box kBox = {{0, 0}, {1, 1}};

std::map<std::string, std::string> snapshot_of(const fs::path& dir) {
  std::map<std::string, std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(dir)) {
    if (entry.is_regular_file()) files[entry.path()] = read_file(entry.path());
  }
  return files;
}

TEST(Fork, AChildThatExitsTouchesNothing) {
  const Folder folder;
  in_child([&] {
    static auto index =
        open_small<Words>(folder.path() / "index", {.durability = Durability::sync, .write_buffer_bytes = kMiB});
    static auto tree = Plane::open(folder.path() / "tree");
    index.put(1, 1);
    const auto before = snapshot_of(folder.path());
    in_child([] { std::exit(0); });
    EXPECT_TRUE(snapshot_of(folder.path()) == before);
    EXPECT_TRUE(fails(Errc::locked, "index", [&] { return Words::open(folder.path() / "index"); }));
    index.put(2, 2);
    tree.insert(kBox, 3);
  });
  EXPECT_TRUE(is_whole(Words::open(folder.path() / "index"), {{1, 1}, {2, 2}}));
  EXPECT_EQ(Plane::open(folder.path() / "tree").size(), 1U);
}

TEST(Fork, ToAChildItsParentsStoresAreClosed) {
  const Folder folder;
  ModelOf<Words> model;
  auto index = open_small<Words>(folder.path() / "index", {.durability = Durability::deferred}, with_threads());
  auto tree = Plane::open(folder.path() / "tree");
  fill(index, model, 0, 1000);
  auto cursor = index.cursor();
  cursor.seek_first();
  in_child([&] {
    alarm(kPatienceSeconds);
    EXPECT_FALSE(index.is_open() || tree.is_open());
    EXPECT_TRUE(fails(Errc::closed, "fork", [&] { return index.get(1); }));
    EXPECT_TRUE(fails(Errc::closed, "fork", [&] { index.put(1, 1); }));
    EXPECT_TRUE(fails(Errc::closed, "fork", [&] { cursor.next(); }));
    EXPECT_TRUE(fails(Errc::closed, "fork", [&] { tree.insert(kBox, 1); }));
    tree.close();
    if (PMTREE_TSAN) return index.close();  // It allows no new thread in the child of a process that has several.
    index = open_small<Words>(folder.path() / "own");
    index.put(1, 1);
    index.close();
  });
  fill(index, model, 1000, 2000);
  EXPECT_TRUE(is_whole(index, model));
  EXPECT_TRUE(tree.check().ok());
}

TEST(Fork, AChildOfAGrowingStoreMakesItsOwn) {
  if (PMTREE_TSAN || PMTREE_ASAN) GTEST_SKIP() << "a sanitizer's own locks do not survive a fork";
  for (const auto delay : {0us, 500us, 2000us, 8000us}) {
    const Folder folder;
    std::atomic<bool> formatting = false;
    FormatWatch watch([&] { formatting = true; });
    detail::Environment environment = as_on_dax();
    environment.probe = &watch;
    auto index = open_small<Strings>(folder.path() / "parent", {.durability = Durability::process}, environment);
    index.put("key", std::string(1000, 'v'));
    while (!formatting) std::this_thread::yield();
    std::this_thread::sleep_for(delay);
    in_child([&] {
      alarm(kPatienceSeconds / 4);
      ModelOf<Strings> model;
      auto own = open_small<Strings>(folder.path() / "child", {}, as_on_dax());
      fill(own, model, 0, 60, 100'000);
      EXPECT_TRUE(is_whole(own, model));
    });
  }
}

/// The store is never closed, and `exit` is held up in its very last step, the flush of standard output.
int status_of_exit_during_growth(const fs::path& dir, std::chrono::milliseconds grower_delay,
                                 std::chrono::milliseconds exit_delay) {
  std::array<int, 2> output = {};
  if (pipe(output.data()) != 0) return -1;
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(kPatienceSeconds);
    auto* const formatting = new std::atomic<bool>(false);
    auto* const watch = new FormatWatch([=] {
      *formatting = true;
      std::this_thread::sleep_for(grower_delay);
    });
    auto* const index = new Strings(open_small<Strings>(dir, {.durability = Durability::process}, with_threads(watch)));
    index->put("key", std::string(1000, 'v'));
    while (!*formatting) std::this_thread::yield();
    const std::string filler(static_cast<std::size_t>(fcntl(output[1], F_GETPIPE_SZ)), 'x');
    if (write(output[1], filler.data(), filler.size()) < 0) _exit(1);
    std::fputs("the end", fdopen(output[1], "w"));
    std::this_thread::sleep_for(exit_delay);
    std::exit(0);
  }
  close(output[1]);
  std::array<char, 1> first = {};
  static_cast<void>(!read(output[0], first.data(), 1));  // A byte frees no room in a pipe.
  std::this_thread::sleep_for(300ms);
  for (std::array<char, 4096> page = {}; read(output[0], page.data(), page.size()) > 0;) {
  }
  close(output[0]);
  return status_of(child);
}

TEST(Exit, IsCleanWhileAPoolIsBeingBuilt) {
  if (PMTREE_TSAN) GTEST_SKIP() << "it reports the threads that are left running";
  for (const auto& [grower_delay, exit_delay] : {std::pair(50ms, 0ms), {0ms, 0ms}, {0ms, 3ms}}) {
    const Folder folder;
    EXPECT_EQ(status_of_exit_during_growth(folder.path(), grower_delay, exit_delay), 0);
    EXPECT_TRUE(is_whole(Strings::open(folder.path()), {{"key", std::string(1000, 'v')}}));
  }
}

TEST(Exit, AStaticObjectMayStillGrowItsStore) {
  static fs::path dir;
  const Folder folder;
  dir = folder.path();
  in_child([] {
    // Registered before pmtree is first used, and so run after anything that it registers then.
    std::atexit([] {
      ModelOf<Strings> model;
      auto index = open_small<Strings>(dir);
      fill(index, model, 0, 60, 100'000);
    });
    open_small<Strings>(dir).close();
    std::exit(0);
  });
  EXPECT_EQ(Strings::open(dir).size(), 60U);
}

TEST(Exit, IsCleanFromAHandlerThatHasInterruptedAnOpen) {
  in_child([] {
    alarm(kPatienceSeconds / 4);
    const std::unique_lock as_in_an_open = detail::hold_off_fork();
    std::exit(0);
  });
}

TEST(Cancellation, OneThatIsPendingEndsAnOpenBeforeItStarts) {
  if (PMTREE_TSAN || PMTREE_ASAN) GTEST_SKIP() << "a sanitizer does not follow a forced unwinding";
  const Folder folder;
  open_small<Words>(folder.path()).put(1, 2);
  in_child([&] {
    std::thread([&] {
      pthread_cancel(pthread_self());
      static_cast<void>(Words::open(folder.path()));
      ADD_FAILURE() << "the thread goes on";
    }).join();
    EXPECT_TRUE(is_whole(Words::open(folder.path()), {{1, 2}}));
  });
}

/// For this thread and those that it starts.
bool deny(unsigned system_call) {
  std::array<sock_filter, 4> filter = {{
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
      {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, system_call},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
  }};
  const sock_fprog program = {filter.size(), filter.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST(Sandbox, AStoreWorksOnWhenMembarrierIsDeniedAfterOpen) {
  const Folder folder;
  in_child([&] {
    alarm(kPatienceSeconds);
    ModelOf<Strings> model;
    auto index = open_small<Strings>(folder.path(), {}, with_threads());
    fill(index, model, 0, 20, 10'000);
    const std::jthread reader([&](const std::stop_token& stop) {
      for (std::uint64_t turn = 0; !stop.stop_requested(); ++turn) {
        EXPECT_EQ(index.get(key_for<Strings>(turn % 20)), value_for<Strings>(turn % 20, 10'000));
      }
    });
    ASSERT_TRUE(deny(SYS_membarrier));
    for (int round = 0; round < 50; ++round) fill(index, model, 0, 20, 10'000);  // Each frees blocks under the reader.
    EXPECT_TRUE(is_whole(index, model));
  });
}

TEST(Sandbox, AStoreGrowsWhereLibpmemobjCannotBeKeptApart) {
  for (const unsigned system_call : {unsigned{SYS_close_range}, unsigned{SYS_clone3}}) {
    const Folder folder;
    in_child([&] {
      ASSERT_TRUE(deny(system_call));
      ModelOf<Strings> model;
      auto index = open_small<Strings>(folder.path());
      fill(index, model, 0, 60, 100'000);
      EXPECT_TRUE(is_whole(index, model));
    });
  }
}

TEST(Signals, AFaultOnABackgroundThreadRunsTheHostsHandler) {
  if (PMTREE_TSAN) GTEST_SKIP() << "it handles faults in its own way";
  for (const int signal : {SIGSEGV, SIGBUS}) {
    const Folder folder;
    in_child([&] {
      std::signal(signal, [](int) { _exit(0); });
      // A page that may not be read, or one that lies beyond its file's end.
      const void* const page =
          mmap(nullptr, 1, signal == SIGSEGV ? PROT_NONE : PROT_READ, MAP_SHARED, memfd_create("", 0), 0);
      FormatWatch watch([&] { static_cast<void>(*static_cast<const volatile char*>(page) + 1); });
      auto index = open_small<Strings>(folder.path(), {}, with_threads(&watch));
      index.put("key", std::string(1000, 'v'));
      sleep(kPatienceSeconds);
      ADD_FAILURE() << "nothing has faulted";
    });
  }
}

TEST(Signals, BackgroundThreadsTakeNoneThatIsMeantForTheHost) {
  const Folder folder;
  std::promise<sigset_t> blocked;
  FormatWatch watch([&, told = false]() mutable {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    if (!std::exchange(told, true)) blocked.set_value(mask);
  });
  auto index = open_small<Strings>(folder.path(), {}, with_threads(&watch));
  index.put("key", std::string(1000, 'v'));
  const sigset_t mask = blocked.get_future().get();
  for (const int signal : {SIGINT, SIGTERM, SIGCHLD, SIGUSR1}) EXPECT_EQ(sigismember(&mask, signal), 1) << signal;
}

}  // namespace
}  // namespace pmtree::testing
