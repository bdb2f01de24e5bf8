// Any text is either refused or read. What was read survives being written and read again, in each format.

#include <array>
#include <cstdint>
#include <cstdlib>

#include "cli/records.hpp"
#include "text/escape.hpp"

using namespace pmtree::cli;

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void require_round_trips(const std::string& text, const RecordType& type) {
  const test::Records records = test::read_records(text, type).records;
  for (const std::string& written : {test::as_dump(records), test::as_tab_lines(records, type)}) {
    // Records that spell a dump's header are rightly read as one.
    if (written.find('\t') != std::string::npos && written.find("HEADER=END") != std::string::npos) continue;
    const test::Reading again = test::read_records(written, type);
    require(again.error.empty() && again.records == records);
  }
}

void require_csv_round_trips(const std::string& text) {
  for (const CsvOptions& options :
       {CsvOptions(), CsvOptions{.dialect = {'\t', {}}, .skipped_lines = 1, .value_column = "b"}}) {
    test::Records records = test::read_records(text, test::strings(), options).records;
    std::erase_if(records, [](const auto& record) {
      return (record.first + record.second).find_first_not_of(" \t") == std::string::npos;
    });
    const test::Reading again =
        test::read_records(test::as_csv(records, ','), test::strings(), CsvOptions{.dialect = {',', {}}});
    require(again.error.empty() && again.records == records);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::array<RecordType, 4> kTypes = {{
      {FieldType::key("bytes"), FieldType::value("bytes")},
      {FieldType::key("i16", 2), FieldType::value("u32", 4)},
      {FieldType::key("tuple(bytes,tuple(f64,u8),bytes)"), FieldType::value("raw<2>", 2)},
      {FieldType::key("uuid"), FieldType::value("i8", 1)},
  }};
  const std::string text(data, data + size);
  for (const RecordType& type : kTypes) require_round_trips(text, type);
  require_csv_round_trips(text);
  require(unescape(escape(text)) == text);

  // A store's type names come from its files, which may be damaged.
  std::string printed;
  FieldType::key(text.substr(0, text.find('\n'))).append_escaped_text(printed, text);
  return 0;
}
