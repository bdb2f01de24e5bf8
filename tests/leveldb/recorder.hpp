// Watches code that has no probe, by taking the C library's place for the calls that sync, rename or remove.
// In a program that links this, no sync reaches a device, and every file system seems to be ext4 with 16 MiB free.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "disk.hpp"

namespace pmtree::testing {

struct Step {
  std::string call;
  Disk disk;  ///< Just before the call.
};

/// Restores `start` and runs `command` on it. Gives a step for each such call of any thread, and one for the return.
/// Writes and new names need no step: a power loss at the next one may keep any of them.
[[nodiscard]] std::vector<Step> record(Disk start, const std::function<void()>& command);

}  // namespace pmtree::testing
