#include "text/lmdb_header.hpp"

#include "text/bad_input.hpp"
#include "text/escape.hpp"
#include "text/number.hpp"

namespace pmtree::cli {
namespace {

constexpr std::size_t kMaxKeywordLineBytes = 4096;

/// Escaped so that it survives an editor that trims lines.
std::string own_line(std::string_view keyword, std::string_view text) {
  return "pmtree_" + std::string(keyword) + '=' + escape(text) + (text.ends_with(' ') ? "\\&\n" : "\n");
}

template <class Number>
Number count_in(std::string_view line, std::string_view value) {
  const std::optional<Number> count = parse_number<Number>(value);
  if (!count) throw BadInput(quote(line) + " does not give a count");
  return *count;
}

void apply_own_line(LmdbHeader& header, std::string_view line, std::string_view name, std::string_view value) {
  const auto types = [&]() -> TypeNames& { return header.types ? *header.types : header.types.emplace(); };
  if (name == "pmtree_name") header.database = unescape(value);
  if (name == "pmtree_key_type") types().key = unescape(value);
  if (name == "pmtree_value_type") types().value = unescape(value);
  if (name == "pmtree_key_bytes") types().key_bytes = count_in<std::uint16_t>(line, value);
  if (name == "pmtree_databases") header.databases_left = count_in<std::uint64_t>(line, value);
}

void apply_line(LmdbHeader& header, std::string_view line) {
  const std::size_t equals = line.find('=');
  if (equals == std::string_view::npos || line.starts_with(' ') || line == kLmdbDumpEnd) {
    throw BadInput("expected name=value or HEADER=END, but found " + quote(line));
  }
  const std::string_view name = line.substr(0, equals);
  const std::string_view value = line.substr(equals + 1);
  if (name == "VERSION" && value != "3") throw BadInput(quote(line) + ": only version 3 is known");
  if (name == "type" && value != "btree") throw BadInput(quote(line) + ": only btree is known");
  if (name == "format") {
    if (value != "bytevalue" && value != "print") throw BadInput(quote(line) + ": only bytevalue and print are known");
    header.is_printed = value == "print";
  }
  if ((name == "duplicates" || name == "dupsort") && value != "0") {
    throw BadInput(quote(line) + ": pmtree keeps one value for each key, and would lose the others");
  }
  if (name == "database") header.database = value;
  if (name == "integerkey") header.has_integer_keys = value != "0";
  if (name == "reversekey") header.has_reversed_keys = value != "0";
  if (name == "maxreaders") header.is_from_lmdb = true;
  apply_own_line(header, line, name, value);
}

}  // namespace

bool is_lmdb_name(std::string_view name) { return name.find_first_of({"\0\r\n", 3}) == std::string_view::npos; }

std::string lmdb_header_text(std::string_view name, const TypeNames& types, std::uint64_t databases_left,
                             std::uint64_t file_bytes) {
  // LMDB's pages can be half empty, and it rounds a large value up to whole pages. Unused map costs it nothing.
  constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;
  const std::uint64_t map_bytes = (8 * file_bytes / kGiB + 2) * kGiB;
  std::string text = "VERSION=3\nformat=bytevalue\n";
  if (!name.empty()) text += "database=" + (is_lmdb_name(name) ? std::string(name) : escape(name)) + '\n';
  text += "type=btree\nmapsize=" + std::to_string(map_bytes) + '\n';

  if (escape(name) != name || name.ends_with(' ')) text += own_line("name", name);
  // A lone index of strings needs none of these, and mdb_load remarks on each.
  if (!name.empty() || types.key != "bytes" || types.value != "bytes") {
    text += own_line("key_type", types.key) + own_line("value_type", types.value);
  }
  if (types.key_bytes != 0) text += own_line("key_bytes", std::to_string(types.key_bytes));
  if (databases_left != 1) text += own_line("databases", std::to_string(databases_left));
  return text + "HEADER=END\n";
}

std::optional<LmdbHeader> read_lmdb_header(TextInput& input) {
  std::optional<LmdbHeader> header;
  bool lines_are_padded = false;
  for (;;) {
    if (input.at_end() && !header) return std::nullopt;
    if (input.at_end()) throw BadInput("the dump is cut short: HEADER=END is missing");
    const std::string whole = read_keyword_line(input, input.get());
    const std::string_view line = without_end_blanks(whole);
    if (line.empty()) {
      if (header) header->has_blank_lines = true;
      continue;
    }
    if (!header) {
      if (!line.starts_with("VERSION=")) throw BadInput("expected VERSION=3 or nothing more, but found " + quote(line));
      header.emplace();
      lines_are_padded = line != whole;
    }
    if (line == "HEADER=END") {
      if (!header->is_printed || line == whole) return header;
      throw BadInput("lines have gained blanks at their ends, which format=print cannot tell from data; dump again");
    }
    // Blanks at the end of a name are part of it, unless every line has them.
    apply_line(*header, line.starts_with("database=") && !lines_are_padded ? whole : line);
  }
}

std::string read_keyword_line(TextInput& input, char first) {
  std::string line;
  for (char byte = first; byte != '\n'; byte = input.get()) {
    if (line.size() == kMaxKeywordLineBytes) throw BadInput(quote(line) + " is too long for a header line");
    line += byte;
  }
  return line;
}

std::string_view without_end_blanks(std::string_view line) { return line.substr(0, line.find_last_not_of(" \t") + 1); }

}  // namespace pmtree::cli
