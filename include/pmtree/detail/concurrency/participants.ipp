#include "pmtree/detail/concurrency/participants.hpp"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <mutex>
#include <new>
#include <thread>
#include <vector>

#include "pmtree/detail/platform/process.hpp"

namespace pmtree::detail {

constinit thread_local std::uint32_t current_thread_number = kNoThreadNumber;

namespace {

struct ThreadNumbers {
  pthread_key_t key;  // Its destructor runs after those of thread_local objects, which may still use a store.
  std::vector<bool> taken;
};

constinit std::mutex numbers_mutex;
// Never destroyed, since threads may start and end during `exit`.
constinit std::atomic<ThreadNumbers*> thread_numbers = nullptr;
constinit std::atomic<bool> unloaded = false;

void give_back_number(void* /*value*/) {
  const std::lock_guard guard(numbers_mutex);
  thread_numbers.load()->taken[current_thread_number] = false;
  current_thread_number = kNoThreadNumber;
}

std::uint32_t take_number() {
  const std::lock_guard guard(numbers_mutex);
  if (thread_numbers == nullptr) {
    auto first = std::make_unique<ThreadNumbers>();
    if (pthread_key_create(&first->key, &give_back_number) != 0) throw std::bad_alloc();
    thread_numbers = first.release();
  }
  std::vector<bool>& taken = thread_numbers.load()->taken;
  const auto number = static_cast<std::uint32_t>(std::find(taken.begin(), taken.end(), false) - taken.begin());
  if (number == taken.size()) taken.push_back(false);
  if (!unloaded && pthread_setspecific(thread_numbers.load()->key, thread_numbers) != 0 && !unloaded)
    throw std::bad_alloc();
  taken[number] = true;
  return number;
}

void free_other_threads_numbers() noexcept {
  if (thread_numbers == nullptr) return;
  std::vector<bool>& taken = thread_numbers.load()->taken;
  for (std::size_t number = 0; number < taken.size(); ++number) taken[number] = number == current_thread_number;
}

PMTREE_AT_LOAD void guard_thread_numbers() noexcept { hold_across_fork<numbers_mutex, free_other_threads_numbers>(); }

/// After `dlclose`, a thread that ends must not call code that is gone. This takes no lock: `exit` may run it from a
/// signal handler, which may have interrupted the holder of any.
PMTREE_AT_UNLOAD void stop_watching_threads() noexcept {
  unloaded = true;
  if (const ThreadNumbers* const known = thread_numbers.load()) pthread_key_delete(known->key);
}

bool membarrier(int command) noexcept { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

std::uint32_t thread_number() {
  if (current_thread_number == kNoThreadNumber) current_thread_number = take_number();
  return current_thread_number;
}

// ThreadSanitizer cannot see what membarrier orders, and a sandbox may deny it.
Participants::Participants()
    : ordering_(PMTREE_TSAN == 0 && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) ? Ordering::by_observer
                                                                                          : Ordering::by_announcer) {}

void Participants::observe() const noexcept {
  thread_fence<std::memory_order_seq_cst>();
  if (ordering_.load() == Ordering::by_announcer || membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
  // A sandbox has denied it since. An announcement that ran no fence was stored before this change could be seen, and
  // a store leaves its processor within microseconds, or at once if the thread is descheduled.
  Ordering expected = Ordering::by_observer;
  ordering_.compare_exchange_strong(expected, Ordering::changing);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  ordering_.store(Ordering::by_announcer);
}

std::uint64_t Participants::sum(OwnCounter Participant::* counter) const noexcept {
  std::uint64_t total = 0;
  for_each([&](const Participant& member) { total += (member.*counter).read(); });
  return total;
}

}  // namespace pmtree::detail
