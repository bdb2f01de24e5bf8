// The test process's own memory, as the kernel counts it.
#pragma once

#include <gtest/gtest.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>

namespace pmtree::testing {

/// `field` is one of /proc/self/status, with its colon.
inline std::uint64_t process_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  std::uint64_t kib = 0;
  EXPECT_TRUE(status >> kib) << field;
  return kib << 10;
}

/// Measures how much anonymous memory the process touches. Transparent huge pages are off meanwhile, since the kernel
/// may otherwise round any sparse stretch of the heap up to 2 MiB, at a moment of its own choosing.
class ResidentGrowth {
 public:
  ResidentGrowth() {
    EXPECT_EQ(prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL), 0);
    before_ = process_bytes("RssAnon:");
  }
  ResidentGrowth(const ResidentGrowth&) = delete;
  ResidentGrowth& operator=(const ResidentGrowth&) = delete;
  ~ResidentGrowth() { prctl(PR_SET_THP_DISABLE, 0UL, 0UL, 0UL, 0UL); }

  [[nodiscard]] std::uint64_t bytes() const { return std::max(process_bytes("RssAnon:"), before_) - before_; }

 private:
  std::uint64_t before_;
};

}  // namespace pmtree::testing
