#include "pmtree/detail/spatial/space.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <tuple>
#include <utility>

namespace pmtree::detail::spatial {
namespace {

#if defined(__AVX2__)
constexpr unsigned kVectorBytes = 32;
#else
constexpr unsigned kVectorBytes = 16;  // SSE2, NEON, or whatever the compiler makes of it.
#endif

/// How far `a` lies above `b`, or 0. Integers are subtracted before they are rounded. For the sake of having no
/// branch, an infinite `b` may give NaN, which loses every comparison.
template <class Real = double, class T>
Real excess(T a, T b) noexcept {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<Real>(std::max(a, b)) - static_cast<Real>(b);
  } else {
    using Unsigned = std::make_unsigned_t<T>;
    return static_cast<Real>(static_cast<Unsigned>(std::max(a, b)) - static_cast<Unsigned>(b));
  }
}

template <class Real, class T>
Real offset(T value, T origin) noexcept {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<Real>(value) - static_cast<Real>(origin);
  } else {
    return excess<Real>(value, origin) - excess<Real>(origin, value);
  }
}

/// `square` is a normal number, to be multiplied by 2 to the power of `scale`.
Distance to_distance(double square, int scale = 0) noexcept {
  return (std::bit_cast<std::uint64_t>(square) >> 1) + (static_cast<std::uint64_t>(2048 + scale) << 51);
}

Distance to_distance(long double square) noexcept {
  if (square == 0) return 0;
  if (!std::isfinite(square)) return UINT64_MAX;
  int scale = 0;
  const auto fraction = static_cast<double>(std::frexp(square, &scale));
  return to_distance(fraction, scale);
}

/// `FixedDims` is 0 where the number of dimensions is left to run time.
template <class T, unsigned FixedDims>
class SpaceOf final : public Space {
 public:
  explicit SpaceOf(Shape shape) noexcept : Space(shape) {}

  bool sound(const std::uint64_t* box) const noexcept override {
    for (unsigned axis = 0; axis < dims(); ++axis) {
      if (!(get(box, axis) <= get(box, dims() + axis))) return false;
    }
    return true;
  }

  bool covers(const std::uint64_t* outer, const std::uint64_t* inner) const noexcept override {
    for (unsigned low = 0, high = dims(); low < dims(); ++low, ++high) {
      if (!(get(outer, low) <= get(inner, low) && get(inner, high) <= get(outer, high))) return false;
    }
    return true;
  }

  std::string to_text(const std::uint64_t* box) const override {
    std::array<char, 2 * kMaxDims * 32> text;
    char* end = text.data();
    for (unsigned row = 0; row < 2 * dims(); ++row) {
      end = std::to_chars(end, end + 31, get(box, row)).ptr;
      *end++ = ' ';
    }
    return {text.data(), end - 1};
  }

  Slots matching(const Node& node, Slots slots, Relation relation, const std::uint64_t* box) const noexcept override {
    const unsigned upper = dims();
    if (relation == Relation::intersects) return slots & compare(node, slots, box, 0, upper);
    return slots & (relation == Relation::covers ? compare(node, slots, box, 0, 0)  //
                                                 : compare(node, slots, box, upper, upper));
  }

  // After the revised R*-tree (Beckmann and Seeger), which needs no reinsertion.
  Choice choose(const Node& node, Slots slots, const std::uint64_t* box) const noexcept override {
    if (const Slots covering = slots & compare(node, slots, box, 0, 0)) return {smallest(node, covering), true};
    return {least_harmed(node, slots, box), false};
  }

  void measure(const Node& node, Slots slots, const void* point, Distance* distances) const noexcept override {
    for (; slots != 0; slots &= slots - 1) {
      const unsigned slot = lowest_bit(slots);
      const auto quick = distance<double>(node, slot, point);
      distances[slot] =
          quick > 1e-280 && quick < 1e300 ? to_distance(quick) : to_distance(distance<long double>(node, slot, point));
    }
  }

  void bound(const Node& node, Slots slots, std::uint64_t* box) const noexcept override {
    Box all = box_in(node, lowest_bit(slots));
    while ((slots &= slots - 1) != 0) widen(all, box_in(node, lowest_bit(slots)).data());
    std::memcpy(box, all.data(), 2 * dims() * sizeof(T));
  }

  std::uint64_t* read(const Node& node, Slots slots, std::uint64_t* records) const noexcept override {
    const Layout layout = fixed_layout();
    const std::size_t box_words = layout.dims * sizeof(T) / 4;
    for (; slots != 0; slots &= slots - 1, records += box_words + 1) {
      const unsigned slot = lowest_bit(slots);
      const std::byte* const first = node.at(layout.box_of(slot));
      for (unsigned row = 0; row < 2 * layout.dims; ++row) {
        racy_copy(reinterpret_cast<std::byte*>(records) + row * sizeof(T), first + row * kRowBytes, sizeof(T));
      }
      records[box_words] = racy_load<std::uint64_t>(node.at(layout.payload_of(slot)));
    }
    return records;
  }

