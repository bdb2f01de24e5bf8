#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "pmtree/detail/system/inode.hpp"

namespace pmtree::detail {

/// An open folder. All that is in it is reached through its descriptor, so it makes no difference if the folder is
/// moved, a link to it is repointed, or the process changes its working folder or its root.
class Folder : public Inode {
 public:
  Folder(const std::filesystem::path& path, Probe* probe);
  Folder(const Folder& parent, const std::string& name);
  Folder(Folder&&) noexcept = default;
  Folder& operator=(Folder&&) = delete;
  ~Folder();

  /// Takes the folder for this object alone until it is destroyed, or throws `locked`.
  void lock();
  /// Its holder shows everyone this number, for as long as it lives and holds it. That takes no write.
  void show(std::uint64_t number) const;
  [[nodiscard]] bool is_shown(std::uint64_t number) const;
  /// Throws `locked` if a release that shows nothing holds it. To find that out, it takes the lock for an instant.
  void require_no_earlier_release() const;

  /// Of what the name leads to, if anything. Throws if that cannot be told.
  [[nodiscard]] std::optional<struct stat> status_of(const std::string& name) const;
  [[nodiscard]] bool holds(const std::string& name) const { return status_of(name).has_value(); }
  [[nodiscard]] std::vector<std::string> names() const;

  /// Makes a folder inside. Returns false if the name is taken.
  [[nodiscard]] bool make_folder(const std::string& name) const;
  /// Replaces whatever has the new name.
  void rename(const std::string& name, const Folder& target, const std::string& new_name) const;
  /// Removes a file or an empty folder, if it can.
  void remove(const std::string& name) const noexcept;

  /// Makes the names in it durable.
  void sync() const;
  /// Makes its own name durable. Whoever made the folder may not have, or may have been killed first.
  void sync_name() const;

 private:
  bool locked_ = false;
};

/// A name in an open folder.
struct Place {
  const Folder* folder;
  std::string name;

  [[nodiscard]] std::filesystem::path path() const { return folder->path() / name; }
  [[nodiscard]] bool exists() const { return folder->holds(name); }
  void remove() const noexcept { folder->remove(name); }
  /// Where a file is built before it gets this name.
  [[nodiscard]] Place temporary() const { return {folder, name + ".new"}; }
};

/// Creates a folder and any missing parents, durably.
void make_directories(const std::filesystem::path& dir, Probe* probe);

/// Whether anything is there. Throws if that cannot be told.
[[nodiscard]] bool path_exists(const std::filesystem::path& path);

}  // namespace pmtree::detail
