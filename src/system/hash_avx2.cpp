// xxHash chooses its instructions when it is compiled, so this is a second copy, for processors with AVX2.
#if defined(__x86_64__)

#include <immintrin.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#else
#pragma GCC target("avx2")
#endif

#ifndef XXH_INLINE_ALL
#define XXH_INLINE_ALL
#endif
// The pages of a file lie anywhere in memory, so the processor does not fetch the next one by itself.
#define XXH_PREFETCH_DIST 2048
#undef XXH_VECTOR
#define XXH_VECTOR XXH_AVX2
#include <xxhash.h>

#if defined(__clang__)
#pragma clang attribute pop
#endif

namespace pmtree::detail {

// NOLINTNEXTLINE(misc-use-internal-linkage): hash.cpp declares it.
[[gnu::target("avx2")]] std::uint64_t hash_with_avx2(const void* bytes, std::size_t size, std::uint64_t seed) noexcept {
  return XXH3_64bits_withSeed(bytes, size, seed);
}

}  // namespace pmtree::detail

#endif
