// The README's program. Its argument is the store's folder.
// NOLINTBEGIN(bugprone-exception-escape): the shortest example leaves a failure to the runtime.
#include <iostream>
#include <pmtree/store.hpp>

int main(int argc, char** argv) {
  auto store = pmtree::Store::open(argc > 1 ? argv[1] : "shop");  // Creates, opens or recovers.
  auto stock = store.index<std::string, int>("stock");
  auto orders = store.index<int, std::string>("orders");
  stock.put("pear", 3);  // Durable once it returns.

  store.transact([&](pmtree::Transaction& txn) {  // Both writes or neither, even after a crash.
    const int left = stock.in(txn).get("pear").value_or(0);
    if (left == 0) return;
    stock.in(txn).put("pear", left - 1);
    orders.in(txn).put(1041, "one pear");
  });

  for (auto [number, note] : orders.all()) std::cout << number << ": " << note << '\n';
  return stock.get("pear") == 2 && orders.contains(1041) ? 0 : 1;
}
// NOLINTEND(bugprone-exception-escape)
