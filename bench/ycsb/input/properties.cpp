#include "input/properties.hpp"

#include <algorithm>

#include "input/line_reader.hpp"
#include "input/text.hpp"

namespace ycsb {
namespace {

constexpr std::size_t kMaxFileBytes = 1 << 20;

bool ends_in_escape(std::string_view line) {
  const std::size_t backslashes = line.size() - (line.find_last_not_of('\\') + 1);
  return backslashes % 2 == 1;
}

void append_code_unit(std::string_view digits, std::string& out, const LineReader& reader) {
  unsigned code = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr - digits.data() != 4) {
    reader.refuse("\\u needs four hex digits, not " + quote(digits));
  }
  const auto tail = [code](unsigned shift) { return static_cast<char>(0x80 | ((code >> shift) & 0x3f)); };
  if (code < 0x80) {
    out += static_cast<char>(code);
  } else if (code < 0x800) {
    out += {static_cast<char>(0xc0 | (code >> 6)), tail(0)};
  } else {
    out += {static_cast<char>(0xe0 | (code >> 12)), tail(6), tail(0)};
  }
}

/// Consumes and unescapes `rest` up to the first unescaped byte that is one of `stops`.
std::string take_until(std::string_view stops, std::string_view& rest, const LineReader& reader) {
  constexpr std::string_view kEscapes = "tnrf";
  constexpr std::string_view kMeanings = "\t\n\r\f";
  std::string out;
  std::size_t at = 0;
  while (at < rest.size() && stops.find(rest[at]) == std::string_view::npos) {
    const char c = rest[at++];
    if (c != '\\' || at == rest.size()) {
      out += c;
    } else if (const char escaped = rest[at++]; escaped == 'u') {
      append_code_unit(rest.substr(at, 4), out, reader);
      at += 4;
    } else {
      const std::size_t known = kEscapes.find(escaped);
      out += known == std::string_view::npos ? escaped : kMeanings[known];
    }
  }
  rest.remove_prefix(at);
  return out;
}

void parse_entry(std::string_view entry, const LineReader& reader, Properties& properties) {
  const std::string name = take_until("=: \t\f", entry, reader);
  if (name.empty()) reader.refuse("a value without a name; write name=value");
  entry = skip_blanks(entry);
  if (entry.starts_with('=') || entry.starts_with(':')) entry.remove_prefix(1);
  entry = trim(entry);
  properties[name] = {take_until("", entry, reader), reader.position()};
}

}  // namespace

void read_properties(std::istream& in, const std::string& name, Properties& properties) {
  LineReader reader(in, name);
  std::size_t bytes = 0;
  std::string entry;
  bool continued = false;
  while (reader.next()) {
    bytes += reader.line().size() + 1;
    if (bytes > kMaxFileBytes) reader.refuse("a workload file may hold at most 1 MiB");
    const std::string_view line = skip_blanks(reader.line());
    if (!continued && (line.starts_with('#') || line.starts_with('!'))) continue;
    continued = ends_in_escape(line);
    entry += line.substr(0, line.size() - (continued ? 1 : 0));
    if (continued || entry.empty()) continue;
    parse_entry(entry, reader, properties);
    entry.clear();
  }
  if (continued) reader.refuse("the file ends after a backslash that continues the line, so it was cut short");
}

void assign_property(std::string_view assignment, Properties& properties) {
  const std::size_t equals = assignment.find('=');
  const std::string name(trim(assignment.substr(0, equals)));
  if (equals == std::string_view::npos || name.empty()) {
    throw InputError("-p takes name=value, not " + quote(assignment));
  }
  properties[name] = {std::string(trim(assignment.substr(equals + 1))), std::string(kCommandLine)};
}

}  // namespace ycsb
