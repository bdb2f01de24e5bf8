#include "pmtree/detail/storage/pool_set.hpp"

#include <random>
#include <utility>

#include "pmtree/detail/concurrency/background.hpp"
#include "pmtree/detail/concurrency/shared_loop.hpp"
#include "pmtree/detail/storage/clean_regions.hpp"
#include "pmtree/detail/storage/file_sync.hpp"
#include "pmtree/detail/storage/index_root.hpp"
#include "pmtree/detail/storage/seals.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

std::uint64_t whole_huge_pages(std::uint64_t bytes) { return bytes / kHugePageBytes * kHugePageBytes; }

std::uint64_t random_id() {
  std::random_device source;
  return std::uint64_t{source()} << 32 | source();
}

/// Whether the last run synced files and did not close. One of its syncs may have failed, whether or not it lived to
/// learn of that, and then the cache shows what the device does not hold.
bool cache_may_lie(const File& first_pool) {
  Superblock super = {};
  first_pool.read(kRootOffset, std::as_writable_bytes(std::span(&super, 1)));
  return (super.state.load() & (Superblock::kClosed | Superblock::kNeedsBoot | Superblock::kCacheMode)) == 0;
}

void reload_from_device(const Place& place) {
  File file(place, File::Mode::read);
  file.sync();
  file.drop_cached_pages();
}

}  // namespace

PoolSet::PoolSet(const fs::path& dir, const Schema& schema, const Options& options, const Environment& environment,
                 AddressMap& addresses, VerifiedBlocks& verified)
    : schema_(schema),
      options_(options),
      environment_(environment),
      addresses_(addresses),
      verified_(verified),
      directory_(dir, options, environment.probe) {
  if (directory_.first_pool().exists()) {
    open_first();
  } else if (directory_.has_marker()) {
    fail_corrupt(directory_.first_pool().path(), "the file is missing");
  }
  if (size() != 0) {
    require_built_in_schema();
    if (options.read_only) return;
    open_missing();
    remove_leftovers(size());
    found_at_open_ = size();
    return;
  }
  if (!options.create_if_missing || options.read_only) fail_no_store(path());
  store_id_ = random_id();
  is_second_try_ = directory_.first_pool().exists();
  if (is_second_try_) remove_later_pools();
  verified_.add_all();
  add_pool_in(directory_.folder(), environment.topology->current_node(), allowed_size(environment.first_pool_bytes),
              {});
}

void PoolSet::open_first() {
  const Place first = directory_.first_pool();
  const File file(first, File::Mode::read);
  store_id_ = read_pool_header(file).store_id;
  reloading_ = !options_.read_only && cache_may_lie(file);
  if (reloading_) reload_from_device(first);
  adopt(first);
  require_sound_superblock();
  if (directory_.has_marker()) return;
  // A writer in another process may have made the marker just now.
  if ((root().super.state.load() & Superblock::kCreated) != 0 && !directory_.folder().holds(kMarkerName))
    fail_corrupt(path() / kMarkerName, "the file is missing");
  // Creation was cut short, and no write was ever taken: start again.
  count_ = 0;
  pools_[0].reset();
}

void PoolSet::require_sound_superblock() const {
  if (!root().super.sound()) fail_corrupt(pools_[0]->path(), "the superblock is damaged");
}

void PoolSet::require_built_in_schema() {
  const Schema wanted = std::exchange(schema_, schema_of(pools_[0]->header()));
  if (!wanted.is_none() && !schema_.is_none() && !at<IndexRoot>(kBuiltInRoot).dropped() && wanted != schema_) {
    fail(Errc::type_mismatch, path(), "the store is " + schema_.describe() + ", not " + wanted.describe(),
         "open it with the types that created it");
  }
}

void PoolSet::open_missing() {
  require_sound_superblock();
  while (lacks_pools()) {
    const std::vector<Place> places = directory_.places_of(store_id_, size());
    const auto found = std::ranges::find_if(places, &Place::exists);
    if (found == places.end()) {
      fail_corrupt(places.front().path(),
                   "the file is missing (a store written with numa_dirs needs them at every open)");
    }
    if (reloading_) reload_from_device(*found);
    adopt(*found);
  }
}

void PoolSet::reopen() {
  background_reads_.cancel();
  while (size() > 1) pools_[--count_].reset();
  verified_.clear();
  verified_.add_pool(0, pools_[0]->bytes().size());
  pools_[0]->refresh();
  pools_[0]->touch_regions(~sealed_regions(0));
  open_missing();
}

