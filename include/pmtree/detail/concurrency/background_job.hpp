#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace pmtree::detail {

/// Work that only saves somebody else time, done on a thread that the first request starts. Nothing may depend on it:
/// requests are dropped if there is no thread, and so is whatever the work throws.
class BackgroundJob {
 public:
  BackgroundJob(bool may_run, std::function<void()> work) : work_(std::move(work)), may_run_(may_run) {}

  /// All the requests that come before a run begins share it. Returns false if the request is dropped.
  bool request() noexcept;
  /// Waits for the run that is under way, and refuses any more.
  void stop() noexcept;

 private:
  void run(const std::stop_token& stop) noexcept;

  const std::function<void()> work_;
  std::mutex mutex_;
  std::condition_variable_any requested_;
  bool may_run_;
  bool is_wanted_ = false;
  std::jthread thread_;
};

}  // namespace pmtree::detail
