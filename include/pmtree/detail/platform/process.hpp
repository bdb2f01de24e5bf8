// For the little state that all stores of a process share, and that `fork`, `exit` and `dlclose` would catch unawares.
#pragma once

#include <pthread.h>

#include <mutex>

// These mark functions that run before the first static constructor of whichever program or plugin holds pmtree, and
// after its last static destructor, so that a store may be a static object. The libraries that pmtree uses are set up
// earlier still, and torn down later.
#define PMTREE_AT_LOAD_FIRST [[gnu::constructor(101)]]
#define PMTREE_AT_LOAD [[gnu::constructor(102)]]
#define PMTREE_AT_UNLOAD [[gnu::destructor(101)]]

namespace pmtree::detail {

inline void do_nothing() noexcept {}

/// From now on `fork` waits for the mutex, so that no child finds it held by a thread that the child does not have.
/// The functions run under it. Whoever holds such a mutex takes no other of them.
template <std::mutex& Mutex, void (*InChild)() = do_nothing, void (*Before)() = do_nothing,
          void (*InParent)() = do_nothing>
void hold_across_fork() noexcept {
  pthread_atfork(
      [] {
        Mutex.lock();
        Before();
      },
      [] {
        InParent();
        Mutex.unlock();
      },
      [] {
        InChild();
        Mutex.unlock();
      });
}

}  // namespace pmtree::detail
