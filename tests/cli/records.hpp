#pragma once

#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "text/bad_input.hpp"
#include "text/csv_records.hpp"
#include "text/lmdb_dump.hpp"
#include "text/tab_lines.hpp"

namespace pmtree::cli::test {

using Records = std::vector<std::pair<std::string, std::string>>;

struct Reading {
  Records records;
  std::vector<Section> sections;
  std::string error;  ///< "LINE: CAUSE", or empty.
  std::string warnings;
};

/// With `csv`, as `load --csv` reads; otherwise as `load` does.
inline Reading read_records(std::istream& stream, const RecordType& type, const std::optional<CsvOptions>& csv = {}) {
  Reading reading;
  TextInput input(stream);
  std::unique_ptr<RecordReader> reader;
  try {
    reader = csv ? read_csv(input, *csv) : open_records(input);
    while (const std::optional<Section> section = reader->next_section()) {
      reading.sections.push_back(*section);
      for (Record record; reader->read(type, record);) reading.records.emplace_back(record.key, record.value);
    }
  } catch (const BadInput& error) {
    reading.error = std::to_string(reader ? reader->line() : 1) + ": " + error.what();
  }
  if (reader) {
    for (const std::string& warning : reader->warnings()) reading.warnings += warning + '\n';
  }
  return reading;
}

inline Reading read_records(const std::string& text, const RecordType& type,
                            const std::optional<CsvOptions>& csv = {}) {
  std::istringstream stream(text);
  return read_records(stream, type, csv);
}

inline RecordType strings() { return {FieldType::key("bytes"), FieldType::value("bytes")}; }

inline std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

/// With every cell in quotes.
inline std::string as_csv(const Records& records, char delimiter) {
  std::string text;
  for (const auto& [key, value] : records) {
    text += '"' + replaced(key, "\"", "\"\"") + '"' + delimiter + '"' + replaced(value, "\"", "\"\"") + "\"\r\n";
  }
  return text;
}

/// A line that never ends: only a reader that stops at a limit returns.
class Endless : public std::streambuf {
 public:
  explicit Endless(std::string start, char filler = '6') : text_(std::move(start)), filler_(filler) { show(); }

 private:
  int_type underflow() override {
    text_.assign(4096, filler_);
    show();
    return filler_;
  }
  void show() { setg(text_.data(), text_.data(), text_.data() + text_.size()); }

  std::string text_;
  char filler_;
};

inline std::string as_tab_lines(const Records& records, const RecordType& type) {
  std::string text;
  for (const auto& [key, value] : records) append_tab_line(text, type, key, value);
  return text;
}

inline std::string as_dump(const Records& records) {
  std::string text = lmdb_header_text("", {}, 1, 0);
  for (const auto& [key, value] : records) append_lmdb_record(text, key, value);
  return text + std::string(kLmdbDumpEnd) + '\n';
}

}  // namespace pmtree::cli::test
