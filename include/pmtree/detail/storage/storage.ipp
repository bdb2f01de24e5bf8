#include "pmtree/detail/storage/storage.hpp"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "pmtree/detail/storage/boot.hpp"
#include "pmtree/detail/storage/clean_regions.hpp"
#include "pmtree/detail/storage/file_sync.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/storage/redo_log.hpp"
#include "pmtree/detail/storage/scout.hpp"
#include "pmtree/detail/storage/seals.hpp"
#include "pmtree/detail/storage/verifier.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

static_assert(Storage::kClientRoot == kRootOffset + offsetof(Root, client));
static_assert(Storage::kClientRootBytes == sizeof(Root::client));

bool is_cache_mode(Durability mode) { return mode == Durability::adr || mode == Durability::eadr; }

bool may_emulate(const Options& options) {
  const char* const forced = std::getenv("PMEM_IS_PMEM_FORCE");
  return options.emulate_pmem || (forced != nullptr && std::strcmp(forced, "1") == 0);
}

Environment with_defaults(Environment environment) {
  if (environment.topology == nullptr) environment.topology = &Topology::system();
  return environment;
}

Durability choose_mode(const Options& options, const PoolSet& pools) {
  if (options.durability == Durability::automatic) {
    if (pools[0].is_dax()) return platform_has_eadr() ? Durability::eadr : Durability::adr;
    return pools[0].on_tmpfs() ? Durability::process : Durability::sync;
  }
  if (is_cache_mode(options.durability) && !pools[0].is_dax() && !may_emulate(options) && !options.read_only) {
    fail(Errc::unsupported, pools.path(), std::string(to_string(options.durability)) + " needs a DAX file system",
         "choose another durability, or set emulate_pmem");
  }
  return options.durability;
}

/// Opens the pools. A store that would only be refused its mode or its folders is not left behind half made.
std::unique_ptr<PoolSet> open_pools(const fs::path& dir, const Schema& schema, const Options& options,
                                    const Environment& environment, AddressMap& addresses, VerifiedBlocks& verified) {
  if (to_string(options.durability) == "unknown") {
    fail(Errc::invalid_argument, dir, "there is no such durability", "use one of the enumerators");
  }
  auto pools = std::make_unique<PoolSet>(dir, schema, options, environment, addresses, verified);
  try {
    choose_mode(options, *pools);
    if (!options.read_only && (*pools)[0].file().is_dax()) pools->directory().require_dax();
  } catch (const Error&) {
    // An earlier try may have left a log, which without a first pool would look like a user's file.
    if (!pools->directory().has_marker() && !pools->is_second_try()) pools->directory().first_pool().remove();
    throw;
  }
  return pools;
}

void require_sound_tables(const PoolSet& pools, bool sealed) {
  for (std::size_t number = 0; sealed && number < pools.size(); ++number) require_table_seal(pools[number]);
  require_table_sums(pools);
}

/// As `Heap::report`, from tables that another process may be changing.
void report_tables(const PoolSet& pools, unsigned numa_nodes, Stats& stats) {
  stats.pools = pools.size();
  stats.file_bytes = pools.file_bytes();
  stats.numa_used_bytes.resize(numa_nodes);
  for (std::size_t number = 0; number < pools.size(); ++number) {
    for (const ChunkEntry& entry : pools[number].table()) {
      const ChunkKind kind = ChunkKind::from_bits(entry.kind.load());
      const std::uint64_t blocks = kind.sound() ? entry.allocated_blocks() : 0;
      stats.numa_used_bytes[pools[number].numa_node()] += blocks * kind.block_bytes;
      stats.used_bytes += blocks * kind.block_bytes;
      stats.nodes += kind.layer == Layer::data ? blocks : 0;
    }
  }
}

}  // namespace

