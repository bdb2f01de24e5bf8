#include "pmtree/detail/concurrency/shared_loop.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "pmtree/detail/concurrency/background.hpp"

namespace pmtree::detail {

void SharedLoop::lead(std::size_t count, FunctionRef<void(std::size_t)> task) {
  std::unique_lock lock(mutex_);
  task_ = &task;
  left_ = count_ = count;
  lock.unlock();
  assist();
  lock.lock();
  ended_.wait(lock, [this] { return running_ == 0; });
  if (failure_ != nullptr) std::rethrow_exception(std::exchange(failure_, nullptr));
}

bool SharedLoop::assist() noexcept {
  if (left_.load(std::memory_order_relaxed) == 0) return false;
  std::unique_lock lock(mutex_);
  const bool any = left_ != 0;
  while (left_ != 0) {
    const std::size_t number = count_ - left_--;
    ++running_;
    lock.unlock();
    try {
      (*task_)(number);
      lock.lock();
    } catch (...) {
      lock.lock();
      if (failure_ == nullptr) failure_ = std::current_exception();
      left_ = 0;
    }
    if (--running_ == 0) ended_.notify_one();
  }
  return any;
}

void run_in_parallel(unsigned threads, std::size_t count, FunctionRef<void(std::size_t)> task) {
  SharedLoop loop;
  std::vector<std::jthread> assistants;
  const auto start_assistants = [&] {
    try {
      while (assistants.size() + 1 < std::min<std::size_t>(threads, count))
        assistants.push_back(start_background([&] { loop.assist(); }));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): short of threads or memory, fewer will do.
    }
  };
  loop.lead(count, [&](std::size_t number) {
    if (number == 0) start_assistants();  // Any earlier, and they would find nothing to do.
    task(number);
  });
}

}  // namespace pmtree::detail
