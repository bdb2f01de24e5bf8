// NOLINTBEGIN(bugprone-exception-escape): the shortest example leaves a failure to the runtime.
#include <iostream>
#include <pmtree/index.hpp>

int main(int argc, char** argv) {
  auto stock = pmtree::Index<std::string, int>::open(argc > 1 ? argv[1] : "stock");  // Creates, opens or recovers.
  stock.put("pear", 3);                                                              // Durable once it returns.
  stock.put("plum", 12);
  for (auto [fruit, count] : stock.prefix("p")) std::cout << fruit << ' ' << count << '\n';
  return stock.get("pear") == 3 ? 0 : 1;
}
// NOLINTEND(bugprone-exception-escape)
