#include "text/tab_lines.hpp"

#include <cctype>

#include "text/bad_input.hpp"
#include "text/escape.hpp"
#include "text/header_guess.hpp"

namespace pmtree::cli {
namespace {

bool is_blank(std::string_view text) { return text.find_first_not_of(' ') == std::string_view::npos; }

/// Whether `text` is a cell as a spreadsheet quotes it: in quotes, with those inside it doubled.
bool is_quoted_cell(std::string_view text) {
  if (text.size() < 2 || !text.starts_with('"') || !text.ends_with('"')) return false;
  text = text.substr(1, text.size() - 2);
  for (std::size_t at = text.find('"'); at != std::string_view::npos; at = text.find('"', at + 2)) {
    if (!text.substr(at).starts_with("\"\"")) return false;
  }
  return true;
}

/// Whether `text` ends in a drive such as C:, so that a backslash after it would start a path.
bool ends_in_a_drive(std::string_view text) {
  const auto is_letter = [&](std::size_t back) {
    return text.size() >= back && std::isalpha(static_cast<unsigned char>(text[text.size() - back])) != 0;
  };
  return text.ends_with(':') && is_letter(2) && !is_letter(3);
}

class LineReader : public RecordReader {
 public:
  explicit LineReader(TextInput& input) : input_(input) {}

  [[nodiscard]] std::uint64_t line() const final { return input_.line(); }

 protected:
  /// What a line has shown of itself so far.
  struct Signs {
    bool text = false;
    bool escape = false;
    bool escape_after_drive = false;
  };

  // Unescapes up to a tab or the end of the line, and returns which it was.
  char read_field(const FieldType& type, std::string& text, Signs& signs) {
    const auto get = [this] { return input_.get(); };
    const std::size_t limit = type.max_text_bytes();
    text.clear();
    for (;;) {
      const char byte = get();
      if (byte == '\t' || byte == '\n') return byte;
      if (byte == '\0') throw BadInput(R"(a zero byte, so this is not a text file; write \x00 for one in a record)");
      signs.text = true;
      if (byte == '\\') {
        const bool is_after_drive = ends_in_a_drive(text);
        append_unescaped(text, get);
        signs.escape = true;
        signs.escape_after_drive |= is_after_drive && !text.ends_with('\\');
      } else {
        text += byte;
      }
      if (text.size() > limit) type.refuse_too_long();
    }
  }

  /// Reads on while there are only tabs. Returns whether the line ended so.
  bool rest_is_empty() {
    char byte = '\t';
    while (byte == '\t') byte = input_.get();
    return byte == '\n';
  }

  [[nodiscard]] bool at_end() { return input_.at_end(); }

 private:
  TextInput& input_;
};

class TabLineReader final : public LineReader {
 public:
  using LineReader::LineReader;

  bool read(const RecordType& type, Record& record) override try {
    while (!at_end()) {
      Signs signs;
      if (read_field(type.key, record.key, signs) == '\n') {
        if (is_blank(record.key)) continue;
        throw BadInput("no tab between key and value in " + quote(record.key));
      }
      if (read_field(type.value, record.value, signs) == '\t' && !rest_is_empty()) {
        throw BadInput(R"(a third column; write \t for a tab in a value)");
      }
      if (!signs.text) continue;  // A spreadsheet's blank row.
      if (warnings().empty()) warn_if_from_a_spreadsheet(type, record, signs);
      header_.see(record.key, record.value, line());
      record.key = type.key.parse(std::move(record.key));
      record.value = type.value.parse(std::move(record.value));
      return true;
    }
    if (header_.is_likely())
      warn("this was read as a record; if it is a header, pass --csv --header", header_.first_line());
    return false;
  } catch (const BadInput& error) {
    throw BadInput(error.what() + std::string("; if this is a spreadsheet or an export, pass --csv"));
  }

 private:
  void warn_if_from_a_spreadsheet(const RecordType& type, const Record& text, const Signs& signs) {
    if (signs.escape_after_drive) {
      warn("a backslash was read as an escape; if it belongs to a path, pass --csv");
    } else if ((type.key.is_string() && is_quoted_cell(text.key)) || is_quoted_cell(text.value)) {
      warn("quotes were read as part of the text; if a spreadsheet added them, pass --csv");
    }
  }

  HeaderGuess header_;
};

class KeyLineReader final : public LineReader {
 public:
  using LineReader::LineReader;

  bool read(const RecordType& type, Record& record) override {
    while (!at_end()) {
      Signs signs;
      if (read_field(type.key, record.key, signs) == '\t' && !rest_is_empty()) {
        throw BadInput(R"(a second column; give only keys, as `scan --keys-only` does, with \t for a tab in one)");
      }
      if (!signs.escape && is_blank(record.key)) continue;
      record.key = type.key.parse(std::move(record.key));
      return true;
    }
    return false;
  }
};

}  // namespace

void append_tab_line(std::string& out, const RecordType& type, std::string_view key, std::string_view value) {
  if (key.empty() && value.empty()) out += "\\&";  // A tab alone would be a blank row.
  type.key.append_escaped_text(out, key);
  out += '\t';
  type.value.append_escaped_text(out, value);
  out += '\n';
}

void append_key_line(std::string& out, const FieldType& type, std::string_view key) {
  const std::size_t start = out.size();
  type.append_escaped_text(out, key);
  if (is_blank(std::string_view(out).substr(start))) out += "\\&";
  out += '\n';
}

std::unique_ptr<RecordReader> read_tab_lines(TextInput& input) { return std::make_unique<TabLineReader>(input); }
std::unique_ptr<RecordReader> read_key_lines(TextInput& input) { return std::make_unique<KeyLineReader>(input); }

}  // namespace pmtree::cli
