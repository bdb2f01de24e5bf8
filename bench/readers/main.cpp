#include "json_program.hpp"
#include "trial.hpp"

int main(int argc, char** argv) {
  readers::Settings settings;
  std::string what;
  std::string mode = "adr";
  const auto declare = [&](CLI::App& app) {
    app.add_option("what", what)->required()->check(CLI::IsMember({"verification", "processes"}));
    app.add_option("--durability", mode)->check(CLI::IsMember({"adr", "deferred"}));
    app.add_option("--dir", settings.dir, "Where to make temporary stores");
    app.add_option("--records", settings.records)->check(CLI::Range(100, 1'000'000'000));
  };
  const auto measure = [&] {
    settings.durability = pmtree::parse_durability(mode).value();
    readers::Figures figures;
    (what == "verification" ? readers::measure_verification : readers::measure_processes)(settings, figures);
    return figures;
  };
  return bench::run_json_program(
      "pmtree-readers", "Measures what verifying costs reads, or a read-only process beside a writer. It prints JSON.",
      argc, argv, declare, measure);
}
