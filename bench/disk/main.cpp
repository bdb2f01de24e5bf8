#include <CLI/CLI.hpp>
#include <cmath>
#include <iostream>

#include "phases/phases.hpp"
#include "signals.hpp"
#include "ycsb/engines/store.hpp"
#include "ycsb/input/text.hpp"
#include "ycsb/output_file.hpp"
#include "ycsb/run/progress.hpp"

namespace disk {
namespace {

struct Arguments {
  Settings settings;
  std::vector<Engine> engines;
  std::string json;
};

void complain(std::string_view message) { std::cerr << "pmtree-disk: " << ycsb::printable(message) << '\n'; }

std::vector<Engine> built_engines() {
  std::vector<Engine> engines = {pmtree_engine()};
#ifdef BENCH_WITH_LMDB
  engines.push_back(lmdb_engine());
#endif
#ifdef BENCH_WITH_ROCKSDB
  engines.push_back(rocksdb_engine());
#endif
  return engines;
}

/// Returns nothing after it has printed the help.
std::optional<Arguments> parse_arguments(int argc, const char* const* argv) {
  Arguments arguments;
  arguments.engines = built_engines();
  Settings& settings = arguments.settings;
  std::vector<std::string> engines;
  engines.reserve(arguments.engines.size());
  for (const Engine& engine : arguments.engines) engines.emplace_back(engine.name);
  std::vector<std::string> known_phases;
  std::string footer = "Phases, by group:\n";
  for (const Group& group : groups()) {
    known_phases.push_back(group.name);
    known_phases.insert(known_phases.end(), group.phases.begin(), group.phases.end());
    footer += fmt::format("  {:<9}", group.name);
    for (const std::string& phase : group.phases) footer += ' ' + phase;
    footer += '\n';
  }
  std::vector<std::string> phases = {"warm"};

  CLI::App app("Races pmtree in deferred mode against LMDB and RocksDB on a disk.", "pmtree-disk");
  app.footer(footer + "\nExit status: 0 done, 1 an engine gave a wrong result, 2 any other failure.");
  app.add_option("--phase", phases, "Phases or groups of them (default: warm)")
      ->delimiter(',')
      ->check(CLI::IsMember(known_phases))
      ->option_text("NAME,...");
  app.add_option("--engine", engines, "pmtree, lmdb, rocksdb (default: all that this build has)")
      ->delimiter(',')
      ->check(CLI::IsMember(std::vector(engines)))
      ->option_text("NAME,...");
  app.add_option("--records", settings.records, "Records in a store (default: 2000000)")
      ->check(CLI::Range(1, 1'000'000'000))
      ->option_text("N");
  app.add_option("--value-bytes", settings.value_bytes, "The size of each value (default: 100)")
      ->check(CLI::Range(1, 1 << 30))
      ->option_text("N");
  app.add_option("--seconds", settings.seconds, "For each phase that runs for a time (default: 1)")
      ->check(CLI::Range(0.001, 3600.0))
      ->option_text("S");
  app.add_option("--dir", settings.dir, "Where to make temporary stores (default: here)")->option_text("DIR");
  app.add_option("--json", arguments.json, "Also write the results there; - replaces the table")->option_text("FILE");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw std::runtime_error(std::string(error.what()) + "; see --help");
  }
  // CLI::Range lets it through.
  if (std::isnan(settings.seconds)) throw std::runtime_error("--seconds takes a number; see --help");

  std::erase_if(arguments.engines, [&](const Engine& engine) { return std::ranges::count(engines, engine.name) == 0; });
  for (const Group& group : groups()) {
    for (const std::string& phase : group.phases) {
      if (std::ranges::count(phases, phase) + std::ranges::count(phases, group.name) > 0) {
        settings.phases.push_back(phase);
      }
    }
  }
  return arguments;
}

Results measure(const Arguments& arguments) {
  const Settings& settings = arguments.settings;
  const std::vector<Key> keys = hashed_keys(0, settings.records);
  const Values values(settings.value_bytes, 0);
  const std::uint64_t bytes = data_bytes(keys, values);
  Results results(arguments.engines);
  for (const Engine& engine : arguments.engines) {
    if (!engine.warning.empty()) results.warn(engine.warning);
  }
  for (const Group& group : groups()) {
    std::list<bench::ScratchDir> kept_dirs;
    for (const Engine& engine : arguments.engines) {
      const ycsb::Progress progress(group.name + ": " + std::string(engine.name));
      group.run({settings, keys, values, bytes, engine, results, kept_dirs});
    }
  }
  return results;
}

void run(const Arguments& arguments) {
  const bool to_file = !arguments.json.empty() && arguments.json != "-";
  // Fails now, not after the run, and keeps earlier results until there are new ones.
  if (to_file) ycsb::OutputFile(arguments.json, std::ios::app).close();
  bench::stop_on_signals();
  const Results results = measure(arguments);
  if (to_file) {
    ycsb::OutputFile file(arguments.json);
    file.stream() << results.to_json();
    file.close();
  }
  std::cout << (arguments.json == "-" ? results.to_json() : results.to_table()) << std::flush;
  if (!std::cout) throw std::runtime_error("cannot write to standard output");
}

}  // namespace
}  // namespace disk

int main(int argc, char** argv) {
  try {
    if (const auto arguments = disk::parse_arguments(argc, argv)) disk::run(*arguments);
    return 0;
  } catch (const ycsb::WrongResult& error) {
    disk::complain(std::string("wrong result: ") + error.what());
    return 1;
  } catch (const std::exception& error) {
    disk::complain(error.what());
    return 2;
  }
}
