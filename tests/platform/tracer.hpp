// Watches a child process from outside, through ptrace, so that the code under test needs no hook.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace pmtree::testing {

/// Runs the step that is to be watched.
using Watch = std::function<void(const std::function<void()>& step)>;
/// One list of events for each step that the child has watched. None if this process may not trace.
using Trace = std::optional<std::vector<std::vector<std::string>>>;

/// "fdatasync NAME", "fsync NAME" or "msync", for each such call of the child's main thread.
[[nodiscard]] Trace trace_syncs(const std::function<void(const Watch&)>& child);

/// "flush" for each run of x86's cache-line write-backs, and "fence" for each `sfence`.
[[nodiscard]] Trace trace_barriers(const std::function<void(const Watch&)>& child);

}  // namespace pmtree::testing
