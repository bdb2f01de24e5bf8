#include "plan/sources.hpp"

#include <unistd.h>

#include <algorithm>
#include <unordered_map>

#include "input/line_reader.hpp"
#include "plan/generator.hpp"
#include "plan/planner.hpp"

namespace ycsb {
namespace {

std::uint64_t memory_bytes() {
  return static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
}

/// Linux would grant the memory, and kill the process minutes later.
void check_fits_in_memory(std::uint64_t bytes, const std::string& what) {
  static const std::uint64_t limit = memory_bytes() / 4 * 3;
  if (bytes <= limit) return;
  throw InputError(what + " would take more than " + std::to_string(limit >> 20) +
                   " MiB, three quarters of this machine's memory; use fewer records or operations");
}

std::uint64_t planned_bytes(const std::vector<Workload>& workloads, KeyType keys) {
  constexpr std::size_t kHashDigits = 19;
  const Workload& first = workloads.front();
  const std::size_t text =
      keys == KeyType::string ? first.key_prefix.size() + std::max(first.key_digits, kHashDigits) : 0;
  std::uint64_t operations = first.records;
  for (const Workload& workload : workloads) operations += workload.operations;
  return operations * (sizeof(Operation) + text) + first.records * sizeof(Planner::KeyState);
}

}  // namespace

Plan plan_workloads(const std::vector<Workload>& workloads, KeyType keys, const Observer& observer) {
  check_fits_in_memory(planned_bytes(workloads, keys), "the operations, which are generated in advance,");
  const Workload& first = workloads.front();
  Planner planner(keys, first.value_bytes, first.threads);
  std::vector<Planner::KeyState> states;
  const auto add = [&](TracePart part, const Generator::Draw& draw) {
    if (draw.record == states.size()) states.emplace_back();
    planner.add(draw.request, states[draw.record]);
    if (observer) observer(part, draw.request);
  };

  std::uint64_t stream = 0;
  Generator loader(first, keys, 0, stream);
  planner.begin_phase("Load", {}, first.records);
  for (std::uint64_t i = 0; i < first.records; ++i) add(TracePart::load, loader.next_insert());

  for (const Workload& workload : workloads) {
    Generator generator(workload, keys, states.size(), ++stream);
    planner.begin_phase(workload.name, workload.reads, workload.operations);
    for (std::uint64_t i = 0; i < workload.operations; ++i) add(TracePart::run, generator.next());
  }
  return std::move(planner).finish();
}

Plan plan_trace(const std::string& prefix, const Workload& workload, KeyType keys, const Observer& observer) {
  constexpr std::size_t kMapEntryBytes = 64;
  Planner planner(keys, workload.value_bytes, workload.threads);
  std::unordered_map<std::uint64_t, Planner::KeyState> numbers;
  std::unordered_map<std::string, Planner::KeyState> texts;
  std::uint64_t bytes = 0;
  for (const TracePart part : {TracePart::load, TracePart::run}) {
    const std::string path = trace_path(prefix, part);
    std::ifstream in = open_input(path);
    planner.begin_phase(part == TracePart::load ? "Load" : "Run", workload.reads, 0);
    read_trace(in, path, part, keys, [&](const Request& request) {
      auto& state = keys == KeyType::integer ? numbers[request.number] : texts[std::string(request.text)];
      bytes += sizeof(Operation) + request.text.size();
      if (state.version == 0) bytes += kMapEntryBytes + request.text.size();
      check_fits_in_memory(bytes, path);
      planner.add(request, state);
      if (observer) observer(part, request);
    });
  }
  Plan plan = std::move(planner).finish();
  if (plan.phases.empty()) throw InputError("the trace " + prefix + " holds no operation");
  return plan;
}

}  // namespace ycsb
