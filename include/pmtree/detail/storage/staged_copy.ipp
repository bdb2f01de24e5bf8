#include "pmtree/detail/storage/staged_copy.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <functional>

#include "pmtree/detail/storage/directory.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* kInnerStagingName = "PMTREE.partial";

[[noreturn]] void fail_destination(const fs::path& destination) {
  fail(Errc::invalid_argument, destination, "a copy cannot go here", "name a new or empty folder");
}

/// Takes from a file's access what its folder takes away, since the copy's folder may be more open.
Access within(const Access& folder, Access access) {
  // Under an access list, the mode does not tell whom a folder keeps out.
  const mode_t may_enter = folder.acl.empty() ? folder.mode : 0;
  if ((may_enter & S_IXOTH) == 0) {
    access.mode &= ~mode_t{S_IRWXO};
    if ((may_enter & S_IXGRP) == 0 || folder.group != access.group) access.mode &= ~mode_t{S_IRWXG};
  }
  access.mode |= S_IRUSR | S_IWUSR;
  return access;
}

void remove_with_files(const Folder& parent, const std::string& name) {
  const Folder folder(parent, name);
  for (const std::string& file : folder.names()) folder.remove(file);
  parent.remove(name);
}

}  // namespace

StagedCopy::StagedCopy(const fs::path& destination, const Folder& source, const Access& to_files, Probe* probe)
    : folder_access_(Access::of(source)), file_access_(within(folder_access_, to_files)) {
  std::error_code error;
  fs::path target = fs::weakly_canonical(fs::absolute(destination, error), error);
  if (!target.has_filename()) target = target.parent_path();
  if (error || destination.empty()) fail_destination(destination);
  if (path_exists(target)) {
    if (!fs::is_directory(target, error)) fail_destination(destination);
    parent_.emplace(target, probe);
    stage_inside(destination);
  } else {
    make_directories(target.parent_path(), probe);
    parent_.emplace(target.parent_path(), probe);
    stage_beside(target.filename());
  }
  try {
    staging_.emplace(*parent_, staging_name_);
    // A new folder shows what the umask allows.
    const mode_t allowed = staging_->status().st_mode;
    folder_access_.mode = (folder_access_.mode & (allowed | S_ISGID)) | S_IRWXU;
    file_access_.mode &= allowed;
    fchmod(staging_->descriptor(), allowed & (S_ISGID | S_IRWXU));
  } catch (...) {
    parent_->remove(staging_name_);
    throw;
  }
}

void StagedCopy::stage_inside(const fs::path& destination) {
  const auto require_empty = [&] {
    for (const std::string& name : parent_->names()) {
      if (name != kLostAndFound && name != kInnerStagingName) fail_destination(destination);
    }
  };
  require_empty();  // First, so that an open store is refused as any other folder with files is.
  parent_->lock();
  require_empty();
  staging_name_ = kInnerStagingName;
  if (parent_->holds(staging_name_)) remove_with_files(*parent_, staging_name_);  // Of a copy that was killed.
  if (!parent_->make_folder(staging_name_)) fail_destination(destination);
}

void StagedCopy::stage_beside(const std::string& name) {
  final_name_ = name;
  for (unsigned attempt = 0;; ++attempt) {
    staging_name_ = name + ".partial-" + std::to_string(attempt);
    if (parent_->make_folder(staging_name_)) return;
  }
}

StagedCopy::~StagedCopy() {
  if (!published_) discard();
}

void StagedCopy::discard() const noexcept {
  for (const std::string& name : moved_) parent_->remove(name);
  try {
    remove_with_files(*parent_, staging_name_);
  } catch (...) {  // NOLINT(bugprone-empty-catch): its name says what it is.
  }
}

void StagedCopy::publish() {
  if (!staging_->holds(kMarkerName)) {
    fail(Errc::io, path(), "the folder was moved while the copy was being started", "try again");
  }
  for (const std::string& name : staging_->names()) file_access_.grant(File({&*staging_, name}, File::Mode::read));
  if (final_name_.empty()) {
    move_files_up();
  } else {
    folder_access_.grant(*staging_);
    parent_->rename(staging_name_, *parent_, final_name_);
    published_ = true;
    parent_->sync();
  }
}

/// Without its marker a store is refused, so the marker goes last.
void StagedCopy::move_files_up() {
  std::vector<std::string> names = staging_->names();
  std::erase(names, kMarkerName);
  std::ranges::sort(names, std::greater());
  names.emplace_back(kMarkerName);
  moved_.reserve(names.size());
  for (std::string& name : names) {
    if (name == kMarkerName) parent_->sync();
    staging_->rename(name, *parent_, name);
    moved_.push_back(std::move(name));
  }
  published_ = true;
  parent_->remove(staging_name_);
  parent_->sync();
  parent_->sync_name();
}

}  // namespace pmtree::detail
