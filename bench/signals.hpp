#pragma once

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <stdexcept>

namespace bench {

inline std::atomic<bool> signalled = false;

/// From now on SIGINT, SIGTERM or SIGHUP only sets `signalled`, so that the program can remove its stores.
/// If an engine hangs, SIGALRM ends the process a little later.
inline void stop_on_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int) {
    constexpr unsigned kGraceSeconds = 10;
    if (!signalled.exchange(true)) alarm(kGraceSeconds);
  };
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited = {};
    sigaction(signal, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);  // Respects nohup.
  }
}

inline void throw_if_signalled() {
  if (signalled.load(std::memory_order_relaxed)) [[unlikely]] {
    throw std::runtime_error("interrupted");
  }
}

}  // namespace bench
