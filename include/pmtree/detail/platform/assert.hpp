// The preconditions of pmtree's protocols. They are checked only where PMTREE_ASSERTIONS is defined, as it is for the
// tests. NDEBUG plays no part, since this header is compiled with a host's flags.
#pragma once

namespace pmtree::detail {

/// Says which assertion failed, and aborts.
[[noreturn]] void fail_assertion(const char* rule, const char* file, int line) noexcept;

}  // namespace pmtree::detail

#ifdef PMTREE_ASSERTIONS
#define PMTREE_ASSERT(condition, rule) \
  ((condition) ? static_cast<void>(0) : ::pmtree::detail::fail_assertion(rule, __FILE__, __LINE__))
#else
#define PMTREE_ASSERT(condition, rule) static_cast<void>(false && (condition))
#endif
