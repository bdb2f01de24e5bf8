// Keeps the outlines of a few buildings, and searches them after reopening.
#include <iostream>
#include <pmtree/rtree.hpp>

int main(int argc, char** argv) try {
  const char* const dir = argc > 1 ? argv[1] : "buildings";

  using Map = pmtree::RTree<2>;
  Map map = Map::open(dir);
  map.insert({{0, 0}, {4, 3}}, 1);  // The lower corner, the upper corner, an id.
  map.insert({{5, 1}, {8, 6}}, 2);
  map.insert({{20, 20}, {20, 20}}, 3);  // A point.
  map.close();

  map = Map::open(dir);
  const std::size_t found = map.intersecting({{3, 2}, {6, 4}}, [](const Map::Entry& entry) {
    std::cout << "in view: " << entry.id << '\n';  // 1 and 2
  });
  const Map::Entry closest = map.nearest({18, 15}, 1).front();
  std::cout << "closest: " << closest.id << '\n';  // 3
  map.erase(closest.box, closest.id);
  return found >= 2 && closest.id == 3 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
