#pragma once

#include <functional>
#include <iosfwd>
#include <string>

#include "plan/request.hpp"

namespace ycsb {

/// The two files of an index-microbench trace. The load file holds only inserts.
enum class TracePart { load, run };

inline std::string trace_path(const std::string& prefix, TracePart part) {
  return prefix + (part == TracePart::load ? ".load" : ".run");
}

/// Calls `take` for each line. A request's text lasts for that call.
void read_trace(std::istream& in, const std::string& name, TracePart part, KeyType keys,
                const std::function<void(const Request&)>& take);

/// The format has no read-modify-write, so one becomes a READ and an UPDATE.
void write_trace_line(std::ostream& out, const Request& request);

}  // namespace ycsb
