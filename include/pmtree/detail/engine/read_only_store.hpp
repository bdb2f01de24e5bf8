#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/follower/followed_index.hpp"

namespace pmtree::detail {

/// What a StoreEngine does differently when it is opened `read_only`. It asks the files anew at each call, since a
/// writer in another process may have created or dropped any index.
class ReadOnlyStore {
 public:
  explicit ReadOnlyStore(StoreEngine& store);
  ReadOnlyStore(const ReadOnlyStore&) = delete;
  ReadOnlyStore& operator=(const ReadOnlyStore&) = delete;
  ~ReadOnlyStore();

  [[nodiscard]] Follower& follower() noexcept { return follower_; }

  [[nodiscard]] std::optional<IndexInfo> find(std::string_view name);
  /// By name.
  [[nodiscard]] std::vector<IndexInfo> list();
  /// The table is new unless this very index has one.
  [[nodiscard]] std::shared_ptr<Table> table_for(const IndexInfo& info);

  /// None if the index has been dropped.
  [[nodiscard]] std::optional<std::uint64_t> size_of(Table& table);
  [[nodiscard]] Stats stats();
  [[nodiscard]] CheckReport check();
  /// In live_backup.ipp.
  void backup(const std::filesystem::path& new_dir);

  /// Throws `unsupported` if a writer has the store open. `what` names the call that needs there to be none.
  Follower::Attachment require_no_writer(std::string_view what);

 private:
  class Backup;
  struct Open {
    IndexInfo info;
    std::shared_ptr<Table> table;
    Follower::Attachment counted_in = 0;
    std::uint64_t entries = 0;
  };

  [[nodiscard]] bool has_catalogue();
  [[nodiscard]] IndexInfo decode(std::string_view name, std::string_view bytes) const;
  /// Returns false if the index has been dropped since it was found.
  [[nodiscard]] bool verify(const IndexInfo& info);
  [[noreturn]] void fail_beside_writer(std::string_view what) const;
  [[nodiscard]] std::uint64_t count(Table& table);
  void excuse_unfinished_work(Audit& audit);
  void audit_index(Audit& audit, const IndexInfo& info);

  StoreEngine& store_;
  Storage& storage_;
  Follower follower_;
  FollowedIndex<PackedLayout> catalogue_;

  std::mutex opening_;
  std::map<Ref, Open> open_;  // By root.
};

}  // namespace pmtree::detail
