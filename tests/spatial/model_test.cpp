// Every query against brute force, for each way in which coordinates are stored.
#include <cmath>
#include <random>

#include "pmtree/detail/platform/bytes.hpp"
#include "spatial/helpers.hpp"

namespace pmtree::testing {
namespace {

template <class Tree>
class RTreeModel : public ::testing::Test {
 protected:
  using Box = typename Tree::Box;
  using Entry = typename Tree::Entry;
  using Point = typename Tree::Point;
  using Coord = typename Point::value_type;
  using Limits = std::numeric_limits<Coord>;
  static constexpr std::size_t kDims = std::tuple_size_v<Point>;

  /// Mostly from a narrow band, so that boxes touch and repeat; sometimes from the ends of the type.
  Coord coordinate() {
    if (random_() % (50 * kDims) != 0) return static_cast<Coord>(random_() % 100);
    const Box all = everywhere<Tree>();
    const std::array<Coord, 7> extremes = {all.min[0],
                                           all.max[0],
                                           Limits::lowest(),
                                           Limits::max(),
                                           Limits::denorm_min(),
                                           static_cast<Coord>(Limits::max() / 2 + 1),
                                           static_cast<Coord>(-1)};
    return extremes[random_() % extremes.size()];
  }

  Box box(unsigned longest_side) {
    Box made;
    for (std::size_t axis = 0; axis < kDims; ++axis) {
      const Coord one = coordinate();
      const bool near = one > 0 && one < 100 && random_() % 100 != 0 && longest_side < 28;
      const Coord other = near ? static_cast<Coord>(one + static_cast<Coord>(random_() % longest_side)) : coordinate();
      made.min[axis] = std::min(one, other);
      made.max[axis] = std::max(one, other);
    }
    return made;
  }

  void add() {
    const bool repeat = !model_.empty() && random_() % 10 == 0;
    Entry entry = repeat ? model_[random_() % model_.size()] : Entry{box(random_() % 2 == 0 ? 1 : 6), 0};
    if (!repeat || random_() % 2 == 0) entry.id = random_() % 3 == 0 ? random_() % 3 - 1 : random_();
    model_.push_back(entry);
  }

  void remove() {
    Entry& entry = model_[random_() % model_.size()];
    ASSERT_FALSE(tree_.erase(entry.box, entry.id ^ 0x5555));
    ASSERT_TRUE(tree_.erase(entry.box, entry.id));
    entry = model_.back();
    model_.pop_back();
  }

  static long double distance(const Point& point, const Box& box) {
    long double sum = 0;
    for (std::size_t axis = 0; axis < kDims; ++axis) {
      const Coord closest = std::clamp(point[axis], box.min[axis], box.max[axis]);
      const long double gap = closest == point[axis] ? 0 : static_cast<long double>(closest) - point[axis];
      sum += gap * gap;
    }
    return sum;
  }

  /// Equal for equal multisets, and all but never otherwise.
  static std::uint64_t digest(const Entry& entry) {
    std::uint64_t hash = detail::mix(entry.id + 1);
    for (const Point& corner : {entry.box.min, entry.box.max}) hash = detail::hash_bytes(&corner, sizeof corner, hash);
    return hash;
  }

  void compare_window(const Box& window) {
    std::array<std::uint64_t, 4> expected = {};  // The count and digest of each kind of query.
    for (const Entry& entry : model_) {
      bool meets = true;
      bool inside = true;
      for (std::size_t axis = 0; axis < kDims; ++axis) {
        meets = meets && entry.box.min[axis] <= window.max[axis] && window.min[axis] <= entry.box.max[axis];
        inside = inside && window.min[axis] <= entry.box.min[axis] && entry.box.max[axis] <= window.max[axis];
      }
      if (meets) expected = {expected[0] + 1, expected[1] + digest(entry), expected[2], expected[3]};
      if (inside) expected = {expected[0], expected[1], expected[2] + 1, expected[3] + digest(entry)};
    }
    std::array<std::uint64_t, 4> found = {};
    found[0] = tree_.intersecting(window, [&](const Entry& entry) { found[1] += digest(entry); });
    found[2] = tree_.within(window, [&](const Entry& entry) { found[3] += digest(entry); });
    ASSERT_EQ(found, expected);
  }

  void compare_nearest(const Point& point, std::size_t count) {
    std::vector<long double> distances;
    distances.reserve(model_.size());
    for (const Entry& entry : model_) distances.push_back(distance(point, entry.box));
    std::sort(distances.begin(), distances.end());
    const std::vector<Entry> found = tree_.nearest(point, count);
    ASSERT_EQ(found.size(), std::min(count, model_.size()));
    for (std::size_t rank = 0; rank < found.size(); ++rank) {
      const long double actual = distance(point, found[rank].box);
      ASSERT_TRUE(actual == distances[rank] || std::abs(actual / distances[rank] - 1) < 1e-14L) << "rank " << rank;
      if (rank >= 20) continue;
      ASSERT_LE(std::count(found.begin(), found.end(), found[rank]),
                std::count(model_.begin(), model_.end(), found[rank]));
    }
  }

  void compare() {
    ASSERT_TRUE(is_sound(tree_.check()));
    ASSERT_EQ(tree_.size(), model_.size());
    compare_window(everywhere<Tree>());
    for (const unsigned side : {1U, 1U, 10U, 10U, 27U, 27U, 100U, 100U, 100U, 100U}) compare_window(box(side));
    for (const std::size_t count : {0UL, 1UL, 1UL, 7UL, 7UL, 100UL, SIZE_MAX}) compare_nearest(box(1).min, count);
    compare_nearest(everywhere<Tree>().min, 5);
    Point far;
    far.fill(Limits::max());
    compare_nearest(far, 50);
  }

  void churn(unsigned steps, unsigned insert_percent) {
    for (unsigned step = 1; step <= steps && !HasFatalFailure(); ++step) {
      if (model_.empty() || random_() % 100 < insert_percent) {
        add();
        tree_.insert(model_.back().box, model_.back().id);
      } else {
        remove();
      }
      if (step % 1000 == 0 || step == 20) compare();
    }
  }

  std::mt19937_64 random_{kDims * sizeof(Coord)};
  Folder folder_;
  Tree tree_ = open_tree<Tree>(folder_.path());
  std::vector<Entry> model_;
};

using Trees = ::testing::Types<RTree<2>, RTree<8>, RTree<2, float>, RTree<3, float>, RTree<1, std::int64_t>,
                               RTree<2, std::uint64_t>, RTree<3, std::int8_t>, RTree<1, std::uint32_t>>;
TYPED_TEST_SUITE(RTreeModel, Trees, );

TYPED_TEST(RTreeModel, AgreesWithBruteForce) {
  this->compare();
  this->churn(4000, 85);
  this->tree_.close();
  this->tree_ = open_tree<TypeParam>(this->folder_.path());
  this->churn(2000, 15);
  while (!this->model_.empty() && !this->HasFatalFailure()) this->remove();
  this->compare();
  EXPECT_EQ(this->tree_.stats().nodes, 0U);

  while (this->model_.size() < 2000) this->add();
  this->tree_.bulk_load(this->model_);
  this->compare();
  this->churn(1000, 50);
}

}  // namespace
}  // namespace pmtree::testing
