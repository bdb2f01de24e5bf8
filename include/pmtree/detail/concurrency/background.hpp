#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace pmtree::detail {

/// Starts a thread that takes no signal that is meant for the host's threads. The signals of its own faults stay open:
/// if they were blocked, the kernel would kill the process without running the host's handler.
template <class F>
[[nodiscard]] std::jthread start_background(F&& work) {
  struct BlockedSignals {
    sigset_t before{};
    BlockedSignals() {
      sigset_t all;
      sigfillset(&all);
      for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&all, fault);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  };
  const BlockedSignals blocked;
  return std::jthread(std::forward<F>(work));
}

}  // namespace pmtree::detail