std::uint64_t PoolSet::sealed_regions(std::size_t pool) const noexcept {
  if ((root().super.state.load() & Superblock::kClosed) != 0) return UINT64_MAX;
  return pool < kPoolsWithRegions ? root().clean_regions[pool].load() : 0;
}

void PoolSet::find_homes(const Place& first) {
  const Topology& topology = *environment_.topology;
  if (topology.maps_pmem(File(first, File::Mode::read))) directory_.find_devices(topology);
  homes_.resize(topology.node_count());
  for (unsigned node = 0; node < homes_.size(); ++node) {
    homes_[node] = directory_.node_of(*directory_.folders_for(node, topology).front()).value_or(node);
  }
}

void PoolSet::adopt(const Place& place) {
  const std::size_t number = size();
  if (number == 0) find_homes(place);
  auto pool = std::make_unique<Pool>(place, options_.read_only ? File::Mode::read : File::Mode::update, environment_,
                                     directory_.node_of(*place.folder));
  if (pool->header().store_id != store_id_ || pool->header().number != number) {
    fail_corrupt(place.path(), "the file belongs to another store, or has been renamed");
  }
  if (number != 0 && pools_[0]->is_dax() && !pool->is_dax()) {
    fail(Errc::unsupported, place.path(), "the store is on persistent memory and this pool is not",
         "put all of numa_dirs on DAX file systems");
  }
  if (options_.read_only && number != 0) pool->touch_regions(~sealed_regions(number));
  verified_.add_pool(number, pool->bytes().size());
  addresses_.add(number, pool->bytes().data());
  pools_[number] = std::move(pool);
  count_.store(number + 1, std::memory_order_release);
}

/// A pool that was being added or had been released at a crash holds nothing. One that does hold something means that
/// the first pool is older than the rest, and must not be mistaken for it.
void PoolSet::remove_leftovers(std::size_t number) {
  std::vector<Place> half_built = find_blanks();
  std::size_t end = number;
  for (bool found = true; found && end < kMaxPools; end += found ? 1 : 0) {
    found = false;
    for (const Place& place : directory_.places_of(store_id_, end)) {
      half_built.push_back(place.temporary());
      if (!place.exists()) continue;
      if (pool_has_been_used(place)) {
        fail_corrupt(place.path(), "the file is in use, yet " + pool_file_name(0) + " is from before it");
      }
      found = true;
    }
  }
  remove_half_built(half_built);
  remove_last_first(number, end);
}

/// Those of a creation that was cut short. They may have been used, and would then make the new first pool look stale.
/// Any in `numa_dirs` stay: they have another id by now, and may be those of a store that this folder was copied from.
void PoolSet::remove_later_pools() {
  std::size_t end = 1;
  while (end < kMaxPools && std::ranges::any_of(directory_.places_of(store_id_, end), &Place::exists)) ++end;
  remove_last_first(1, end);
}

/// After a crash they may be of NUMA nodes that this machine lacks. A close removes them, though not durably.
std::vector<Place> PoolSet::find_blanks() const {
  std::vector<Place> found;
  if (blanks_.size() == 1 && (root().super.state.load() & Superblock::kClosed) != 0) return found;
  for (const Place& first : directory_.places_of(store_id_, blank_number(0))) {
    const std::string pattern = first.temporary().name;
    const std::string_view stem(pattern.data(), pattern.rfind('-') + 1);
    for (std::string& name : first.folder->names()) {
      if (name.size() == pattern.size() && name.starts_with(stem) && name.ends_with(".new"))
        found.push_back({first.folder, std::move(name)});
    }
  }
  return found;
}

/// In that order on the media too, so that a crash leaves no gap with a pool behind it.
void PoolSet::remove_last_first(std::size_t first, std::size_t end) {
  while (end-- > first) {
    for (const Place& place : directory_.places_of(store_id_, end)) {
      if (!place.exists()) continue;
      place.remove();
      if (end != first) place.folder->sync();
    }
  }
}

void PoolSet::remove_released() noexcept {
  try {
    remove_last_first(recorded_count(), size());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next open removes the rest.
  }
}

/// A file's space is freed when its last descriptor closes. For a large one that takes far longer than the whole open.
void PoolSet::remove_half_built(std::span<const Place> places) {
  std::vector<File> files;
  try {
    for (const Place& place : places) {
      if (environment_.background && place.exists()) files.emplace_back(place, File::Mode::read);
      place.remove();
    }
    if (!files.empty()) freeing_ = start_background([last = std::move(files)]() mutable { last.clear(); });
  } catch (const std::runtime_error&) {
    for (const Place& place : places) place.remove();
  }
}

