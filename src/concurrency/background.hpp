#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace pmtree::detail {

/// Starts a thread with every signal blocked, so that it never takes one that is meant for the host's threads.
template <class F>
[[nodiscard]] std::jthread start_background(F&& work) {
  struct BlockedSignals {
    sigset_t before{};
    BlockedSignals() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  };
  const BlockedSignals blocked;
  return std::jthread(std::forward<F>(work));
}

}  // namespace pmtree::detail
