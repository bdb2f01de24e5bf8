#include "pmtree/detail/storage/clean_regions.hpp"

#include <algorithm>
#include <bit>

#include "pmtree/detail/storage/file_sync.hpp"
#include "pmtree/detail/storage/pool_set.hpp"

namespace pmtree::detail {

void CleanRegions::set_all() noexcept {
  for (std::size_t pool = 0; pool < kPoolsWithRegions; ++pool) {
    const bool is_worth_it = pool < pools_.size() && pools_[pool].bytes().size() > step_bytes_;
    Word& word = pools_.root().clean_regions[pool];
    if (is_worth_it && word.load() != UINT64_MAX) word.store(UINT64_MAX);
    maybe_set_[pool].store(word.load(), std::memory_order_relaxed);
  }
}

void CleanRegions::recover() {
  const std::size_t tracked = std::min(pools_.size(), kPoolsWithRegions);
  // A killed run may have cleared a bit in the cache alone. In the other modes the files have just been synced.
  if (persistence_.mode() == Durability::adr) persist(0, tracked);
  for (std::size_t pool = 0; pool < kPoolsWithRegions; ++pool) {
    maybe_set_[pool].store(pools_.root().clean_regions[pool].load(), std::memory_order_relaxed);
  }
  for (std::size_t pool = 0; pool < pools_.size(); ++pool) {
    pools_[pool].touch_regions(pool < tracked ? ~maybe_set_[pool] : UINT64_MAX);
  }
}

void CleanRegions::clear(std::size_t pool, std::size_t chunk) {
  if (pool >= kPoolsWithRegions) return;
  const Geometry& geometry = pools_[pool].geometry();
  const unsigned region = geometry.region_of(chunk);
  if ((maybe_set_[pool].load() & bit(region)) == 0) return;
  const std::lock_guard guard(clearing_);
  if ((maybe_set_[pool].load() & bit(region)) == 0) return;
  const std::uint64_t step =
      std::bit_floor(std::max<std::uint64_t>(1, step_bytes_ / kChunkBytes >> geometry.region_shift()));
  const std::uint64_t gone = step >= 64 ? UINT64_MAX : (bit(static_cast<unsigned>(step)) - 1) << region / step * step;
  const std::uint64_t left = maybe_set_[pool].load() & ~gone;
  persistence_.store(pools_.root().clean_regions[pool], left);
  persist(pool, 1);
  maybe_set_[pool].store(left);
}

void CleanRegions::persist(std::size_t first_pool, std::size_t pools) {
  files_.persist_in_superblock(persistence_, Site::dirty_region,
                               std::span(pools_.root().clean_regions).subspan(first_pool, pools));
}

}  // namespace pmtree::detail
