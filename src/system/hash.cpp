#include "pmtree/detail/platform/bytes.hpp"

#ifndef XXH_INLINE_ALL
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

namespace pmtree::detail {

static_assert(XXH_VERSION_NUMBER >= 800, "XXH3's results are stable only from xxHash 0.8 on");

std::uint64_t hash_bytes(const void* bytes, std::size_t size, std::uint64_t seed) noexcept {
  return XXH3_64bits_withSeed(bytes, size, seed);
}

}  // namespace pmtree::detail
