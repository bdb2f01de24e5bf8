#include "pmtree/detail/spatial/space.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <tuple>
#include <utility>

namespace pmtree::detail::spatial {
namespace {

#if defined(__AVX2__)
constexpr unsigned kVectorBytes = 32;
#else
constexpr unsigned kVectorBytes = 16;  // SSE2, NEON, or whatever the compiler makes of it.
#endif

/// Stands for an infinite length in the choice of a subtree, so that the other sides still count. Its square is finite.
constexpr double kLongestSide = 1e150;

using Pair [[gnu::vector_size(16)]] = double;

/// From 0 to `kLongestSide`. Two equal infinities differ by NaN, which gives 0. Even one length is taken in a vector,
/// since compilers would turn a scalar's two tests into branches.
inline Pair as_lengths(Pair differences) noexcept {
  const Pair zero = {0, 0};
  const Pair longest = {kLongestSide, kLongestSide};
  const Pair positive = differences > zero ? differences : zero;
  return positive < longest ? positive : longest;
}

/// How far `a` lies above `b`, or 0. Integers are subtracted before they are rounded.
template <class Real = double, class T>
Real excess(T a, T b) noexcept {
  if constexpr (std::is_floating_point_v<T>) {
    return as_lengths(Pair{static_cast<double>(a) - static_cast<double>(b), 0})[0];
  } else {
    using Unsigned = std::make_unsigned_t<T>;
    return static_cast<Real>(static_cast<Unsigned>(std::max(a, b)) - static_cast<Unsigned>(b));
  }
}

template <class T>
Pair excesses(std::array<T, 2> a, std::array<T, 2> b) noexcept {
  if constexpr (std::is_floating_point_v<T>) {
    return as_lengths(Pair{a[0], a[1]} - Pair{b[0], b[1]});
  } else {
    return Pair{excess(a[0], b[0]), excess(a[1], b[1])};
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
  if (!std::isfinite(square)) return kInfinitelyFar;
  int scale = 0;
  const auto fraction = static_cast<double>(std::frexp(square, &scale));
  return to_distance(fraction, scale);
}

/// A little more than the square root.
long double radius_of(Distance distance) noexcept {
  if (distance == kInfinitelyFar) return HUGE_VALL;
  const long double fraction = 1 + std::ldexp(static_cast<long double>(distance % bit(51)), -51);
  return std::sqrt(std::ldexp(fraction, static_cast<int>(distance >> 51) - 2048 - 1023)) * (1 + 1e-9L);
}

/// A sign, 7 bits of exponent and 24 of fraction. It takes no floating-point operation, whose rounding a host may
/// change.
template <class T>
std::uint32_t ordinal_of(T value) noexcept {
  bool is_negative = false;
  int exponent = 0;
  std::uint64_t fraction = 0;  // From the top.
  if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
    constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
    const auto bits = std::bit_cast<Bits>(value);
    is_negative = bits >> (8 * sizeof(T) - 1) != 0;
    exponent = static_cast<int>(static_cast<Bits>(bits << 1) >> (kFractionBits + 1)) -
               (std::numeric_limits<T>::max_exponent - 1);
    fraction = std::uint64_t{bits} << (64 - kFractionBits);
  } else {
    is_negative = std::cmp_less(value, 0);
    const auto size = is_negative ? 0 - static_cast<std::uint64_t>(value) : static_cast<std::uint64_t>(value);
    exponent = size != 0 ? 63 - std::countl_zero(size) : -65;
    fraction = size != 0 ? size << (63 - exponent) << 1 : 0;
  }
  constexpr std::uint32_t kZero = 0x8000'0000;
  const std::uint32_t size =
      exponent < -64  ? 0
      : exponent > 63 ? kZero - 1
                      : static_cast<std::uint32_t>(exponent + 64) << 24 | static_cast<std::uint32_t>(fraction >> 40);
  return is_negative ? kZero - size : kZero + size;
}

/// The nearest value of T that is at most `wanted`, or at least it, as far as there is one.
template <class T>
T rounded_outwards(long double wanted, bool upwards) noexcept {
  using Limits = std::numeric_limits<T>;
  constexpr T kMost = Limits::has_infinity ? Limits::infinity() : Limits::max();
  constexpr T kLeast = Limits::has_infinity ? 0 - kMost : Limits::lowest();
  if (std::isnan(wanted)) return upwards ? kMost : kLeast;
  if (wanted >= static_cast<long double>(Limits::max())) return upwards ? kMost : Limits::max();
  if (wanted <= static_cast<long double>(Limits::lowest())) return upwards ? Limits::lowest() : kLeast;
  if constexpr (std::is_floating_point_v<T>) {
    return std::nextafter(static_cast<T>(wanted), upwards ? kMost : kLeast);
  } else {
    return static_cast<T>(upwards ? std::ceil(wanted) : std::floor(wanted));
  }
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

  bool stands_in(Relation relation, const std::uint64_t* box, const std::uint64_t* window) const noexcept override {
    if (relation != Relation::intersects)
      return relation == Relation::within ? covers(window, box) : covers(box, window);
    for (unsigned low = 0, high = dims(); low < dims(); ++low, ++high) {
      if (!(get(box, low) <= get(window, high) && get(window, low) <= get(box, high))) return false;
    }
    return true;
  }

  void normalize(std::uint64_t* box) const noexcept override {
    using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
    for (unsigned row = 0; std::is_floating_point_v<T> && row < 2 * dims(); ++row) {
      if (static_cast<Bits>(std::bit_cast<Bits>(get(box, row)) << 1) == 0) set(box, row, 0);
    }
  }

  void ordinals(const std::uint64_t* box, std::uint32_t* ordinals) const noexcept override {
    for (unsigned row = 0; row < 2 * dims(); ++row) ordinals[row] = ordinal_of(get(box, row));
  }

  Distance distance_to(const std::uint64_t* box, const void* point) const noexcept override {
    return measure_box([&](unsigned row) { return get(box, row); }, point);
  }

  void around(const void* point, Distance radius, std::uint64_t* box) const noexcept override {
    const long double reach = radius_of(radius);
    for (unsigned axis = 0; axis < dims(); ++axis) {
      const auto centre = static_cast<long double>(get(point, axis));
      set(box, axis, rounded_outwards<T>(centre - reach, false));
      set(box, dims() + axis, rounded_outwards<T>(centre + reach, true));
    }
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
      distances[slot] = measure_box([&](unsigned row) { return get(node, slot, row); }, point);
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

  bool approximate(std::span<const std::uint64_t> records, double* boxes) const noexcept override {
    bool any_infinite = false;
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
      if constexpr (std::is_floating_point_v<T>)
        any_infinite = pull_in_infinities(boxes + axis, 2 * count) || any_infinite;
    }
    return any_infinite;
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
  static void set(void* box, unsigned row, T value) noexcept {
    std::memcpy(static_cast<std::byte*>(box) + row * sizeof(T), &value, sizeof(T));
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
    for (unsigned slot = 0; slot < kSlots && slots >> slot != 0; slot += 2) {
      using Two = std::array<T, 2>;
      const auto theirs = [&](unsigned row) {
        return racy_load<Two>(node.at(fixed_layout().box_of(slot) + row * kRowBytes));
      };
      const auto own = [&](unsigned row) { return Two{get(box, row), get(box, row)}; };
      Pair sums = {};
      for (unsigned low = 0, high = dims(); low < dims(); ++low, ++high) {
        sums += excesses(theirs(low), own(low)) + excesses(own(high), theirs(high));
      }
      std::memcpy(&growth[slot], &sums, sizeof sums);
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

  /// `side(row)` gives the box's coordinates.
  template <class Side>
  [[nodiscard]] Distance measure_box(const Side& side, const void* point) const noexcept {
    const auto quick = distance<double>(side, point);
    return quick > 1e-280 && quick < 1e300 ? to_distance(quick) : to_distance(distance<long double>(side, point));
  }

  template <class Real, class Side>
  [[nodiscard]] Real distance(const Side& side, const void* point) const noexcept {
    Real sum = 0;
    for (unsigned axis = 0; axis < dims(); ++axis) {
      const T at = get(point, axis);
      const T closest = std::min(std::max(at, side(axis)), side(dims() + axis));
      if (std::is_same_v<Real, long double> && closest == at) continue;  // Both may be infinite.
      const Real gap = offset<Real>(closest, at);
      sum += gap * gap;
    }
    return sum;
  }

  /// Of `count` values, one every `dims()`, makes the infinite ones finite, and returns whether there were any. They
  /// stay so far out that where such a side starts is lost in its length.
  bool pull_in_infinities(double* values, std::size_t count) const noexcept {
    double largest = 0;
    bool any = false;
    for (std::size_t at = 0; at < count; ++at) {
      const double size = std::abs(values[at * dims()]);
      any = any || size == HUGE_VAL;
      largest = size != HUGE_VAL ? std::max(largest, size) : largest;
    }
    const double far = std::max(largest, std::min((largest != 0 ? largest : 1) * 0x1p60, kLongestSide));
    for (std::size_t at = 0; any && at < count; ++at) values[at * dims()] = std::clamp(values[at * dims()], -far, far);
    return any;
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
