#include <CLI/CLI.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "signals.hpp"
#include "trial.hpp"

int main(int argc, char** argv) try {
  readers::Settings settings;
  std::string what;
  std::string mode = "adr";
  CLI::App app("Measures what verifying costs reads, or a read-only process beside a writer. It prints JSON.",
               "pmtree-readers");
  app.option_defaults()->always_capture_default();
  app.add_option("what", what)->required()->check(CLI::IsMember({"verification", "processes"}));
  app.add_option("--durability", mode)->check(CLI::IsMember({"adr", "deferred"}));
  app.add_option("--dir", settings.dir, "Where to make temporary stores");
  app.add_option("--records", settings.records)->check(CLI::Range(100, 1'000'000'000));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  settings.durability = pmtree::parse_durability(mode).value();

  bench::stop_on_signals();
  readers::Figures figures;
  (what == "verification" ? readers::measure_verification : readers::measure_processes)(settings, figures);
  bench::require(!!(std::cout << nlohmann::json(figures).dump(1) << '\n'
                              << std::flush),
                 "cannot write to standard output");
  return 0;
} catch (const std::exception& error) {
  std::cerr << "pmtree-readers: " << error.what() << '\n';
  return 2;
}
