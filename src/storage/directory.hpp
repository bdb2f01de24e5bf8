// A store's folder: its lock, its marker file and the names of its pools.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "pmtree/options.hpp"
#include "storage/file.hpp"

namespace pmtree::detail {

[[nodiscard]] std::string pool_file_name(std::size_t number);
/// Stores may share `numa_dirs`, so there the name carries the store's id.
[[nodiscard]] std::string shared_file_name(std::uint64_t store_id, std::size_t number);
[[nodiscard]] std::filesystem::path marker_path(const std::filesystem::path& dir);

/// The number of the pool that a file's name stands for, in a store's folder or in one of `numa_dirs`.
[[nodiscard]] std::optional<std::size_t> pool_number_in(const std::string& file_name);

class Directory {
 public:
  /// Creates the folder if that is allowed, and locks it. Throws if it holds anything but a store or the start of one.
  Directory(const std::filesystem::path& dir, const Options& options, Probe* probe);

  /// Absolute, so that the store can still grow after the process has changed its folder.
  [[nodiscard]] const std::filesystem::path& path() const noexcept { return folder_.path(); }

  /// The marker is an empty file, made last. It tells a store that has lost its pools from one that never had any.
  [[nodiscard]] bool has_marker() const noexcept { return has_marker_; }
  void write_marker();

  /// Where a new pool for this node belongs.
  [[nodiscard]] std::filesystem::path place_for(std::uint64_t store_id, std::size_t number, unsigned numa_node) const;
  /// Before a pool is built at `place`: makes its folder durable, and the removal of any earlier attempt elsewhere.
  void prepare_place(const std::filesystem::path& place) const;
  /// Everywhere that a pool may lie.
  [[nodiscard]] std::vector<std::filesystem::path> places_of(std::uint64_t store_id, std::size_t number) const;

 private:
  void require_nothing_foreign() const;

  Probe* probe_;
  File folder_;
  std::vector<std::filesystem::path> numa_dirs_;
  bool has_marker_;
};

[[noreturn]] void fail_no_store(const std::filesystem::path& dir);

}  // namespace pmtree::detail
