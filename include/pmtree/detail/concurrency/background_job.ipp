#include "pmtree/detail/concurrency/background_job.hpp"

#include "pmtree/detail/concurrency/background.hpp"

namespace pmtree::detail {

bool BackgroundJob::request() noexcept {
  const std::lock_guard guard(mutex_);
  if (!may_run_) return false;
  is_wanted_ = true;
  requested_.notify_one();
  try {
    if (!thread_.joinable()) thread_ = start_background([this](const std::stop_token& stop) { run(stop); });
  } catch (const std::exception&) {
    may_run_ = false;
  }
  return may_run_;
}

void BackgroundJob::stop() noexcept {
  std::jthread thread;  // It is joined once the mutex is free.
  const std::lock_guard guard(mutex_);
  may_run_ = is_wanted_ = false;
  thread.swap(thread_);
}

void BackgroundJob::run(const std::stop_token& stop) noexcept {
  std::unique_lock lock(mutex_);
  while (requested_.wait(lock, stop, [this] { return is_wanted_; })) {
    is_wanted_ = false;
    lock.unlock();
    try {
      work_();
    } catch (...) {  // NOLINT(bugprone-empty-catch): whoever needs the work done meets the same failure.
    }
    lock.lock();
  }
}

}  // namespace pmtree::detail
