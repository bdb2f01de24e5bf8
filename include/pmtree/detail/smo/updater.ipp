#include "pmtree/detail/smo/updater.hpp"

#include <chrono>
#include <utility>

#include "pmtree/detail/concurrency/background.hpp"
#include "pmtree/detail/platform/at_exit.hpp"
#include "pmtree/detail/storage/heap.hpp"

namespace pmtree::detail {
namespace {

using namespace std::chrono_literals;

/// Waking a thread would cost a writer more than its split did, so while there is work the updater polls.
constexpr unsigned kIdlePollsBeforeSleep = 100;

/// While a pool is being built there may be no idle processor, and then each poll would preempt a writer.
std::chrono::milliseconds poll_interval(const Storage& storage) noexcept {
  if (storage.persistence().syncs_files()) return 10ms;
  return storage.heap().is_growing_ahead() ? 4ms : 1ms;
}

}  // namespace

Updater::Updater(Storage& storage, Replayer::PlaceOf place_of, IdleTask idle_task)
    : storage_(storage),
      idle_task_(std::move(idle_task)),
      log_(storage),
      replayer_(storage, log_, place_of),
      workers_(storage.environment().topology->node_count()) {}

void Updater::wake(unsigned numa_node) noexcept {
  Worker& worker = workers_[numa_node];
  if (!worker.asleep.load()) return;
  const std::lock_guard guard(worker.sleeping);
  if (!worker.asleep.exchange(false) || !worker.may_run) return;
  worker.woken.notify_one();
  if (worker.thread.joinable()) return;
  try {
    worker.thread = start_background([this, numa_node](const std::stop_token& stop) { run(numa_node, stop); });
  } catch (...) {  // NOLINT(bugprone-empty-catch): without the thread, writers replay for themselves.
  }
}

/// A thread that has yet to be stopped may try to wake any other.
void Updater::stop() noexcept {
  for (Worker& worker : workers_) {
    std::jthread thread;  // It is joined once the mutex is free.
    const std::lock_guard guard(worker.sleeping);
    worker.may_run = false;
    thread.swap(worker.thread);
  }
}

void Updater::start() noexcept {
  for (Worker& worker : workers_) {
    const std::lock_guard guard(worker.sleeping);
    worker.asleep = worker.may_run = storage_.environment().background;
  }
  if (log_.lag() != 0) wake();
}

void Updater::run(unsigned numa_node, const std::stop_token& stop) noexcept {
  Worker& worker = workers_[numa_node];
  for (unsigned idle_polls = 0; !stop.stop_requested() && !storage_.health().failed();) {
    idle_polls = idle_task_(numa_node, stop) || log_.lag() != 0 ? 0 : idle_polls + 1;
    if (idle_polls == 0) help();
    std::unique_lock lock(worker.sleeping);
    if (idle_polls < kIdlePollsBeforeSleep) {
      worker.woken.wait_for(lock, stop, poll_interval(storage_), [] { return false; });
      continue;
    }
    worker.asleep.store(true);
    // Whoever has stamped an entry will call `wake` later, and whoever stamps one now will find the flag.
    if (log_.lag() != 0) worker.asleep.store(false);
    worker.woken.wait(lock, stop, [&] { return !worker.asleep.load(); });
    idle_polls = 0;
  }
}

void Updater::lead(bool waits) {
  may_divide_ = !storage_.persistence().syncs_files();
  const AtExit over([this] { may_divide_ = false; });
  replayer_.lead(waits);
}

std::unique_lock<std::mutex> Updater::catch_up() {
  std::unique_lock lock(replaying_, std::defer_lock);
  for (Backoff backoff; may_divide_ && !lock.try_lock(); backoff.wait()) {
    if (replayer_.assist()) backoff = {};
  }
  if (!lock) lock.lock();
  lead(true);
  return lock;
}

void Updater::help() noexcept {
  const std::unique_lock lock(replaying_, std::try_to_lock);
  try {
    lock ? lead(false) : static_cast<void>(replayer_.assist());
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace pmtree::detail
