#include "pmtree/detail/platform/assert.hpp"

#include <cstdio>
#include <cstdlib>

namespace pmtree::detail {

void fail_assertion(const char* rule, const char* file, int line) noexcept {
  std::fprintf(stderr, "pmtree: %s:%d: assertion failed: %s\n", file, line, rule);
  std::abort();
}

}  // namespace pmtree::detail
