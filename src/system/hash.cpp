#include "pmtree/detail/platform/bytes.hpp"

#ifndef XXH_INLINE_ALL
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

namespace pmtree::detail {

std::uint64_t hash_with_avx2(const void* bytes, std::size_t size, std::uint64_t seed) noexcept;

static_assert(XXH_VERSION_NUMBER >= 800, "XXH3's results are stable only from xxHash 0.8 on");

std::uint64_t hash_bytes(const void* bytes, std::size_t size, std::uint64_t seed) noexcept {
#if defined(__x86_64__) && !defined(__AVX2__)
  constexpr std::size_t kMostWithoutVectors = 240;
  if (size > kMostWithoutVectors && __builtin_cpu_supports("avx2")) return hash_with_avx2(bytes, size, seed);
#endif
  return XXH3_64bits_withSeed(bytes, size, seed);
}

}  // namespace pmtree::detail
