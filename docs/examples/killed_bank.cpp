// A child process moves money between accounts. Each transfer is one transaction, which changes two balances in one
// index and adds a line to a ledger in another. The parent kills it with SIGKILL, reopens the store, and verifies that
// every transfer which had returned is there, and that none is there in part.
//
//   killed_bank NEW_DIR [TRANSFERS]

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
#include <map>
#include <pmtree/store.hpp>
#include <random>
#include <string>
#include <thread>

namespace {

using Counter = std::atomic<std::uint64_t>;
using Clock = std::chrono::steady_clock;

constexpr std::uint32_t kAccounts = 10'000;

struct Transfer {
  std::uint32_t from;
  std::uint32_t to;
  std::int64_t amount;
};

struct Bank {
  // In `deferred` a kill loses nothing, and no commit waits for the disk.
  explicit Bank(const std::filesystem::path& dir)
      : store(pmtree::Store::open(dir, {.durability = pmtree::Durability::deferred})),
        balances(store.index<std::uint32_t, std::int64_t>("balances")),
        ledger(store.index<std::uint64_t, Transfer>("ledger")) {}

  pmtree::Store store;
  pmtree::Index<std::uint32_t, std::int64_t> balances;
  pmtree::Index<std::uint64_t, Transfer> ledger;
};

long long milliseconds_since(Clock::time_point start) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - start).count();
}

[[noreturn]] void transfer_for_ever(const std::filesystem::path& dir, Counter& acknowledged) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // Never outlive the parent and fill the disk.
  Bank bank(dir);
  std::minstd_rand random(std::random_device{}());
  std::uniform_int_distribution<std::uint32_t> account(0, kAccounts - 1);
  std::uniform_int_distribution<std::int64_t> amount(1, 100);
  for (std::uint64_t number = 0;; ++number) {
    const Transfer transfer = {.from = account(random), .to = account(random), .amount = amount(random)};
    bank.store.transact([&](pmtree::Transaction& txn) {
      bank.balances.in(txn).fetch_add(transfer.from, -transfer.amount);
      bank.balances.in(txn).fetch_add(transfer.to, transfer.amount);
      bank.ledger.in(txn).put(number, transfer);
    });
    acknowledged = number + 1;
  }
}

// Returns how many transfers had returned when the writer died.
std::uint64_t run_and_kill(const std::filesystem::path& dir, std::uint64_t transfers) {
  void* shared = mmap(nullptr, sizeof(Counter), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  Counter& acknowledged = *new (shared) Counter(0);

  const auto start = Clock::now();
  const pid_t writer = fork();
  if (writer < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (writer == 0) transfer_for_ever(dir, acknowledged);

  while (acknowledged < transfers) {
    if (waitpid(writer, nullptr, WNOHANG) != 0) throw std::runtime_error("the writer stopped by itself");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  kill(writer, SIGKILL);
  waitpid(writer, nullptr, 0);
  std::cout << "Killed the writer after " << acknowledged << " transfers in " << milliseconds_since(start) << " ms.\n";
  return acknowledged;
}

void recover_and_verify(const std::filesystem::path& dir, std::uint64_t acknowledged) {
  const auto start = Clock::now();
  const Bank bank(dir);
  std::cout << "Reopened the store in " << milliseconds_since(start) << " ms.\n";

  std::map<std::uint32_t, std::int64_t> expected;
  std::uint64_t lines = 0;
  for (const auto [number, transfer] : bank.ledger.all()) {
    if (number != lines++) throw std::runtime_error("the ledger has a gap before " + std::to_string(number));
    expected[transfer.from] -= transfer.amount;
    expected[transfer.to] += transfer.amount;
  }
  // The transfer that the signal interrupted may have committed.
  if (lines != acknowledged && lines != acknowledged + 1) {
    throw std::runtime_error("the ledger has " + std::to_string(lines) + " transfers");
  }
  std::cout << "The ledger has every transfer that had returned.\n";

  std::map<std::uint32_t, std::int64_t> found;
  for (const auto [account, balance] : bank.balances.all()) found[account] = balance;
  if (found != expected) throw std::runtime_error("the balances disagree with the ledger");
  std::cout << "All " << found.size() << " balances agree with it, so no transfer is there in part.\n";

  const pmtree::CheckReport report = bank.store.check();
  for (const std::string& problem : report.problems) std::cerr << problem << '\n';
  if (!report.ok()) throw std::runtime_error("check() failed");
  std::cout << "check() found no problem and no leaked byte.\n";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3 || std::filesystem::exists(argv[1])) {
    std::cerr << "Usage: killed_bank NEW_DIR [TRANSFERS]\nNEW_DIR must not exist yet.\n";
    return 2;
  }
  recover_and_verify(argv[1], run_and_kill(argv[1], argc == 3 ? std::stoull(argv[2]) : 200'000));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "killed_bank: " << error.what() << '\n';
  return 1;
}
