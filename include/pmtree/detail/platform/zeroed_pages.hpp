// Tables of zeros that take memory and time only where they are written. `calloc` promises no such thing: once a large
// block has been freed, glibc serves the next from its heap, and clears all of it.
#pragma once

#include <sys/mman.h>

#include <cstddef>

namespace pmtree::detail {

/// Null if the process is short of memory.
template <class T>
[[nodiscard]] T* map_zeroed(std::size_t count) noexcept {
  void* const memory =
      mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return memory != MAP_FAILED ? static_cast<T*>(memory) : nullptr;
}

template <class T>
void unmap_zeroed(T* table, std::size_t count) noexcept {
  if (table != nullptr) munmap(table, count * sizeof(T));
}

}  // namespace pmtree::detail
