#include "pmtree/detail/system/pmdk_gate.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <exception>
#include <string>
#include <thread>

#include "pmtree/detail/concurrency/background.hpp"
#include "pmtree/detail/platform/cpu.hpp"
#include "pmtree/detail/platform/process.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

constinit std::mutex pmdk_mutex;
constinit bool pmdk_is_gone = false;
constinit thread_local bool is_exiting_thread = false;

/// First, so that `fork` takes this mutex last. `exit` waits for it, perhaps in a signal handler that has interrupted
/// the holder of another, and a `fork` that held this one while it waited for that would never let go.
PMTREE_AT_LOAD_FIRST void guard_pmdk() noexcept { hold_across_fork<pmdk_mutex>(); }

PMTREE_AT_UNLOAD void shut_pmdk_gate() noexcept {
  const std::lock_guard guard(pmdk_mutex);
  pmdk_is_gone = is_exiting_thread = true;
}

/// Through this thread's descriptor, or where /proc is another PID namespace's, by the file's path if that still holds.
std::string name_leading_to(const File& file) {
  std::error_code no_proc;
  const std::filesystem::path thread = std::filesystem::canonical("/proc/thread-self", no_proc);
  if (!no_proc) return thread / "fd" / std::to_string(file.descriptor());
  struct stat named = {};
  if (stat(file.path().c_str(), &named) != 0 || !same_inode(named, file.status())) {
    fail(Errc::io, file.path(), "the path no longer leads to the store's file", "open the store again");
  }
  return file.path();
}

/// Leaves this thread with only the standard descriptors, in a table of its own. Before Linux 5.9 it shares the table
/// still, as it must for ThreadSanitizer, which knows of only one.
void leave_descriptor_table() noexcept {
  constexpr unsigned kUnshare = 2;  // CLOSE_RANGE_UNSHARE; older C libraries lack both names.
  constexpr long kCloseRange = 436;
  if (PMTREE_TSAN == 0) syscall(kCloseRange, STDERR_FILENO + 1, ~0U, kUnshare);
}

}  // namespace

void call_pmdk(const File& file, const std::stop_token& stop, const std::function<void(const char* name)>& call) {
  const std::string name = name_leading_to(file);
  bool called = false;
  std::exception_ptr failure;
  const auto attempt = [&]() noexcept {
    occupy_standard_descriptors();
    const std::lock_guard guard(pmdk_mutex);
    called = !pmdk_is_gone;
    try {
      if (called) call(name.c_str());
    } catch (...) {
      failure = std::current_exception();
    }
  };
  try {
    start_background([&] {
      leave_descriptor_table();
      attempt();
    }).join();
  } catch (const std::system_error&) {
    attempt();  // At its limit of threads a store must still grow.
  }
  if (failure) std::rethrow_exception(failure);
  if (called) return;
  while (!is_exiting_thread && !stop.stop_requested()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  fail(Errc::io, file.path(), "the process is exiting", "close the store earlier");
}

}  // namespace pmtree::detail