Storage::Storage(const fs::path& dir, const Schema& schema, const Options& options, Environment environment,
                 void (*recover_files)(Storage&), VerifyNode verify_any)
    : environment_(with_defaults(std::move(environment))),
      holds_(std::make_shared<Holds>(addresses_)),
      pools_(open_pools(dir, schema, options, environment_, addresses_, verified_)),
      files_(std::make_unique<FileSync>(*pools_, health_, environment_.background)),
      persistence_(choose_mode(options, *pools_), *files_, environment_.probe),
      id_((*pools_)[0].header().store_id),
      built_in_schema_(schema_of((*pools_)[0].header())),
      is_new_(!pools_->directory().has_marker()),
      sealed_((pools_->root().super.state.load() & Superblock::kClosed) != 0),
      needs_boot_(persistence_.mode() == Durability::process ||
                  (is_cache_mode(persistence_.mode()) && !(*pools_)[0].is_dax())),
      has_all_checksums_(keeps_checksums() &&
                         (is_new_ || (pools_->root().super.state.load() & Superblock::kChecksummed) != 0)),
      read_only_(options.read_only),
      clean_regions_(std::make_unique<CleanRegions>(*pools_, persistence_, *files_, environment_.dirty_step_bytes)),
      heap_(std::make_unique<Heap>(*pools_, epochs_, *holds_, persistence_, *files_, environment_, sealed_)),
      redo_log_(std::make_unique<RedoLog>(*this)),
      sweep_(std::make_unique<Sweep>(*this, verify_any)),
      scout_(std::make_unique<Scout>(*this, *sweep_)) {
  if (read_only_) return;
  Superblock& super = pools_->root().super;
  const std::uint64_t last_state = super.state.load();
  if (static_cast<Generation>(last_state) == UINT32_MAX) {
    fail(Errc::unsupported, path(), "the store has been opened 2^32 times", "copy it with `pmtree salvage`");
  }
  generation_ = static_cast<Generation>(last_state) + 1;
  const std::uint64_t state = generation_ | Superblock::kUpgraded | (is_new_ ? 0 : Superblock::kCreated) |
                              (needs_boot_ ? Superblock::kNeedsBoot : 0) |
                              (has_all_checksums_ ? Superblock::kChecksummed : 0) |
                              (is_cache_mode(persistence_.mode()) ? Superblock::kCacheMode : 0);
  if (sealed_) {
    take_in_seals();
    if (super.damaged.load() != 0) persistence_.store(super.damaged, 0);  // The seals still tell.
    // The files may be a fresh copy that has yet to reach the device.
    if (!needs_boot_ && persistence_.syncs_files()) files_->sync_all();
  } else {
    recover(last_state, state);
    if (recover_files != nullptr) recover_files(*this);
  }
  const std::uint64_t shutdowns = shutdowns_of(pools_->directory().devices());
  // A store that has just been copied to this persistent memory may not be durable as files.
  if (!is_new_ && shutdowns != 0 && !are_same_devices(shutdowns, super.shutdowns.load())) files_->sync_all();
  // Creation was killed at its very end, perhaps before it had synced the marker.
  if (!is_new_ && (last_state & Superblock::kCreated) == 0) pools_->write_marker();
  if (is_new_) built_in_entries_ = 0;
  // The header alone does not tell: a killed run may have left it in the cache only.
  if (!is_new_ && ((last_state & Superblock::kUpgraded) == 0 || (*pools_)[0].header().format != kFormatVersion)) {
    upgrade();
  }
  // These two share the state's line, and so are durable no later.
  if (needs_boot_) {
    persistence_.store(super.boot, boot_hash(environment_));
  } else if (shutdowns != 0) {
    // Without the id, a number that is no boot's.
    persistence_.store(super.boot, try_boot_hash(environment_).value_or(mix(id_ + generation_)));
  }
  persistence_.store(super.shutdowns, shutdowns);
  const auto enter = [&](std::uint64_t next) { write_state(Site::open_state, next); };
  enter(state | (last_state & Superblock::kChecksummed));
  pools_->keep_up(*clean_regions_);
  sealed_ ? clean_regions_->set_all() : redo_log_->recover();
  if ((last_state & ~state & Superblock::kChecksummed) != 0) {
    require_sound_tables(*pools_, sealed_);  // This mode does not keep up the sums, so it is their last chance to tell.
    enter(state);
  }
}

Storage::~Storage() {
  scout_->stop();
  heap_->stop_growing();
  files_->stop_syncing_ahead();
  holds_->close();
  for (std::size_t number = 0; number < pools_->size(); ++number) (*pools_)[number].bequeath_to(*holds_);
}

