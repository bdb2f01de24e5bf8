#include "text/record_reader.hpp"

#include <algorithm>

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

}  // namespace pmtree::cli
