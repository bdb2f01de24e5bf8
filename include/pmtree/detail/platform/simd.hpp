// Byte comparisons across a node. Each has one version for every instruction set, and the compiler's flags pick
// among them: a call through a pointer would cost more than the wider registers save.
#pragma once

#include <bit>
#include <cstdint>

#include "pmtree/detail/platform/racy.hpp"

#if defined(__AVX2__) || (defined(__x86_64__) && defined(PMTREE_EVERY_SIMD_WIDTH))
#include <immintrin.h>  // Slow to compile, so only for those who use it.
#define PMTREE_WIDE_SIMD 1
#elif defined(__x86_64__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace pmtree::detail {

// match_*: bit i of the result is set where bytes[i] == wanted, over 64 bytes aligned to 64.

inline std::uint64_t match_portable(const std::uint8_t* bytes, std::uint8_t wanted) noexcept {
  constexpr std::uint64_t kLow7 = 0x7f7f7f7f7f7f7f7f;
  std::uint64_t matches = 0;
  for (unsigned at = 0; at < 64; at += 8) {
    const std::uint64_t difference = racy_load<std::uint64_t>(bytes + at) ^ (wanted * 0x0101010101010101ULL);
    const std::uint64_t zero_bytes = ~(((difference & kLow7) + kLow7) | difference | kLow7);
    matches |= ((zero_bytes >> 7) * 0x0102040810204080ULL >> 56) << at;
  }
  return matches;
}

#if defined(__x86_64__)
[[gnu::always_inline]] inline std::uint64_t match_sse2(const std::uint8_t* bytes, std::uint8_t wanted) noexcept {
  const __m128i pattern = _mm_set1_epi32(static_cast<int>(wanted * 0x01010101U));  // Shorter than `_mm_set1_epi8`.
  const auto quarter = [&](unsigned at) __attribute__((always_inline)) {
    const __m128i loaded = _mm_load_si128(reinterpret_cast<const __m128i*>(bytes + at));
    return std::uint64_t{static_cast<unsigned>(_mm_movemask_epi8(_mm_cmpeq_epi8(loaded, pattern)))} << at;
  };
  return quarter(0) | quarter(16) | quarter(32) | quarter(48);
}
#endif

#if defined(PMTREE_WIDE_SIMD)
[[gnu::target("avx2")]] inline std::uint64_t match_avx2(const std::uint8_t* bytes, std::uint8_t wanted) noexcept {
  const __m256i pattern = _mm256_set1_epi8(static_cast<char>(wanted));
  const auto* halves = reinterpret_cast<const __m256i*>(bytes);
  const auto low = static_cast<unsigned>(_mm256_movemask_epi8(_mm256_cmpeq_epi8(halves[0], pattern)));
  const auto high = static_cast<unsigned>(_mm256_movemask_epi8(_mm256_cmpeq_epi8(halves[1], pattern)));
  return std::uint64_t{high} << 32 | low;
}

[[gnu::target("avx512bw")]] inline std::uint64_t match_avx512(const std::uint8_t* bytes, std::uint8_t wanted) noexcept {
  return _mm512_cmpeq_epi8_mask(_mm512_load_si512(bytes), _mm512_set1_epi8(static_cast<char>(wanted)));
}
#endif

#if defined(__aarch64__)
inline std::uint64_t match_neon(const std::uint8_t* bytes, std::uint8_t wanted) noexcept {
  const uint8x16_t pattern = vdupq_n_u8(wanted);
  const uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
  const auto quarter = [&](unsigned at) { return vandq_u8(vceqq_u8(vld1q_u8(bytes + at), pattern), weights); };
  const uint8x16_t sums = vpaddq_u8(vpaddq_u8(quarter(0), quarter(16)), vpaddq_u8(quarter(32), quarter(48)));
  return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}
#endif

/// The bytes may be changing; the caller validates.
[[gnu::always_inline]] inline std::uint64_t match_bytes(const std::uint8_t* bytes, std::uint8_t wanted) noexcept {
#if PMTREE_TSAN
  return match_portable(bytes, wanted);
#elif defined(__AVX512BW__)
  return match_avx512(bytes, wanted);
#elif defined(__AVX2__)
  return match_avx2(bytes, wanted);
#elif defined(__x86_64__)
  return match_sse2(bytes, wanted);
#elif defined(__aarch64__)
  return match_neon(bytes, wanted);
#else
  return match_portable(bytes, wanted);
#endif
}

/// How many of the first `count` of 16 ascending bytes are at most `limit`. Any `count` is safe, and the others may
/// be changing.
PMTREE_RACY_INLINE unsigned count_at_most(const std::uint8_t* bytes, unsigned count, std::uint8_t limit) noexcept {
#if defined(__x86_64__)
  const __m128i loaded = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes));
  const __m128i at_most = _mm_cmpeq_epi8(_mm_min_epu8(loaded, _mm_set1_epi8(static_cast<char>(limit))), loaded);
  return static_cast<unsigned>(__builtin_ctz(~static_cast<unsigned>(_mm_movemask_epi8(at_most)) | 1U << count % 32));
#else
  unsigned at_most = 0;
  for (unsigned at = 0; at < count && at < 16; ++at) at_most += bytes[at] <= limit ? 1 : 0;
  return at_most;
#endif
}

}  // namespace pmtree::detail
