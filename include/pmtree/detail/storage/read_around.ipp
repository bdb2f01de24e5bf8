#include "pmtree/detail/storage/read_around.hpp"

#include <algorithm>
#include <optional>

#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {

bool ColdPageSampler::has_paused() noexcept {
  constexpr std::chrono::microseconds kLeastPause{250};
  unasked_ = 0;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_ask_) return false;
  next_ask_ = now + kLeastPause;
  return true;
}

bool ColdPageSampler::finds_cold(const Storage& storage, Ref ref) noexcept {
  unasked_ = 0;
  const PoolSet& pools = storage.pools();
  const bool is_miss = pools.contains(ref, 1) && pools[pool_of(ref)].is_sparse() &&
                       !pools[pool_of(ref)].is_cached({offset_of(ref), offset_of(ref) + 1});
  hits_to_go_ = is_miss ? 4 * kInterval : std::max(hits_to_go_, 1U) - 1;
  return is_miss;
}

void ReadAround::ask(const Storage& storage, Ref ref) noexcept {
  constexpr std::uint32_t kMissesForAChunkMore = 64;
  constexpr std::uint32_t kMostChunks = 4;
  const std::uint64_t hash = mix(ref / kChunkBytes);
  const auto tag = static_cast<std::uint32_t>(hash >> 32);
  std::uint32_t& asked = asked_[hash % asked_.size()];
  const bool was_cold = is_cold();
  if (was_cold && asked == tag) return;
  const bool is_miss = sampler_.finds_cold(storage, ref);
  const std::optional<BlockPlace> place = is_cold() ? storage.pools().place_of(ref) : std::nullopt;
  if (is_miss && !was_cold) {
    misses_ = 0;
    asked_.fill(0);
  }
  if (!place) return;
  const Pool& pool = *place->pool;
  // Such a value is written when it is put, so its neighbours may have any keys.
  if (place->kind.layer == Layer::overflow && place->kind.block_bytes >= 2 * kPageBytes) {
    if (is_miss) pool.read_ahead({offset_of(ref), offset_of(ref) + place->kind.block_bytes});
    return;
  }
  asked = tag;
  if (!is_miss) return;
  const std::uint64_t begin = offset_of(ref) / kChunkBytes * kChunkBytes;
  pool.read_used_ahead({begin, begin + std::min(1 + misses_++ / kMissesForAChunkMore, kMostChunks) * kChunkBytes});
}

}  // namespace pmtree::detail
