#pragma once

#include <sys/types.h>

#include <mutex>

#include "pmtree/detail/platform/process_stamp.hpp"

namespace pmtree::detail {

/// A file descriptor that stays out of the host's way. It is never 0, 1 or 2, where the host's output would land in
/// the file. No child process keeps it, so none can hold a store's lock after its owner has died.
class Descriptor {
 public:
  /// As `openat`. On failure it is not open, and `errno` says why.
  Descriptor(int folder, const char* name, int flags, mode_t mode = 0);
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor();

  /// Negative if it is not open, as in a child of `fork`.
  [[nodiscard]] int get() const noexcept { return opener_.inherited() ? -1 : number_; }

 private:
  int number_ = -1;
  ProcessStamp opener_;
};

/// Fills those of the descriptors 0, 1 and 2 that are closed, for good, with one that fails every read and write just
/// as a closed one does. A cancelled thread unwinds through it.
void occupy_standard_descriptors();

/// While this is held, no thread forks or opens a Descriptor.
[[nodiscard]] std::unique_lock<std::mutex> hold_off_fork();

}  // namespace pmtree::detail
