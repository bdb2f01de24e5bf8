// Small inputs that have broken other indexes, and recovery in another process.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <functional>
#include <map>
#include <thread>

#include "index/fixture.hpp"

namespace pmtree::testing {
namespace {

using namespace std::string_literals;
using detail::mix;

/// Each case runs in a single node, and then among enough keys to reach the search layer.
class Cases : public InEveryMode {
 protected:
  static constexpr std::uint64_t kCrowd = 3000;

  template <class Store>
  void alone_and_in_a_crowd(const std::function<typename Store::key_type(std::uint64_t)>& bystander,
                            const std::function<void(Store&)>& write, const std::function<void(const Store&)>& read) {
    for (const std::uint64_t crowd : {std::uint64_t{0}, kCrowd}) {
      SCOPED_TRACE(crowd);
      const std::string name = std::to_string(crowd);
      auto index = open<Store>(name);
      for (std::uint64_t at = 0; at < crowd / 2; ++at) index.put(bystander(at), {});
      write(index);
      read(index);
      for (std::uint64_t at = crowd / 2; at < crowd; ++at) index.put(bystander(at), {});
      read(index);
      index.close();
      index = open<Store>(name);
      read(index);
      expect_sound(index);
    }
  }

  /// On both sides of the keys from 100 to 300.
  static std::uint64_t number_beside(std::uint64_t at) { return at < 99 ? at + 1 : 301 + (mix(at) >> (at % 50 + 1)); }
  static std::string bytes_beside(std::uint64_t at) {
    return "\0\1ab\xff"s.substr(at % 5, 1) + "\2" + std::to_string(at);
  }
};

TEST_P(Cases, NoKeyOrValueIsReserved) {
  const auto write = [](Words& index) {
    EXPECT_TRUE(index.insert(0, 0));
    EXPECT_TRUE(index.insert(UINT64_MAX, 7));
    EXPECT_TRUE(index.insert(UINT64_MAX - 1, 7));
  };
  alone_and_in_a_crowd<Words>(number_beside, write, [](const Words& index) {
    EXPECT_EQ(index.get(0), 0U);
    EXPECT_EQ(index.get(UINT64_MAX), 7U);
    EXPECT_EQ(keys_in<std::uint64_t>(index.range_from(UINT64_MAX - 1)), (std::vector{UINT64_MAX - 1, UINT64_MAX}));
    EXPECT_EQ((*index.all().begin()).first, 0U);
    EXPECT_EQ((*index.all().reversed().begin()).first, UINT64_MAX);
  });
}

TEST_P(Cases, ZeroBytesAndPrefixesMakeDistinctKeys) {
  const std::vector<std::string> keys = {"", "\0"s, "\0\1"s, "aa", "aa\0"s};
  const auto write = [&](Strings& index) {
    for (const std::string& key : reversed(keys)) EXPECT_TRUE(index.insert(key, key));
  };
  alone_and_in_a_crowd<Strings>(bytes_beside, write, [&](const Strings& index) {
    for (const std::string& key : keys) EXPECT_EQ(index.get(key), key);
    std::vector<std::string> seen = keys_in<std::string>(index.all());
    std::erase_if(seen, [](const std::string& key) { return key.find('\2') != std::string::npos; });
    EXPECT_EQ(seen, keys);
  });
}

TEST_P(Cases, KeysWorkUpToTheLimit) {
  const std::vector keys = {std::string(512, 'a'), std::string(2048, 'a'), std::string(65535, 'a')};
  const std::string too_long(65536, 'a');
  const auto write = [&](Strings& index) {
    for (const std::string& key : keys) index.put(key, std::to_string(key.size()));
    EXPECT_EQ(code_of([&] { index.put(too_long, ""); }), Errc::too_large);
    EXPECT_EQ(code_of([&] { index.erase(too_long); }), Errc::too_large);
    EXPECT_EQ(code_of([&] { return index.get(too_long); }), Errc::too_large);
    EXPECT_EQ(code_of([&] { Strings::Batch().put(too_long, ""); }), Errc::too_large);
  };
  alone_and_in_a_crowd<Strings>(bytes_beside, write, [&](const Strings& index) {
    for (const std::string& key : keys) EXPECT_EQ(index.get(key), std::to_string(key.size()));
    EXPECT_TRUE(keys_in<std::string>(index.prefix("aa")) == keys);
  });
}

TEST_P(Cases, TheLongestKeysMayDifferOnlyAtTheirEnds) {
  auto index = open<Strings>();
  std::vector<std::string> keys;
  keys.reserve(200);
  for (std::uint64_t at = 0; at < 200; ++at) keys.push_back(std::string(65532, 'a') + padded(at, 3));
  for (std::size_t at = 0; at < keys.size(); ++at) index.put(keys[at * 37 % 200], "");
  EXPECT_TRUE(keys_in<std::string>(index.all().reversed()) == reversed(keys));
  expect_sound(index);
  for (const std::string& key : keys) EXPECT_TRUE(index.erase(key));
  expect_sound(index);
}

TEST_P(Cases, ASeekBetweenKeysFindsTheNeighbour) {
  const auto write = [](Words& index) {
    for (const std::uint64_t key : {100U, 200U, 300U}) index.put(key, key);
  };
  alone_and_in_a_crowd<Words>(number_beside, write, [](const Words& index) {
    auto cursor = index.cursor();
    cursor.seek(250);
    EXPECT_EQ(cursor.key(), 300U);
    cursor.seek_for_prev(260);
    EXPECT_EQ(cursor.key(), 200U);
  });
}

TEST_P(Cases, AnEraseLeavesNoEarlierValueBehind) {
  const auto write = [](Strings& index) {
    index.put("k", "1");
    index.put("k", "2");
    EXPECT_TRUE(index.erase("k"));
  };
  alone_and_in_a_crowd<Strings>(bytes_beside, write, [](const Strings& index) {
    EXPECT_EQ(index.get("k"), std::nullopt);
    index.scan("", SIZE_MAX, [](std::string_view key, std::string_view) { EXPECT_NE(key, "k"); });
  });
}

TEST_P(Cases, AKeyThatWasNeverStoredHasNoValue) {
  const auto write = [](Words& index) {
    EXPECT_FALSE(index.update(200, 1));
    EXPECT_FALSE(index.compare_exchange(200, 0, 1));
    EXPECT_FALSE(index.erase(200));
  };
  alone_and_in_a_crowd<Words>(number_beside, write, [](const Words& index) {
    for (const std::uint64_t key : {std::uint64_t{0}, std::uint64_t{200}, UINT64_MAX}) {
      EXPECT_EQ(index.get(key), std::nullopt);
      EXPECT_FALSE(index.contains(key));
    }
  });
}

TEST_P(Cases, ACursorMovesOnFromAKeyThatWasErased) {
  const auto write = [](Strings& index) {
    for (const char* key : {"A", "B", "C", "D"}) index.put(key, key);
    auto cursor = index.cursor();
    cursor.seek("B");
    index.erase("B");
    EXPECT_EQ(cursor.value(), "B");
    cursor.next();
    EXPECT_EQ(cursor.key(), "C");
    index.erase("C");
    cursor.prev();
    EXPECT_EQ(cursor.key(), "A");
  };
  alone_and_in_a_crowd<Strings>(bytes_beside, write, [](const Strings& index) {
    EXPECT_EQ(keys_in<std::string>(index.range("A", "E")), (std::vector{"A"s, "D"s}));
  });
}

/// Runs `work` in a new process, which exits with 1 if it throws.
pid_t in_child(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category());
  if (child != 0) return child;
  try {
    work();
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST_P(Cases, EachProcessFindsWhatTheLastOneWrote) {
  for (const std::uint64_t first : {0U, 2000U}) {
    const pid_t child = in_child([&] {
      auto index = open<Words>();
      for (std::uint64_t at = first; at < first + 2000; ++at) index.put(mix(at), at);
    });
    ASSERT_EQ(status_of(child), 0);
  }
  const auto index = open<Words>();
  EXPECT_EQ(index.size(), 4000U);
  for (std::uint64_t at = 0; at < 4000; ++at) ASSERT_EQ(index.get(mix(at)), at);
}

/// Eight threads each make numbered writes, and say in shared memory how many have returned.
class KilledWriters {
 public:
  static constexpr unsigned kThreads = 8;

  KilledWriters()
      : acknowledged_(*new(mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
                          Counts()) {}
  KilledWriters(const KilledWriters&) = delete;
  KilledWriters& operator=(const KilledWriters&) = delete;
  ~KilledWriters() { munmap(&acknowledged_, sizeof(Counts)); }

  /// Each thread starts with the write that it was last killed in.
  void write_for_ever(Strings& index) {
    std::array<std::jthread, kThreads> threads;
    for (unsigned thread = 0; thread < kThreads; ++thread) {
      threads[thread] = std::jthread([&, thread] {
        for (;; ++acknowledged_[thread]) write(index, writes_of(thread, acknowledged_[thread]));
      });
    }
  }

  void kill_after(pid_t child, std::uint64_t writes) const {
    siginfo_t ended = {};
    while (total() < writes && ended.si_pid == 0) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      waitid(P_PID, static_cast<id_t>(child), &ended, WEXITED | WNOHANG | WNOWAIT);
    }
    kill(child, SIGKILL);
    const int status = status_of(child);
    ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << status;
  }

  [[nodiscard]] std::uint64_t total() const {
    std::uint64_t sum = 0;
    for (const auto& count : acknowledged_) sum += count;
    return sum;
  }

  /// Everything acknowledged, each thread's next write wholly or not at all, and nothing else.
  void expect_in(const Strings& index) const {
    std::array<Contents, kThreads> found;
    std::uint64_t count = 0;
    for (const auto [key, value] : index.all()) {
      found.at(static_cast<std::size_t>(key.back() - '0')).emplace(key, value);
      ++count;
    }
    EXPECT_EQ(index.size(), count);
    for (unsigned thread = 0; thread < kThreads; ++thread) {
      Contents expected;
      for (std::uint64_t step = 0; step < acknowledged_[thread]; ++step) write(expected, writes_of(thread, step));
      if (found[thread] != expected) write(expected, writes_of(thread, acknowledged_[thread]));
      EXPECT_TRUE(found[thread] == expected) << "thread " << thread;
    }
  }

 private:
  using Counts = std::array<std::atomic<std::uint64_t>, kThreads>;
  using Contents = std::map<std::string, std::string>;
  using Writes = std::vector<std::pair<std::string, std::optional<std::string>>>;

  static Writes writes_of(unsigned thread, std::uint64_t step) {
    const auto key = [&](std::uint64_t number) {
      return padded(mix(8 * number + thread), 23) + std::to_string(thread);
    };
    const std::string value(step % 11 == 0 ? 300 : step % 30, static_cast<char>(step));
    if (step % 7 == 5) return {{key(step / 2), std::nullopt}};
    if (step % 7 == 6) return {{key(step), value}, {key(step / 3), value}, {key(step - 2), std::nullopt}};
    return {{key(step), value}};
  }

  static void write(Contents& contents, const Writes& writes) {
    for (const auto& [key, value] : writes) value ? void(contents[key] = *value) : void(contents.erase(key));
  }
  static void write(Strings& index, const Writes& writes) {
    if (const auto& [key, value] = writes.front(); writes.size() == 1) {
      return value ? index.put(key, *value) : void(index.erase(key));
    }
    Strings::Batch batch;
    for (const auto& [key, value] : writes) value ? batch.put(key, *value) : batch.erase(key);
    index.apply(batch);
  }

  Counts& acknowledged_;
};

TEST_P(Cases, EveryAcknowledgedWriteSurvivesAKill) {
  KilledWriters writers;
  for (unsigned kills = 0; kills < 6 && !HasFailure(); ++kills) {
    const std::uint64_t enough = writers.total() + 700;
    const pid_t child = in_child([&] {
      auto index = open<Strings>("store", small_pools());
      writers.write_for_ever(index);
    });
    writers.kill_after(child, enough);
    if (kills % 2 == 0) continue;  // The next child recovers, and is killed in its turn.
    const auto index = open<Strings>();
    writers.expect_in(index);
    expect_sound(index);
  }
}

/// Makes the store's mappings read-only, so that any store into them is a fault.
class Guard final : public detail::Probe {
 public:
  void mapped(const std::filesystem::path& /*file*/, std::span<std::byte> bytes) override { pools_.push_back(bytes); }
  void protect(int access) const {
    ASSERT_FALSE(pools_.empty());
    for (const auto pool : pools_) ASSERT_EQ(mprotect(pool.data(), pool.size(), access), 0);
  }
  /// Asks the kernel to store a zero into an unused byte, since a child could not die of a mapping that it never gets.
  [[nodiscard]] bool is_writable() const {
    const int zeros = ::open("/dev/zero", O_RDONLY | O_CLOEXEC);
    const bool refused = read(zeros, &pools_.front().back(), 1) < 0 && errno == EFAULT;
    close(zeros);
    return !refused;
  }

 private:
  std::vector<std::span<std::byte>> pools_;
};

class Reads : public InEveryMode {
 protected:
  /// Half of the nodes are from an earlier open, and the other half not yet in the search layer.
  template <class Store>
  void expect_no_stores(const std::function<typename Store::key_type(std::uint64_t)>& item) {
    constexpr std::uint64_t kCount = 2000;
    Guard guard;
    auto index = open<Store>();
    for (std::uint64_t at = 0; at < kCount / 2; ++at) index.put(item(at), item(at));
    index.close();
    index = open<Store>("store", lagging(&guard));
    for (std::uint64_t at = kCount / 2; at < kCount; ++at) index.put(item(at), item(at));

    guard.protect(PROT_READ);
    for (std::uint64_t at = 0; at < kCount; ++at) EXPECT_EQ(index.get(item(at)), item(at));
    EXPECT_FALSE(index.contains(item(kCount)));
    EXPECT_EQ(index.scan({}, SIZE_MAX, [](auto, auto) {}), kCount);
    EXPECT_EQ(keys_in<typename Store::key_type>(index.all().reversed()).size(), kCount);
    EXPECT_FALSE(guard.is_writable()) << "the guard does not work";
    guard.protect(PROT_READ | PROT_WRITE);
  }
};

TEST_P(Reads, OfWordsWriteNothingToTheStore) {
  expect_no_stores<Words>([](std::uint64_t at) { return at; });
}

TEST_P(Reads, OfStringsWriteNothingToTheStore) {
  expect_no_stores<Strings>([](std::uint64_t at) { return padded(at).append(at % 9 == 0 ? 300 : 0, 'x'); });
}

INSTANTIATE_TEST_SUITE_P(Every, Cases, ::testing::ValuesIn(every_mode()), ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Every, Reads, ::testing::ValuesIn(every_mode()), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace pmtree::testing
