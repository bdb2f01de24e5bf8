#include "pmtree/detail/data/slot_order.hpp"

#include <cstring>

namespace pmtree::detail {
namespace {

using Numbers = std::array<std::int32_t, kSlots>;

/// Ranks two vectors of numbers at a time. They are named one by one, since GCC would keep an array of them in memory.
template <class Vector>
[[gnu::always_inline]] inline void rank_sort_with(const Numbers& numbers, unsigned count, Numbers& sorted) noexcept {
  constexpr unsigned kEach = sizeof(Vector) / sizeof(std::int32_t);
  Numbers ranks;
  for (unsigned first = 0; first < count; first += 2 * kEach) {
    Vector low;
    Vector high;
    std::memcpy(&low, &numbers[first], sizeof low);
    std::memcpy(&high, &numbers[first + kEach], sizeof high);
    Vector below_low = {};
    Vector below_high = {};
    for (unsigned other = 0; other < count; ++other) {
      below_low -= low > numbers[other];
      below_high -= high > numbers[other];
    }
    for (unsigned at = 0; at < kEach; ++at) {
      ranks[first + at] = below_low[at];
      ranks[first + kEach + at] = below_high[at];
    }
  }
  for (unsigned at = 0; at < count; ++at) sorted[static_cast<std::size_t>(ranks[at])] = numbers[at];
}

#if defined(__x86_64__)
[[gnu::target("avx2")]] void rank_sort_avx2(const Numbers& numbers, unsigned count, Numbers& sorted) noexcept {
  using Eight [[gnu::vector_size(32)]] = std::int32_t;
  rank_sort_with<Eight>(numbers, count, sorted);
}
#endif

}  // namespace

void rank_sort(const Numbers& numbers, unsigned count, Numbers& sorted) noexcept {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return rank_sort_avx2(numbers, count, sorted);
#endif
  using Four [[gnu::vector_size(16)]] = std::int32_t;
  rank_sort_with<Four>(numbers, count, sorted);
}

}  // namespace pmtree::detail
