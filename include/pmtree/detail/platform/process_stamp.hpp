#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace pmtree::detail {

/// How many forks lie between the program's start and this process.
extern constinit std::atomic<std::uint32_t> fork_depth;

/// Tells the process that made an object from a child of `fork`, which has only a copy of it. Unlike a process id, it
/// costs no system call, and cannot repeat in a new namespace.
class ProcessStamp {
 public:
  [[nodiscard, gnu::always_inline]] bool inherited() const noexcept {
    return depth_ != fork_depth.load(std::memory_order_relaxed);
  }

  /// A child must not destroy what it inherited: that would change the parent's files, and wait for its threads.
  template <class T>
  void leak_if_inherited(std::unique_ptr<T>& owned) const noexcept {
    if (!inherited()) return;
    [[maybe_unused]] const T* const leaked = owned.release();
  }

 private:
  std::uint32_t depth_ = fork_depth.load(std::memory_order_relaxed);
};

}  // namespace pmtree::detail
