#pragma once

#include <functional>
#include <string>
#include <vector>

#include "input/trace.hpp"
#include "input/workload.hpp"
#include "plan/plan.hpp"

namespace ycsb {

/// Sees every request in its original order. May be empty.
using Observer = std::function<void(TracePart, const Request&)>;

/// The first workload's load, then each workload on the records that those before it left.
Plan plan_workloads(const std::vector<Workload>& workloads, KeyType keys, const Observer& observer);

/// Reads PREFIX.load and PREFIX.run. Of `workload`, only the value size, the threads and the read style count.
Plan plan_trace(const std::string& prefix, const Workload& workload, KeyType keys, const Observer& observer);

}  // namespace ycsb
