#include "text/lmdb_dump.hpp"

#include "text/bad_input.hpp"
#include "text/escape.hpp"

namespace pmtree::cli {
namespace {

constexpr std::size_t kMaxKeywordLineBytes = 4096;

class LmdbDumpReader final : public RecordReader {
 public:
  explicit LmdbDumpReader(TextInput& input) : input_(input) {
    bool started = false;
    for (;;) {
      if (input_.at_end()) throw BadInput("the dump is cut short: HEADER=END is missing");
      const std::string line = read_keyword_line(input_.get());
      if (line == "HEADER=END") break;
      if (line.empty()) {
        has_blank_lines_ |= started;
      } else {
        apply_header(line);
        started = true;
      }
    }
    if (print_format_ && line_was_padded_) {
      throw BadInput("lines have gained blanks at their ends, which format=print cannot tell from data; dump again");
    }
  }

  bool read(const RecordType& type, Record& record) override {
    if (!start_data_line(/*for_value=*/false)) {
      refuse_more_text();
      return false;
    }
    read_data(type.key, record.key);
    if (!start_data_line(/*for_value=*/true)) throw BadInput("DATA=END comes where the last key's value belongs");
    read_data(type.value, record.value);
    return true;
  }

 private:
  // The line that starts with `first`, without blanks at its end.
  std::string read_keyword_line(char first) {
    std::string line;
    for (char byte = first; byte != '\n'; byte = input_.get()) {
      if (line.size() == kMaxKeywordLineBytes) throw BadInput(quote(line) + " is too long for a header line");
      line += byte;
    }
    line_was_padded_ = line.ends_with(' ') || line.ends_with('\t');
    line.erase(line.find_last_not_of(" \t") + 1);
    return line;
  }

  void apply_header(std::string_view line) {
    const std::size_t equals = line.find('=');
    if (equals == std::string_view::npos || line.starts_with(' ') || line == kLmdbDumpEnd) {
      throw BadInput("expected name=value or HEADER=END, but found " + quote(line));
    }
    const std::string_view name = line.substr(0, equals);
    const std::string_view value = line.substr(equals + 1);
    if (name == "VERSION" && value != "3") throw BadInput(quote(line) + ": only version 3 is known");
    if (name == "type" && value != "btree") throw BadInput(quote(line) + ": only btree is known");
    if (name == "format") {
      if (value != "bytevalue" && value != "print")
        throw BadInput(quote(line) + ": only bytevalue and print are known");
      print_format_ = value == "print";
    }
    if ((name == "duplicates" || name == "dupsort") && value != "0") {
      throw BadInput(quote(line) + ": pmtree keeps one value for each key, and would lose the others");
    }
  }

  // Reads up to and including the space that starts a key or a value. Returns false at DATA=END.
  bool start_data_line(bool for_value) {
    for (;;) {
      if (input_.at_end()) throw BadInput("the dump is cut short: DATA=END is missing");
      const char first = input_.get();
      if (first == ' ') return true;
      const std::string line = read_keyword_line(first);
      if (line == kLmdbDumpEnd) return false;
      if (!line.empty()) throw BadInput("expected a space and then data, or DATA=END, but found " + quote(line));
      // An editor that trims lines turns an empty value into a blank line. To skip that would pair keys with keys.
      if (for_value && !has_blank_lines_) {
        throw BadInput("a blank line where a value belongs; delete it, or put a space on it if the value is empty");
      }
      has_blank_lines_ = true;
    }
  }

  void read_data(const FieldType& type, std::string& bytes) {
    const std::size_t limit = type.max_bytes();
    bytes.clear();
    for (char byte = input_.get(); byte != '\n'; byte = input_.get()) {
      if (!print_format_ && (byte == ' ' || byte == '\t')) {
        if (!read_keyword_line(byte).empty()) throw BadInput("a blank among the hex digits");
        break;
      }
      if (bytes.size() == limit) type.refuse_too_long();
      bytes += print_format_ ? read_printed_byte(byte) : hex_byte(byte, input_.get());
    }
    // Every whole dump goes on to DATA=END, so this line may be only the start of what was written.
    if (input_.at_end()) throw BadInput("the dump is cut short: DATA=END is missing");
    type.validate(bytes);
  }

  char read_printed_byte(char first) {
    if (first != '\\') return first;
    const char second = input_.get();
    if (second == '\\') return second;
    try {
      return hex_byte(second, second == '\n' ? second : input_.get());
    } catch (const BadInput&) {
      throw BadInput(R"(a backslash must start \\ or two hex digits; mdb_dump 0.9.24 gets this wrong with -p, )"
                     "so dump again without -p");
    }
  }

  void refuse_more_text() {
    while (!input_.at_end()) {
      if (!read_keyword_line(input_.get()).empty()) {
        throw BadInput("more text after DATA=END; a store takes one database, so dump one with `mdb_dump -s NAME`");
      }
    }
  }

  TextInput& input_;
  bool print_format_ = false;
  bool has_blank_lines_ = false;
  bool line_was_padded_ = false;
};

}  // namespace

std::string lmdb_dump_header(std::uint64_t file_bytes) {
  // LMDB's pages can be half empty, and it rounds a large value up to whole pages. Unused map costs it nothing.
  constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;
  const std::uint64_t map_bytes = (8 * file_bytes / kGiB + 2) * kGiB;
  return "VERSION=3\nformat=bytevalue\ntype=btree\nmapsize=" + std::to_string(map_bytes) + "\nHEADER=END\n";
}

void append_lmdb_record(std::string& out, std::string_view key, std::string_view value) {
  for (const std::string_view bytes : {key, value}) {
    out += ' ';
    append_hex(out, bytes);
    out += '\n';
  }
}

std::unique_ptr<RecordReader> read_lmdb_dump(TextInput& input) { return std::make_unique<LmdbDumpReader>(input); }

}  // namespace pmtree::cli
