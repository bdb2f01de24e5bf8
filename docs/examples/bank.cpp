// The code of the page on transactions, with a check of what it prints.
//
//   bank NEW_DIR

#include <cstdint>
#include <filesystem>
#include <iostream>
#include <pmtree/store.hpp>
#include <sstream>
#include <string>

namespace {

void run(const std::filesystem::path& dir, std::ostream& out) {
  pmtree::Store store = pmtree::Store::open(dir);
  auto balances = store.index<std::string, std::int64_t>("balances");
  auto payments = store.index<std::uint64_t, std::string>("payments");
  auto counters = store.index<std::string, std::uint64_t>("counters");
  balances.put("savings", 100);

  const pmtree::Snapshot before = store.snapshot();

  const std::uint64_t number = counters.fetch_add("payments", 1);

  const bool paid = store.transact([&](pmtree::Transaction& txn) {
    const std::int64_t left = balances.in(txn).get("savings").value_or(0);
    if (left < 30) return false;
    balances.in(txn).put("savings", left - 30);
    balances.in(txn).fetch_add("current", 30);
    payments.in(txn).put(number, "30 from savings");
    return true;
  });
  out << paid << '\n';

  std::int64_t total = 0;
  for (const auto [account, balance] : balances.at(before).all()) total += balance;
  out << total << ' ' << payments.at(before).contains(number) << '\n';  // 100 0

  pmtree::Transaction txn = store.begin();
  payments.in(txn).erase_range(0, number + 1);
  counters.in(txn).put("archived", number + 1);
  txn.commit();
  out << payments.size() << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 || std::filesystem::exists(argv[1])) {
    std::cerr << "Usage: bank NEW_DIR\nNEW_DIR must not exist yet.\n";
    return 2;
  }
  std::ostringstream out;
  run(argv[1], out);
  std::cout << out.str();
  if (out.str() != "1\n100 0\n0\n") throw std::runtime_error("that is not the expected output");
  return 0;
} catch (const std::exception& error) {
  std::cerr << "bank: " << error.what() << '\n';
  return 1;
}
