// Each byte matcher that this processor can run, against a plain loop.
#include "pmtree/detail/platform/simd.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace pmtree::detail {
namespace {

using Matcher = std::uint64_t (*)(const std::uint8_t*, std::uint8_t) noexcept;

void expect_agreement(Matcher match) {
  std::mt19937 random(1);
  alignas(64) std::array<std::uint8_t, 64> bytes = {};
  for (unsigned round = 0; round < 256 * 64; ++round) {
    const auto wanted = static_cast<std::uint8_t>(round);
    // Bytes that differ from it by one bit are what fools arithmetic on whole words.
    const unsigned sparseness = round / 256;
    std::uint64_t expected = 0;
    for (unsigned at = 0; at < 64; ++at) {
      const auto difference = random() % 2 == 0 ? 1U << random() % 8 : random();
      bytes[at] = static_cast<std::uint8_t>(random() % (sparseness + 1) == 0 ? wanted : wanted ^ difference);
      expected |= std::uint64_t{bytes[at] == wanted} << at;
    }
    ASSERT_EQ(match(bytes.data(), wanted), expected) << "round " << round;
  }
}

TEST(Matcher, Portable) { expect_agreement(match_portable); }
TEST(Matcher, ChosenByTheCompilersFlags) {
  expect_agreement([](const std::uint8_t* bytes, std::uint8_t wanted) noexcept { return match_bytes(bytes, wanted); });
}

#if defined(__x86_64__)
TEST(Matcher, Sse2) { expect_agreement(match_sse2); }
TEST(Matcher, Avx2) {
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "this processor has no AVX2";
  expect_agreement(match_avx2);
}
TEST(Matcher, Avx512) {
  if (!__builtin_cpu_supports("avx512bw")) GTEST_SKIP() << "this processor has no AVX-512BW";
  expect_agreement(match_avx512);
}
#elif defined(__aarch64__)
TEST(Matcher, Neon) { expect_agreement(match_neon); }
#endif

TEST(CountAtMost, IsUnsignedAndIgnoresTheBytesPastTheCount) {
  std::mt19937 random(1);
  for (unsigned round = 0; round < 17 * 20; ++round) {
    const unsigned count = round % 17;
    std::array<std::uint8_t, 16> bytes;
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random());
    std::sort(bytes.data(), bytes.data() + count);
    for (unsigned limit = 0; limit < 256; ++limit) {
      ASSERT_EQ(count_at_most(bytes.data(), count, static_cast<std::uint8_t>(limit)),
                std::upper_bound(bytes.data(), bytes.data() + count, limit) - bytes.data());
    }
  }
}

}  // namespace
}  // namespace pmtree::detail
