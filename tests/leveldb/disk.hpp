// What a power loss could leave of a tree of folders. `Media` decides the files' contents. It knows names by path, so
// they are kept here, by inode, which lets a folder be renamed or exchanged with all that is in it.
//
//  - A change of names is atomic, and is durable once every folder that it touches has been synced.
//  - Until then any of the changes may be lost, except that those of one name arrive in order.
//  - Syncing a file or a folder does nothing for its own name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "support/media.hpp"

namespace pmtree::testing {

/// Equal for equal files.
[[nodiscard]] std::uint64_t digest_of(const Files& files);
/// Makes the folder hold these and nothing else. Pages of zeros become holes, which most of a store's files are.
void lay_out(const Files& files, const std::filesystem::path& root);

/// A value: a copy keeps one moment.
class Disk {
 public:
  /// Starts from what is in the folder, and takes all of it for durable.
  explicit Disk(std::filesystem::path root);

  /// Notes what has changed in the folder: each name by itself, or after a rename all as one change.
  void observe(bool renamed = false);
  /// Makes durable what was last observed of a folder, or of that part of a file. Others' inodes are ignored.
  void sync(std::uint64_t inode, std::size_t begin = 0, std::size_t end = SIZE_MAX);
  void sync_all();

  /// What a running machine sees.
  [[nodiscard]] Files cached() const { return files_of(names_, media_.cached()); }
  /// Puts the folder back to this moment, as a kill leaves it: nothing is lost, and nothing more is durable.
  void restore();
  [[nodiscard]] bool has_unsynced_names() const;
  /// The choices of names, each with the unsynced contents lost, kept and torn.
  [[nodiscard]] std::vector<Files> after_power_loss(Random& random) const;

 private:
  using Node = Media::FileId;                 // Of a file or a folder.
  using Name = std::pair<Node, std::string>;  // In a folder.
  using Names = std::map<Name, Node>;

  struct Change {
    Names names;  // `Media::kAbsent` removes one.
    std::set<Node> unsynced_folders;
  };

  void list(const std::filesystem::path& path, Node folder, Names& names, std::map<std::uint64_t, Node>& nodes);
  void observe_content(const std::filesystem::path& path, Node file);
  void add_change(Names names);
  [[nodiscard]] Names names_after(const std::set<std::size_t>& lost_changes) const;
  [[nodiscard]] std::map<std::string, Node> paths_of(const Names& names) const;
  [[nodiscard]] Files files_of(const Names& names, const Files& contents) const;

  std::filesystem::path root_;
  Media media_{Files()};                         // Each file has its node for a name.
  std::map<std::uint64_t, Node> nodes_;          // By inode.
  std::map<Node, std::set<std::size_t>> pages_;  // Of every file, the offsets that have ever held data.
  Names names_;
  std::vector<Change> changes_;  // From an empty folder on.
};

}  // namespace pmtree::testing
