// Opening a store whose writer was killed with the log as full as it gets.

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include "engines/pmtree.hpp"
#include "phases/phases.hpp"
#include "scratch_dir.hpp"
#include "steps.hpp"

namespace disk {
namespace {

/// What the writer had done when it died.
struct Written {
  std::uint64_t puts;
  std::uint64_t log_bytes;
};

/// Draining keeps the log under some level. Goes round the keys until the log has shrunk once, and is near its peak
/// again, or for a few rounds if it never shrinks.
Written fill_log(const Trial& trial, Index& index) {
  constexpr std::size_t kMaxRounds = 3;
  const std::size_t puts_per_look = (std::size_t{1} << 20) / (trial.values.bytes() + sizeof(Key)) + 1;
  std::uint64_t peak = 0;
  bool has_shrunk = false;
  for (std::uint64_t puts = 0;;) {
    for (std::size_t i = 0; i < puts_per_look; ++i) {
      const std::string_view key = trial.keys[puts++ % trial.keys.size()].view();
      index.put(key, trial.values.of(key));
    }
    const std::uint64_t log_bytes = index.stats().log_bytes;
    has_shrunk = has_shrunk || log_bytes < peak;
    peak = std::max(peak, log_bytes);
    if ((has_shrunk && log_bytes >= peak / 20 * 19) || puts >= kMaxRounds * trial.keys.size()) return {puts, log_bytes};
    bench::throw_if_signalled();
  }
}

[[noreturn]] void write_and_die(const Trial& trial, const std::filesystem::path& dir, Written& written) noexcept {
  try {
    Index index = open_index(dir);
    written = fill_log(trial, index);
    raise(SIGKILL);
  } catch (const std::exception& error) {
    fmt::print(stderr, "pmtree-disk: {}\n", error.what());
  }
  _exit(2);
}

Written kill_a_writer(const Trial& trial, const std::filesystem::path& dir) {
  void* const shared = mmap(nullptr, sizeof(Written), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot map memory");
  const auto unmap = [](Written* address) { munmap(address, sizeof(Written)); };
  const std::unique_ptr<Written, decltype(unmap)> written(new (shared) Written{}, unmap);

  const pid_t writer = fork();
  if (writer < 0) throw std::system_error(errno, std::generic_category(), "cannot start a writer");
  if (writer == 0) write_and_die(trial, dir, *written);
  if (waitpid(writer, nullptr, 0) != writer || written->puts == 0) throw std::runtime_error("the writer failed");
  return *written;
}

}  // namespace

void run_recovery(const Trial& trial) {
  if (!trial.wants_of_pmtree("kill")) return;
  const bench::ScratchDir dir(trial.settings.dir);
  const Written written = kill_a_writer(trial, dir.path());
  const std::string_view last_key = trial.keys[(written.puts - 1) % trial.keys.size()].view();

  const Stopwatch watch;
  const auto store = trial.open(dir.path());
  expect_get(*store, last_key, trial.values);
  trial.report("kill", watch.elapsed(), Unit::seconds);
  trial.report("kill/log", static_cast<double>(written.log_bytes), Unit::bytes);
  audit(*store, std::min<std::size_t>(written.puts, trial.keys.size()), trial.values);
}

}  // namespace disk
