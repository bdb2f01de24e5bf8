#pragma once

#include <filesystem>
#include <new>
#include <string_view>

#include "pmtree/error.hpp"

namespace pmtree::detail {

/// Throws the Error "pmtree: PLACE: CAUSE; REMEDY".
[[noreturn]] void fail(Errc code, const std::filesystem::path& place, std::string_view cause, std::string_view remedy);

/// Throws `corrupt`, with the usual remedy.
[[noreturn]] void fail_corrupt(const std::filesystem::path& place, std::string_view cause);

/// Throws `closed`.
[[noreturn]] void fail_closed();

/// Throws `no_space` or `io`, whichever `error` (an errno) amounts to.
[[noreturn]] void fail_system(int error, const std::filesystem::path& place, std::string_view action);

/// Throws `no_space`. The second form spares inlined code the making of a path.
[[noreturn]] void fail_out_of_memory(const std::filesystem::path& place);
[[noreturn]] void fail_out_of_memory(const char* place);

/// Runs `work`, and reports a lack of DRAM as every other failure is reported.
template <class Place, class F>
decltype(auto) reporting_memory(const Place& place, const F& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    fail_out_of_memory(place);
  }
}

}  // namespace pmtree::detail
