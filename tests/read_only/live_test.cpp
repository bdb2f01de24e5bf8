// Readers and a writer in processes of their own.
#include <gmock/gmock.h>

#include <csignal>
#include <iostream>
#include <thread>

#include "host/helpers.hpp"
#include "read_only/workload.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kEffort = PMTREE_ASAN ? 1 : 5;

/// Runs `work` until that returns or this is destroyed.
class Child {
 public:
  template <class F>
  explicit Child(const F& work) : pid_(fork()) {
    if (pid_ != 0) return;
    alarm(kPatienceSeconds);
    try {
      work();
      _exit(0);
    } catch (const std::exception& error) {
      std::cerr << error.what() << '\n';
      _exit(1);
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (!has_ended()) {
      kill(pid_, SIGKILL);
      status_ = status_of(pid_);
    }
    EXPECT_TRUE(status_ == 0 || status_ == SIGKILL) << "the child has failed: " << *status_;
  }

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool has_ended() {
    if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
    return status_.has_value();
  }

 private:
  pid_t pid_;
  std::optional<int> status_;
};

class Live : public ::testing::TestWithParam<Mode> {
 protected:
  Live() { static_cast<void>(Writer(dir_, GetParam(), progress_)); }

  [[nodiscard]] auto writing(bool busy = true) const {
    return [this, busy] {
      for (Writer writer(dir_, GetParam(), progress_, busy);;) writer.step();
    };
  }
  void read_beside(Child& writer, Reader& reader, std::uint64_t steps) {
    for (const std::uint64_t end = progress_.returned() + steps; progress_.returned() < end && !writer.has_ended();) {
      reader.read(random_);
    }
  }

  Folder folder_;
  fs::path dir_ = folder_.path() / "store";
  Progress progress_;
  std::mt19937_64 random_{1};
};

INSTANTIATE_TEST_SUITE_P(, Live, ::testing::ValuesIn(kModes), [](const auto& test) { return test.param.name; });

TEST_P(Live, SeesEveryWriteThroughGrowthDrainsDropsAndCompaction) {
  Reader earlier(dir_, progress_);
  Child writer(writing());
  for (int round = 0; round < 2; ++round) {
    read_beside(writer, earlier, 350 * kEffort);
    Reader later(dir_, progress_);
    read_beside(writer, later, 100 * kEffort);
  }
  EXPECT_FALSE(writer.has_ended());
}

TEST_P(Live, OutlivesWritersThatAreKilled) {
  Reader reader(dir_, progress_);
  for (std::uint64_t round = 0; round < 4 * kEffort; ++round) {
    {
      Child writer(writing());
      read_beside(writer, reader, random_() % 100);
    }
    for (int reads = 0; reads < 30; ++reads) reader.read(random_);
    if (round % 4 == 0) reader.require_one_instant(progress_.returned());
  }
}

// A kill at random seldom comes between two steps of an atomic update, where locks are held and checksums are wrong.
TEST_P(Live, IsNotHeldUpByAWriterThatDiesInsideAChange) {
  struct Dying final : detail::Probe {
    void reached(detail::Moment moment) override {
      if (moment != detail::Moment::word_applied && moment != detail::Moment::locked) return;
      if (moments_left == 0) return;
      if (--moments_left != 0) return;
      usleep(3000);
      _exit(0);
    }
    std::uint64_t moments_left = 0;
  } dying;
  Reader reader(dir_, progress_);
  for (std::uint64_t round = 0; round < 5 * kEffort; ++round) {
    const std::uint64_t moments = 1 + random_() % 600;
    Child child([&] {
      Writer writer(dir_, GetParam(), progress_, true, &dying);
      for (dying.moments_left = moments;;) writer.step();
    });
    read_beside(child, reader, 100'000);
    for (int reads = 0; reads < 20; ++reads) reader.read(random_);
    if (round % 3 == 0) Reader(dir_, progress_).require_one_instant(progress_.returned());
  }
}

TEST_P(Live, AStoppedReaderKeepsNoBlockFromTheWriter) {
  const Progress reads;
  Child child([&] {
    for (Reader reader(dir_, progress_);; ++reads.returned()) reader.read(random_);
  });
  Writer writer(dir_, GetParam(), progress_);
  const auto await_reads = [&] {
    for (const std::uint64_t end = reads.returned() + 20; reads.returned() < end && !child.has_ended();) writer.step();
  };
  await_reads();
  kill(child.pid(), SIGSTOP);
  auto large = writer.store().index<std::string, std::string>("large");
  for (int round = 0; round < 400; ++round) {
    large.put("key", std::string(400'000, 'v'));
    writer.step();
  }
  EXPECT_LT(writer.store().stats().file_bytes, 60 * kMiB) << "of over 160 that were written";
  kill(child.pid(), SIGCONT);
  await_reads();
}

TEST_P(Live, ABackupIsOfOneInstantOrIsRefused) {
  const fs::path copy = folder_.path() / "copy";
  Reader reader(dir_, progress_);
  Child writer([&] {
    for (Writer own(dir_, GetParam(), progress_, false);; usleep(PMTREE_ASAN ? 20'000 : 1000)) own.step();
  });
  read_beside(writer, reader, 1);
  if (!GetParam().buffered) {
    EXPECT_TRUE(fails(Errc::unsupported, "writer's process", [&] { reader.store().backup(copy); }));
    EXPECT_FALSE(fs::exists(copy));
    return;
  }
  // It is refused if a change passes by the log, as a large value does where that cannot point to it.
  unsigned made = 0;
  for (unsigned round = 0; made < kEffort && round < 50; ++round) {
    const std::uint64_t least = progress_.returned();
    const std::optional<Errc> code = code_of([&] { reader.store().backup(copy); });
    ASSERT_EQ(code.value_or(Errc::unsupported), Errc::unsupported);
    if (!code) Reader(copy, progress_).require_one_instant(least);
    made += code ? 0 : 1;
    fs::remove_all(copy);
  }
  EXPECT_TRUE(made != 0 || GetParam().durability == Durability::adr);
}

TEST(Locked, NamesTheProcessThatHoldsTheStore) {
  const Folder folder;
  const Progress progress;
  Child writer([&] {
    const Writer own(folder.path(), kModes[0], progress);
    pause();
  });
  while (progress.returned() == 0 && !writer.has_ended()) std::this_thread::yield();
  EXPECT_TRUE(
      fails(Errc::locked, "process " + std::to_string(writer.pid()) + ';', [&] { return Store::open(folder.path()); }));
}

}  // namespace
}  // namespace pmtree::testing
