#include "json_program.hpp"
#include "trial.hpp"

int main(int argc, char** argv) {
  transactions::Settings settings;
  std::string what;
  std::string mode = "adr";
  const auto declare = [&](CLI::App& app) {
    app.add_option("what", what)->required()->check(CLI::IsMember({"transfers", "snapshots"}));
    app.add_option("--durability", mode)->check(CLI::IsMember({"adr", "deferred", "sync"}));
    app.add_option("--dir", settings.dir, "Where to make temporary stores");
    app.add_option("--records", settings.records)->check(CLI::Range(2, 1'000'000'000));
    app.add_flag("!--no-copies", settings.copies, "Snapshots get no copies of indexes");
    app.add_option("--seconds", settings.seconds, "For each rate of transfers")->check(CLI::Range(0.001, 3600.0));
    app.add_option("--threads", settings.threads, "Numbers of threads that transfer")
        ->delimiter(',')
        ->check(CLI::Range(1, 1024));
    app.add_option("--hot", settings.hot, "Numbers of accounts to keep to, after a run over all")
        ->delimiter(',')
        ->check(CLI::Range(2, 1'000'000'000));
  };
  const auto measure = [&] {
    transactions::require(settings.seconds > 0, "--seconds takes a number");  // CLI::Range lets a NaN through.
    settings.durability = pmtree::parse_durability(mode).value();
    transactions::Report report;
    (what == "transfers" ? transactions::race_transfers : transactions::measure_snapshots)(settings, report);
    return nlohmann::json{{"figures", report.figures}, {"builds", report.builds}, {"warnings", report.warnings}};
  };
  return bench::run_json_program(
      "pmtree-transactions",
      "Races transfers against LMDB and RocksDB, or measures what snapshots cost. It prints JSON.", argc, argv, declare,
      measure);
}
