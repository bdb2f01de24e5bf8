// A child process loads a million keys and goes on writing. Its parent kills it with SIGKILL, reopens the store, and
// verifies that every write which had returned is there.
//
//   kill_and_recover NEW_DIR [KEYS]

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <pmtree/index.hpp>
#include <string>
#include <thread>

namespace {

using Index = pmtree::Index<std::uint64_t, std::uint64_t>;
using Counter = std::atomic<std::uint64_t>;
using Clock = std::chrono::steady_clock;

// A killed process is all that this store has to survive. The default mode on a disk would also sync each write.
const pmtree::Options& options() {
  static const pmtree::Options kOptions{.durability = pmtree::Durability::process};
  return kOptions;
}

// An odd multiplier scatters the keys and never gives one twice.
std::uint64_t key_of(std::uint64_t number) { return number * 0x9e3779b97f4a7c15; }

long long milliseconds_since(Clock::time_point start) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - start).count();
}

[[noreturn]] void write_for_ever(const std::filesystem::path& dir, Counter& acknowledged) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // Never outlive the parent and fill the disk.
  Index index = Index::open(dir, options());
  for (std::uint64_t number = 0;; ++number) {
    index.put(key_of(number), number);
    acknowledged.store(number + 1, std::memory_order_release);
  }
}

// Returns how many puts had returned when the writer died.
std::uint64_t load_and_kill(const std::filesystem::path& dir, std::uint64_t keys) {
  void* shared = mmap(nullptr, sizeof(Counter), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  Counter& acknowledged = *new (shared) Counter(0);

  const auto start = Clock::now();
  const pid_t writer = fork();
  if (writer < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (writer == 0) write_for_ever(dir, acknowledged);

  while (acknowledged < keys) {
    if (waitpid(writer, nullptr, WNOHANG) != 0) throw std::runtime_error("the writer stopped by itself");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  kill(writer, SIGKILL);
  waitpid(writer, nullptr, 0);
  std::cout << "Killed the writer after " << acknowledged << " puts in " << milliseconds_since(start) << " ms.\n";
  return acknowledged;
}

void recover_and_verify(const std::filesystem::path& dir, std::uint64_t acknowledged) {
  const auto start = Clock::now();
  const Index index = Index::open(dir, options());
  std::cout << "Reopened the store in " << milliseconds_since(start) << " ms.\n";

  for (std::uint64_t number = 0; number < acknowledged; ++number) {
    if (index.get(key_of(number)) != number) throw std::runtime_error("put " + std::to_string(number) + " was lost");
  }
  // The put that the signal interrupted has happened wholly or not at all.
  const bool interrupted_put_happened = index.get(key_of(acknowledged)) == acknowledged;
  if (index.size() != acknowledged + (interrupted_put_happened ? 1 : 0)) {
    throw std::runtime_error("the store counts " + std::to_string(index.size()) + " keys");
  }
  std::cout << "Found all " << acknowledged << " keys with their values.\n";

  const pmtree::CheckReport report = index.check();
  for (const std::string& problem : report.problems) std::cerr << problem << '\n';
  if (!report.ok()) throw std::runtime_error("check() failed; bytes leaked: " + std::to_string(report.leaked_bytes));
  std::cout << "check() found no problem and no leaked byte.\n";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3 || std::filesystem::exists(argv[1])) {
    std::cerr << "Usage: kill_and_recover NEW_DIR [KEYS]\nNEW_DIR must not exist yet.\n";
    return 2;
  }
  recover_and_verify(argv[1], load_and_kill(argv[1], argc == 3 ? std::stoull(argv[2]) : 1'000'000));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "kill_and_recover: " << error.what() << '\n';
  return 1;
}
