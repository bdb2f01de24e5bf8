#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "pmtree/detail/system/access.hpp"
#include "pmtree/detail/system/folder.hpp"
#include "pmtree/options.hpp"

namespace pmtree::detail {

/// A new store that is built in a private folder and moved into place when it is whole, so that an interrupted copy
/// can never be taken for a complete one. It has its source's owner, and is open to nobody to whom that is closed.
///
/// A destination that does not exist is made by renaming the private folder. One that exists is kept, for it may be a
/// mount point, a working folder, or somebody's careful choice of mode: the files are built inside it, and moved up.
class StagedCopy {
 public:
  /// Throws `invalid_argument` unless `destination` is missing or an empty folder. `to_files` is the source's.
  StagedCopy(const std::filesystem::path& destination, const Folder& source, const Access& to_files, Probe* probe);
  StagedCopy(const StagedCopy&) = delete;
  StagedCopy& operator=(const StagedCopy&) = delete;
  /// Removes a copy that was not published.
  ~StagedCopy();

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return staging_->path(); }
  /// No write need be durable on its own, since closing syncs them all.
  [[nodiscard]] static Options options() { return {.durability = Durability::process}; }

  /// The store at `path()` must have been closed.
  void publish();

 private:
  void stage_inside(const std::filesystem::path& destination);
  void stage_beside(const std::string& name);
  void move_files_up();
  void discard() const noexcept;

  Access folder_access_;
  Access file_access_;
  std::optional<Folder> parent_;  // Of the private folder.
  std::optional<Folder> staging_;
  std::string staging_name_;
  std::string final_name_;          // Empty if `parent_` is the destination.
  std::vector<std::string> moved_;  // Up, so far.
  bool published_ = false;
};

}  // namespace pmtree::detail
