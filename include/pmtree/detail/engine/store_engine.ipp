#include "pmtree/detail/engine/store_engine.hpp"

#include <algorithm>
#include <ranges>
#include <shared_mutex>

#include "pmtree/detail/buffer/log_file.hpp"
#include "pmtree/detail/engine/index_engine.hpp"
#include "pmtree/detail/engine/read_only_store.hpp"
#include "pmtree/detail/engine/rtree_engine.hpp"
#include "pmtree/detail/engine/snapshot_state.hpp"
#include "pmtree/detail/storage/audit.hpp"
#include "pmtree/detail/storage/file_sync.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/storage/staged_copy.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

Options checked(const fs::path& dir, const Options& options) {
  check_buffer_options(dir, options);
  return options;
}

bool wants_buffer(const Storage& storage, const Options& options) noexcept {
  return options.write_buffer.value_or(storage.persistence().syncs_files());
}

std::string index_named(std::string_view name) { return "the index \"" + std::string(name) + '"'; }

[[noreturn]] void fail_no_index(const fs::path& store, std::string_view name) {
  fail(Errc::not_found, store, index_named(name) + " does not exist", "check the name, or create the index first");
}

}  // namespace

StoreEngine::StoreEngine(const fs::path& dir, const Schema& built_in, const Options& options,
                         const Environment& environment)
    : storage_(dir, built_in, checked(dir, options), environment, &LogFile::recover, &verify_any_node),
      forest_(storage_),
      catalogue_(forest_),
      may_create_(options.create_if_missing),
      history_(std::make_shared<History>(storage_, options.history_bytes)),
      maintenance_(storage_.path()),
      write_path_(storage_, *history_,
                  !options.read_only && (wants_buffer(storage_, options) || LogFile::is_recorded(storage_))
                      ? std::make_unique<WriteBuffer>(forest_, *history_, options)
                      : nullptr) {
  if (options.read_only) {
    read_only_ = std::make_unique<ReadOnlyStore>(*this);
    return;
  }
  const bool has_log = LogFile::is_recorded(storage_);
  if (storage_.is_new()) finish_creation();
  require_sound_log_root(storage_);
  // The log comes before anything that allocates, since it may point to values in blocks that look free.
  if (has_log) load_log();
  if (!LogFile::is_recorded(storage_)) LogFile::remove_leftover(storage_);
  const Beacon beacon = storage_.pools().beacon();
  beacon.light(storage_.pools().directory().folder(), storage_.generation(),
               write_path_.buffer() != nullptr ? write_path_.buffer()->completed() : Beacon::kNoLog);
  if (storage_.verified().has_all_nodes())
    Beacon::show_verified(storage_.pools().directory().folder(), storage_.generation());
  catalogue_.free_dropped();
  if (has_log && !wants_buffer(storage_, options)) drain_and_remove_buffer();
  if (write_path_.buffer() != nullptr) history_->clock().follow_log(write_path_.buffer()->visible());
  if (write_path_.buffer() == nullptr && storage_.environment().split_early) forest_.start_splitting_early();
  forest_.updater().start();
  if (has_log && write_path_.buffer() != nullptr) write_path_.buffer()->start_draining();
}

/// A log that is made now takes two syncs fewer than at the first write.
void StoreEngine::finish_creation() {
  catalogue_.create_fixed_roots();
  if (storage_.persistence().syncs_files()) {
    LogFile::prepare_root(storage_);
    if (WriteBuffer* const buffer = write_path_.buffer()) {
      storage_.name_first_pool();
      if (buffer->start_log()) return;
    }
  }
  storage_.finish_creation();
}

void StoreEngine::load_log() {
  write_path_.buffer()->recover([&](Ref root) -> IndexBuffer& {
    const IndexInfo info = read_index_info(storage_, root);
    if (root == kCatalogueRoot || !is_live_root(storage_, root)) {
      storage_.fail_at(root, "the write log has records for an index that does not exist");
    }
    return *open_table(info)->own_buffer();
  });
  for (const auto& [name, table] : tables_) table->take_in_log();
}

