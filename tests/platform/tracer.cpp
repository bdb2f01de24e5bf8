#include "platform/tracer.hpp"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <stdexcept>

namespace pmtree::testing {
namespace {

using Events = std::vector<std::string>;

constexpr int kMayNotTrace = 77;

/// The child marks each end of a step with a signal. Within one it is resumed by `request`, and `look` sees each stop.
Trace trace(const std::function<void(const Watch&)>& child, __ptrace_request request,
            void (*look)(pid_t, const __ptrace_syscall_info&, Events&)) {
  const pid_t process = fork();
  if (process == 0) {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) _exit(kMayNotTrace);
    try {
      child([](const std::function<void()>& step) {
        raise(SIGUSR1);
        step();
        raise(SIGUSR1);
      });
    } catch (...) {
      _exit(1);
    }
    _exit(0);
  }
  std::vector<Events> steps;
  int status = 0;
  for (bool watching = false; waitpid(process, &status, 0) == process && WIFSTOPPED(status);) {
    const int signal = WSTOPSIG(status) & 0x7f;
    if (signal == SIGUSR1) {
      watching = !watching;
      if (watching) steps.emplace_back();
      ptrace(PTRACE_SETOPTIONS, process, nullptr, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
    } else if (signal == SIGTRAP) {
      __ptrace_syscall_info stop = {};
      ptrace(PTRACE_GET_SYSCALL_INFO, process, sizeof stop, &stop);
      look(process, stop, steps.back());
    }
    ptrace(watching ? request : PTRACE_CONT, process, nullptr, signal == SIGUSR1 || signal == SIGTRAP ? 0 : signal);
  }
  if (WIFEXITED(status) && WEXITSTATUS(status) == kMayNotTrace) return std::nullopt;
  if (status != 0) throw std::runtime_error("the traced child has failed");
  return steps;
}

void note_sync(pid_t process, const __ptrace_syscall_info& stop, Events& events) {
  if (stop.op != PTRACE_SYSCALL_INFO_ENTRY) return;
  if (stop.entry.nr == SYS_msync && stop.entry.args[2] == MS_SYNC) events.emplace_back("msync");
  if (stop.entry.nr != SYS_fsync && stop.entry.nr != SYS_fdatasync) return;
  const std::string link = "/proc/" + std::to_string(process) + "/fd/" + std::to_string(stop.entry.args[0]);
  events.push_back((stop.entry.nr == SYS_fsync ? "fsync " : "fdatasync ") +
                   std::filesystem::read_symlink(link).filename().string());
}

// All are 0F AE. With a memory operand, /7 is clflush or clflushopt, and /6 after a 66 is clwb. F8 is sfence.
void note_barrier(pid_t process, const __ptrace_syscall_info& stop, Events& events) {
  auto code = static_cast<std::uint64_t>(ptrace(PTRACE_PEEKTEXT, process, stop.instruction_pointer, nullptr));
  const bool prefixed = (code & 0xff) == 0x66;
  if (prefixed) code >>= 8;
  if ((code & 0xf0) == 0x40) code >>= 8;  // REX
  if ((code & 0xffff) != 0xae0f) return;
  const std::uint64_t modrm = code >> 16 & 0xff;
  const std::uint64_t operation = modrm >> 3 & 7;
  if (modrm == 0xf8) events.emplace_back("fence");
  const bool flushes = modrm >> 6 != 3 && (operation == 7 || (operation == 6 && prefixed));
  if (flushes && (events.empty() || events.back() != "flush")) events.emplace_back("flush");
}

}  // namespace

Trace trace_syncs(const std::function<void(const Watch&)>& child) { return trace(child, PTRACE_SYSCALL, note_sync); }

Trace trace_barriers(const std::function<void(const Watch&)>& child) {
  return trace(child, PTRACE_SINGLESTEP, note_barrier);
}

}  // namespace pmtree::testing
