#pragma once

#include <filesystem>

#include "pmtree/detail/storage/environment.hpp"
#include "pmtree/options.hpp"

namespace pmtree::detail {

/// A new store that is built beside its destination and renamed into place when it is whole, so that an interrupted
/// copy can never be taken for a complete one.
class StagedCopy {
 public:
  /// Throws `invalid_argument` unless `destination` is missing or an empty folder.
  StagedCopy(const std::filesystem::path& destination, Probe* probe);
  StagedCopy(const StagedCopy&) = delete;
  StagedCopy& operator=(const StagedCopy&) = delete;
  /// Removes a copy that was not published.
  ~StagedCopy();

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return staging_; }
  /// No write need be durable on its own, since closing syncs them all.
  [[nodiscard]] static Options options() { return {.durability = Durability::process}; }

  /// The store at `path()` must have been closed.
  void publish();

 private:
  Probe* probe_;
  std::filesystem::path destination_;
  std::filesystem::path staging_;
};

}  // namespace pmtree::detail
