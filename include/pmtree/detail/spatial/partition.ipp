#include "pmtree/detail/spatial/partition.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace pmtree::detail::spatial {
namespace {

constexpr unsigned kLeastSide = 11;  // About a third.

/// The boxes in the order of one coordinate, with the bounds of each prefix and suffix.
class Sweep {
 public:
  /// Lower is better. Flat boxes have no volume, and equal ones no difference at all.
  using Cost = std::tuple<double, double, double, unsigned>;

  void sort(const double* boxes, unsigned count, unsigned dims, unsigned by_row) noexcept {
    count_ = count;
    dims_ = dims;
    std::array<double, kSlots> keys;
    keys.fill(HUGE_VAL);
    for (unsigned at = 0; at < count; ++at) keys[at] = boxes[at * 2 * dims + by_row];
    // Counting smaller keys has no branch to mispredict. Equal keys take the next free places.
    std::uint64_t taken = 0;
    for (unsigned at = 0; at < count; ++at) {
      const unsigned rank = count_below(keys, keys[at]);
      const unsigned place = rank + lowest_bit(~taken >> rank);
      taken |= bit(place);
      order_[place] = static_cast<std::uint8_t>(at);
    }
    for (unsigned low = 0, high = dims; low < dims; ++low, ++high) {
      Side front = {HUGE_VAL, -HUGE_VAL};
      Side back = front;
      for (unsigned taken_count = 1; taken_count <= count - kLeastSide; ++taken_count) {
        const double* const first = boxes + order_[taken_count - 1] * 2 * dims;
        const double* const last = boxes + order_[count - taken_count] * 2 * dims;
        before_[low][taken_count] = front = {std::min(front.low, first[low]), std::max(front.high, first[high])};
        after_[low][count - taken_count] = back = {std::min(back.low, last[low]), std::max(back.high, last[high])};
      }
    }
  }

  /// Whether a sort by this row would keep the order.
  [[nodiscard]] bool is_sorted_by(const double* boxes, unsigned row) const noexcept {
    return std::ranges::is_sorted(std::span(order_).first(count_), {},
                                  [&](unsigned at) { return boxes[at * 2 * dims_ + row]; });
  }

  [[nodiscard]] double total_margin() const noexcept {
    double sum = 0;
    for (unsigned axis = 0; axis < dims_; ++axis) {
      for (unsigned cut = kLeastSide; cut <= count_ - kLeastSide; ++cut) {
        sum += before_[axis][cut].length() + after_[axis][cut].length();
      }
    }
    return sum;
  }

  [[nodiscard]] Cost cost(unsigned cut) const noexcept {
    double overlap = 1;
    double front_volume = 1;
    double back_volume = 1;
    double margin = 0;
    for (unsigned axis = 0; axis < dims_; ++axis) {
      const Side front = before_[axis][cut];
      const Side back = after_[axis][cut];
      overlap *= std::max(0.0, std::min(front.high, back.high) - std::max(front.low, back.low));
      front_volume *= front.length();
      back_volume *= back.length();
      margin += front.length() + back.length();
    }
    return {overlap, front_volume + back_volume, margin, std::max(cut, count_ - cut)};
  }

  [[nodiscard]] Slots before(unsigned cut) const noexcept {
    Slots side = 0;
    for (unsigned at = 0; at < cut; ++at) side |= slot_bit(order_[at]);
    return side;
  }

 private:
  struct Side {
    double low, high;
    [[nodiscard]] double length() const noexcept { return high - low; }
  };

  static unsigned count_below(const std::array<double, kSlots>& keys, double limit) noexcept {
    using Pair [[gnu::vector_size(16)]] = double;
    decltype(Pair{} < Pair{}) below = {};
    for (unsigned at = 0; at < kSlots; at += 2) below -= Pair{keys[at], keys[at + 1]} < limit;
    return static_cast<unsigned>(below[0] + below[1]);
  }

  unsigned count_;
  unsigned dims_;
  std::array<std::uint8_t, kSlots> order_;
  std::array<std::array<Side, kSlots>, kMaxDims> before_;  // By axis, then by cut.
  std::array<std::array<Side, kSlots>, kMaxDims> after_;
};

/// Whether the halves share more than half of their mean volume.
bool mostly_overlaps(const Sweep::Cost& cost) noexcept { return 4 * std::get<0>(cost) > std::get<1>(cost); }

bool gives_way(const Sweep::Cost& cost, const Sweep::Cost& other) noexcept {
  return mostly_overlaps(cost) && 2 * std::get<0>(other) < std::get<0>(cost);
}

}  // namespace

