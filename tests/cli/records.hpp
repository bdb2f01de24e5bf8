#pragma once

#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "text/bad_input.hpp"
#include "text/lmdb_dump.hpp"
#include "text/tab_lines.hpp"

namespace pmtree::cli::test {

using Records = std::vector<std::pair<std::string, std::string>>;

struct Reading {
  Records records;
  std::string error;  ///< "LINE: CAUSE", or empty.
};

inline Reading read_records(std::istream& stream, const RecordType& type) {
  Reading reading;
  TextInput input(stream);
  try {
    const auto reader = open_records(input);
    for (Record record; reader->read(type, record);) reading.records.emplace_back(record.key, record.value);
  } catch (const BadInput& error) {
    reading.error = std::to_string(input.line()) + ": " + error.what();
  }
  return reading;
}

inline Reading read_records(const std::string& text, const RecordType& type) {
  std::istringstream stream(text);
  return read_records(stream, type);
}

inline std::string as_tab_lines(const Records& records, const RecordType& type) {
  std::string text;
  for (const auto& [key, value] : records) append_tab_line(text, type, key, value);
  return text;
}

inline std::string as_dump(const Records& records) {
  std::string text = lmdb_dump_header(0);
  for (const auto& [key, value] : records) append_lmdb_record(text, key, value);
  return text + std::string(kLmdbDumpEnd) + '\n';
}

}  // namespace pmtree::cli::test
