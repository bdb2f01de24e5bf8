#include <algorithm>
#include <cctype>
#include <filesystem>
#include <iostream>

#include "arguments.hpp"
#include "input/line_reader.hpp"
#include "input/text.hpp"
#include "output_file.hpp"
#include "plan/sources.hpp"
#include "report/report.hpp"
#include "scratch_dir.hpp"
#include "signals.hpp"

#ifdef BENCH_WITH_JEMALLOC
#include <jemalloc/jemalloc.h>
#endif

namespace ycsb {
namespace {

void complain(std::string_view message) { std::cerr << "pmtree-ycsb: " << printable(message) << '\n'; }

std::string allocator_name() {
#ifdef BENCH_WITH_JEMALLOC
  const char* version = "";
  std::size_t size = sizeof(const char*);
  mallctl("version", static_cast<void*>(&version), &size, nullptr, 0);
  return std::string("jemalloc ") + version;
#else
  return "system";
#endif
}

std::vector<Engine> built_engines(const StoreConfig& config) {
  std::vector<Engine> engines = {pmtree_engine(config)};
#ifdef BENCH_WITH_LMDB
  engines.push_back(lmdb_engine(config));
#endif
#ifdef BENCH_WITH_ROCKSDB
  engines.push_back(rocksdb_engine(config));
#endif
#ifdef BENCH_WITH_ABSL
  engines.push_back(absl_engine(config));
#endif
  return engines;
}

std::vector<Engine> choose_engines(const std::vector<std::string>& names, const StoreConfig& config) {
  std::vector<Engine> built = built_engines(config);
  if (names.empty()) {
    std::erase_if(built, [](const Engine& engine) { return engine.name != "pmtree" && engine.name != "lmdb"; });
    return built;
  }
  std::vector<Engine> chosen;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(built, name, &Engine::name);
    if (found == built.end()) {
      std::string message = "this build has no engine " + quote(name) + "; it has";
      for (const Engine& engine : built) message.append(" ").append(engine.name);
      throw InputError(message);
    }
    if (std::ranges::count(names, name) > 1) throw InputError("--engine names " + name + " twice; see --repeat");
    chosen.push_back(*found);
  }
  return chosen;
}

std::vector<Workload> choose_workloads(const Arguments& arguments) {
  Properties overrides;
  for (const std::string& file : arguments.files) {
    std::ifstream in = open_input(file);
    read_properties(in, file, overrides);
  }
  for (const std::string& assignment : arguments.assignments) assign_property(assignment, overrides);
  if (arguments.threads != 0) assign_property("threadcount=" + std::to_string(arguments.threads), overrides);

  std::vector<Workload> workloads;
  const auto add = [&](std::string name, Properties defaults) {
    Properties properties = overrides;
    properties.merge(defaults);
    workloads.push_back(parse_workload(std::move(name), std::move(properties)));
  };
  for (std::string name : arguments.workloads) {
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    for (const std::string& one :
         name == "all" ? std::vector<std::string>{"a", "b", "c", "d", "e", "f"} : std::vector{name}) {
      const Properties defaults = built_in_workload(one);
      add(one.size() == 1 ? std::string(1, static_cast<char>(one[0] - 'a' + 'A')) : one, defaults);
    }
  }
  if (workloads.empty() && !arguments.files.empty()) add(std::filesystem::path(arguments.files[0]).filename(), {});
  if (workloads.empty()) add("the trace", built_in_workload("get"));
  for (const std::string& warning : workloads.front().warnings) complain("warning: " + warning);
  return workloads;
}

void check_outputs(const Arguments& arguments) {
  const auto with_trace = [](std::vector<std::string> paths, const std::string& prefix) {
    if (!prefix.empty())
      paths.insert(paths.end(), {trace_path(prefix, TracePart::load), trace_path(prefix, TracePart::run)});
    return paths;
  };
  for (const std::string& output : with_trace({arguments.json}, arguments.trace_out)) {
    for (const std::string& input : with_trace(arguments.files, arguments.trace_in)) {
      std::error_code absent;
      if (std::filesystem::equivalent(input, output, absent)) throw InputError(output + " is both input and output");
    }
  }
  // Fails now, not after the run, and keeps earlier results until there are new ones.
  if (!arguments.json.empty() && arguments.json != "-") OutputFile(arguments.json, std::ios::app).close();
}

Plan make_plan(const Arguments& arguments, const std::vector<Workload>& workloads) {
  const Progress progress("Preparing the operations");
  std::vector<OutputFile> trace;  // By TracePart.
  Observer observer;
  if (!arguments.trace_out.empty()) {
    for (const TracePart part : {TracePart::load, TracePart::run})
      trace.emplace_back(trace_path(arguments.trace_out, part));
    observer = [&trace](TracePart part, const Request& request) {
      write_trace_line(trace[static_cast<std::size_t>(part)].stream(), request);
    };
  }
  Plan plan = arguments.trace_in.empty() ? plan_workloads(workloads, arguments.keys, observer)
                                         : plan_trace(arguments.trace_in, workloads.front(), arguments.keys, observer);
  for (OutputFile& file : trace) file.close();
  if (!arguments.trace_in.empty() && plan.phases.size() == 1) {
    const TracePart empty = plan.phases[0].name == "Load" ? TracePart::run : TracePart::load;
    complain("warning: " + trace_path(arguments.trace_in, empty) + " holds no operation");
  }
  return plan;
}

Race make_race(const Arguments& arguments) {
  Race race;
  race.config.dir = arguments.dir.empty() ? bench::default_scratch_parent() : std::filesystem::path(arguments.dir);
  const Medium medium = probe_medium(bench::ScratchDir(race.config.dir).path() / "probe", arguments.durability);
  race.config.durability = medium.durability;
  race.config.write_buffer = arguments.write_buffer;
  race.emulated = medium.emulated;
  race.engines = choose_engines(arguments.engines, race.config);
  race.repeats = arguments.repeats;
  race.sample_every = arguments.sample_every;
  return race;
}

void run(const Arguments& arguments) {
  const std::vector<Workload> workloads = choose_workloads(arguments);
  const Race race = make_race(arguments);
  check_outputs(arguments);
  for (const std::string& warning : race.warnings()) complain("warning: " + warning);
  const Plan plan = make_plan(arguments, workloads);
  bench::stop_on_signals();
  const Report report{race, plan, run_race(race, plan), allocator_name()};

  if (!arguments.json.empty() && arguments.json != "-") {
    OutputFile file(arguments.json);
    file.stream() << to_json(report);
    file.close();
  }
  std::cout << (arguments.json == "-" ? to_json(report) : to_table(report)) << std::flush;
  if (!std::cout) throw std::runtime_error("cannot write to standard output");
}

}  // namespace
}  // namespace ycsb

int main(int argc, char** argv) {
  try {
    if (const auto arguments = ycsb::parse_arguments(argc, argv)) ycsb::run(*arguments);
    return 0;
  } catch (const ycsb::WrongResult& error) {
    ycsb::complain(std::string("wrong result: ") + error.what());
    return 1;
  } catch (const std::exception& error) {
    ycsb::complain(error.what());
    return 2;
  }
}
