#include "storage/counted_new.hpp"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace pmtree::testing {
namespace {

std::atomic<std::size_t> live_bytes = 0;

void* allocate(std::size_t bytes, std::align_val_t alignment = {}) noexcept {
  void* memory = nullptr;
  if ((new_shall_fail != nullptr && new_shall_fail()) ||
      posix_memalign(&memory, std::max(alignof(std::max_align_t), static_cast<std::size_t>(alignment)), bytes) != 0) {
    return nullptr;
  }
  live_bytes += malloc_usable_size(memory);
  return memory;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

void release(void* memory) noexcept {
  live_bytes -= malloc_usable_size(memory);
  std::free(memory);
}

}  // namespace

thread_local bool (*new_shall_fail)() noexcept = nullptr;

std::size_t live_dram_bytes() noexcept { return live_bytes; }

}  // namespace pmtree::testing

using pmtree::testing::allocate;
using pmtree::testing::or_throw;
using pmtree::testing::release;

// The array forms call these, or under a sanitizer are all its own.
void* operator new(std::size_t bytes) { return or_throw(allocate(bytes)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) { return or_throw(allocate(bytes, alignment)); }
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return allocate(bytes); }
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { release(memory); }
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept { release(memory); }
