// What the tests of life inside a host program share.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "storage/expectations.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {

/// Long enough for a slow machine, and short enough that a hang fails its own test.
inline constexpr unsigned kPatienceSeconds = 60;

/// Calls a hook each time that a pool other than a new store's first is about to be formatted.
class FormatWatch final : public detail::Probe {
 public:
  explicit FormatWatch(std::function<void()> hook) : hook_(std::move(hook)) {}

  int file_operation(detail::FileOp operation, const std::filesystem::path& /*file*/) override {
    if (operation == detail::FileOp::format && past_first_.exchange(true)) hook_();
    return 0;
  }

 private:
  std::function<void()> hook_;
  std::atomic<bool> past_first_ = false;
};

/// Small pools, and the threads that a user's store has. Its open or its first write starts its second pool.
[[nodiscard]] inline detail::Environment with_threads(detail::Probe* probe = nullptr) {
  detail::Environment environment = small_environment(probe);
  environment.background = true;
  return environment;
}

/// Small pools, which libpmemobj formats as it does on persistent memory.
[[nodiscard]] inline detail::Environment as_on_dax() {
  detail::Environment environment = with_threads();
  environment.assume_dax = true;
  return environment;
}

/// The files at or under `folder` that the process has open.
[[nodiscard]] inline std::vector<std::string> open_files(pid_t process, const std::filesystem::path& folder) {
  std::vector<std::string> files;
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/" + std::to_string(process) + "/fd", gone)) {
    const std::string target = std::filesystem::read_symlink(entry, gone);
    if (target.starts_with(folder.native())) files.push_back(target);
  }
  return files;
}

[[nodiscard]] inline int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

}  // namespace pmtree::testing
