// A gazetteer: places on a map and their records, changed together, and the nearest place of a kind.
#include <cmath>
#include <iostream>
#include <numbers>
#include <optional>
#include <pmtree/store.hpp>
#include <string>

namespace {

using Map = pmtree::RTree<3>;

/// A point on the unit sphere. The straight line between two is shortest just when the great circle is.
Map::Point position(double latitude, double longitude) {
  const double north = latitude * std::numbers::pi / 180;
  const double east = longitude * std::numbers::pi / 180;
  return {std::cos(north) * std::cos(east), std::cos(north) * std::sin(east), std::sin(north)};
}

class Gazetteer {
 public:
  explicit Gazetteer(const char* dir) : store_(pmtree::Store::open(dir)) {}

  /// Adds the place, or moves and renames it.
  void set(std::uint64_t id, const std::string& name, const Map::Point& point) {
    store_.transact([&](pmtree::Transaction& txn) {
      if (const auto old = points_.in(txn).get(id)) map_.in(txn).erase({*old, *old}, id);
      map_.in(txn).insert({point, point}, id);  // The lower corner, the upper corner, an id.
      points_.in(txn).put(id, point);
      names_.in(txn).put(id, name);
    });
  }

  [[nodiscard]] std::optional<std::string> nearest_with(std::string_view word, const Map::Point& point) const {
    const pmtree::Snapshot now = store_.snapshot();
    std::optional<std::string> match;
    map_.at(now).nearest(point, [&](const Map::Entry& place) {
      const std::string name = names_.at(now).get(place.id).value();  // The snapshot has both, or neither.
      if (name.find(word) != std::string::npos) match = name;
      return !match;
    });
    return match;
  }

 private:
  pmtree::Store store_;
  Map map_ = store_.rtree<3>("map");
  pmtree::Index<std::uint64_t, Map::Point> points_ = store_.index<std::uint64_t, Map::Point>("points");
  pmtree::Index<std::uint64_t, std::string> names_ = store_.index<std::uint64_t, std::string>("names");
};

}  // namespace

int main(int argc, char** argv) try {
  Gazetteer places(argc > 1 ? argv[1] : "places");
  places.set(1, "Suva", position(-18.14, 178.44));
  places.set(2, "Port Vila", position(-17.73, 168.32));
  places.set(3, "Port Louis", position(-20.16, -170.0));  // A wrong longitude.
  places.set(3, "Port Louis", position(-20.16, 57.50));

  const auto port = places.nearest_with("Port", position(-13.83, -171.77));  // Across the date line.
  std::cout << "nearest port: " << port.value_or("none") << '\n';
  return port == "Port Vila" ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