/// A store that is too full to drain its log keeps the buffer, whatever the options say.
void StoreEngine::drain_and_remove_buffer() {
  if (!write_path_.buffer()->close()) return;
  record_entries();
  tables_.clear();
  write_path_.remove_buffer();
  // From now on every change passes by the log, which a reader that has begun to rely on it must notice.
  const Beacon::DirectChange notice(storage_.pools().beacon());
  storage_.pools().beacon().set_visible(Beacon::kNoLog);
  storage_.pools().set_aside(0);
}

StoreEngine::~StoreEngine() {
  copier_.stop();
  for (const auto& [name, table] : tables_) table->mark_closed();
  // The drainer adds to the history. It could also wake the updater again, and the updater splits the tables' nodes.
  if (WriteBuffer* const buffer = write_path_.buffer()) buffer->stop();
  history_->close();
  forest_.updater().stop();
}

void StoreEngine::record_entries() noexcept {
  for (const auto& [name, table] : tables_) {
    const std::optional<std::uint64_t> count = table->base().entries().read();
    if (count && !storage_.health().failed()) catalogue_.record_entries(table->base().root_ref(), *count);
  }
}

Follower* StoreEngine::follower() const noexcept { return read_only_ != nullptr ? &read_only_->follower() : nullptr; }

void StoreEngine::close() {
  if (read_only_ != nullptr) return;
  copier_.stop();
  reporting_memory(storage_.path(), [&] {
    if (WriteBuffer* const buffer = write_path_.buffer()) buffer->close();
    forest_.close();
    record_entries();
    storage_.close();
  });
}

void StoreEngine::require_short(std::string_view name) const {
  if (name.size() <= kMaxNameBytes) return;
  fail(Errc::too_large, storage_.path(), "an index's name has " + std::to_string(name.size()) + " bytes",
       "keep names to 255 bytes");
}

std::shared_ptr<Table> StoreEngine::find_open(std::string_view name) {
  const std::lock_guard guard(tables_mutex_);
  const auto found = tables_.find(name);
  return found != tables_.end() && found->second->is_open() ? found->second : nullptr;
}

auto StoreEngine::open_tables() -> Tables {
  const std::lock_guard guard(tables_mutex_);
  return tables_;
}

std::vector<std::shared_ptr<Table>> StoreEngine::open_tables_if(FunctionRef<bool(const Table&)> is_wanted) {
  std::vector<std::shared_ptr<Table>> wanted;
  const std::lock_guard guard(tables_mutex_);
  for (const auto& [name, table] : tables_) {
    if (is_wanted(*table)) wanted.push_back(table);
  }
  return wanted;
}

std::shared_ptr<Table> StoreEngine::make_table(const IndexInfo& info) {
  const auto make_index = [&]<class Layout>(Layout) -> std::shared_ptr<Table> {
    return std::make_shared<IndexEngine<Layout>>(*this, info);
  };
  return info.schema.is_index() ? with_layout(info.schema, make_index) : std::make_shared<RTreeEngine>(*this, info);
}

auto StoreEngine::all_tables() -> Tables {
  if (read_only_ != nullptr) {
    Tables tables;
    for (const IndexInfo& listed : read_only_->list()) {
      // Only `find` tells a damaged root from one that has just been dropped.
      if (const auto info = read_only_->find(listed.name)) tables[info->name] = read_only_->table_for(*info);
    }
    return tables;
  }
  if (!all_open_) {
    const std::lock_guard guard(names_);
    open_all();
  }
  return open_tables();
}

const std::shared_ptr<Table>& StoreEngine::open_table(const IndexInfo& info) {
  const std::lock_guard guard(tables_mutex_);
  const auto [place, is_new] = tables_.try_emplace(info.name);
  if (!is_new) return place->second;
  try {
    const std::optional<std::uint64_t> entries = catalogue_.open_root(info);
    place->second = make_table(info);
    if (entries) place->second->base().entries().set(*entries);
    return place->second;
  } catch (...) {
    tables_.erase(place);
    all_open_ = false;
    throw;
  }
}

void StoreEngine::open_all() {
  if (all_open_) return;
  for (const IndexInfo& info : catalogue_.list()) open_table(info);
  all_open_ = true;
}

