// The pmtree tool's command line.

#include <CLI/CLI.hpp>
#include <csignal>
#include <system_error>

#include "commands.hpp"
#include "output.hpp"
#include "text/bad_input.hpp"
#include "text/escape.hpp"
#include "text/number.hpp"

namespace pmtree::cli {
namespace {

constexpr const char* kFooter =
    "Exit status: 0 done, 1 key absent or problems found, 2 any other failure.\n"
    "`pmtree COMMAND --help` describes a command.";
constexpr const char* kKeyFooter =
    "Numbers are decimal, a tuple is its elements with commas between, and other types are hex.\n"
    "Put -- before an argument that starts with a dash.";
constexpr const char* kLoadFooter =
    "The records before a bad line are stored.\n"
    "Types are bytes, u8 to u64, i8 to i64, f32 and f64; for keys also tuple(TYPE,...), and for values raw<BYTES>.";

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "pmtree " PMTREE_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(kFooter);
    add_single_key_commands();
    add_bulk_commands();
    add_maintenance_commands();
  }

  Exit run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& help_or_version) {
      app_.exit(help_or_version);
      return Exit::done;
    } catch (const CLI::ParseError& error) {
      complain(escape(error.what()) + "; see --help");
      return Exit::failure;
    }
    if (chosen_ != nullptr) return chosen_(arguments_);
    std::cerr << app_.help();
    return Exit::failure;
  }

 private:
  using Command = Exit (*)(const Arguments&);

  CLI::App& add(const char* name, Command command, const char* summary, const char* footer) {
    CLI::App& app = *app_.add_subcommand(name, summary);
    app.footer(footer);
    app.callback([this, command] { chosen_ = command; });
    add_positional(app, "DIR", arguments_.dir, "The store's folder");
    const auto set_numa_dirs = [this](const CLI::results_t& folders) {
      arguments_.options.numa_dirs.assign(folders.begin(), folders.end());
      return true;
    };
    app.add_option("--numa-dir", set_numa_dirs, "Repeat for each of the store's NUMA folders, if it has any")
        ->type_name("FOLDER")
        ->take_all();
    return app;
  }

  // Takes the argument as it is. CLI11's own conversions interpret some texts, and differently in each version.
  template <class Target>
  static CLI::Option& add_text(CLI::App& app, const char* name, const char* type, Target& target, const char* help) {
    const auto assign = [&target](const CLI::results_t& texts) {
      target = texts.front();
      return true;
    };
    return *app.add_option(name, assign, help)->type_name(type);
  }

  template <class Target>
  static void add_positional(CLI::App& app, const char* name, Target& target, const char* help) {
    add_text(app, name, "", target, help).required();
  }

  void add_escaped_flag(CLI::App& app) {
    app.add_flag("-e,--escaped", arguments_.escaped,
                 R"(Read \\, \t, \n, \r and \xHH in arguments, as scan prints them)");
  }

  CLI::App& add_with_key(const char* name, Command command, const char* summary) {
    CLI::App& app = add(name, command, summary, kKeyFooter);
    add_positional(app, "KEY", arguments_.key, "The key");
    add_escaped_flag(app);
    return app;
  }

  void add_single_key_commands() {
    add_positional(add_with_key("put", put, "Store a value under a key, creating the store if there is none"), "VALUE",
                   arguments_.value, "The value");
    add_with_key("get", get, "Print a key's value")
        .add_flag("--raw", arguments_.raw, "Print the value's exact bytes, with no escapes and no newline");
    add_with_key("erase", erase, "Remove a key");
  }

  void add_bulk_commands() {
    CLI::App& scanning = add("scan", scan, "Print records in key order, as lines of key, tab and value", kKeyFooter);
    add_text(scanning, "--from", "KEY", arguments_.from, "Only keys from this one on");
    add_text(scanning, "--to", "KEY", arguments_.to, "Only keys before this one");
    add_text(scanning, "--prefix", "KEY", arguments_.prefix, "Only keys that start with these bytes or tuple elements");
    const auto set_limit = [this](const std::string& text) {
      const auto limit = parse_number<std::uint64_t>(text);
      if (!limit) throw CLI::ValidationError("--limit", text + " is not a count");
      arguments_.limit = *limit;
    };
    scanning.add_option_function<std::string>("--limit", set_limit, "At most this many records")->type_name("N");
    scanning.add_flag("--reverse", arguments_.reverse, "Go through the same keys from the last to the first");
    add_escaped_flag(scanning);

    CLI::App& loading =
        add("load", load, "Store the records of a file, creating the store if there is none", kLoadFooter);
    add_positional(loading, "FILE", arguments_.file, "The output of dump, mdb_dump or scan; - is standard input");
    add_text(loading, "--key-type", "TYPE", arguments_.key_type, "A new store's key type; the default is bytes");
    add_text(loading, "--value-type", "TYPE", arguments_.value_type, "A new store's value type; the default is bytes");

    add("dump", dump, "Print every record in LMDB's dump format", "`pmtree load` and `mdb_load` read the result.");
  }

  void add_maintenance_commands() {
    add("stat", stat, "Print the store's types, size and counters", "")
        .add_flag("--json", arguments_.json, "Print them as one JSON object");
    add("check", check, "Verify the whole store", "Prints a line for each problem, and exits with 1 if there is any.");
    add_positional(add("backup", backup, "Copy the store into a new, compact one", ""), "NEW", arguments_.new_dir,
                   "The folder for the copy");
    add("compact", compact, "Give the store's free space back to the file system", "");

    CLI::App& saving = add("salvage", salvage, "Copy every readable record of a damaged store into a new one",
                           "Never writes to DIR. Prints a line for each problem, and exits with 1 if there is any.");
    add_positional(saving, "NEW", arguments_.new_dir, "The folder for the copy");
    add_text(saving, "--key-type", "TYPE", arguments_.key_type, "The key type, if no pool's header is left");
    add_text(saving, "--value-type", "TYPE", arguments_.value_type, "The value type, likewise");
  }

  CLI::App app_{"Reads, writes, checks and repairs pmtree stores.", "pmtree"};
  Arguments arguments_;
  Command chosen_ = nullptr;
};

}  // namespace
}  // namespace pmtree::cli

int main(int argc, char** argv) {
  using pmtree::cli::complain;
  // These would kill the process with its store open. Ignored, they fail the write, and the store is closed.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::ios::sync_with_stdio(false);
  try {
    return static_cast<int>(pmtree::cli::CommandLine().run(argc, argv));
  } catch (const pmtree::cli::BadInput& error) {
    complain(error.what());
  } catch (const std::exception& error) {
    const auto* system = dynamic_cast<const std::system_error*>(&error);
    const bool reader_had_enough = system != nullptr && system->code() == std::errc::broken_pipe;
    if (!reader_had_enough) complain(pmtree::cli::escape(error.what()));
  }
  return static_cast<int>(pmtree::cli::Exit::failure);
}
