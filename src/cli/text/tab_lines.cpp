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
      if (read_field(type.key, record.key) == '\n') {
        if (record.key.find_first_not_of(' ') == std::string::npos) continue;
        throw BadInput("no tab between key and value in " + quote(record.key));
      }
      if (read_field(type.value, record.value) == '\t')
        throw BadInput(R"(a second tab; write \t for a tab in a value)");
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
      if (text.size() == limit) type.refuse_too_long();
      text += byte == '\\' ? read_escape(get) : byte;
    }
  }

  TextInput& input_;
};

}  // namespace

void append_tab_line(std::string& out, const RecordType& type, std::string_view key, std::string_view value) {
  type.key.append_escaped_text(out, key);
  out += '\t';
  type.value.append_escaped_text(out, value);
  out += '\n';
}

std::unique_ptr<RecordReader> read_tab_lines(TextInput& input) { return std::make_unique<TabLineReader>(input); }

}  // namespace pmtree::cli
