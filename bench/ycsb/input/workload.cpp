#include "input/workload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <numeric>
#include <sstream>

#include "input/line_reader.hpp"
#include "input/text.hpp"

namespace ycsb {
namespace {

constexpr std::uint64_t kMaxCount = 4'000'000'000;
constexpr std::size_t kMaxValueBytes = 1 << 30;
constexpr std::size_t kMaxKeyPart = 30'000;  // So that a prefix and its digits fit in kMaxKeyBytes.
constexpr std::size_t kMaxBatch = 65'536;

constexpr std::string_view kBuiltInBase =
    "recordcount=100000\noperationcount=100000\nfieldcount=1\nfieldlength=8\nreadproportion=0\nupdateproportion=0\n";

constexpr std::pair<std::string_view, std::string_view> kBuiltIns[] = {
    {"a", "readproportion=0.5\nupdateproportion=0.5\nrequestdistribution=zipfian"},
    {"b", "readproportion=0.95\nupdateproportion=0.05\nrequestdistribution=zipfian"},
    {"c", "readproportion=1\nrequestdistribution=zipfian"},
    {"d", "readproportion=0.95\ninsertproportion=0.05\nrequestdistribution=latest"},
    {"e", "scanproportion=0.95\ninsertproportion=0.05\nrequestdistribution=zipfian\nmaxscanlength=100"},
    {"f", "readproportion=0.5\nreadmodifywriteproportion=0.5\nrequestdistribution=zipfian"},
    {"insert", "insertproportion=1"},
    {"get", "readproportion=1"},
    {"get-many", "readproportion=1\nreadbatch=64"},
    {"get-dependent", "readproportion=1\nreaddependent=true"},
    {"scan", "scanproportion=1\nminscanlength=100\nmaxscanlength=100"},
    {"first-scan", "scanproportion=1\nminscanlength=100\nmaxscanlength=100\nrecordsperoperation=400"},
};

/// Hands out properties by type, and remembers where each came from. What nobody takes is unknown.
class Settings {
 public:
  explicit Settings(Properties properties) : untaken_(std::move(properties)) {}

  const Property* take(const std::string& name) {
    auto node = untaken_.extract(name);
    return node ? &taken_.insert(std::move(node)).position->second : nullptr;
  }

  template <class Number>
  bool number(const std::string& name, Number& out, std::type_identity_t<Number> min,
              std::type_identity_t<Number> max) {
    const Property* property = take(name);
    if (property == nullptr) return false;
    const auto parsed = parse_number(property->value, min, max);
    if (!parsed) {
      refuse({name}, fmt::format("{} must be a {}number from {} to {}, not {}", name,
                                 std::is_integral_v<Number> ? "whole " : "", min, max, quote(property->value)));
    }
    out = *parsed;
    return true;
  }

  /// `words` are in the order of the values of `Choice`.
  template <class Choice>
  void choice(const std::string& name, Choice& out, std::initializer_list<std::string_view> words) {
    const Property* property = take(name);
    if (property == nullptr) return;
    const auto* found = std::ranges::find(words, property->value);
    if (found == words.end()) {
      refuse({name}, fmt::format("{} must be {}, not {}", name, fmt::join(words, " or "), quote(property->value)));
    }
    out = static_cast<Choice>(found - words.begin());
  }

  /// Blames the first of `names` that was set.
  [[noreturn]] void refuse(std::initializer_list<std::string_view> names, const std::string& cause) const {
    for (const std::string_view name : names) {
      if (const auto found = taken_.find(name); found != taken_.end()) {
        throw InputError(found->second.origin + ": " + cause);
      }
    }
    throw InputError(cause);
  }

  /// Files also carry the settings of other databases, so there an unknown name only earns a warning.
  [[nodiscard]] std::vector<std::string> warnings() const {
    std::vector<std::string> lines;
    for (const auto& [name, property] : untaken_) {
      const std::string line = property.origin + ": unknown property " + quote(name);
      if (property.origin == kCommandLine) throw InputError(line + "; --help lists the known ones");
      lines.push_back(line + " is ignored");
    }
    return lines;
  }

