// Counts what would make many cores queue, on a machine with few. The code under study is compiled as for
// ThreadSanitizer, but linked with hooks.cpp instead of its library, which reports each access and lock here.
#pragma once

#include <cstdint>
#include <vector>

namespace sharing {

/// A cache line or a mutex.
struct Shared {
  /// Its writes or locks, less those that one thread has over all the others. So that thread's own do not count.
  std::uint64_t uses;
  std::uint64_t work;  ///< Of a mutex: the accesses that were made while it was held.
  const void* code;    ///< Where it was first used.
};

struct Counts {
  std::uint64_t work = 0;  ///< All threads' reads and writes, but for those inside the C and C++ libraries.
  std::vector<Shared> lines;
  std::vector<Shared> mutexes;
};

void start_counting();
/// Fewer uses than `least_uses` count as none. The lists have what has uses or work, the most used first.
[[nodiscard]] Counts stop_counting(std::uint64_t least_uses);

/// Work between these two does not count as done under the mutexes that the thread held at the first.
void begin_divisible() noexcept;
void end_divisible() noexcept;

// For the hooks.

void note_read() noexcept;
void note_write(const volatile void* address, const void* code) noexcept;
void note_lock(const void* mutex, const void* code) noexcept;
void note_unlock(const void* mutex) noexcept;

}  // namespace sharing
