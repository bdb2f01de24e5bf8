// A database's folder. It uses none of LevelDB's names, so the converter links it beside the real library.
#pragma once

#include <filesystem>
#include <string>

#include "pmtree/index.hpp"
#include "pmtree/salvage.hpp"

namespace pmtree::ldb {

using Records = Index<std::string, std::string>;

/// Throws the `Error` for `errno`.
[[noreturn]] void fail_system(const std::filesystem::path& path);

/// An open folder, to be locked, synced or asked about.
class FolderHandle {
 public:
  explicit FolderHandle(std::filesystem::path path);
  FolderHandle(const FolderHandle&) = delete;
  FolderHandle& operator=(const FolderHandle&) = delete;
  ~FolderHandle();

  /// Until the destructor. It is the lock that a store's writer holds on the store's folder.
  void lock() const;
  void sync() const;
  void sync_file_system() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// The store lies in the subfolder `pmtree`, as hosts keep files of their own in a database's folder. Beside it is a
/// file `CURRENT` that the real LevelDB rejects, so that it does not take the database for a missing one.
///
/// While this exists, nobody else can open, repair or destroy the database.
class DatabaseFolder {
 public:
  /// A missing folder is `not_found` unless `create` is set. One with a real LevelDB's files is `unsupported`.
  DatabaseFolder(const std::filesystem::path& dir, bool create);

  /// Whether the folder has a real LevelDB's files. One that has a store too is `unsupported`.
  [[nodiscard]] static bool holds_leveldb(const std::filesystem::path& dir);
  [[nodiscard]] bool has_store() const;

  [[nodiscard]] Records open(bool create) const;
  /// Atomic. It leaves the host's own files, and the folder if there are any.
  void destroy() const;
  /// Atomically replaces a damaged store with what can be salvaged of it, and keeps it under `lost`.
  [[nodiscard]] SalvageReport repair() const;

 private:
  /// Makes durable the folder's own name, those in it, and those in `lost`.
  void sync_names() const;
  [[nodiscard]] bool is_sound() const;

  std::filesystem::path dir_;
  std::filesystem::path store_;
  FolderHandle handle_;
};

}  // namespace pmtree::ldb