void Storage::take_in_seals() {
  if (!root_matches_seal(pools_->root())) fail_corrupt((*pools_)[0].path(), "the root is damaged");
  const std::uint64_t entries = pools_->root().super.entries.load();
  if (entries != Superblock::kUncounted) built_in_entries_ = entries;
}

void Storage::require_recoverable() const {
  const Superblock& super = pools_->root().super;
  require_no_loss(loss_of(super, shutdowns_of(pools_->directory().devices()), environment_), super, path());
  for (std::size_t number = 0; (*pools_)[0].is_dax() && number < pools_->size(); ++number) {
    require_no_loss(loss_of(super, (*pools_)[number].file(), *environment_.topology), super, path());
  }
  if (super.damaged.load() != 0 && (super.state.load() & Superblock::kChecksummed) == 0) {
    fail_corrupt(path(), "damage was found in the store, which was then not closed");
  }
}

void Storage::reopen(bool beside_writer) {
  pools_->reopen();
  const std::uint64_t state = pools_->root().super.state.load();
  generation_ = static_cast<Generation>(state);
  sealed_ = (state & Superblock::kClosed) != 0;
  has_all_checksums_ = (state & Superblock::kChecksummed) != 0;
  built_in_entries_.reset();
  if (sealed_) return take_in_seals();
  if (beside_writer) return;
  if ((state & Superblock::kUpgraded) == 0) pools_->directory().folder().require_no_earlier_release();
  require_recoverable();
  for (std::size_t number = 0; was_syncing_files() && number < pools_->size(); ++number)
    (*pools_)[number].sync_for_reading();
  redo_log_->recover_in_memory();
}

bool Storage::was_syncing_files() const noexcept {
  return (pools_->root().super.state.load() &
          (Superblock::kClosed | Superblock::kCacheMode | Superblock::kNeedsBoot)) == 0;
}

void Storage::fail_read_only() const {
  fail(Errc::read_only, path(), "the store was opened read_only", "write through the store's writer");
}

void Storage::recover(std::uint64_t last_state, std::uint64_t state) {
  require_recoverable();
  // A killed process leaves stores in caches that a later power loss would take back. Between cache modes each is
  // flushed when it is first met. Otherwise everything is synced now.
  constexpr std::uint64_t kPromise = Superblock::kCacheMode | Superblock::kNeedsBoot;
  const bool same_promise = (last_state & kPromise) == (state & kPromise);
  if (is_new_) {
    if (persistence_.syncs_files()) files_->put_off();
  } else if (persistence_.syncs_files() || !same_promise) {
    files_->sync_all();
  }
  clean_regions_->recover();
}

void Storage::upgrade() {
  const std::span<const std::byte> changed = (*pools_)[0].upgrade_header();
  persistence_.persist(Site::upgraded_header, changed.data(), changed.size());
}

void Storage::write_state(Site site, std::uint64_t state) {
  Superblock& super = pools_->root().super;
  const bool has_unsynced_writes = (super.state.load() & Superblock::kNeedsBoot) != 0;
  persistence_.store(super.state, with_check_bits(state));
  persistence_.persist(site, &super, sizeof super);
  if (!needs_boot_) return;
  // This flag is all that tells a store that lost power from a sound one, so it must really be on the device. The sync
  // also reports, once, any earlier failure to write another page of the file.
  if (has_unsynced_writes) return files_->sync_superblock();
  Pool& first = (*pools_)[0];
  try {
    first.sync(first.bytes().subspan(kArenaOffset, kRootStartBytes));
  } catch (...) {
    first.distrust_cache();
    throw;
  }
}

void Storage::finish_creation() {
  name_first_pool();
  write_marker();
  persistence_.fence(Site::created_state);
  if (needs_boot_) files_->sync_superblock();
}

void Storage::name_first_pool() {
  // A mode that keeps no order needs it too, or the marker could outlast the count of a pool that creation has added.
  if (persistence_.syncs_files() || needs_boot_ || pools_->is_unnamed()) files_->sync_all();
  pools_->name_first();
}

void Storage::write_marker() {
  pools_->write_marker();
  Word& state = pools_->root().super.state;
  persistence_.store(state, with_check_bits(without_check_bits(state.load()) | Superblock::kCreated));
  persistence_.flush(Site::created_state, &state, sizeof state);
  is_new_ = false;
}

