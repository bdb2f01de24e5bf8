#include <cstdint>
#include <iostream>
#include <pmtree/pmtree.hpp>
#include <string>

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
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
