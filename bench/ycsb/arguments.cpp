#include "arguments.hpp"

#include <CLI/CLI.hpp>

#include "input/line_reader.hpp"
#include "input/text.hpp"

namespace ycsb {
namespace {

constexpr const char* kFooter = R"(Workloads:
  a  50% read, 50% update     b  95% read, 5% update     c  read only
  d  95% read of the latest records, 5% insert           e  95% short scan, 5% insert
  f  50% read, 50% read-modify-write                     all  a to f
  insert, get, get-many, get-dependent, scan (of 100): one operation, on uniformly chosen keys
  first-scan: so few scans that most meet nodes which none has read before
  These have 100000 records and operations, and 8-byte values, until -p or -P says otherwise.

Properties:
  size     recordcount operationcount threadcount seed recordsperoperation (caps the operations)
  mix      readproportion updateproportion insertproportion scanproportion readmodifywriteproportion
  skew     requestdistribution=uniform|zipfian|latest|hotspot|sequential zipfianconstant
           hotspotdatafraction hotspotopnfraction
  scans    minscanlength maxscanlength scanlengthdistribution=uniform|zipfian
  reads    readbatch readdependent=true|false
  keys     insertorder=hashed|ordered|hotspot keyprefix zeropadding
  values   fieldcount fieldlength (a value has their product in bytes)

Example:
  pmtree-ycsb --workload all --keys int --durability adr -p recordcount=1000000 -p operationcount=1000000

Exit status: 0 done, 1 an engine gave a wrong result, 2 any other failure.)";

/// CLI11 itself would read 010 as octal.
void parse_count(const CLI::Option& option, std::size_t max, std::size_t& count) {
  for (const std::string& text : option.results()) {
    const auto parsed = parse_number<std::size_t>(text, 1, max);
    if (!parsed) {
      throw InputError(option.get_name() + " takes a number from 1 to " + std::to_string(max) + ", not " + quote(text));
    }
    count = *parsed;
  }
}

}  // namespace

std::optional<Arguments> parse_arguments(int argc, const char* const* argv) {
  Arguments arguments;
  std::string keys = "string";
  std::string durability = "automatic";
  std::string write_buffer;

  CLI::App app("Runs YCSB workloads on pmtree and its peers, and verifies the results.", "pmtree-ycsb");
  app.footer(kFooter);
  app.add_option("--workload", arguments.workloads, "Workloads to run in turn after one load")
      ->delimiter(',')
      ->option_text("NAME,...");
  app.add_option("-P", arguments.files, "A YCSB workload file; later ones override earlier ones")->option_text("FILE");
  app.add_option("-p", arguments.assignments, "A property, which overrides the files")->option_text("NAME=VALUE");
  app.add_option("--engine", arguments.engines, "pmtree, lmdb, rocksdb, absl (default: pmtree,lmdb)")
      ->delimiter(',')
      ->option_text("NAME,...");
  app.add_option("--keys", keys, "The key type (default: string)")
      ->check(CLI::IsMember({"int", "string"}))
      ->option_text("int|string");
  const auto* threads = app.add_option("--threads", "Client threads (default: 1)")->option_text("N");
  app.add_option("--durability", durability, "automatic (default), adr, eadr, sync, deferred or process")
      ->check(CLI::IsMember({"automatic", "adr", "eadr", "sync", "deferred", "process"}))
      ->option_text("MODE");
  app.add_option("--write-buffer", write_buffer, "pmtree's write buffer (default: on for sync and deferred)")
      ->check(CLI::IsMember({"on", "off"}))
      ->option_text("on|off");
  app.add_option("--dir", arguments.dir, "Where to make temporary stores (default: /dev/shm)")->option_text("DIR");
  const auto* repeats =
      app.add_option("--repeat", "Run the engines in turn N times, and report medians")->option_text("N");
  const auto* sample_every =
      app.add_option("--sample-every", "Time one operation in N; 1 times them all")->option_text("N");
  app.add_option("--json", arguments.json, "Also write the results there; - replaces the table")->option_text("FILE");
  app.add_option("--trace-out", arguments.trace_out, "Write the operations to PREFIX.load and PREFIX.run")
      ->option_text("PREFIX");
  app.add_option("--trace-in", arguments.trace_in, "Run the operations in PREFIX.load and PREFIX.run")
      ->option_text("PREFIX");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + "; see --help");
  }
  if (arguments.workloads.empty() && arguments.files.empty() && arguments.trace_in.empty()) {
    throw InputError("give --workload, -P or --trace-in, as in: pmtree-ycsb --workload all; see --help");
  }
  parse_count(*threads, kMaxThreads, arguments.threads);
  parse_count(*repeats, 1000, arguments.repeats);
  parse_count(*sample_every, 1'000'000, arguments.sample_every);
  arguments.keys = keys == "int" ? KeyType::integer : KeyType::string;
  arguments.durability = pmtree::parse_durability(durability).value();
  if (!write_buffer.empty()) arguments.write_buffer = write_buffer == "on";
  return arguments;
}

}  // namespace ycsb
