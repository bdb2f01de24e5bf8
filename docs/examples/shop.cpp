// The code of the page on stores, with a check of what it prints.
//
//   shop NEW_DIR

#include <cstdint>
#include <filesystem>
#include <iostream>
#include <pmtree/store.hpp>
#include <sstream>
#include <string>
#include <tuple>

namespace {

void fill(const std::filesystem::path& dir) {
  pmtree::Store store = pmtree::Store::open(dir);
  auto stock = store.index<std::string, std::int64_t>("stock");
  auto orders = store.index<std::tuple<std::string, std::uint64_t>, std::string>("orders");
  auto depots = store.rtree<2>("depots");

  stock.put("pear", 40);
  orders.put({"pear", 1041}, "one, by Friday");
  depots.insert({{4, 3}, {5, 4}}, 1);
  store.close();
}

void list_and_drop(const std::filesystem::path& dir, std::ostream& out) {
  pmtree::Store store = pmtree::Store::open(dir);
  store.drop("depots");
  for (const std::string& name : store.names()) out << name << '\n';  // orders, stock
  out << store.stats().entries << '\n';
}

void add_to_a_single_index(const std::filesystem::path& dir, std::ostream& out) {
  auto users = pmtree::Index<std::uint64_t, std::string>::open(dir);
  auto ids = users.store().index<std::string, std::uint64_t>("ids");
  users.put(7, "admin");
  ids.put("admin", 7);
  out << users.store().names().size() << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 || std::filesystem::exists(argv[1])) {
    std::cerr << "Usage: shop NEW_DIR\nNEW_DIR must not exist yet.\n";
    return 2;
  }
  const std::filesystem::path dir = argv[1];
  std::ostringstream out;
  fill(dir / "shop");
  list_and_drop(dir / "shop", out);
  add_to_a_single_index(dir / "users", out);
  std::cout << out.str();
  if (out.str() != "orders\nstock\n2\n2\n") throw std::runtime_error("that is not the expected output");
  return 0;
} catch (const std::exception& error) {
  std::cerr << "shop: " << error.what() << '\n';
  return 1;
}
