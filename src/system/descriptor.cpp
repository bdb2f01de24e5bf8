#include "pmtree/detail/system/descriptor.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>
#include <vector>

#include "pmtree/detail/concurrency/backoff.hpp"
#include "pmtree/detail/platform/process.hpp"

namespace pmtree::detail {

constinit std::atomic<std::uint32_t> fork_depth = 0;

namespace {

constinit std::mutex descriptors_mutex;
constinit std::vector<int>* open_descriptors = nullptr;  // A static store may outlive any static container.
constinit std::atomic<unsigned> being_closed = 0;        // Off the list, and perhaps still open.

void await_closes() noexcept {
  for (Backoff backoff; being_closed != 0;) backoff.wait();
}

void disown_descriptors() noexcept {
  ++fork_depth;
  if (open_descriptors == nullptr) return;
  for (const int number : *open_descriptors) close(number);
  open_descriptors->clear();
}

PMTREE_AT_LOAD void guard_descriptors() noexcept {
  hold_across_fork<descriptors_mutex, disown_descriptors, await_closes>();
}

PMTREE_AT_UNLOAD void free_descriptor_list() noexcept {
  // A signal's handler may have called `exit` on the very thread that holds it.
  const std::unique_lock lock(descriptors_mutex, std::try_to_lock);
  if (lock && open_descriptors != nullptr && open_descriptors->empty()) delete std::exchange(open_descriptors, nullptr);
}

}  // namespace

Descriptor::Descriptor(int folder, const char* name, int flags, mode_t mode) {
  const std::lock_guard guard(descriptors_mutex);
  if (open_descriptors == nullptr) open_descriptors = new std::vector<int>;
  open_descriptors->reserve(open_descriptors->size() + 1);
  occupy_standard_descriptors();
  number_ = openat(folder, name, flags | O_CLOEXEC | O_NOCTTY, mode);
  if (number_ < 0 && errno == EPERM && (flags & O_NOATIME) != 0) {  // Only a file's owner may ask for that.
    number_ = openat(folder, name, (flags & ~O_NOATIME) | O_CLOEXEC | O_NOCTTY, mode);
  }
  if (const int low = number_; low >= 0 && low <= STDERR_FILENO) {  // Another thread has closed it just now.
    number_ = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(low);
  }
  if (number_ >= 0) open_descriptors->push_back(number_);
}

Descriptor::Descriptor(Descriptor&& other) noexcept
    : number_(std::exchange(other.number_, -1)), opener_(other.opener_) {}

Descriptor::~Descriptor() {
  if (get() < 0) return;
  {
    const std::lock_guard guard(descriptors_mutex);
    std::erase(*open_descriptors, number_);
    ++being_closed;
  }
  close(number_);  // Outside the lock, since the last close of a removed file takes long.
  --being_closed;
}

void occupy_standard_descriptors() {
  for (;;) {
    const int filler = open("/", O_PATH | O_CLOEXEC);
    if (filler > STDERR_FILENO) close(filler);
    if (filler < 0 || filler > STDERR_FILENO) return;
  }
}

std::unique_lock<std::mutex> hold_off_fork() { return std::unique_lock(descriptors_mutex); }

}  // namespace pmtree::detail
