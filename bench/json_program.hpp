#pragma once

#include <CLI/CLI.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "measuring.hpp"
#include "signals.hpp"

namespace bench {

/// The body of a `main` that prints what `measure` returns as JSON. `declare` adds the options.
template <class Declare, class Measure>
[[nodiscard]] int run_json_program(const char* name, const char* purpose, int argc, char** argv, const Declare& declare,
                                   const Measure& measure) try {
  CLI::App app(purpose, name);
  app.option_defaults()->always_capture_default();
  declare(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  stop_on_signals();
  std::cout << nlohmann::json(measure()).dump(1) << '\n' << std::flush;
  require(!std::cout.fail(), "cannot write to standard output");
  return 0;
} catch (const std::exception& error) {
  std::cerr << name << ": " << error.what() << '\n';
  return 2;
}

}  // namespace bench
