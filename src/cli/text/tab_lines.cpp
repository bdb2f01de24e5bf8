#include "text/tab_lines.hpp"

#include "text/bad_input.hpp"
#include "text/escape.hpp"

namespace pmtree::cli {
namespace {

class TabLineReader final : public RecordReader {
 public:
  explicit TabLineReader(TextInput& input) : input_(input) {}

  bool read(const RecordType& type, Record& record) override {
    while (!input_.at_end()) {
      has_text_ = false;
      if (read_field(type.key, record.key) == '\n') {
        if (record.key.find_first_not_of(' ') == std::string::npos) continue;
        throw BadInput("no tab between key and value in " + quote(record.key));
      }
      if (read_field(type.value, record.value) == '\t') skip_empty_columns();
      if (!has_text_) continue;  // A spreadsheet's blank row.
      record.key = type.key.parse(std::move(record.key));
      record.value = type.value.parse(std::move(record.value));
      return true;
    }
    return false;
  }

 private:
  // Unescapes up to a tab or the end of the line, and returns which it was.
  char read_field(const FieldType& type, std::string& text) {
    const auto get = [this] { return input_.get(); };
    const std::size_t limit = type.max_text_bytes();
    text.clear();
    for (;;) {
      const char byte = get();
      if (byte == '\t' || byte == '\n') return byte;
      if (byte == '\0') throw BadInput(R"(a zero byte, so this is not a text file; write \x00 for one in a record)");
      has_text_ = true;
      if (byte == '\\') {
        append_unescaped(text, get);
      } else {
        text += byte;
      }
      if (text.size() > limit) type.refuse_too_long();
    }
  }

  void skip_empty_columns() {
    for (char byte = input_.get(); byte != '\n'; byte = input_.get()) {
      if (byte != '\t') throw BadInput(R"(a third column; write \t for a tab in a value)");
    }
  }

  TextInput& input_;
  bool has_text_ = false;
};

}  // namespace

void append_tab_line(std::string& out, const RecordType& type, std::string_view key, std::string_view value) {
  if (key.empty() && value.empty()) out += "\\&";  // A tab alone would be a blank row.
  type.key.append_escaped_text(out, key);
  out += '\t';
  type.value.append_escaped_text(out, value);
  out += '\n';
}

std::unique_ptr<RecordReader> read_tab_lines(TextInput& input) { return std::make_unique<TabLineReader>(input); }

}  // namespace pmtree::cli
