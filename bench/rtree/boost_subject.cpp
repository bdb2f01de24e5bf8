// GCC 12 warns of uninitialized data inside the R*-tree's heap operations.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

// Boost 1.74 casts integers that are out of range to enumerations, which Clang refuses by default.
#if defined(__clang__)
#if __has_warning("-Wenum-constexpr-conversion")
#pragma clang diagnostic ignored "-Wenum-constexpr-conversion"
#endif
#endif
#include <boost/geometry/algorithms/disjoint.hpp>
#include <boost/geometry/geometries/box.hpp>
#include <boost/geometry/geometries/point.hpp>
#include <boost/geometry/index/rtree.hpp>
#include <boost/geometry/strategies/strategies.hpp>
#include <boost/iterator/function_output_iterator.hpp>

#include "subject.hpp"

namespace bench {
namespace {

namespace geometry = boost::geometry;

class BoostSubject final : public Subject {
 public:
  void insert(const Rectangle& box, std::uint64_t id) override { tree_.insert({convert(box), id}); }

  void query(const Rectangle& window, Hits& hits) override {
    tree_.query(geometry::index::intersects(convert(window)),
                boost::make_function_output_iterator([&](const Entry& entry) { hits.add(entry.second); }));
  }

 private:
  using Box = geometry::model::box<geometry::model::point<double, 2, geometry::cs::cartesian>>;
  using Entry = std::pair<Box, std::uint64_t>;

  static Box convert(const Rectangle& box) { return {{box.min[0], box.min[1]}, {box.max[0], box.max[1]}}; }

  geometry::index::rtree<Entry, geometry::index::rstar<16>> tree_;
};

}  // namespace

std::unique_ptr<Subject> make_boost() { return std::make_unique<BoostSubject>(); }

}  // namespace bench
