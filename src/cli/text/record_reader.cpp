#include "text/record_reader.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "text/lmdb_dump.hpp"
#include "text/tab_lines.hpp"

namespace pmtree::cli {
namespace {

bool starts_like_a_dump(std::string_view text) {
  const std::size_t start = std::min(text.find_first_not_of(" \t\r\n"), text.size());
  if (!text.substr(start).starts_with("VERSION=")) return false;
  std::string_view line = text.substr(0, text.find_first_of("\r\n", start));
  line.remove_prefix(line.find_last_of("\r\n") + 1);
  // With a tab, it is a record with an odd key or value, or a dump whose lines have gained blanks.
  return line.find('\t') == std::string_view::npos || text.find("HEADER=END") != std::string_view::npos;
}

}  // namespace

std::unique_ptr<RecordReader> open_records(TextInput& input, const ReadOptions& options) {
  return starts_like_a_dump(input.start()) ? read_lmdb_dump(input, options) : read_tab_lines(input);
}

bool equals_ignoring_case(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

bool looks_like_a_header(std::string_view key, std::string_view value) {
  const auto is_a_column_name = [](std::string_view text) {
    constexpr std::array<std::string_view, 12> kUsual = {"key",  "value", "id",   "name", "code", "path",
                                                         "data", "text",  "note", "type", "date", "description"};
    return std::ranges::any_of(kUsual, [&](std::string_view name) { return equals_ignoring_case(text, name); });
  };
  return is_a_column_name(key) && is_a_column_name(value);
}

}  // namespace pmtree::cli
