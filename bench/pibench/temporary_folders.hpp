#pragma once

#include <unistd.h>

#include <filesystem>
#include <memory>
#include <mutex>
#include <system_error>
#include <vector>

#include "scratch_dir.hpp"

namespace bench {

/// Makes folders that go with their owner, or else when the process exits. PiBench calls `exit` without deleting its
/// tree if a key is missing after the load, as one is once the store is full.
class TemporaryFolders {
 public:
  static std::shared_ptr<const ScratchDir> make() {
    static TemporaryFolders all;
    const std::scoped_lock lock(all.mutex_);
    auto folder = std::make_shared<const ScratchDir>();
    all.folders_.push_back({.folder = folder, .process = getpid()});
    return folder;
  }

  TemporaryFolders(const TemporaryFolders&) = delete;
  TemporaryFolders& operator=(const TemporaryFolders&) = delete;

 private:
  struct Made {
    std::weak_ptr<const ScratchDir> folder;
    pid_t process;  ///< A forked child that exits must leave its parent's folders.
  };

  TemporaryFolders() = default;

  /// The stores stay open, since other threads may still be using them.
  ~TemporaryFolders() {
    for (const Made& made : folders_) {
      const auto folder = made.folder.lock();
      std::error_code ignored;
      if (folder && made.process == getpid()) std::filesystem::remove_all(folder->path(), ignored);
    }
  }

  std::mutex mutex_;
  std::vector<Made> folders_;
};

}  // namespace bench
