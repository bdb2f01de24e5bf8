#include <nlohmann/json.hpp>

#include "report/report.hpp"

namespace ycsb {
namespace {

using Json = nlohmann::ordered_json;

Json latency_json(const Latency& latency) {
  Json json = {{"samples", latency.samples}};
  for (std::size_t i = 0; i < kPercentiles.size(); ++i)
    json[std::string(kPercentiles[i].name)] = latency.nanoseconds[i];
  return json;
}

Json result_json(const Report& report, std::size_t phase, std::size_t engine) {
  const Phase& planned = report.plan.phases[phase];
  const Result& result = report.results[phase][engine];
  Json json = {{"phase", planned.name},
               {"engine", report.race.engines[engine].name},
               {"operations", planned.operations},
               {"records", planned.after.records},
               {"read_batch", planned.reads.batch},
               {"read_dependent", planned.reads.dependent},
               {"ops_per_second", report.ops_per_second(phase, engine)},
               {"ratio", nullptr},
               {"seconds", result.median.seconds},
               {"close_seconds", result.median.close_seconds},
               {"data_bytes", planned.after.payload_bytes},
               {"disk_bytes", result.median.disk_bytes},
               {"used_bytes", result.median.used_bytes},
               {"bytes_per_record", report.per_record(phase, result.median.used_bytes)},
               {"latency_ns", latency_json(result.median.latency)}};
  if (const auto baseline = report.baseline()) {
    json["ratio"] = report.ops_per_second(phase, engine) / report.ops_per_second(phase, *baseline);
  }
  for (const Measurement& repeat : result.repeats) json["seconds_by_repeat"].push_back(repeat.seconds);
  for (std::size_t kind = 0; kind < kKinds; ++kind) {
    if (planned.counts[kind] == 0) continue;
    json["by_operation"][std::string(kKindNames[kind])] = {
        {"operations", planned.counts[kind]}, {"latency_ns", latency_json(result.median.latency_by_kind[kind])}};
  }
  return json;
}

}  // namespace

std::string to_json(const Report& report) {
  const Race& race = report.race;
  Json json = {{"keys", report.plan.keys == KeyType::integer ? "int" : "string"},
               {"value_bytes", report.plan.value_bytes},
               {"threads", report.plan.threads},
               {"repeats", race.repeats},
               {"durability", to_string(race.config.durability)},
               {"emulated_pmem", race.emulated},
               {"dir", race.config.dir.string()},
               {"allocator", report.allocator},
               {"warnings", race.warnings()},
               {"builds", Json::object()},
               {"baseline", nullptr}};
  if (const auto baseline = report.baseline()) json["baseline"] = race.engines[*baseline].name;
  for (const Engine& engine : race.engines) {
    json["engines"][std::string(engine.name)] = engine.setup;
    if (!engine.build.empty()) json["builds"][std::string(engine.name)] = engine.build;
  }
  for (std::size_t phase = 0; phase < report.plan.phases.size(); ++phase) {
    for (std::size_t engine = 0; engine < race.engines.size(); ++engine) {
      json["results"].push_back(result_json(report, phase, engine));
    }
  }
  // File names need not be UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace ycsb
