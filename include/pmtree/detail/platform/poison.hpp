// Tells AddressSanitizer which blocks of a pool are free, since it cannot know.
#pragma once

#include <cstddef>
#include <span>

#include "pmtree/detail/platform/cpu.hpp"

#if PMTREE_ASAN
#include <sanitizer/asan_interface.h>
#endif

namespace pmtree::detail {

inline void poison([[maybe_unused]] std::span<const std::byte> bytes) noexcept {
#if PMTREE_ASAN
  __asan_poison_memory_region(bytes.data(), bytes.size());
#endif
}

inline void unpoison([[maybe_unused]] std::span<const std::byte> bytes) noexcept {
#if PMTREE_ASAN
  __asan_unpoison_memory_region(bytes.data(), bytes.size());
#endif
}

}  // namespace pmtree::detail