std::shared_ptr<Table> StoreEngine::table(std::string_view name, const Schema& schema) {
  require_short(name);
  const auto require_schema = [&](const Schema& recorded) {
    if (recorded == schema) return;
    fail(Errc::type_mismatch, storage_.path(),
         index_named(name) + " is " + recorded.describe() + ", not " + schema.describe(),
         "open it with the types that created it");
  };
  return reporting_memory(storage_.path(), [&] {
    if (read_only_ != nullptr) {
      const std::optional<IndexInfo> info = read_only_->find(name);
      if (!info) fail_no_index(storage_.path(), name);
      require_schema(info->schema);
      return read_only_->table_for(*info);
    }
    if (std::shared_ptr<Table> open = find_open(name)) {
      require_schema(open->base().schema());
      return open;
    }
    const std::lock_guard guard(names_);
    std::optional<IndexInfo> info = catalogue_.find(name);
    if (!info && !may_create_) fail_no_index(storage_.path(), name);
    const bool were_all_open = all_open_;
    if (!info) {
      all_open_ = false;  // Until the new one is, too.
      write_path_.run({}, WritePath::Size::root,
                      [&](Participant& self) { info = catalogue_.create(self, name, schema); });
    }
    require_schema(info->schema);
    std::shared_ptr<Table> opened = open_table(*info);
    all_open_ = were_all_open || catalogue_.is_unused();
    return opened;
  });
}

std::optional<Schema> StoreEngine::schema_of(std::string_view name) {
  require_short(name);
  return reporting_memory(storage_.path(), [&] {
    const std::lock_guard guard(names_);
    std::optional<IndexInfo> info = read_only_ != nullptr ? read_only_->find(name) : catalogue_.find(name);
    return info ? std::optional(std::move(info->schema)) : std::nullopt;
  });
}

Schema StoreEngine::existing_schema(std::string_view name) {
  std::optional<Schema> schema = schema_of(name);
  if (!schema) fail_no_index(storage_.path(), name);
  return std::move(*schema);
}

std::vector<std::string> StoreEngine::names() {
  return reporting_memory(storage_.path(), [&] {
    const std::lock_guard guard(names_);
    std::vector<std::string> all;
    for (IndexInfo& info : read_only_ != nullptr ? read_only_->list() : catalogue_.list())
      all.push_back(std::move(info.name));
    return all;
  });
}

bool StoreEngine::drop(std::string_view name) {
  storage_.require_write_access();
  require_short(name);
  return reporting_memory(storage_.path(), [&] {
    const std::lock_guard alone(maintenance_);
    {
      const std::lock_guard guard(names_);
      const std::optional<IndexInfo> info = catalogue_.find(name);
      if (!info) return false;
      const std::shared_ptr<Table> table = open_table(*info);
      const WritePath::Exclusive exclusive(write_path_);
      forest_.updater().catch_up();
      const auto drop = [&] {
        catalogue_.mark_dropped(storage_.participants().self(), *info);
        storage_.pools().beacon().note_reuse();
        table->mark_closed();
        ++table->disturbances_;
        table->base().mark_dropped();
      };
      exclusive.shortage() != nullptr && table->own_buffer() != nullptr
          ? exclusive.shortage()->drop(*table->own_buffer(), drop)
          : drop();
      table->leave_store();
      const std::lock_guard changing(tables_mutex_);
      tables_.erase(info->name);
    }
    storage_.epochs().await_readers();
    catalogue_.free_dropped();
    return true;
  });
}

void StoreEngine::sync() {
  if (read_only_ != nullptr) return;
  reporting_memory(storage_.path(), [&] {
    if (WriteBuffer* const buffer = write_path_.buffer()) buffer->sync();
    storage_.sync();
  });
}

/// A copy needs no syncs until it is whole.
void StoreEngine::start_copy(std::optional<StoreEngine>& copy, const fs::path& dir, bool with_checksums) {
  Options options = StagedCopy::options();
  if (with_checksums) options = {.durability = Durability::sync, .write_buffer = false};
  copy.emplace(dir, schema_of("").value_or(Schema::none()), options, storage_.environment());
  if (with_checksums) copy->storage_.files().put_off();
}