void Storage::close() {
  scout_->stop();
  heap_->stop_growing();
  files_->stop_syncing_ahead();
  // A failed store is left as after a crash. The caller must learn of that if the next open may refuse it.
  if (needs_boot_ || pools_->root().super.damaged.load() != 0) health_.require_writable();
  if (health_.failed()) return;
  try {
    redo_log_->remove_groups();
  } catch (const std::exception&) {
    health_.require_writable();  // Otherwise the lanes may as well stay.
  }
  heap_->trim(false);
  pools_->root().super.entries.store(built_in_entries_.value_or(Superblock::kUncounted));
  const auto is_sound = [&](const Pool& pool, std::size_t chunk) {
    // Only reading all of a chunk's values could vouch for their headers, unless this run has written them.
    const bool holds_values = ChunkKind::from_bits(pool.table()[chunk].kind.load()).layer == Layer::overflow;
    return holds_values ? pools_->found_at_open() == 0 : sweep_->verify_nodes(pool, chunk);
  };
  if (write_seals(*pools_, persistence_, sealed_ && !heap_->loaded(), has_all_checksums_, is_sound))
    persistence_.fence(Site::close_seals);
  sync();
  write_state(Site::close_state, generation_ | Superblock::kUpgraded | Superblock::kCreated | Superblock::kClosed |
                                     (has_all_checksums_ ? Superblock::kChecksummed : 0));
  pools_->remove_released();
}

const fs::path& Storage::path() const noexcept { return pools_->path(); }

bool Storage::writes_in_bulk() const noexcept {
  return persistence_.syncs_files() || (persistence_.mode() == Durability::process && (*pools_)[0].is_sparse());
}

void Storage::touch(Ref block) const { pools_->touch(block); }

void Storage::prepare_to_change(std::vector<Ref> chunks) {
  clean_regions_->clear(chunks);
  scout_->request(std::move(chunks));
}

void Storage::sweep(Participant& self) const noexcept {
  self.checked_lookups = 0;
  sweep_->step();
}

std::size_t Storage::room_at(Ref ref) const noexcept {
  if (pool_of(ref) >= pools_->size() || ref % kLineBytes != 0) return 0;
  const Pool& pool = (*pools_)[pool_of(ref)];
  return pool.chunk_at(offset_of(ref)) < pool.geometry().chunk_count ? kChunkBytes - ref % kChunkBytes : 0;
}

void Storage::verify_tables() const { read_only_ ? require_sound_tables(*pools_, sealed_) : heap_->load(); }

void Storage::require_undamaged() const {
  verify_tables();  // They hold the seals.
  if (const std::vector<Ref> damaged = pools_->damaged_chunks(); !damaged.empty())
    fail_at(damaged.front(), kChunkHasChanged);
}

std::size_t Storage::block_bytes(Ref ref, Layer layer) const noexcept {
  const std::optional<BlockPlace> place = pools_->place_of(ref);
  if (!place || place->kind.layer != layer || !place->entry().is_allocated(place->block)) return 0;
  // A reused chunk keeps its old kind until its first block is allocated. The bit may be that block's, of the new kind.
  return ChunkKind::from_bits(place->entry().kind.load()).bits() == place->kind.bits() ? place->kind.block_bytes : 0;
}

void Storage::fail_at(Ref ref, std::string_view cause) const { fail_corrupt(pools_->describe(ref), cause); }

void Storage::reclaim() noexcept {
  PMTREE_ASSERT(!participants_.self().is_pinned(), "a reader does not wait for itself");
  heap_->reclaim_all();
}

void Storage::sync() {
  health_.require_writable();
  if (needs_boot_) files_->sync_all();
}

Stats Storage::stats() const {
  Stats stats;
  read_only_ ? report_tables(*pools_, environment_.topology->node_count(), stats) : heap_->report(stats);
  stats.splits = participants_.sum(&Participant::splits);
  stats.merges = participants_.sum(&Participant::merges);
  stats.sibling_hops = participants_.sum(&Participant::hops);
  return stats;
}

}  // namespace pmtree::detail
