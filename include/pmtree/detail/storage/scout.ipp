#include "pmtree/detail/storage/scout.hpp"

#include <utility>

#include "pmtree/detail/storage/pool_set.hpp"

namespace pmtree::detail {

void Scout::request(std::vector<Ref> chunks) noexcept {
  const bool has_work = !chunks.empty();
  {
    const std::lock_guard guard(mutex_);
    chunks_ = std::move(chunks);
    asked_ = begun_ = 0;
  }
  if (has_work) job_.request();
}

void Scout::stop() noexcept {
  request({});
  job_.stop();
}

void Scout::serve() {
  constexpr std::size_t kChunksOnTheirWay = 128;
  for (std::unique_lock lock(mutex_); begun_ < chunks_.size(); lock.lock()) {
    const bool asks = asked_ < chunks_.size() && asked_ < begun_ + kChunksOnTheirWay;
    const Ref ref = chunks_[asks ? asked_++ : begun_++];
    lock.unlock();
    Pool& pool = storage_.pools()[pool_of(ref)];
    const std::size_t chunk = pool.chunk_at(offset_of(ref));
    if (!pool.awaits_hashing(chunk)) continue;
    asks ? pool.read_ahead(pool.geometry().chunks(chunk, 1)) : verify(pool, chunk);
  }
}

/// Damage is left for the drain to meet and report.
void Scout::verify(Pool& pool, std::size_t chunk) const {
  if (!pool.map_ahead(pool.geometry().chunks(chunk, 1))) return;
  pool.note_hashed(chunk, PoolSet::matches_seal(pool, chunk));
  const Epochs::Pin pin(storage_.epochs(), storage_.participants().self());
  if (pool.standing(chunk) == Pool::Standing::intact) static_cast<void>(sweep_.verify_nodes(pool, chunk));
}

}  // namespace pmtree::detail
