// An open store: its files, its catalogue, the tables that are in use, and what spans them.
//
// Its locks are taken in this order: `maintenance`, a table's load lock, `names_`, the write gate, `tables_mutex_`.
#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmtree/detail/catalogue/catalogue.hpp"
#include "pmtree/detail/engine/copier.hpp"
#include "pmtree/detail/engine/maintenance_lock.hpp"
#include "pmtree/detail/engine/write_path.hpp"

namespace pmtree::detail {

class Follower;
class ReadOnlyStore;
class StagedCopy;

class StoreEngine {
 public:
  /// `built_in` is the schema of a new store's built-in index, or `none`.
  StoreEngine(const std::filesystem::path& dir, const Schema& built_in, const Options& options,
              const Environment& environment);
  StoreEngine(const StoreEngine&) = delete;
  StoreEngine& operator=(const StoreEngine&) = delete;
  /// Without `close`, this leaves the files as a crash would.
  ~StoreEngine();
  void close();

  /// Opens the table, or creates it if the options allow that.
  [[nodiscard]] std::shared_ptr<Table> table(std::string_view name, const Schema& schema);
  [[nodiscard]] std::optional<Schema> schema_of(std::string_view name);
  /// Throws `not_found` if there is no such table.
  [[nodiscard]] Schema existing_schema(std::string_view name);
  [[nodiscard]] std::vector<std::string> names();
  bool drop(std::string_view name);
  [[nodiscard]] std::vector<std::shared_ptr<Table>> open_tables_if(FunctionRef<bool(const Table&)> is_wanted);

  /// Lists the snapshot at the present time. If writers are not recording, it first pauses them to make them start.
  void take_snapshot(ListedSnapshot& snapshot);

  void sync();
  void backup(const std::filesystem::path& new_dir);
  void compact();
  [[nodiscard]] Stats stats();
  [[nodiscard]] CheckReport check();

  [[nodiscard]] Storage& storage() noexcept { return storage_; }
  [[nodiscard]] Forest& forest() noexcept { return forest_; }
  [[nodiscard]] const std::shared_ptr<History>& history() const noexcept { return history_; }
  [[nodiscard]] WritePath& write_path() noexcept { return write_path_; }
  [[nodiscard]] Copier& copier() noexcept { return copier_; }
  [[nodiscard]] MaintenanceLock& maintenance() noexcept { return maintenance_; }
  // Both are null unless the store was opened `read_only`.
  [[nodiscard]] ReadOnlyStore* read_only() const noexcept { return read_only_.get(); }
  [[nodiscard]] Follower* follower() const noexcept;

 private:
  class Compaction;
  friend ReadOnlyStore;

  using Tables = std::map<std::string, std::shared_ptr<Table>, std::less<>>;

  void list_snapshot(ListedSnapshot& snapshot);
  void finish_creation();
  void load_log();
  void drain_and_remove_buffer();
  void record_entries() noexcept;
  /// Writers are paused for these two.
  void start_recording();
  void start_copy(std::optional<StoreEngine>& copy, const std::filesystem::path& dir, bool with_checksums);
  static void finish_copy(std::optional<StoreEngine>& copy, StagedCopy& staged);
  void require_short(std::string_view name) const;

  [[nodiscard]] std::shared_ptr<Table> find_open(std::string_view name);
  [[nodiscard]] Tables open_tables();
  [[nodiscard]] std::shared_ptr<Table> make_table(const IndexInfo& info);
  /// All of them, opening any that are not.
  [[nodiscard]] Tables all_tables();

  // The caller holds `names_`.
  const std::shared_ptr<Table>& open_table(const IndexInfo& info);
  void open_all();

  Storage storage_;
  Forest forest_;
  Catalogue catalogue_;
  const bool may_create_;
  const std::shared_ptr<History> history_;

  MaintenanceLock maintenance_;
  std::mutex names_;  // Guards the catalogue. A check holds it throughout.
  // Either mutex lets a thread read `tables_`, and a change needs both. So tables that are open wait for no check.
  std::mutex tables_mutex_;
  Tables tables_;
  std::atomic<bool> all_open_ = false;  // Changes under `names_`.

  std::unique_ptr<ReadOnlyStore> read_only_;
  // Last, since their threads use the tables.
  WritePath write_path_;
  Copier copier_{*this};
};

}  // namespace pmtree::detail
