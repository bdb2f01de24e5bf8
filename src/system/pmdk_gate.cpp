#include "pmtree/detail/system/pmdk_gate.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <exception>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "pmtree/detail/concurrency/background.hpp"
#include "pmtree/detail/platform/cpu.hpp"
#include "pmtree/detail/platform/process.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

constinit std::mutex pmdk_mutex;
constinit bool pmdk_is_gone = false;
constinit thread_local bool is_exiting_thread = false;
// A static store may outlive any static container.
constinit std::vector<std::span<std::byte>>* pmdk_mappings = nullptr;

void reserve_pmdk_mappings() noexcept {
  if (pmdk_mappings == nullptr) return;
  for (const std::span<std::byte> bytes : *pmdk_mappings) {
    // NOLINTNEXTLINE(bugprone-unused-return-value): a fork handler has nobody to tell.
    mmap(bytes.data(), bytes.size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  }
  pmdk_mappings->clear();
}

/// First, so that `fork` takes this mutex last. `exit` waits for it, perhaps in a signal handler that has interrupted
/// the holder of another, and a `fork` that held this one while it waited for that would never let go.
PMTREE_AT_LOAD_FIRST void guard_pmdk() noexcept { hold_across_fork<pmdk_mutex, reserve_pmdk_mappings>(); }

PMTREE_AT_UNLOAD void shut_pmdk_gate() noexcept {
  const std::lock_guard guard(pmdk_mutex);
  pmdk_is_gone = is_exiting_thread = true;
  delete std::exchange(pmdk_mappings, nullptr);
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

void keep_from_children(std::span<std::byte> mapping) {
  if (pmdk_mappings == nullptr) pmdk_mappings = new std::vector<std::span<std::byte>>;
  pmdk_mappings->push_back(mapping);
  madvise(mapping.data(), mapping.size(), MADV_DONTFORK);
}

void close_in_pmdk(const void* mapping, const std::function<void()>& close) noexcept {
  const std::lock_guard guard(pmdk_mutex);
  if (pmdk_is_gone) return;
  std::erase_if(*pmdk_mappings, [&](std::span<std::byte> bytes) { return bytes.data() == mapping; });
  close();
}

}  // namespace pmtree::detail
