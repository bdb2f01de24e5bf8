#include <CLI/CLI.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "signals.hpp"
#include "trial.hpp"

int main(int argc, char** argv) try {
  transactions::Settings settings;
  std::string what;
  std::string mode = "adr";
  CLI::App app("Races transfers against LMDB and RocksDB, or measures what snapshots cost. It prints JSON.",
               "pmtree-transactions");
  app.option_defaults()->always_capture_default();
  app.add_option("what", what)->required()->check(CLI::IsMember({"transfers", "snapshots"}));
  app.add_option("--durability", mode)->check(CLI::IsMember({"adr", "deferred", "sync"}));
  app.add_option("--dir", settings.dir, "Where to make temporary stores");
  app.add_option("--records", settings.records)->check(CLI::Range(2, 1'000'000'000));
  app.add_option("--seconds", settings.seconds, "For each rate of transfers")->check(CLI::Range(0.001, 3600.0));
  app.add_option("--threads", settings.threads, "Numbers of threads that transfer")
      ->delimiter(',')
      ->check(CLI::Range(1, 1024));
  app.add_option("--hot", settings.hot, "Numbers of accounts to keep to, after a run over all")
      ->delimiter(',')
      ->check(CLI::Range(2, 1'000'000'000));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  transactions::require(settings.seconds > 0, "--seconds takes a number");  // CLI::Range lets a NaN through.
  settings.durability = pmtree::parse_durability(mode).value();

  bench::stop_on_signals();
  transactions::Report report;
  (what == "transfers" ? transactions::race_transfers : transactions::measure_snapshots)(settings, report);
  const nlohmann::json json = {{"figures", report.figures}, {"builds", report.builds}, {"warnings", report.warnings}};
  transactions::require(!!(std::cout << json.dump(1) << '\n' << std::flush), "cannot write to standard output");
  return 0;
} catch (const std::exception& error) {
  std::cerr << "pmtree-transactions: " << error.what() << '\n';
  return 2;
}
