#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <mutex>

#include "pmtree/detail/platform/function_ref.hpp"

namespace pmtree::detail {

/// A loop of independent tasks. One thread leads it, and any that would otherwise wait for the leader may take some.
class SharedLoop {
 public:
  /// Runs `task(0)` to `task(count - 1)`, begun in that order, and returns once none is running. If one throws, no more
  /// are begun, and this throws the same. There is one leader at a time.
  void lead(std::size_t count, FunctionRef<void(std::size_t)> task);
  /// Takes tasks while there are any, and returns whether there were.
  bool assist() noexcept;

 private:
  std::atomic<std::size_t> left_ = 0;  // Yet to be begun. It changes under the mutex.
  std::mutex mutex_;
  std::condition_variable ended_;
  const FunctionRef<void(std::size_t)>* task_ = nullptr;
  std::size_t count_ = 0;
  std::size_t running_ = 0;
  std::exception_ptr failure_;
};

/// Runs `task(0)` to `task(count - 1)`, begun in that order, on up to `threads` threads. The caller is one of them, and
/// runs the first task. The others end with the call. If a task throws, so does this.
void run_in_parallel(unsigned threads, std::size_t count, FunctionRef<void(std::size_t)> task);

}  // namespace pmtree::detail
