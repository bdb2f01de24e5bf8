// Keeps libpmemobj from harming the host. It opens files by name, without O_CLOEXEC and on any free descriptor, and
// locks them. It also has process-wide state, which `fork` would copy in mid-change and `exit` would destroy in use.
#pragma once

#include <functional>
#include <stop_token>

#include "pmtree/detail/system/file.hpp"

namespace pmtree::detail {

/// Runs `call` with a name that leads to `file`. One runs at a time, and `fork` and `exit` wait for it. It runs on a
/// thread with a descriptor table of its own, so that no child process inherits what it opens.
///
/// Once `exit` is past the static destructors, libpmemobj is gone. Other threads then wait here for the process to
/// end, or for `stop`: an exception might turn a clean exit into an abort.
void call_pmdk(const File& file, const std::stop_token& stop, const std::function<void(const char* name)>& call);

}  // namespace pmtree::detail