std::uint64_t PoolSet::file_bytes() const noexcept {
  std::uint64_t total = 0;
  for (std::size_t number = 0; number < size(); ++number) total += pools_[number]->header().file_bytes;
  return total;
}

std::optional<Ref> PoolSet::ref_to(const void* address) const noexcept {
  for (std::size_t number = size(); number-- > 0;) {
    const std::span<std::byte> bytes = pools_[number]->bytes();
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(bytes.data());
    if (offset < bytes.size()) return make_ref(number, offset);
  }
  return std::nullopt;
}

bool PoolSet::contains(Ref ref, std::uint64_t bytes) const noexcept {
  return pool_of(ref) < size() && offset_of(ref) >= kRootOffset + kPageBytes &&
         offset_of(ref) + bytes <= pools_[pool_of(ref)]->header().file_bytes - kTailBytes;
}

void PoolSet::touch(Ref ref) const {
  Pool& pool = *pools_[pool_of(ref)];
  const std::size_t chunk = pool.chunk_at(offset_of(ref));
  if (chunk >= pool.geometry().chunk_count) return;
  if (!pool.is_backed(chunk)) pool.back(chunk, 1);
  if (pool.touched(chunk)) return;
  if (!pool.is_known_intact(chunk) && find_damage(pool, chunk)) {
    fail_corrupt(describe(pool.chunk_ref(chunk)), kChunkHasChanged);
  }
  if (clean_regions_ != nullptr) clean_regions_->clear({&ref, 1});
  pool.touch(chunk);
}

bool PoolSet::is_sealed(const void* address) const noexcept {
  const std::optional<Ref> ref = ref_to(address);
  if (!ref) return false;
  const Pool& pool = *pools_[pool_of(*ref)];
  const std::size_t chunk = pool.chunk_at(offset_of(*ref));
  return chunk < pool.geometry().chunk_count && !pool.touched(chunk);
}

bool PoolSet::is_unbacked(const void* address) const noexcept {
  const std::optional<Ref> ref = ref_to(address);
  if (!ref) return false;
  const Pool& pool = *pools_[pool_of(*ref)];
  const std::size_t chunk = pool.chunk_at(offset_of(*ref));
  return chunk < pool.geometry().chunk_count && !pool.is_backed(chunk);
}

bool PoolSet::matches_seal(const Pool& pool, std::size_t chunk) {
  pool.read_ahead(pool.geometry().chunks(chunk, 1));
  const Seal seal = read_seal(pool.table()[chunk], pool.chunk(chunk));
  if (seal == Seal::unvouched) pool.note_unvouched(chunk);
  thread_fence<std::memory_order_acquire>();
  return seal != Seal::broken;
}

Checksum PoolSet::ask_seal(Pool& pool, std::size_t chunk) const {
  if (pool.touched_before_crash(chunk)) return Checksum::absent;
  if (pool.awaits_hashing(chunk)) pool.note_hashed(chunk, matches_seal(pool, chunk));
  if (pool.standing(chunk) != Pool::Standing::damaged)
    return pool.is_unvouched(chunk) ? Checksum::absent : Checksum::right;
  if (!options_.read_only) root().super.damaged.store(1);
  // A writer in another process clears the region's bit before it changes the chunk.
  const bool is_void = (sealed_regions(pool.header().number) & bit(pool.geometry().region_of(chunk))) == 0;
  return options_.read_only && is_void ? Checksum::absent : Checksum::wrong;
}

bool PoolSet::find_damage(const Pool& pool, std::size_t chunk) const {
  const ChunkEntry& entry = pool.table()[chunk];
  // Another thread may touch and change it meanwhile, having found it sound.
  if (pool.touched(chunk) || entry.allocated_blocks() == 0) return false;
  if (matches_seal(pool, chunk) || pool.touched(chunk)) return false;
  if (!options_.read_only) root().super.damaged.store(1);
  return true;
}

