#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "input/text.hpp"
#include "report/report.hpp"

namespace ycsb {
namespace {

using Row = std::vector<std::string>;

/// The first `labels` columns are aligned left, and the figures right.
std::string lay_out(const std::vector<Row>& rows, std::size_t labels) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string out = "\n";
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      out += (i == 0 ? "" : "  ") + (i < labels ? row[i] + padding : padding + row[i]);
    }
    out += '\n';
  }
  return out;
}

std::string describe_run(const Report& report) {
  const Race& race = report.race;
  const Plan& plan = report.plan;
  std::string out = fmt::format("{} keys, {}-byte values, {} thread{}, {}, in {}\n",
                                plan.keys == KeyType::integer ? "Integer" : "String", plan.value_bytes, plan.threads,
                                plan.threads == 1 ? "" : "s",
                                race.repeats == 1 ? "one run" : fmt::format("medians of {} runs", race.repeats),
                                printable(race.config.dir.string()));
  for (const Engine& engine : race.engines) {
    out += fmt::format("  {:<8} {}{}\n", engine.name, engine.build.empty() ? "" : engine.build + "; ", engine.setup);
  }
  if (race.emulated) out += "Persistent memory is emulated: its instructions run, but the folder is not on any.\n";
  if (syncs_files(race.config.durability)) out += "Phases that write include a final sync and close.\n";
  return out;
}

std::string describe_mix(const Phase& phase) {
  constexpr std::array<std::string_view, kKinds> kShortNames = {"read", "update", "insert", "scan", "rmw"};
  std::string mix;
  for (std::size_t kind = 0; kind < kKinds; ++kind) {
    if (phase.counts[kind] == 0) continue;
    const double percent = 100 * static_cast<double>(phase.counts[kind]) / static_cast<double>(phase.operations);
    mix += fmt::format("{}{:.0f}% {}", mix.empty() ? "" : ", ", percent, kShortNames[kind]);
  }
  return mix;
}

std::string throughput_table(const Report& report) {
  const std::vector<Engine>& engines = report.race.engines;
  const std::optional<std::size_t> baseline = report.baseline();
  std::vector<Row> rows = {{"Mops/s", "mix", "operations"}};
  for (const Engine& engine : engines) rows[0].emplace_back(engine.name);
  for (std::size_t engine = 0; baseline && engine < engines.size(); ++engine) {
    if (engine != baseline) rows[0].push_back(fmt::format("{}/{}", engines[engine].name, engines[*baseline].name));
  }
  for (std::size_t phase = 0; phase < report.plan.phases.size(); ++phase) {
    const Phase& planned = report.plan.phases[phase];
    Row row = {printable(planned.name), describe_mix(planned), std::to_string(planned.operations)};
    for (std::size_t engine = 0; engine < engines.size(); ++engine) {
      const double millions = report.ops_per_second(phase, engine) / 1e6;
      row.push_back(fmt::format("{:.{}f}", millions, millions < 0.1 ? 5 : 3));
    }
    for (std::size_t engine = 0; baseline && engine < engines.size(); ++engine) {
      const double ratio = report.ops_per_second(phase, engine) / report.ops_per_second(phase, *baseline);
      if (engine != baseline) row.push_back(fmt::format("{:.2f}x", ratio));
    }
    rows.push_back(std::move(row));
  }
  return lay_out(rows, 2);
}

std::string space_table(const Report& report) {
  const Phase& first = report.plan.phases.front();
  const std::uint64_t data = first.after.payload_bytes;
  if (data == 0) return "";
  const auto per_record = [&](std::uint64_t bytes) { return fmt::format("{:.1f}", report.per_record(0, bytes)); };
  std::vector<Row> rows = {
      {"Bytes per record after " + printable(first.name), "on the disk", "over the data", "in use"}};
  for (std::size_t i = 0; i < report.race.engines.size(); ++i) {
    const Engine& engine = report.race.engines[i];
    const Measurement& measured = report.results[0][i].median;
    const double ratio = static_cast<double>(measured.disk_bytes) / static_cast<double>(data);
    rows.push_back({std::string(engine.name), engine.persistent ? per_record(measured.disk_bytes) : "-",
                    engine.persistent ? fmt::format("{:.2f}x", ratio) : "-", per_record(measured.used_bytes)});
  }
  return lay_out(rows, 1);
}

std::string latency_table(const Report& report) {
  std::vector<Row> rows = {{"Latency, us", "engine", "samples"}};
  for (const Percentile& percentile : kPercentiles) rows[0].emplace_back(percentile.name);
  bool sparse = false;
  for (std::size_t phase = 0; phase < report.plan.phases.size(); ++phase) {
    for (std::size_t engine = 0; engine < report.race.engines.size(); ++engine) {
      const Latency& latency = report.results[phase][engine].median.latency;
      Row row = {engine == 0 ? printable(report.plan.phases[phase].name) : "",
                 std::string(report.race.engines[engine].name), std::to_string(latency.samples)};
      for (std::size_t i = 0; i < kPercentiles.size(); ++i) {
        const bool resolved = latency.samples >= kPercentiles[i].one_in;
        row.push_back(resolved ? fmt::format("{:.2f}", latency.nanoseconds[i] / 1e3) : "-");
        sparse |= !resolved;
      }
      rows.push_back(std::move(row));
    }
  }
  return lay_out(rows, 2) + (sparse ? "-: too few samples; use more operations, or --sample-every 1.\n" : "");
}

}  // namespace

std::string to_table(const Report& report) {
  std::string out =
      describe_run(report) + latency_table(report) + space_table(report) + throughput_table(report) + '\n';
  for (const std::string& warning : report.race.warnings()) out += "Warning: " + warning + '\n';
  return out + "The results were verified.\n";
}

}  // namespace ycsb