// The axis is the one whose cuts have the least margin; the cut on it is the one with the least overlap. But margins
// favour cutting long boxes across their length, which does not part them. So an axis whose halves would mostly overlap
// gives way to a far better one. An infinite side swamps every margin, so then overlap alone chooses the axis.
Slots choose_split(const Space& space, std::span<const std::uint64_t> records) noexcept {
  const unsigned dims = space.layout().dims;
  const auto count = static_cast<unsigned>(records.size() / space.record_words());
  std::array<double, kSlots * 2 * kMaxDims> boxes;
  const bool any_infinite = space.approximate(records, boxes.data());

  Slots side = 0;
  double least_margin = 0;
  Sweep::Cost least_of_all;
  std::array<Sweep, 2> both;
  for (unsigned axis = 0; axis < dims; ++axis) {
    both[0].sort(boxes.data(), count, dims, axis);
    // Points, and boxes of one size, lie in the same order by either side.
    const std::span<Sweep> sweeps(both.data(), both[0].is_sorted_by(boxes.data(), dims + axis) ? 1 : 2);
    if (sweeps.size() == 2) both[1].sort(boxes.data(), count, dims, dims + axis);
    const double margin = sweeps.front().total_margin() + sweeps.back().total_margin();
    const bool has_less_margin = margin < least_margin;
    if (axis != 0 && !any_infinite && !has_less_margin && !mostly_overlaps(least_of_all)) continue;
    std::pair best(sweeps.data(), count / 2);
    Sweep::Cost least = sweeps[0].cost(count / 2);
    for (Sweep& sweep : sweeps) {
      for (unsigned cut = kLeastSide; cut <= count - kLeastSide; ++cut) {
        if (const Sweep::Cost cost = sweep.cost(cut); cost < least) {
          least = cost;
          best = {&sweep, cut};
        }
      }
    }
    const bool is_better = any_infinite      ? least < least_of_all
                           : has_less_margin ? !gives_way(least, least_of_all)
                                             : gives_way(least_of_all, least);
    if (axis != 0 && !is_better) continue;
    least_margin = margin;
    least_of_all = least;
    side = best.first->before(best.second);
  }
  return side;
}

Packer::Packer(const Space& space, std::span<const std::uint64_t> records)
    : dims_(space.layout().dims), items_(records.size() / space.record_words()), boxes_(items_.size() * 2 * dims_) {
  space.approximate(records, boxes_.data());
  for (std::size_t record = 0; record < items_.size(); ++record) items_[record].record = record;
}

double Packer::centre(const double* box, unsigned axis) const noexcept { return box[axis] / 2 + box[dims_ + axis] / 2; }

void Packer::divide(Group group, std::size_t parts, std::vector<Group>& groups) const {
  if (parts == 1) {
    groups.push_back(group);
    return;
  }
  const unsigned axis = axis_to_cut(group);
  for (Item& item : group) item.key = centre(box_of(item), axis);
  const std::size_t cut = group.size() * (parts / 2) / parts;
  std::nth_element(group.begin(), group.begin() + static_cast<std::ptrdiff_t>(cut), group.end(),
                   [](const Item& a, const Item& b) { return a.key < b.key; });
  divide(group.first(cut), parts / 2, groups);
  divide(group.subspan(cut), parts - parts / 2, groups);
}

/// The widest, of those on which the boxes lie apart at least half as often as on any. Width is judged from a sample,
/// by the mean distance between its members, which a few outliers do not swamp as they do a range.
unsigned Packer::axis_to_cut(Group group) const noexcept {
  constexpr std::size_t kSample = 128;
  const std::size_t step = std::max<std::size_t>(1, group.size() / kSample);
  std::array<double, kMaxDims> spread = {};
  std::array<unsigned, kMaxDims> apart = {};
  for (std::size_t at = 0; at < group.size(); at += step) {
    const double* const one = box_of(group[at]);
    const double* const other = box_of(group[mix(at) % group.size()]);
    for (unsigned axis = 0; axis < dims_; ++axis) {
      spread[axis] += std::abs(centre(one, axis) - centre(other, axis));
      apart[axis] += std::max(one[axis], other[axis]) > std::min(one[dims_ + axis], other[dims_ + axis]) ? 1 : 0;
    }
  }
  const unsigned most_apart = std::ranges::max(apart);
  for (unsigned axis = 0; axis < dims_; ++axis) spread[axis] = 2 * apart[axis] >= most_apart ? spread[axis] : 0;
  return static_cast<unsigned>(std::ranges::max_element(spread) - spread.begin());
}

}  // namespace pmtree::detail::spatial
