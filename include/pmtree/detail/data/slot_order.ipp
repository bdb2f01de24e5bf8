#include "pmtree/detail/data/slot_order.hpp"

#include <cstring>

namespace pmtree::detail {
namespace {

using Numbers = std::array<std::int32_t, kSlots>;

/// Ranks 16 numbers at a time, in as many of `Vector` as that takes.
template <class Vector>
[[gnu::always_inline]] inline void rank_sort_with(const Numbers& numbers, unsigned count, Numbers& sorted) noexcept {
  constexpr unsigned kGroup = 16;
  constexpr unsigned kVectors = kGroup * sizeof(std::int32_t) / sizeof(Vector);
  Numbers ranks;
  for (unsigned first = 0; first < count; first += kGroup) {
    Vector own[kVectors];  // Not std::array, which drops a vector's attributes.
    Vector less[kVectors] = {};
    std::memcpy(own, &numbers[first], sizeof own);
    for (unsigned other = 0; other < count; ++other) {
#pragma GCC unroll 4
      for (unsigned at = 0; at < kVectors; ++at) less[at] -= own[at] > numbers[other];
    }
    std::memcpy(&ranks[first], less, sizeof less);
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
