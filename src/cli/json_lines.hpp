#pragma once

// What `scan --json` prints: on each line one JSON object.

#include <optional>
#include <string>
#include <string_view>

#include "text/record_reader.hpp"

namespace pmtree::cli {

/// A field is a string, a number, an array for a tuple, or {"hex": ...} for bytes that are none of those.
void append_json_line(std::string& out, const RecordType& type, std::string_view key,
                      std::optional<std::string_view> value);

/// From an R-tree's entry as text: its lower corner, upper corner and id, with spaces between.
[[nodiscard]] std::string entry_as_json(std::string_view text);

}  // namespace pmtree::cli