void StoreEngine::finish_copy(std::optional<StoreEngine>& copy, StagedCopy& staged) {
  if (copy->storage_.keeps_checksums()) copy->storage_.files().sync_all();
  copy->close();
  copy->storage_.health().require_writable();  // A thread that adds a pool may have failed since the last sync.
  copy.reset();
  staged.publish();
}

void StoreEngine::backup(const fs::path& new_dir) {
  reporting_memory(storage_.path(), [&] {
    if (read_only_ != nullptr) return read_only_->backup(new_dir);
    PoolSet& pools = storage_.pools();
    StagedCopy staged(new_dir, pools.directory().folder(), pools.file_access(), storage_.environment().probe);
    storage_.require_undamaged();
    std::optional<StoreEngine> copy;
    {
      const std::lock_guard alone(maintenance_);
      start_copy(copy, staged.path(), storage_.keeps_checksums());
      Tables tables;
      std::optional<History::Unlimited> no_expiry;
      const auto snapshot = std::make_shared<SnapshotState>(history_);
      {
        const std::lock_guard guard(names_);
        open_all();
        tables = open_tables();
        const WriteGate::Pause pause(storage_.gate());
        write_path_.await_visible();
        no_expiry.emplace(*history_);
        start_recording();
        take_snapshot(*snapshot);
      }
      for (const auto& [name, table] : tables) table->copy_to(*copy->table(name, table->base().schema()), snapshot);
    }
    finish_copy(copy, staged);
  });
}

Stats StoreEngine::stats() {
  return reporting_memory(storage_.path(), [&] {
    const Tables tables = all_tables();
    Stats stats = read_only_ != nullptr ? read_only_->stats() : storage_.stats();
    double full_nodes = 0;
    for (const auto& [name, table] : tables) {
      const std::uint64_t entries = table->try_size().value_or(0);
      // In an R-tree each node but the root takes a slot too. Only in a store of one tree is their number known.
      const bool counts_links = tables.size() == 1 && !table->base().schema().is_index() && stats.nodes != 0;
      stats.entries += entries;
      full_nodes += static_cast<double>(entries + (counts_links ? stats.nodes - 1 : 0)) / table->slots_per_node();
    }
    if (stats.nodes != 0) stats.fill = std::min(1.0, full_nodes / static_cast<double>(stats.nodes));
    stats.snapshots = history_->snapshots().size();
    stats.history_bytes = history_->used_bytes();
    stats.updater_lag = forest_.updater().log().lag();
    if (const WriteBuffer* const buffer = write_path_.buffer()) buffer->report(stats);
    return stats;
  });
}

CheckReport StoreEngine::check() {
  return reporting_memory(storage_.path(), [&] {
    if (read_only_ != nullptr) return read_only_->check();
    std::vector<Error> damage;
    const std::shared_lock no_drop(maintenance_);
    const std::lock_guard guard(names_);
    std::vector<IndexInfo> indexes;
    noting_damage(damage, [&] { indexes = catalogue_.list(); });
    for (const IndexInfo& info : indexes) noting_damage(damage, [&] { open_table(info); });

    std::optional<WritePath::Exclusive> exclusive;
    if (!storage_.health().failed()) noting_damage(damage, [&] { exclusive.emplace(write_path_); });
    std::optional<WriteGate::Pause> pause;
    std::unique_lock<std::mutex> no_drain;
    if (!exclusive) {  // Nothing can be drained, and the audit says why.
      pause.emplace(storage_.gate());
      if (WriteBuffer* const buffer = write_path_.buffer()) no_drain = buffer->hold_drain();
    }
    std::unique_lock<std::mutex> no_replay;
    try {
      no_replay = forest_.updater().catch_up();
    } catch (const Error& error) {
      if (error.code() != Errc::corrupt && !storage_.health().failed()) throw;
    }

    Audit audit(storage_);
    for (const Error& error : damage) audit.problem(error);
    if (forest_.updater().log().lag() != 0) {
      audit.problem(Storage::kClientRoot, "the log of structural changes cannot be replayed");
    }
    return audit.run([&] {
      forest_.updater().log().audit(audit);
      catalogue_.audit(audit, indexes);
      for (const auto& [name, table] : tables_) table->audit(audit);
    });
  });
}

}  // namespace pmtree::detail