  void write(Node& node, unsigned slot, const std::uint64_t* record) const noexcept override {
    for (unsigned row = 0; row < 2 * dims(); ++row) put(node, slot, row, get(record, row));
    std::memcpy(node.at(fixed_layout().payload_of(slot)), record + record_words() - 1, 8);
  }

  void grow(Node& node, unsigned slot, const std::uint64_t* box) const noexcept override {
    move_sides(node, slot, box, true);
  }
  bool shrink(Node& node, unsigned slot, const std::uint64_t* box) const noexcept override {
    return move_sides(node, slot, box, false);
  }

  void approximate(std::span<const std::uint64_t> records, double* boxes) const noexcept override {
    const std::size_t words = record_words();
    const std::size_t count = records.size() / words;
    for (unsigned axis = 0; axis < dims(); ++axis) {
      // A double cannot tell large 64-bit integers apart, so they are measured from a typical one: a median of three.
      T origin = 0;
      if constexpr (std::is_integral_v<T>) {
        const T first = get(records.data(), axis);
        const T last = get(&records[(count - 1) * words], axis);
        origin = std::clamp(get(&records[count / 2 * words], axis), std::min(first, last), std::max(first, last));
      }
      for (std::size_t at = 0; at < count; ++at) {
        for (const unsigned row : {axis, dims() + axis}) {
          const T value = get(&records[at * words], row);
          boxes[at * 2 * dims() + row] = offset<double>(value, origin);
        }
      }
      if constexpr (std::is_floating_point_v<T>) pull_in_infinities(boxes + axis, 2 * count);
    }
  }

 private:
  using Box = std::array<T, 2 * (FixedDims != 0 ? FixedDims : kMaxDims)>;

  [[nodiscard]] unsigned dims() const noexcept { return FixedDims != 0 ? FixedDims : layout().dims; }
  [[nodiscard]] Layout fixed_layout() const noexcept { return {dims(), sizeof(T)}; }

  static T get(const void* box, unsigned row) noexcept {
    T value;
    std::memcpy(&value, static_cast<const std::byte*>(box) + row * sizeof(T), sizeof(T));
    return value;
  }
  [[nodiscard]] T get(const Node& node, unsigned slot, unsigned row) const noexcept {
    return racy_load<T>(node.at(fixed_layout().box_of(slot) + row * kRowBytes));
  }
  void put(Node& node, unsigned slot, unsigned row, T value) const noexcept {
    std::atomic_ref(*reinterpret_cast<T*>(node.at(fixed_layout().box_of(slot) + row * kRowBytes)))
        .store(value, std::memory_order_relaxed);
  }

  [[nodiscard]] Box box_in(const Node& node, unsigned slot) const noexcept {
    Box box{};
    for (unsigned row = 0; row < 2 * dims(); ++row) box[row] = get(node, slot, row);
    return box;
  }

  void widen(Box& box, const void* other) const noexcept {
    for (unsigned low = 0, high = dims(); low < dims(); ++low, ++high) {
      box[low] = std::min(box[low], get(other, low));
      box[high] = std::max(box[high], get(other, high));
    }
  }

  bool move_sides(Node& node, unsigned slot, const std::uint64_t* box, bool outwards) const noexcept {
    bool moved = false;
    for (unsigned row = 0; row < 2 * dims(); ++row) {
      const T now = get(node, slot, row);
      const T wanted = get(box, row);
      if ((row < dims()) == outwards ? wanted < now : wanted > now) {
        put(node, slot, row, wanted);
        moved = true;
      }
    }
    return moved;
  }

  /// The slots, up to the last of `slots`, in which on every axis the corner that starts at row `own` is at most the
  /// corner of `box` that starts at row `theirs`, and the opposite corner at least its opposite.
  [[nodiscard]] Slots compare(const Node& node, Slots slots, const void* box, unsigned own,
                              unsigned theirs) const noexcept {
    using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
    using Vector [[gnu::vector_size(kVectorBytes)]] = T;
    using BitVector [[gnu::vector_size(kVectorBytes)]] = Bits;
    constexpr unsigned kWidth = kVectorBytes / sizeof(T);
    const Layout layout = fixed_layout();
    BitVector weights = {};
    for (unsigned lane = 0; lane < kWidth; ++lane) weights[lane] = Bits{1} << lane;
    BitVector found = {};
    const std::byte* group = node.at(sizeof(Node));
    for (; slots != 0; slots >>= layout.group_slots(), group += layout.group_bytes()) {
      for (unsigned part = 0; part < kRowBytes; part += kVectorBytes, weights <<= kWidth) {
        BitVector passing = weights;
        for (unsigned axis = 0; axis < dims(); ++axis) {
          const auto low = racy_load<Vector>(group + part + (own + axis) * kRowBytes);
          const auto high = racy_load<Vector>(group + part + (dims() - own + axis) * kRowBytes);
          passing &= std::bit_cast<BitVector>(low <= get(box, theirs + axis)) &
                     std::bit_cast<BitVector>(high >= get(box, dims() - theirs + axis));
        }
        found |= passing;
      }
    }
    Bits all = 0;
    for (unsigned lane = 0; lane < kWidth; ++lane) all |= found[lane];
    return static_cast<Slots>(all);
  }

