// Any bytes, read as a workload file and as a trace, are either refused with an InputError or understood. What is
// understood lies within the limits, and a trace means the same after it has been written out again.

#include <cstdint>
#include <cstdlib>
#include <sstream>
#include <string>

#include "input/line_reader.hpp"
#include "input/trace.hpp"
#include "input/workload.hpp"

namespace ycsb {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void try_workload(const std::string& text) {
  Workload workload;
  try {
    Properties properties = built_in_workload("a");
    std::istringstream in(text);
    read_properties(in, "fuzz", properties);
    workload = parse_workload("fuzz", properties);
  } catch (const InputError&) {
    return;
  }
  require(workload.value_bytes >= 8 && workload.min_scan <= workload.max_scan && workload.threads >= 1);
  require(workload.key_prefix.size() + workload.key_digits <= kMaxKeyBytes);
  for (const double share : workload.proportions) require(share >= 0 && share <= 1);
}

std::string rewrite_trace(const std::string& text, KeyType keys) {
  std::istringstream in(text);
  std::ostringstream out;
  read_trace(in, "fuzz", TracePart::run, keys, [&](const Request& request) {
    require(request.text.empty() == (keys == KeyType::integer) && request.text.size() <= kMaxKeyBytes);
    write_trace_line(out, request);
  });
  return out.str();
}

void try_trace(const std::string& text, KeyType keys) {
  std::string clean;
  try {
    clean = rewrite_trace(text, keys);
  } catch (const InputError&) {
    return;
  }
  require(rewrite_trace(clean, keys) == clean);
}

}  // namespace
}  // namespace ycsb

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string text(data, data + size);
  ycsb::try_workload(text);
  ycsb::try_trace(text, ycsb::KeyType::integer);
  ycsb::try_trace(text, ycsb::KeyType::string);
  return 0;
}
