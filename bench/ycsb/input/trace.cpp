#include "input/trace.hpp"

#include <algorithm>
#include <limits>

#include "input/line_reader.hpp"
#include "input/text.hpp"

namespace ycsb {
namespace {

constexpr std::array<std::string_view, 4> kVerbs = {"READ", "UPDATE", "INSERT", "SCAN"};  // By Kind.

std::string_view take_word(std::string_view& rest) {
  const std::string_view word = rest.substr(0, rest.find_first_of(kBlanks));
  rest = skip_blanks(rest.substr(word.size()));
  return word;
}

void parse_key(std::string_view key, KeyType keys, const LineReader& reader, Request& request) {
  if (key.empty()) reader.refuse("the key is missing");
  if (keys == KeyType::integer) {
    const auto number = parse_number<std::uint64_t>(key, 0, std::numeric_limits<std::uint64_t>::max());
    if (!number) reader.refuse("the key " + quote(key) + " is not an unsigned 64-bit integer; try --keys string");
    request.number = *number;
    return;
  }
  if (key.size() > kMaxKeyBytes) reader.refuse("the key is longer than " + std::to_string(kMaxKeyBytes) + " bytes");
  if (std::ranges::any_of(key, is_control)) reader.refuse("the key " + quote(key) + " holds a control byte");
  request.text = key;
}

Request parse_request(std::string_view rest, TracePart part, KeyType keys, const LineReader& reader) {
  const std::string_view verb = take_word(rest);
  const auto* found = std::ranges::find(kVerbs, verb);
  if (found == kVerbs.end()) reader.refuse("expected INSERT, READ, UPDATE or SCAN, not " + quote(verb));
  Request request{.kind = static_cast<Kind>(found - kVerbs.begin())};
  if (part == TracePart::load && request.kind != Kind::insert) {
    reader.refuse("a load file holds only INSERT, not " + quote(verb));
  }
  parse_key(take_word(rest), keys, reader, request);
  if (request.kind == Kind::scan) {
    const std::string_view count = take_word(rest);
    const auto length = parse_number<std::uint32_t>(count, 0, kMaxScanLength);
    if (!length) reader.refuse("SCAN needs a count up to " + std::to_string(kMaxScanLength) + ", not " + quote(count));
    request.scan_length = *length;
  }
  if (!rest.empty()) reader.refuse("unexpected " + quote(rest) + " at the end of the line");
  return request;
}

void write_line(std::ostream& out, Kind kind, const Request& request) {
  out << kVerbs[static_cast<std::size_t>(kind)] << ' ' << request.text;
  if (request.text.empty()) out << request.number;
  if (kind == Kind::scan) out << ' ' << request.scan_length;
  out << '\n';
}

}  // namespace

void read_trace(std::istream& in, const std::string& name, TracePart part, KeyType keys,
                const std::function<void(const Request&)>& take) {
  LineReader reader(in, name);
  while (reader.next()) {
    const std::string_view line = skip_blanks(reader.line());
    if (!line.empty()) take(parse_request(line, part, keys, reader));
  }
}

void write_trace_line(std::ostream& out, const Request& request) {
  if (request.kind == Kind::read_modify_write) {
    write_line(out, Kind::read, request);
    write_line(out, Kind::update, request);
  } else {
    write_line(out, request.kind, request);
  }
}

}  // namespace ycsb