std::vector<Ref> PoolSet::damaged_chunks() const {
  constexpr std::size_t kStretchChunks = 64;
  struct Stretch {
    const Pool* pool;
    std::size_t first;
    std::size_t count;
    std::vector<Ref> damaged = {};

    [[nodiscard]] ByteRange bytes() const noexcept { return pool->geometry().chunks(first, count); }
  };
  std::vector<Stretch> stretches;
  for (const std::unique_ptr<Pool>& pool : std::span(pools_).first(size())) {
    const std::size_t chunks = pool->geometry().chunk_count;
    for (std::size_t first = 0; first < chunks; first += kStretchChunks) {
      const std::span entries = pool->table().subspan(first, std::min(kStretchChunks, chunks - first));
      if (std::ranges::any_of(entries, &ChunkEntry::allocated_blocks))
        stretches.push_back({pool.get(), first, entries.size()});
    }
  }

  // The disk reads a stretch for each thread while that hashes another.
  const unsigned threads = pass_threads();
  const auto read_ahead = [&](std::size_t at) {
    if (at < stretches.size()) stretches[at].pool->read_used_ahead(stretches[at].bytes());
  };
  for (std::size_t at = 0; at < threads; ++at) read_ahead(at);
  run_in_parallel(threads, stretches.size(), [&](std::size_t at) {
    read_ahead(at + threads);
    Stretch& own = stretches[at];
    own.pool->map_used_ahead(own.bytes());
    for (std::size_t chunk = own.first; chunk < own.first + own.count; ++chunk) {
      if (find_damage(*own.pool, chunk)) own.damaged.push_back(own.pool->chunk_ref(chunk));
    }
  });

  std::vector<Ref> damaged;
  for (const Stretch& stretch : stretches)
    damaged.insert(damaged.end(), stretch.damaged.begin(), stretch.damaged.end());
  return damaged;
}

unsigned PoolSet::pass_threads() const noexcept {
  static const unsigned kByCores = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
  return environment_.pass_threads != 0 ? environment_.pass_threads : environment_.background ? kByCores : 1;
}

std::string PoolSet::describe(Ref ref) const {
  if (pool_of(ref) >= size()) return path().string();
  return pools_[pool_of(ref)]->path().string() + ": at offset " + std::to_string(offset_of(ref));
}

bool PoolSet::could_hold_twice(std::uint64_t used) const noexcept {
  return (options_.max_bytes == 0 || options_.max_bytes >= 2 * used) && pools_[0]->file().available_bytes() >= used;
}

bool PoolSet::can_spare_pool(std::uint64_t bytes, std::uint64_t holes) const noexcept {
  return (options_.max_bytes == 0 || options_.max_bytes / 2 >= file_bytes() + bytes) &&
         pools_[0]->file().available_bytes() >= holes + bytes;
}

std::uint64_t PoolSet::set_aside(std::uint64_t wanted, std::uint64_t step) noexcept {
  const std::uint64_t cap = options_.max_bytes;
  if (cap != 0) wanted = std::min({wanted, cap / 8, cap - std::min(cap, file_bytes())});
  return set_aside_ = wanted / step * step;
}

std::uint64_t PoolSet::allowed_size(std::uint64_t wanted) const {
  if (size() == kMaxPools) {
    fail(Errc::no_space, path(), "the store has as many pools as it can", "erase entries, or compact it");
  }
  const std::uint64_t largest = std::min(kMaxPoolBytes, environment_.largest_pool_bytes);
  wanted = whole_huge_pages(std::max(kMinPoolBytes, std::min(wanted, largest)));
  if (options_.max_bytes == 0) return wanted;
  const std::uint64_t room =
      whole_huge_pages(options_.max_bytes - std::min(options_.max_bytes, file_bytes() + set_aside_));
  if (room < kMinPoolBytes) {
    fail(Errc::no_space, path(), "the store has reached max_bytes (" + std::to_string(options_.max_bytes) + ")",
         "erase entries, or open it with a higher cap");
  }
  // A remainder too small for a pool of its own would be lost.
  return room < wanted + kMinPoolBytes ? std::min(room, largest) : wanted;
}

