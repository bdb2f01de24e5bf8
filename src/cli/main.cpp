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
    "Exit status: 0 done, 1 key or name absent or problems found, 2 any other failure.\n"
    "`pmtree COMMAND --help` describes a command.";
constexpr const char* kKeyFooter =
    "Numbers are decimal, a tuple is its elements with commas between, and other types are hex.\n"
    "Put -- before an argument that starts with a dash.";
constexpr const char* kLoadFooter =
    "The records before a bad line are stored.\n"
    "Types are bytes, u8 to u64, i8 to i64, f32 and f64; for keys also tuple(TYPE,...), and for values raw<BYTES>.";

std::optional<char> parse_delimiter(std::string_view text) {
  if (text == "tab" || text == "\\t") return '\t';
  if (text.size() != 1 || text.find_first_of("\"\r\n") != std::string_view::npos) return std::nullopt;
  return text.front();
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "pmtree " PMTREE_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(kFooter);
    add_key_commands();
    add_file_commands();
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

  /// The same for a command that opens the store.
  CLI::App& add_opening(const char* name, Command command, const char* summary, const char* footer) {
    CLI::App& app = add(name, command, summary, footer);
    add_parsed(app, "--durability", "MODE", arguments_.options.durability, parse_durability,
               "automatic (the default), adr, eadr, sync, deferred or process");
    app.add_flag("-e,--escaped", arguments_.escaped,
                 R"(Read \\, \t, \n, \r and \xHH in arguments, as scan prints them)");
    return app;
  }

  /// The same for one that takes an index.
  CLI::App& add_with_index(const char* name, Command command, const char* summary, const char* footer,
                           const char* help = R"(The index; the default is the one named "")") {
    CLI::App& app = add_opening(name, command, summary, footer);
    add_text(app, "--index", "NAME", arguments_.index, help);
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

  /// `parse` gives nothing for a text that it refuses.
  template <class Target, class Parse>
  static CLI::Option& add_parsed(CLI::App& app, const char* name, const char* type, Target& target, Parse parse,
                                 const char* help) {
    const auto assign = [=, &target](const CLI::results_t& texts) {
      const auto parsed = parse(texts.front());
      if (!parsed) throw CLI::ValidationError(name, '"' + texts.front() + "\" is not a valid " + type);
      const auto& value = *parsed;  // The target may be optional, or not.
      target = value;
      return true;
    };
    return *app.add_option(name, assign, help)->type_name(type);
  }

  void add_range_options(CLI::App& app) {
    add_text(app, "--from", "KEY", arguments_.from, "Only keys from this one on");
    add_text(app, "--to", "KEY", arguments_.to, "Only keys before this one");
    add_text(app, "--prefix", "KEY", arguments_.prefix, "Only keys that start with these bytes or tuple elements");
  }

  void add_type_options(CLI::App& app) {
    add_text(app, "--key-type", "TYPE", arguments_.key_type,
             "A new index's key type; the default is a dump's, or bytes");
    add_text(app, "--value-type", "TYPE", arguments_.value_type, "A new index's value type, likewise");
  }

  void add_key_commands() {
    CLI::App& putting = add_with_index("put", put, "Store a value under a key, creating what is missing", kKeyFooter);
    add_positional(putting, "KEY", arguments_.key, "The key");
    add_text(putting, "VALUE", "", arguments_.value, "The value");
    add_text(putting, "--value-file", "FILE", arguments_.value_file,
             "Store this file's exact bytes; - is standard input");
    add_type_options(putting);

    CLI::App& getting = add_with_index("get", get, "Print a key's value", kKeyFooter);
    add_positional(getting, "KEY", arguments_.key, "The key");
    getting.add_flag("--raw", arguments_.raw, "Print the value's exact bytes, with no escapes and no newline");

    CLI::App& erasing = add_with_index("erase", erase, "Remove a key, a range of keys or a list of them", kKeyFooter);
    add_text(erasing, "KEY", "", arguments_.key, "The key");
    add_range_options(erasing);
    erasing.add_flag("--stdin", arguments_.keys_from_stdin,
                     "Read a key from each line, as scan --keys-only prints them");

    CLI::App& scanning =
        add_with_index("scan", scan, "Print records in key order, as lines of key, tab and value", kKeyFooter);
    add_range_options(scanning);
    add_parsed(scanning, "--limit", "COUNT", arguments_.limit, parse_number<std::uint64_t>,
               "At most this many records");
    scanning.add_flag("--reverse", arguments_.reverse, "Go through the same keys from the last to the first");
    scanning.add_flag("--keys-only", arguments_.keys_only, "Print the keys alone, and read no value");
    scanning.add_flag("--json", arguments_.json, "Print a JSON object on each line");
  }

  void add_csv_options(CLI::App& app) {
    CsvOptions& csv = arguments_.csv;
    CLI::Option* const is_csv = app.add_flag("--csv", arguments_.is_csv, "The file is a spreadsheet or an export");
    const auto set_quotes = [&csv](std::int64_t count) { csv.dialect.quotes = count > 0; };
    for (CLI::Option* option :
         {&add_parsed(app, "--delimiter", "CHARACTER", csv.dialect.delimiter, parse_delimiter,
                      "What is between cells, or the word tab; by default the file tells"),
          app.add_flag("--header", csv.has_header, "The first row names the columns"),
          &add_text(app, "--key-column", "COLUMN", csv.key_column, "A name in the header, or a number from 1"),
          &add_text(app, "--value-column", "COLUMN", csv.value_column, "Likewise"),
          &add_parsed(app, "--skip-lines", "COUNT", csv.skipped_lines, parse_number<std::uint64_t>,
                      "Pass over so many lines first, such as a title"),
          app.add_flag_function("--quotes,!--no-quotes", set_quotes,
                                "Whether a cell that starts with a quote is quoted")}) {
      option->needs(is_csv);
    }
  }

  void add_file_commands() {
    CLI::App& loading =
        add_with_index("load", load, "Store the records of a file, creating what is missing", kLoadFooter,
                       R"(The index; the default is what a dump names, or the one named "")");
    add_positional(loading, "FILE", arguments_.file, "The output of dump, mdb_dump or scan; - is standard input");
    add_type_options(loading);
    add_csv_options(loading);

    add_with_index("dump", dump, "Print the whole store in LMDB's dump format",
                   "`pmtree load` and `mdb_load` read the result.", "Only this index");
  }

  void add_maintenance_commands() {
    add_opening("list", list, "Print the names of the indexes and R-trees", "")
        .add_flag("-l,--long", arguments_.in_detail, "With each one's kind, key type, value type and entries");
    add_positional(add_opening("drop", drop, "Remove an index or R-tree with all that it holds", ""), "NAME",
                   arguments_.index, "Its name");
    add_with_index("stat", stat, "Print the store's types, size and counters", "",
                   "Give this index's types and entries")
        .add_flag("--json", arguments_.json, "Print them as one JSON object");

    const char* const any_index = "An index that the store must have; the command covers all of them";
    add_with_index("check", check, "Verify the whole store",
                   "Prints a line for each problem, and exits with 1 if there is any.", any_index);
    add_positional(add_with_index("backup", backup, "Copy the store into a new, compact one", "", any_index), "NEW",
                   arguments_.new_dir, "The folder for the copy");
    add_with_index("compact", compact, "Give the store's free space back to the file system", "", any_index);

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
    if (system != nullptr && system->code() == std::errc::broken_pipe) {
      // The reader has had enough. With the store closed, end as any other filter does.
      std::signal(SIGPIPE, SIG_DFL);
      std::raise(SIGPIPE);
    }
    complain(pmtree::cli::escape(error.what()));
  }
  return static_cast<int>(pmtree::cli::Exit::failure);
}
