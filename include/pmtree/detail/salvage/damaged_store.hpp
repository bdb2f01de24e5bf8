// What is left of a store's pools.
//
// They are read with system calls and never mapped, since a mapping signals at a short file or a bad sector. What
// cannot be read is zeros, and committed atomic updates are redone on the bytes as they are read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmtree/detail/salvage/salvage.hpp"
#include "pmtree/detail/storage/boot.hpp"
#include "pmtree/detail/storage/format.hpp"
#include "pmtree/detail/system/file.hpp"

namespace pmtree::detail {

class DamagedStore {
 public:
  /// Locks the folder. Damage to the files, their headers, the root and the chunk tables goes into `report`.
  DamagedStore(const std::filesystem::path& dir, const SalvageOptions& options, SalvageReport& report);

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return folder_.path(); }
  [[nodiscard]] const Folder& folder() const noexcept { return folder_; }
  /// Who may use the first pool that is left.
  [[nodiscard]] Access file_access() const { return Access::of(pools_.begin()->second.file); }
  /// Unset if no header is left.
  [[nodiscard]] std::optional<std::uint64_t> store_id() const noexcept { return store_id_; }
  /// As the headers have it, whether or not that index has been dropped. Without headers: the caller's, or none.
  [[nodiscard]] const Schema& built_in_schema() const noexcept { return built_in_schema_; }
  /// Whether the store is known to have been closed cleanly.
  [[nodiscard]] bool closed() const noexcept { return closed_; }
  [[nodiscard]] bool lost_power() const noexcept { return lost_power_; }

  /// Safe for any value of `ref`.
  void read(Ref ref, std::span<std::byte> bytes);
  template <class T>
  [[nodiscard]] T read(Ref ref) {
    T value = {};
    read(ref, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  /// The most bytes that a block at `ref` could have, whatever the chunk table says; 0 if none could start there.
  [[nodiscard]] static std::size_t room_at(Ref ref) noexcept;

  /// What the chunk tables hold to be allocated.
  [[nodiscard]] std::vector<Block> blocks(Layer layer) const;
  /// Whether the chunk around `ref` may have changed at rest.
  [[nodiscard]] bool is_doubtful(Ref ref);

  [[nodiscard]] std::string file_of(Ref ref) const;
  void problem(Ref where, std::string_view what);
  [[noreturn]] void fail_types_unknown() const;

 private:
  struct Remains {
    File file;
    Geometry geometry;
    std::vector<ChunkEntry> table = {};
    bool unreadable = false;
  };

  void find_pools(const SalvageOptions& options);
  void adopt(File file, std::size_t number, std::uint64_t file_bytes);
  [[nodiscard]] Loss find_loss(const Superblock& super, const SalvageOptions& options) const;
  void judge_root(const SalvageOptions& options);
  void redo(const RedoLane& lane);
  void read_table(std::size_t number, Remains& pool);
  void read_file(std::size_t number, std::uint64_t offset, std::span<std::byte> bytes);
  /// Where the entry of the chunk around `ref` lies, or 0.
  [[nodiscard]] Ref entry_of(Ref ref) const noexcept;

  SalvageReport& report_;
  Folder folder_;
  std::optional<std::uint64_t> store_id_;
  Schema built_in_schema_;
  std::map<std::size_t, Remains> pools_;
  std::map<Ref, std::uint64_t> redone_;
  std::map<Ref, bool> doubtful_;  // By chunk.
  bool closed_ = false;
  bool may_be_sealed_ = true;
  bool lost_power_ = false;
};

}  // namespace pmtree::detail
