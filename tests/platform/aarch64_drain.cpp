// Shows, in assembly that is never assembled, what the AArch64 branch of the drain emits. The system's headers come
// first, since they must see the real processor.
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#undef __x86_64__
#ifndef __aarch64__
#define __aarch64__ 1  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
#endif
#include "pmtree/detail/platform/cpu.hpp"

void drain_on_aarch64() { pmtree::detail::drain_write_backs(); }
