#include <cstdint>
#include <iostream>
#include <limits>
#include <pmtree/pmtree.hpp>
#include <string>

namespace {

/// The library must notice a NaN even if its host's flags tell the compiler that there are none.
bool refuses_nan(const std::string& dir) try {
  pmtree::RTree<2>::open(dir).insert({{0, 0}, {1, std::numeric_limits<double>::quiet_NaN()}}, 1);
  return false;
} catch (const pmtree::Error& error) {
  return error.code() == pmtree::Errc::invalid_argument;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  if (!refuses_nan(std::string(argv[1]) + ".boxes")) return 1;
  using Index = pmtree::Index<std::uint64_t, std::string>;
  Index::open(argv[1]).put(7, "seven");

  const Index index = Index::open(argv[1]);
  if (index.get(7) != "seven") return 1;
  try {
    const Index again = Index::open(argv[1]);
    return 1;
  } catch (const pmtree::Error& error) {  // The type must survive the boundary of a shared library.
    return error.code() == pmtree::Errc::locked ? 0 : 1;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
