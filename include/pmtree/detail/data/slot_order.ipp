// A bitonic sorting network over all 64 slots. Unlike `std::sort`, it has no branch to mispredict.
#include "pmtree/detail/data/slot_order.hpp"

#include <cstring>
#include <utility>

namespace pmtree::detail {
namespace {

constexpr unsigned kVectorLanes = 8;
using Lanes [[gnu::vector_size(4 * kVectorLanes)]] = std::int32_t;

// Picks from the sixteen lanes of two vectors. A function could not return one this wide on every processor.
#if defined(__clang__)
#define PMTREE_SHUFFLE(first, second, ...) __builtin_shufflevector(first, second, __VA_ARGS__)
#else
#define PMTREE_SHUFFLE(first, second, ...) __builtin_shuffle(first, second, Lanes{__VA_ARGS__})
#endif

/// Position p is lane p / 8 of row p % 8, so that most steps compare whole rows. Every index is a constant, or the rows
/// would not stay in registers.
class Network {
 public:
  Lanes rows[kSlots / kVectorLanes];  // NOLINT(modernize-avoid-c-arrays): a template's argument loses its vector size.

  [[gnu::always_inline]] void sort() noexcept {
    steps<1>();
    steps<3, 1>();
    steps<7, 2, 1>();
    steps<15, 4, 2, 1>();
    steps<31, 8, 4, 2, 1>();
    steps<63, 16, 8, 4, 2, 1>();
  }

 private:
  /// For each mask in turn, puts in order every two positions that differ by just its bits.
  template <unsigned... Masks>
  [[gnu::always_inline]] void steps() noexcept {
    (step<Masks>(std::make_integer_sequence<unsigned, kVectorLanes>()), ...);
  }

  template <unsigned Mask, unsigned... Each>
  [[gnu::always_inline]] void step(std::integer_sequence<unsigned, Each...> /*rows and lanes*/) noexcept {
    (exchange<Each, Each ^ Mask % kVectorLanes, Mask / kVectorLanes, Each...>(), ...);
  }

  template <unsigned Own, unsigned Other, unsigned Across, unsigned... Lane>
  [[gnu::always_inline]] void exchange() noexcept {
    if constexpr (Own <= Other) {
      const Lanes facing = PMTREE_SHUFFLE(rows[Other], rows[Other], (Lane ^ Across)...);
      const Lanes lesser = rows[Own] < facing ? rows[Own] : facing;
      const Lanes greater = rows[Own] < facing ? facing : rows[Own];
      rows[Other] = PMTREE_SHUFFLE(lesser, greater, ((Lane ^ Across) + (Lane < (Lane ^ Across) ? 0 : kVectorLanes))...);
      rows[Own] = PMTREE_SHUFFLE(lesser, greater, (Lane + (Lane <= (Lane ^ Across) ? 0 : kVectorLanes))...);
    }
  }
};

[[gnu::always_inline]] inline bool sort_in_network(const SlotWords& words, SlotOrder& order) noexcept {
  using Words [[gnu::vector_size(4 * kVectorLanes)]] = std::uint64_t;
  constexpr Lanes kLaneNumbers = {0, 1, 2, 3, 4, 5, 6, 7};
  const int shift = std::max(0, 39 - std::countl_zero(words.span));

  // A number is the 25 bits and then the slot, and negative. A free slot's is positive, and ties with no other.
  Network network;
#pragma GCC unroll 8
  for (unsigned row = 0; row < kVectorLanes; ++row) {
    Words low;
    Words high;
    std::memcpy(&low, &words.by_slot[row * kVectorLanes], sizeof low);
    std::memcpy(&high, &words.by_slot[row * kVectorLanes + kVectorLanes / 2], sizeof high);
    const Lanes leading = PMTREE_SHUFFLE(Lanes((low - words.least) >> shift << 6),
                                         Lanes((high - words.least) >> shift << 6), 0, 2, 4, 6, 8, 10, 12, 14);
    const Lanes slots = kLaneNumbers + static_cast<std::int32_t>(row * kVectorLanes);
    const Lanes in_use = (1 << kLaneNumbers) & static_cast<std::uint8_t>(words.bitmap >> row * kVectorLanes);
    network.rows[row] = (in_use != 0 ? leading | INT32_MIN : slots << 6) | slots;
  }
  network.sort();

  const Lanes* const rows = network.rows;
  Lanes ties = (rows[7] ^ PMTREE_SHUFFLE(rows[0], ~rows[7], 1, 2, 3, 4, 5, 6, 7, 15)) >> 6 == 0;
#pragma GCC unroll 7
  for (unsigned row = 0; row + 1 < kVectorLanes; ++row) ties |= (rows[row] ^ rows[row + 1]) >> 6 == 0;

  // Four rows' slots to a lane, a byte for each.
  const Lanes first = (rows[0] & 63) | (rows[1] & 63) << 8 | (rows[2] & 63) << 16 | (rows[3] & 63) << 24;
  const Lanes second = (rows[4] & 63) | (rows[5] & 63) << 8 | (rows[6] & 63) << 16 | (rows[7] & 63) << 24;
  const Lanes front = PMTREE_SHUFFLE(first, second, 0, 8, 1, 9, 2, 10, 3, 11);
  const Lanes back = PMTREE_SHUFFLE(first, second, 4, 12, 5, 13, 6, 14, 7, 15);
  std::memcpy(order.slots.data(), &front, sizeof front);
  std::memcpy(order.slots.data() + sizeof front, &back, sizeof back);
  const auto any = Words(ties);
  return (any[0] | any[1] | any[2] | any[3]) != 0;
}

#undef PMTREE_SHUFFLE

#if defined(__x86_64__)
[[gnu::target("avx2")]] bool sort_with_avx2(const SlotWords& words, SlotOrder& order) noexcept {
  return sort_in_network(words, order);
}
#endif

}  // namespace

bool sort_roughly(const SlotWords& words, SlotOrder& order) noexcept {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return sort_with_avx2(words, order);
#endif
  return sort_in_network(words, order);
}

}  // namespace pmtree::detail
