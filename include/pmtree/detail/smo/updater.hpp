// Has the SMO logs replayed, in the background or by writers that cannot wait.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "pmtree/detail/smo/replayer.hpp"

namespace pmtree::detail {

class Updater {
 public:
  /// More work for a NUMA node's thread, done before each replay. It returns whether there was any, and must not throw.
  using IdleTask = std::function<bool(unsigned numa_node, const std::stop_token&)>;

  Updater(Storage& storage, Replayer::PlaceOf place_of, IdleTask idle_task);
  ~Updater() { stop(); }

  [[nodiscard]] SmoLog& log() noexcept { return log_; }

  /// Called after publishing. It makes a system call only if the node's thread has gone to sleep for lack of work.
  void wake(unsigned numa_node) noexcept;
  void wake() noexcept { wake(storage_.environment().topology->current_node()); }

  /// Replays all that has been stamped. While the result is held, nothing else changes any ART.
  std::unique_lock<std::mutex> catch_up();
  /// The same, without replaying anything.
  [[nodiscard]] std::unique_lock<std::mutex> hold() { return std::unique_lock(replaying_); }
  /// As `catch_up`, but it waits for no writer, and only assists another thread that is at it. A failure is left for
  /// whoever next needs the log's room.
  void help() noexcept;

  /// Replays and frees the lanes outside the root. The caller holds none.
  void remove_lane_groups() {
    log_.remove_groups([this] { catch_up(); });
  }

  void stop() noexcept;
  /// From now on each NUMA node has a thread whenever its writers make work.
  void start() noexcept;

 private:
  struct alignas(kLineBytes) Worker {
    std::atomic<bool> asleep = false;
    std::mutex sleeping;
    std::condition_variable_any woken;
    bool may_run = false;
    std::jthread thread;  // Started by the first change to replay, so a store that is only read needs none.
  };

  void run(unsigned numa_node, const std::stop_token& stop) noexcept;
  /// The caller holds `replaying_`.
  void lead(bool waits);

  Storage& storage_;
  IdleTask idle_task_;
  SmoLog log_;
  Replayer replayer_;
  std::vector<Worker> workers_;  // By NUMA node.
  alignas(kLineBytes) std::mutex replaying_;
  std::atomic<bool> may_divide_ = false;  // Its holder is replaying, and may have parts for others.
};

}  // namespace pmtree::detail