  /// By volume, and among flat boxes by margin.
  [[nodiscard]] unsigned smallest(const Node& node, Slots slots) const noexcept {
    unsigned best = lowest_bit(slots);
    if ((slots & (slots - 1)) == 0) return best;
    std::pair least(HUGE_VAL, HUGE_VAL);
    for (; slots != 0; slots &= slots - 1) {
      const unsigned slot = lowest_bit(slots);
      std::pair size(1.0, 0.0);
      for (unsigned axis = 0; axis < dims(); ++axis) {
        const double side = excess(get(node, slot, dims() + axis), get(node, slot, axis));
        size = {size.first * side, size.second + side};
      }
      if (size < least) std::tie(least, best) = std::pair(size, slot);
    }
    return best;
  }

  /// Of the few slots whose margins would grow least, the one that would add least to its overlap with the rest.
  [[nodiscard]] unsigned least_harmed(const Node& node, Slots slots, const std::uint64_t* box) const noexcept {
    constexpr unsigned kCandidates = 3;
    std::array<double, kSlots> growth;
    for (Slots rest = slots; rest != 0; rest &= rest - 1) {
      const unsigned slot = lowest_bit(rest);
      double sum = 0;
      for (unsigned low = 0, high = dims(); low < dims(); ++low, ++high) {
        sum += excess(get(node, slot, low), get(box, low)) + excess(get(box, high), get(node, slot, high));
      }
      growth[slot] = sum;
    }
    unsigned best = 0;
    double least = HUGE_VAL;
    Slots untried = slots;
    for (unsigned tried = 0; tried < kCandidates && untried != 0 && least > 0; ++tried) {
      unsigned slot = lowest_bit(untried);
      double least_growth = HUGE_VAL;
      for (Slots rest = untried; rest != 0; rest &= rest - 1) {
        const unsigned other = lowest_bit(rest);
        slot = growth[other] < least_growth ? other : slot;
        least_growth = std::min(least_growth, growth[other]);
      }
      const Box before = box_in(node, slot);
      Box after = before;
      widen(after, box);
      const Slots touched = slots & ~slot_bit(slot) & compare(node, slots, after.data(), 0, dims());
      double added = 0;
      for (Slots rest = touched; rest != 0; rest &= rest - 1) {
        const Box other = box_in(node, lowest_bit(rest));
        added += overlap(after, other) - overlap(before, other);
      }
      if (tried == 0 || added < least) std::tie(least, best) = std::pair(added, slot);
      untried &= tried == 0 ? touched : ~slot_bit(slot);
    }
    return best;
  }

  [[nodiscard]] double overlap(const Box& a, const Box& b) const noexcept {
    double volume = 1;
    for (unsigned low = 0, high = dims(); low < dims(); ++low, ++high) {
      volume *= excess(std::min(a[high], b[high]), std::max(a[low], b[low]));
    }
    return volume;
  }

  template <class Real>
  [[nodiscard]] Real distance(const Node& node, unsigned slot, const void* point) const noexcept {
    Real sum = 0;
    for (unsigned axis = 0; axis < dims(); ++axis) {
      const T at = get(point, axis);
      const T closest = std::min(std::max(at, get(node, slot, axis)), get(node, slot, dims() + axis));
      if (std::is_same_v<Real, long double> && closest == at) continue;  // Both may be infinite.
      const Real gap = offset<Real>(closest, at);
      sum += gap * gap;
    }
    return sum;
  }

  /// Clamps `count` values, one every `dims()`, to the range of the finite ones.
  void pull_in_infinities(double* values, std::size_t count) const noexcept {
    double least = HUGE_VAL;
    double most = -HUGE_VAL;
    std::size_t finite = 0;
    for (std::size_t at = 0; at < count; ++at) {
      const double value = values[at * dims()];
      if (!std::isfinite(value)) continue;
      least = std::min(least, value);
      most = std::max(most, value);
      ++finite;
    }
    if (finite == count) return;
    for (std::size_t at = 0; at < count; ++at) {
      double& value = values[at * dims()];
      value = finite == 0 ? 0 : std::fmin(std::fmax(value, least), most);
    }
  }
};

template <class T>
std::unique_ptr<const Space> make_space(Shape shape) {
  if constexpr (std::is_floating_point_v<T>) {
    if (shape.dims == 2) return std::make_unique<SpaceOf<T, 2>>(shape);
  }
  return std::make_unique<SpaceOf<T, 0>>(shape);
}

}  // namespace

std::unique_ptr<const Space> Space::of(Shape shape) {
  const bool wide = shape.stored_bytes() == 8;
  if (shape.number == Number::floating) return wide ? make_space<double>(shape) : make_space<float>(shape);
  if (shape.number == Number::signed_integer) {
    return wide ? make_space<std::int64_t>(shape) : make_space<std::int32_t>(shape);
  }
  return wide ? make_space<std::uint64_t>(shape) : make_space<std::uint32_t>(shape);
}

}  // namespace pmtree::detail::spatial
