// A store's folder: its lock, its marker file, and the names and places of its pools.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pmtree/detail/storage/schema.hpp"
#include "pmtree/detail/system/file.hpp"
#include "pmtree/options.hpp"

namespace pmtree::detail {

inline constexpr const char* kMarkerName = "PMTREE";
/// The root of a file system has this folder, and counts as empty all the same.
inline constexpr std::string_view kLostAndFound = "lost+found";

[[nodiscard]] std::string pool_file_name(std::size_t number);
/// Stores may share `numa_dirs`, so there the name carries the store's id.
[[nodiscard]] std::string shared_file_name(std::uint64_t store_id, std::size_t number);

/// The number of the pool that a file's name stands for, in a store's folder or in one of `numa_dirs`.
[[nodiscard]] std::optional<std::size_t> pool_number_in(const std::string& file_name);

class Directory {
 public:
  /// Creates the folder if that is allowed, and locks it. Throws if it holds anything but a store or the start of one.
  Directory(const std::filesystem::path& dir, const Options& options, Probe* probe);
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;

  [[nodiscard]] const Folder& folder() const noexcept { return folder_; }
  [[nodiscard]] Place first_pool() const { return {&folder_, pool_file_name(0)}; }

  /// The marker is an empty file, made last. It tells a store that has lost its pools from one that never had any.
  [[nodiscard]] bool has_marker() const noexcept { return has_marker_; }
  void write_marker(const Access& access);

  /// For a store on DAX: asks which devices its folders lie on.
  void find_devices(const Topology& topology);
  [[nodiscard]] std::vector<PmemDevice> devices() const;
  /// That of the folder's device, if it is known.
  [[nodiscard]] std::optional<unsigned> node_of(const Folder& folder) const noexcept;
  /// Throws `unsupported` if a pool in one of `numa_dirs` would not be on DAX.
  void require_dax() const;

  /// Where a new pool for this node may go, the best first. That is a folder on the node's own device, or else the one
  /// whose place in `numa_dirs` is the node's among the nodes.
  [[nodiscard]] std::vector<const Folder*> folders_for(unsigned numa_node, const Topology& topology) const;
  [[nodiscard]] Place place_in(const Folder& folder, std::uint64_t store_id, std::size_t number) const;
  /// Before a pool is built at `place`: makes its folder durable, and the removal of any earlier attempt elsewhere. A
  /// new store's own folder waits for the marker.
  void prepare_place(const Place& place) const;
  /// Everywhere that a pool may lie.
  [[nodiscard]] std::vector<Place> places_of(std::uint64_t store_id, std::size_t number) const;

 private:
  void require_nothing_foreign(const std::vector<std::filesystem::path>& numa_dirs) const;

  Folder folder_;
  std::vector<Folder> numa_folders_;
  std::map<const Folder*, PmemDevice> devices_;
  bool has_marker_;
};

[[noreturn]] void fail_no_store(const std::filesystem::path& dir);

/// The schema of the built-in index of the store in `dir`, if it has one, read without opening the store.
[[nodiscard]] std::optional<Schema> read_built_in_schema(const std::filesystem::path& dir);

}  // namespace pmtree::detail
