#include "storage/staged_copy.hpp"

#include <sys/stat.h>

#include <cerrno>
#include <string>

#include "pmtree/detail/storage/failure.hpp"
#include "storage/file.hpp"

namespace pmtree::detail {

namespace fs = std::filesystem;

StagedCopy::StagedCopy(const fs::path& destination, Probe* probe) : probe_(probe) {
  std::error_code error;
  destination_ = fs::weakly_canonical(fs::absolute(destination, error), error);
  if (!destination_.has_filename()) destination_ = destination_.parent_path();
  if (error || destination.empty() ||
      (path_exists(destination_) && !(fs::is_directory(destination_, error) && fs::is_empty(destination_, error)))) {
    fail(Errc::invalid_argument, destination, "a copy cannot go here", "name a new or empty folder");
  }
  make_directories(destination_.parent_path(), probe);
  for (unsigned attempt = 0;; ++attempt) {
    staging_ = destination_.string() + ".partial-" + std::to_string(attempt);
    if (mkdir(staging_.c_str(), 0777) == 0) return;
    if (errno != EEXIST) fail_system(errno, staging_, "create the folder");
  }
}

StagedCopy::~StagedCopy() {
  try {
    if (!staging_.empty()) fs::remove_all(staging_);
  } catch (...) {  // NOLINT(bugprone-empty-catch): its name says what it is.
  }
}

void StagedCopy::publish() {
  File(staging_, File::Mode::directory, probe_).publish(destination_);
  staging_.clear();
}

}  // namespace pmtree::detail
