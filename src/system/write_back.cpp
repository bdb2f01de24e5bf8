#include "pmtree/detail/platform/cpu.hpp"

#include <libpmem.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace pmtree::detail {

namespace {

WriteBack ask_processor() noexcept {
#if defined(__x86_64__)
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ebx & bit_CLWB) != 0) return WriteBack::clwb;
#endif
  return WriteBack::library;
}

// Not a guarded static, whose lock a fork could leave held.
constinit std::atomic<int> known_write_back = -1;

}  // namespace

/// In a virtual machine each question takes many microseconds.
WriteBack best_write_back() noexcept {
  if (known_write_back < 0) known_write_back = static_cast<int>(ask_processor());
  return static_cast<WriteBack>(known_write_back.load());
}

void library_write_back(const void* address, std::size_t bytes) noexcept { pmem_flush(address, bytes); }

void library_drain() noexcept { pmem_drain(); }

void library_stream(void* to, const void* from, std::size_t bytes) noexcept {
  pmem_memcpy(to, from, bytes, PMEM_F_MEM_NONTEMPORAL | PMEM_F_MEM_NODRAIN);
}

}  // namespace pmtree::detail
