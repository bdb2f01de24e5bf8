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

std::uint64_t CleanRegions::bits_for(Ref chunk) const noexcept {
  if (pool_of(chunk) >= kPoolsWithRegions) return 0;
  const Pool& pool = pools_[pool_of(chunk)];
  const unsigned region = pool.geometry().region_of(pool.chunk_at(offset_of(chunk)));
  if ((maybe_set_[pool_of(chunk)].load() & bit(region)) == 0) return 0;
  const std::uint64_t step =
      std::bit_floor(std::max<std::uint64_t>(1, step_bytes_ / kChunkBytes >> pool.geometry().region_shift()));
  return step >= 64 ? UINT64_MAX : (bit(static_cast<unsigned>(step)) - 1) << region / step * step;
}

void CleanRegions::clear(std::span<const Ref> chunks) {
  if (std::ranges::all_of(chunks, [&](Ref chunk) { return bits_for(chunk) == 0; })) return;
  const std::lock_guard guard(clearing_);
  auto& words = pools_.root().clean_regions;
  std::size_t first = kPoolsWithRegions;
  std::size_t end = 0;
  for (const Ref chunk : chunks) {
    const std::uint64_t gone = bits_for(chunk);
    if (gone == 0) continue;
    const std::size_t pool = pool_of(chunk);
    persistence_.store(words[pool], words[pool].load() & ~gone);
    first = std::min(first, pool);
    end = std::max(end, pool + 1);
  }
  if (end == 0) return;
  persist(first, end - first);
  for (std::size_t pool = first; pool < end; ++pool) maybe_set_[pool].store(words[pool].load());
}

void CleanRegions::persist(std::size_t first_pool, std::size_t pools) {
  files_.persist_in_superblock(persistence_, Site::dirty_region,
                               std::span(pools_.root().clean_regions).subspan(first_pool, pools));
}

}  // namespace pmtree::detail
