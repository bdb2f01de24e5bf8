// A store's descriptors and locks must not meet the host's, or reach its children.
#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <thread>

#include "host/helpers.hpp"
#include "pmtree/detail/system/descriptor.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

TEST(Descriptors, OutputToClosedStandardStreamsReachesNoFile) {
  if (PMTREE_TSAN) GTEST_SKIP() << "a write to a descriptor that is being opened is a race, and is the point";
  const Folder folder;
  const Options options = {.durability = Durability::sync, .write_buffer_bytes = kMiB};
  ModelOf<Strings> model;
  for (std::uint64_t number = 0; number < 100; ++number)
    model[key_for<Strings>(number)] = value_for<Strings>(number, 100'000);
  model["small"] = "logged";
  for (const int first_closed : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    const fs::path dir = folder.path() / std::to_string(first_closed);
    in_child([&] {
      for (int stream = first_closed; stream <= STDERR_FILENO; ++stream) close(stream);
      const auto chat = [&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          for (int stream = first_closed; stream <= STDERR_FILENO; ++stream) {
            EXPECT_TRUE(write(stream, "warning\n", 8) == -1 && errno == EBADF);
          }
          std::this_thread::yield();
        }
      };
      // UndefinedBehaviorSanitizer probes memory through pipes, which take the streams until an open has filled them.
      std::jthread chatter = PMTREE_ASAN ? std::jthread() : std::jthread(chat);
      auto index = open_small<Strings>(dir, options, with_threads());
      if (PMTREE_ASAN) chatter = std::jthread(chat);
      for (const auto& [key, value] : model) index.put(key, value);
      index.close();
    });
    EXPECT_TRUE(is_whole(Strings::open(dir), model));
  }
}

/// Makes, grows and reopens stores while another thread starts a child every few milliseconds with `spawn`. Returns
/// the stores' files that any child had open.
std::vector<std::string> work_beside_children(const detail::Environment& environment,
                                              const std::function<pid_t()>& spawn) {
  const Folder folder;
  std::vector<pid_t> children;
  {
    const std::jthread spawner([&](const std::stop_token& stop) {
      for (; !stop.stop_requested() && children.size() < 300;
           std::this_thread::sleep_for(std::chrono::milliseconds(4))) {
        if (const pid_t child = spawn(); child > 0) children.push_back(child);
      }
    });
    for (const char* const name : {"first", "second"}) {
      ModelOf<Strings> model;
      EXPECT_NO_THROW({
        auto index = open_small<Strings>(folder.path() / name, {.durability = Durability::process}, environment);
        fill(index, model, 0, 80, 100'000);
        index.close();
        EXPECT_TRUE(is_whole(open_small<Strings>(folder.path() / name, {}, environment), model));
      });
    }
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(100));  // For the last child to have started.
  EXPECT_GT(children.size(), 5U);
  std::vector<std::string> leaked;
  for (const pid_t child : children) {
    for (std::string& file : open_files(child, folder.path())) leaked.push_back(std::move(file));
    kill(child, SIGKILL);
    static_cast<void>(status_of(child));
  }
  return leaked;
}

pid_t spawn_sleep() {
  std::string program = "sleep";
  std::string seconds = "60";
  const std::array<char*, 3> arguments = {program.data(), seconds.data(), nullptr};
  pid_t child = -1;
  return posix_spawnp(&child, "sleep", nullptr, nullptr, arguments.data(), environ) == 0 ? child : -1;
}

TEST(Descriptors, SpawnedChildrenGetNoFileAndNoLock) {
  const std::vector<std::string> leaked = work_beside_children(with_threads(), spawn_sleep);
  if (PMTREE_TSAN || syscall(SYS_close_range, ~0U, ~0U, 0) != 0) GTEST_SKIP() << "libpmemobj shares the descriptors";
  EXPECT_EQ(leaked, std::vector<std::string>());
  EXPECT_EQ(work_beside_children(as_on_dax(), spawn_sleep), std::vector<std::string>());
}

TEST(Descriptors, ForkedChildrenGetNoFileAndNoLock) {
  const auto fork_idler = [] {
    const pid_t child = fork();
    if (child == 0) _exit(static_cast<int>(sleep(kPatienceSeconds)));
    return child;
  };
  EXPECT_EQ(work_beside_children(with_threads(), fork_idler), std::vector<std::string>());
  EXPECT_EQ(work_beside_children(as_on_dax(), fork_idler), std::vector<std::string>());
}

TEST(Descriptors, NoChildGetsOneThatIsBeingClosed) {
  if (PMTREE_TSAN) GTEST_SKIP() << "it takes the child's look at a descriptor for a race";
  const Folder folder;
  const int lowest_free = detail::Descriptor(AT_FDCWD, folder.path().c_str(), O_RDONLY).get();
  const std::jthread opener([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) const detail::Descriptor brief(AT_FDCWD, folder.path().c_str(), O_RDONLY);
  });
  for (int forks = 0; forks < 300; ++forks) {
    const pid_t child = fork();
    if (child == 0) _exit(fcntl(lowest_free, F_GETFD) == -1 ? 0 : 1);
    ASSERT_EQ(status_of(child), 0) << forks;
  }
}

TEST(Descriptors, AWorkerThatOutlivesItsKilledParentHoldsNoLock) {
  for (const detail::Environment& environment : {with_threads(), as_on_dax()}) {
    const Folder folder;
    std::array<int, 2> test_over = {};
    std::array<int, 2> worker_started = {};
    ASSERT_EQ(pipe(test_over.data()) | pipe(worker_started.data()), 0);
    char byte = 0;
    in_child([&] {
      close(test_over[1]);
      auto index = open_small<Words>(folder.path(), {.durability = Durability::sync}, environment);
      index.put(1, 2);
      // Like a kill, and unlike `_exit`, this gives a sanitizer no chance to report the threads that are left.
      const auto end = [](bool well) { syscall(SYS_exit_group, well ? 0 : 1); };
      if (fork() == 0) end(write(worker_started[1], &byte, 1) == 1 && read(test_over[0], &byte, 1) == 0);
      end(read(worker_started[0], &byte, 1) == 1);
    });
    EXPECT_NO_THROW(EXPECT_TRUE(is_whole(open_small<Words>(folder.path(), {}, environment), {{1, 2}})));
    for (const int end : {test_over[0], test_over[1], worker_started[0], worker_started[1]}) close(end);
  }
}

TEST(Descriptors, ClosingLeavesNoneOpen) {
  const Folder folder;
  const Options options = {.durability = Durability::sync, .numa_dirs = {folder.path() / "node"}};
  ModelOf<Strings> model;
  auto index = open_small<Strings>(folder.path() / "store", options, with_threads());
  fill(index, model, 0, 60, 100'000);
  index.backup(folder.path() / "copy");
  EXPECT_GE(open_files(getpid(), folder.path()).size(), 4U);
  index.close();
  EXPECT_EQ(open_files(getpid(), folder.path()), std::vector<std::string>());
}

}  // namespace
}  // namespace pmtree::testing
