// This program's operator new is counted, and can be made to fail.
#pragma once

#include <cstddef>

namespace pmtree::testing {

/// The bytes that `new` has given out and `delete` has not taken back.
[[nodiscard]] std::size_t live_dram_bytes() noexcept;

/// While set, it is asked before each of this thread's allocations whether that shall fail.
extern thread_local bool (*new_shall_fail)() noexcept;

}  // namespace pmtree::testing
