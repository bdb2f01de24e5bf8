#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

namespace bench {

/// In memory where the system has such a folder.
inline std::filesystem::path default_scratch_parent() {
  return access("/dev/shm", W_OK) == 0 ? "/dev/shm" : std::filesystem::temp_directory_path();
}

/// A folder with a name that nothing had before, so that removing it takes only what its owner put there.
class ScratchDir {
 public:
  explicit ScratchDir(const std::filesystem::path& parent = default_scratch_parent()) {
    std::error_code error;
    std::filesystem::create_directories(parent, error);
    std::string name = parent / "pmtree-bench-XXXXXX";
    if (!error && mkdtemp(name.data()) == nullptr) error.assign(errno, std::generic_category());
    if (error) throw std::system_error(error, "cannot make a folder in " + parent.string());
    path_ = name;
  }

  ScratchDir(const ScratchDir&) = delete;
  ScratchDir& operator=(const ScratchDir&) = delete;

  ~ScratchDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace bench