 private:
  Properties untaken_;
  Properties taken_;
};

void parse_mix(Settings& settings, Workload& workload) {
  for (std::size_t kind = 0; kind < kKinds; ++kind) {
    settings.number(std::string(kKindNames[kind]) + "proportion", workload.proportions[kind], 0, 100);
  }
  const double sum = std::accumulate(workload.proportions.begin(), workload.proportions.end(), 0.0);
  if (sum == 0) settings.refuse({"readproportion"}, "every proportion is 0; raise one");
  for (double& proportion : workload.proportions) proportion /= sum;

  settings.choice("requestdistribution", workload.distribution,
                  {"uniform", "zipfian", "latest", "hotspot", "sequential"});
  settings.number("zipfianconstant", workload.zipfian_constant, 0, 0.999);
  settings.number("hotspotdatafraction", workload.hot_data, 0.001, 0.999);
  settings.number("hotspotopnfraction", workload.hot_operations, 0, 1);

  settings.number("minscanlength", workload.min_scan, 1, kMaxScanLength);
  settings.number("maxscanlength", workload.max_scan, 1, kMaxScanLength);
  settings.choice("scanlengthdistribution", workload.scan_distribution, {"uniform", "zipfian"});
  if (workload.min_scan > workload.max_scan) {
    settings.refuse({"minscanlength"},
                    fmt::format("minscanlength {} is above maxscanlength {}", workload.min_scan, workload.max_scan));
  }

  settings.number("readbatch", workload.reads.batch, 1, kMaxBatch);
  settings.choice("readdependent", workload.reads.dependent, {"false", "true"});
  if (workload.reads.batch > 1 && workload.reads.dependent) {
    settings.refuse({"readdependent"}, "dependent reads cannot be batched; drop readdependent or readbatch");
  }
}

void parse_records(Settings& settings, Workload& workload) {
  settings.choice("insertorder", workload.order, {"hashed", "ordered", "hotspot"});
  settings.number("zeropadding", workload.key_digits, 0, kMaxKeyPart);
  if (const Property* prefix = settings.take("keyprefix")) workload.key_prefix = prefix->value;
  if (workload.key_prefix.size() > kMaxKeyPart ||
      std::ranges::any_of(workload.key_prefix, [](char c) { return c == ' ' || is_control(c); })) {
    settings.refuse({"keyprefix"}, fmt::format("keyprefix takes up to {} bytes, and no blank or control byte",  //
                                               kMaxKeyPart));
  }

  std::size_t fields = 10;
  std::size_t field_bytes = 100;
  int only_constant = 0;
  settings.number("fieldcount", fields, 1, kMaxValueBytes);
  settings.number("fieldlength", field_bytes, 1, kMaxValueBytes);
  settings.choice("fieldlengthdistribution", only_constant, {"constant"});
  workload.value_bytes = fields * field_bytes;
  if (workload.value_bytes < sizeof(std::uint64_t) || workload.value_bytes > kMaxValueBytes) {
    settings.refuse({"fieldlength", "fieldcount"},
                    fmt::format("fieldcount * fieldlength is {}, but a value takes 8 bytes to 1 GiB",  //
                                workload.value_bytes));
  }
}

}  // namespace

Properties built_in_workload(std::string_view name) {
  std::string known;
  for (const auto& [built_in, text] : kBuiltIns) {
    known += fmt::format("{}, ", built_in);
    if (built_in != name) continue;
    std::istringstream in(std::string(kBuiltInBase).append(text));
    Properties properties;
    read_properties(in, {}, properties);
    for (auto& entry : properties) entry.second.origin = fmt::format("workload {}", name);
    return properties;
  }
  throw InputError(
      fmt::format("there is no workload {}; choose from {}all, or give a file with -P", quote(name), known));
}

Workload parse_workload(std::string name, Properties properties) {
  Settings settings(std::move(properties));
  Workload workload;
  workload.name = std::move(name);

  for (const auto& [count, out] : {std::pair{"recordcount", &workload.records},  //
                                   std::pair{"operationcount", &workload.operations}}) {
    if (!settings.number(count, *out, 0, kMaxCount)) {
      throw InputError(fmt::format("{0}: {1} is not set; add it, or pass -p {1}=N", workload.name, count));
    }
  }
  if (std::uint64_t records = 0; settings.number("recordsperoperation", records, 1, kMaxCount)) {
    workload.operations = std::min(workload.operations, (workload.records + records - 1) / records);
  }
  parse_mix(settings, workload);
  parse_records(settings, workload);
  settings.number("threadcount", workload.threads, 1, kMaxThreads);
  settings.number("seed", workload.seed, 0, std::numeric_limits<std::uint64_t>::max());
  if (workload.records == 0 && (workload.operations == 0 || workload.share(Kind::insert) < 1)) {
    settings.refuse({"recordcount"}, "recordcount is 0, which leaves nothing to work on");
  }

  // A record here is one value in one index, checked at every read.
  for (const char* moot : {"workload", "table", "readallfields", "writeallfields", "dataintegrity"})
    settings.take(moot);
  workload.warnings = settings.warnings();
  return workload;
}

}  // namespace ycsb