void PoolSet::add_pool(unsigned numa_node, std::uint64_t wanted, const std::stop_token& stop) {
  const std::uint64_t bytes = allowed_size(wanted);
  if (is_unnamed()) {  // Any trace of a later pool without the first would look like damage.
    pools_[0]->sync();
    name_first();
  }
  blanks_[numa_node].clearing.assist();
  try {
    const std::lock_guard guard(blanks_[numa_node].building);
    if (std::unique_ptr<BlankPool> blank = std::move(blanks_[numa_node].pool); blank && blank->bytes() >= bytes) {
      directory_.prepare_place(directory_.place_in(blank->folder(), store_id_, size()));
      return add(std::move(blank));
    }
  } catch (const Error& error) {
    if (error.code() != Errc::no_space) throw;  // A smaller pool may fit, or another folder have room.
  }
  std::vector<const Folder*> folders = directory_.folders_for(numa_node, *environment_.topology);
  const auto is_remote = [&](const Folder* folder) {
    return directory_.node_of(*folder).value_or(numa_node) != numa_node;
  };
  if (stop.stop_possible()) folders.erase(std::remove_if(folders.begin() + 1, folders.end(), is_remote), folders.end());
  for (const Folder* const folder : folders) {
    try {
      // The node's own pools no longer grow, so they are no measure for this one.
      return add_pool_in(*folder, numa_node,
                         is_remote(folder) ? allowed_size(std::max(wanted, file_bytes() / 2)) : bytes, stop);
    } catch (const Error& error) {
      if (error.code() != Errc::no_space || folder == folders.back()) throw;
    }
  }
}

void PoolSet::build_blank(unsigned numa_node, std::uint64_t wanted, const std::stop_token& stop) {
  const Folder& folder = *directory_.folders_for(numa_node, *environment_.topology).front();
  const std::uint64_t bytes = allowed_size(wanted);
  // Neither limit could be kept by builders that know nothing of each other.
  if (options_.max_bytes != 0 || folder.available_bytes() / 2 < bytes * blanks_.size()) return;
  const std::lock_guard guard(blanks_[numa_node].building);
  const Place place = directory_.place_in(folder, store_id_, blank_number(numa_node));
  blanks_[numa_node].pool =
      std::make_unique<BlankPool>(plan_for(place, numa_node, bytes), environment_, blanks_[numa_node].clearing, stop);
}

void PoolSet::discard_blank(unsigned numa_node) noexcept {
  const std::lock_guard guard(blanks_[numa_node].building);
  blanks_[numa_node].pool.reset();
}

PoolPlan PoolSet::plan_for(const Place& place, unsigned numa_node, std::uint64_t bytes) const {
  const bool is_first = size() == 0;
  const bool emulates_pmem = options_.durability == Durability::adr || options_.durability == Durability::eadr;
  return {place.temporary(), is_first ? std::nullopt : std::optional(file_access()), is_first, numa_node, bytes,
          emulates_pmem};
}

void PoolSet::name_first() {
  if (!is_unnamed()) return;
  pools_[0]->publish(unnamed_->place(), directory_.first_pool());
  unnamed_.reset();
}

void PoolSet::add(std::unique_ptr<BlankPool> blank) {
  blank->write_header(store_id_, size(), schema_);
  if (size() == 0 && blank->is_plain()) {
    adopt(blank->place());
    unnamed_ = std::move(blank);
    return;
  }
  const Place place = directory_.place_in(blank->folder(), store_id_, size());
  try {
    blank->publish(place);
    adopt(place);
  } catch (...) {
    place.remove();
    throw;
  }
}

void PoolSet::add_pool_in(const Folder& folder, unsigned numa_node, std::uint64_t bytes, const std::stop_token& stop) {
  freeing_ = {};
  const std::size_t number = size();
  const Place place = directory_.place_in(folder, store_id_, number);
  PoolPlan plan = plan_for(place, numa_node, bytes);
  directory_.prepare_place(place);
  // Taking at most half of what is free leaves room for the device's other users until the very end.
  // A sparse pool takes next to nothing yet.
  if (number == 0 || plan.emulates_pmem || !pools_[number - 1]->is_sparse()) {
    const std::uint64_t half_free = place.folder->available_bytes() / 2;
    plan.file_bytes = std::min(plan.file_bytes, std::max(kMinPoolBytes, whole_huge_pages(half_free)));
  }
  for (;; plan.file_bytes = std::max(kMinPoolBytes, whole_huge_pages(plan.file_bytes / 2))) {
    try {
      return add(std::make_unique<BlankPool>(plan, environment_, clearing_, stop));
    } catch (const Error& error) {
      if (error.code() != Errc::no_space || plan.file_bytes == kMinPoolBytes) throw;
    }
  }
}

void PoolSet::commit_pools(const Persistence& persistence, FileSync& files, std::size_t count) {
  Word& word = root().super.pool_count;
  persistence.store(word, with_check_bits(count));
  beacon().note_reuse();
  files.persist_in_superblock(persistence, Site::pool_count, std::span(&word, 1));
}

}  // namespace pmtree::detail
