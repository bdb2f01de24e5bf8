#include "pmtree/detail/storage/verifier.hpp"

#include <algorithm>

#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/storage/seals.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

/// Whether `holds(ref, layer)` for each allocated block of the chunk, if those are nodes.
template <class F>
bool all_nodes_of(const Pool& pool, std::size_t chunk, const F& holds) {
  const ChunkEntry& entry = pool.table()[chunk];
  const ChunkKind kind = ChunkKind::from_bits(entry.kind.load());
  if (!kind.sound() || (kind.layer != Layer::data && kind.layer != Layer::search)) return true;
  for (std::size_t block = 0; block < kind.blocks(); ++block) {
    if (!entry.is_allocated(block)) continue;
    if (entry.kind.load() != kind.bits()) return true;  // It was free, and all that it holds now is new.
    if (!holds(pool.chunk_ref(chunk) + block * kind.block_bytes, kind.layer)) return false;
  }
  return true;
}

}  // namespace

bool require_intact(const Storage& storage, Ref ref, Checksum checksum, std::string_view cause) {
  if (checksum == Checksum::right) return true;
  if (checksum == Checksum::wrong || (checksum == Checksum::absent && storage.has_all_checksums()))
    storage.fail_at(ref, cause);
  Pool& pool = storage.pools()[pool_of(ref)];
  const std::size_t chunk = pool.chunk_at(offset_of(ref));
  if (chunk >= pool.geometry().chunk_count) return storage.sealed();  // The open has verified the root's seal.
  const Checksum seal = storage.pools().ask_seal(pool, chunk);
  if (seal == Checksum::wrong) storage.fail_at(pool.chunk_ref(chunk), kChunkHasChanged);
  return seal == Checksum::right;
}

void verify_node(const Storage& storage, Ref ref, std::string_view cause, FunctionRef<Checksum(std::size_t)> checksum,
                 FunctionRef<bool()> is_well_formed) {
  reporting_memory(storage.path(), [&] {
    const std::size_t room = storage.room_at(ref);
    if (room == 0) storage.fail_at(ref, cause);
    static_cast<void>(storage.at<Word>(ref).load());  // It may wait for the disk, and so comes before the lock.
    VerifiedBlocks& verified = storage.verified();
    const std::lock_guard guard(verified.mutex_for(ref));
    if (verified.has_node(ref)) return;
    // A store that only reads checks each step as it takes it, since another process may be changing the nodes.
    if (!require_intact(storage, ref, checksum(room), cause) && !storage.is_read_only() && !is_well_formed()) {
      storage.fail_at(ref, cause);
    }
    verified.add(ref);
  });
}

bool is_plausible(const Storage& storage, Version version) noexcept {
  return version.is_possible(storage.generation() - (storage.is_read_only() ? 0 : 1));
}

bool Sweep::verify_nodes(const Pool& pool, std::size_t chunk) const {
  try {
    return verify_ == nullptr || all_nodes_of(pool, chunk, [&](Ref ref, Layer layer) {
             if (!storage_.verified().has_node(ref)) verify_(storage_, ref, layer);
             return true;
           });
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt) throw;
    return false;
  }
}

bool Sweep::are_marked(const Pool& pool, std::size_t chunk) const noexcept {
  return all_nodes_of(pool, chunk, [&](Ref ref, Layer) { return storage_.verified().is_marked(ref); });
}

bool Sweep::are_cached(const Pool& pool, std::size_t chunk) const noexcept {
  const std::size_t bytes = ChunkKind::from_bits(pool.table()[chunk].kind.load()).block_bytes;
  const ByteRange whole = pool.geometry().chunks(chunk, 1);
  return pool.is_cached(whole) || all_nodes_of(pool, chunk, [&](Ref ref, Layer) {
           return storage_.verified().is_marked(ref) ||
                  pool.is_cached({offset_of(ref), std::min(offset_of(ref) + bytes, whole.end)});
         });
}

void Sweep::step() noexcept {
  const std::unique_lock lock(stepping_, std::try_to_lock);
  if (!lock || met_damage_ || storage_.verified().has_all_nodes()) return;
  try {
    advance();
  } catch (const Error& error) {
    met_damage_ = error.code() == Errc::corrupt;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next step tries again.
  }
}

/// Takes chunks until it has had to read one.
void Sweep::advance() {
  constexpr unsigned kMostChunks = 256;
  PoolSet& pools = storage_.pools();
  if (pool_ == pools.found_at_open()) {
    storage_.verified().add_all_nodes();
    if (!storage_.is_read_only()) Beacon::show_verified(pools.directory().folder(), storage_.generation());
    return;
  }
  Pool& pool = pools[pool_];
  for (unsigned taken = 0; chunk_ < pool.geometry().chunk_count; ++chunk_) {
    if (++taken > kMostChunks) return;
    if (pool.is_known_intact(chunk_) || are_marked(pool, chunk_)) continue;
    if (pool.is_sparse() && !are_cached(pool, chunk_)) return;
    // On a disk the nodes have their own checksums, and a seal may cover pages that are not cached.
    const Checksum seal = pool.is_sparse() ? Checksum::absent : pools.ask_seal(pool, chunk_);
    met_damage_ = seal == Checksum::wrong || (seal == Checksum::absent && !verify_nodes(pool, chunk_));
    if (met_damage_ || (seal == Checksum::absent && !are_marked(pool, chunk_))) return;
    taken = kMostChunks;
  }
  storage_.heap().verify_table(pool_);  // Or it could have hidden a node.
  ++pool_;
  chunk_ = 0;
}

}  // namespace pmtree::detail
