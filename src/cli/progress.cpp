#include "progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <string>

namespace pmtree::cli {

Progress::Progress(std::string_view task, bool prints_output) {
  if (isatty(STDERR_FILENO) == 0 || (prints_output && isatty(STDOUT_FILENO) != 0)) return;
  display_ = std::jthread([this, name = std::string(task)](const std::stop_token& stop) { show(name, stop); });
}

void Progress::show(std::string_view task, const std::stop_token& stop) const {
  using std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kPeriod(500);
  const std::string erase_line = "\r\x1b[K";
  const auto start = steady_clock::now();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any wake;

  bool shown = false;
  while (!wake.wait_for(lock, stop, kPeriod, [&] { return stop.stop_requested(); })) {
    const auto elapsed = std::chrono::duration_cast<std::chrono::seconds>(steady_clock::now() - start);
    std::string line = erase_line + std::string(task) + ": " + std::to_string(elapsed.count()) + " s";
    if (records_ != 0) line += ", " + std::to_string(records_) + " records";
    if (const std::uint64_t total = total_; total != 0) {
      line += ", " + std::to_string(std::min(done_.load(), total) * 100 / total) + "%";
    }
    std::fputs(line.c_str(), stderr);
    shown = true;
  }
  if (shown) std::fputs(erase_line.c_str(), stderr);
}

}  // namespace pmtree::cli
