#pragma once

// The format that `scan` prints: on each line a key, a tab and a value, both as escaped text. Or else keys alone.

#include <memory>
#include <string>
#include <string_view>

#include "text/record_reader.hpp"

namespace pmtree::cli {

void append_tab_line(std::string& out, const RecordType& type, std::string_view key, std::string_view value);
void append_key_line(std::string& out, const FieldType& type, std::string_view key);

[[nodiscard]] std::unique_ptr<RecordReader> read_tab_lines(TextInput& input);
/// Its records have no values.
[[nodiscard]] std::unique_ptr<RecordReader> read_key_lines(TextInput& input);

}  // namespace pmtree::cli
