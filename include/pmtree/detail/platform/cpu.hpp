// The instructions that differ between processors, each with a portable fallback.
#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#if defined(__has_feature)
#define PMTREE_HAS_FEATURE(name) __has_feature(name)
#else
#define PMTREE_HAS_FEATURE(name) 0
#endif
#if defined(__SANITIZE_THREAD__) || PMTREE_HAS_FEATURE(thread_sanitizer)
#define PMTREE_TSAN 1
#else
#define PMTREE_TSAN 0
#endif
#if defined(__SANITIZE_ADDRESS__) || PMTREE_HAS_FEATURE(address_sanitizer)
#define PMTREE_ASAN 1
#else
#define PMTREE_ASAN 0
#endif

namespace pmtree::detail {

static_assert(std::endian::native == std::endian::little && sizeof(void*) == 8,
              "pmtree needs a 64-bit little-endian machine");

inline constexpr std::size_t kLineBytes = 64;
inline constexpr std::size_t kMediaBytes = 256;  ///< Persistent memory writes whole blocks of this size.
inline constexpr std::uint64_t kPageBytes = 4096;
inline constexpr std::uint64_t kHugePageBytes = std::uint64_t{2} << 20;

[[gnu::always_inline]] inline void prefetch(const void* address) noexcept { __builtin_prefetch(address); }

[[gnu::always_inline]] inline void prefetch(const void* address, std::size_t bytes) noexcept {
  for (std::size_t at = 0; at < bytes; at += kLineBytes) prefetch(static_cast<const char*>(address) + at);
}

/// Only as far as the second level of the cache, which can wait for more lines at a time than the first.
[[gnu::always_inline]] inline void prefetch_for_later(const void* address, std::size_t bytes) noexcept {
  for (std::size_t at = 0; at < bytes; at += kLineBytes)
    __builtin_prefetch(static_cast<const char*>(address) + at, 0, 2);
}

/// Also takes the line away from other cores. Without `-mprfchw`, the builtin would not.
[[gnu::always_inline]] inline void prefetch_to_write(const void* address) noexcept {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

[[gnu::always_inline]] inline void prefetch_to_write(const void* address, std::size_t bytes) noexcept {
  for (std::size_t at = 0; at < bytes; at += kLineBytes) prefetch_to_write(static_cast<const char*>(address) + at);
}

inline void cpu_relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

inline void compiler_fence() noexcept { std::atomic_signal_fence(std::memory_order_seq_cst); }

/// ThreadSanitizer does not model fences. Ours order only the reads that racy.hpp hides from it.
template <std::memory_order Order>
inline void thread_fence() noexcept {
#if PMTREE_TSAN
  compiler_fence();
#else
  std::atomic_thread_fence(Order);
#endif
}

/// How this processor writes a cache line back. `library` leaves the choice to libpmem.
enum class WriteBack : std::uint8_t { clwb, library };

/// Asks the processor at run time, since valgrind and older machines fault on `clwb`.
[[nodiscard]] WriteBack best_write_back() noexcept;
void library_write_back(const void* address, std::size_t bytes) noexcept;
void library_drain() noexcept;
/// Copies whole lines past the caches, which then need no write-back.
void library_stream(void* to, const void* from, std::size_t bytes) noexcept;

/// Starts writing back every line of the range.
inline void write_back([[maybe_unused]] WriteBack how, const void* address, std::size_t bytes) noexcept {
#if defined(__x86_64__)
  if (how == WriteBack::clwb) [[likely]] {
    if (__builtin_constant_p(bytes) && bytes == 1) {  // Compilers would keep the loop.
      asm volatile("clwb (%0)" : : "r"(address) : "memory");
      return;
    }
    const auto first = reinterpret_cast<std::uintptr_t>(address);
    for (std::uintptr_t line = first & ~(kLineBytes - 1); line < first + bytes; line += kLineBytes) {
      asm volatile("clwb (%0)" : : "r"(line) : "memory");
    }
    return;
  }
#endif
  library_write_back(address, bytes);
}

/// Waits for this thread's write-backs.
inline void drain_write_backs() noexcept {
#if defined(__x86_64__)
  asm volatile("sfence" : : : "memory");
#elif defined(__aarch64__)
  asm volatile("dsb sy" : : : "memory");  // libpmem's drain is a `dmb`, which orders write-backs but awaits none.
#else
  library_drain();
#endif
}

}  // namespace pmtree::detail
