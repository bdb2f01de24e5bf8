#pragma once

// Records from two columns of a spreadsheet or an export.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "text/csv_rows.hpp"
#include "text/record_reader.hpp"

namespace pmtree::cli {

struct CsvOptions {
  CsvDialect dialect = {};
  std::uint64_t skipped_lines = 0;
  bool has_header = false;  ///< A column that is given by name implies it.
  // Each is a name in the header, or a number from 1. By default they are the first that are not taken.
  std::optional<std::string> key_column = {};
  std::optional<std::string> value_column = {};
};

[[nodiscard]] std::unique_ptr<RecordReader> read_csv(TextInput& input, const CsvOptions& options);

}  // namespace pmtree::cli
