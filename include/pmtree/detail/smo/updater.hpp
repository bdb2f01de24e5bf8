// Replays the SMO logs into the ARTs of all a store's trees, in the background or on behalf of a writer that cannot
// wait.
//
// Replay touches only the ART, and repeating it from any earlier point gives the same result. An unlinked node is
// freed by the atomic update that retires its entry, so every node that a pending entry names still has its anchor.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "pmtree/detail/smo/smo_log.hpp"

namespace pmtree::detail {

class Updater {
 public:
  /// Where a data node belongs in the search layer.
  struct Place {
    Ref index_root;
    std::string anchor;  ///< As the ART spells it.
  };
  /// Throws `corrupt` if there is no such node.
  using PlaceOf = Place (*)(const Storage&, Ref node);

  /// More work for the thread, done before each replay. It returns whether there was any, and must not throw.
  using IdleTask = std::function<bool(const std::stop_token&)>;

  Updater(Storage& storage, PlaceOf place_of, IdleTask idle_task);
  ~Updater() { stop(); }

  [[nodiscard]] SmoLog& log() noexcept { return log_; }

  /// Called after publishing. It makes a system call only if the updater has gone to sleep for lack of work.
  void wake() noexcept;

  /// Replays what has been published. While the result is held, nothing else changes any ART.
  std::unique_lock<std::mutex> catch_up();
  /// The same, without replaying anything.
  [[nodiscard]] std::unique_lock<std::mutex> hold() { return std::unique_lock(replaying_); }
  /// As `catch_up`, unless another thread is at it. A failure is left for whoever next needs the log's room.
  void help() noexcept;

  void stop() noexcept;
  /// From now on it has a thread whenever there is work.
  void start() noexcept;

 private:
  void run(const std::stop_token& stop) noexcept;
  void replay();
  void replay_round();
  void replay_node(AtomicUpdate& update, Ref logged) const;

  Storage& storage_;
  PlaceOf place_of_;
  IdleTask idle_task_;
  SmoLog log_;
  std::mutex replaying_;

  alignas(kLineBytes) std::atomic<bool> asleep_ = false;
  std::mutex sleeping_;
  std::condition_variable_any woken_;
  std::jthread thread_;  // Started by the first change to replay, so a store that is only read needs none.
};

}  // namespace pmtree::detail
