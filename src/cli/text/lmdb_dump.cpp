#include "text/lmdb_dump.hpp"

#include <cstring>

#include "text/bad_input.hpp"
#include "text/escape.hpp"

namespace pmtree::cli {
namespace {

/// Whether a value in LMDB's main database is its record of a named one, which mdb_dump prints as if it were data.
bool describes_a_database(std::string_view value) {
  struct {
    std::uint32_t padding;
    std::uint16_t flags, depth;
    std::uint64_t branch_pages, leaf_pages, overflow_pages, entries, root_page;
  } tree = {};
  if (value.size() != sizeof tree) return false;
  std::memcpy(&tree, value.data(), sizeof tree);
  constexpr unsigned kKnownFlags = 0x7e, kMostDepth = 32;
  if (tree.padding != 0 || (tree.flags & ~kKnownFlags) != 0 || tree.depth > kMostDepth) return false;
  if (tree.depth == 0) return tree.entries == 0 && tree.root_page == UINT64_MAX;
  return tree.leaf_pages != 0 && tree.entries != 0 && tree.root_page >= 2 &&
         (tree.depth == 1 || tree.branch_pages != 0);
}

/// From one of LMDB's integer keys, which lie as they do in memory, to a key of `type`.
std::string from_integer_key(std::string bytes, const FieldType& type) {
  if (type.is_string()) return bytes;
  if (!type.is_number() || type.name().starts_with('f') || type.fixed_bytes() != bytes.size()) {
    throw BadInput("integerkey=1 makes the key an integer of " + std::to_string(8 * bytes.size()) +
                   " bits, which type " + escape(type.name()) + " is not");
  }
  std::string decimal;
  FieldType::value(type.name()).append_escaped_text(decimal, bytes);
  return type.parse(std::move(decimal));
}

class LmdbDumpReader final : public RecordReader {
 public:
  LmdbDumpReader(TextInput& input, const ReadOptions& options) : input_(input), options_(options) {}

  std::optional<Section> next_section() override {
    const std::uint64_t expected = std::max<std::uint64_t>(header_.databases_left.value_or(1), 1) - 1;
    std::optional<LmdbHeader> header = read_lmdb_header(input_);
    if (!header) {
      if (expected != 0)
        throw BadInput("the dump is cut short: it lacks " + std::to_string(expected) + " of its databases");
      return std::nullopt;
    }
    header_ = std::move(*header);
    is_over_ = false;
    if (header_.databases_left == 0U) {
      if (start_data_line(/*for_value=*/false)) throw BadInput("a record, though the header says that there is none");
      return next_section_after_empty_store();
    }
    const bool is_one_of_many = ++sections_ > 1 || header_.databases_left > 1U;
    if (is_one_of_many) require_no_destination();
    if (header_.has_reversed_keys && !options_.takes_any_order) {
      throw BadInput("reversekey=1: pmtree compares keys from their start; to take that order, pass --key-type bytes");
    }
    Section section = {.name = header_.database.value_or(""), .types = header_.types, .is_of_a_dump = true};
    section.is_one_of_many = is_one_of_many;
    section.is_lmdbs_only_named = is_a_lone_database_of_lmdb();
    if (header_.has_integer_keys) suggest_integer_type(section);
    return section;
  }

  bool read(const RecordType& type, Record& record) override {
    static const FieldType any_key = FieldType::key("bytes");
    for (;;) {
      if (first_key_) {
        record.key = *std::exchange(first_key_, std::nullopt);
      } else if (is_over_ || !start_data_line(/*for_value=*/false)) {
        return end_section();
      } else {
        read_data(header_.has_integer_keys ? any_key : type.key, record.key);
      }
      if (header_.has_integer_keys) record.key = from_integer_key(std::move(record.key), type.key);
      if (!start_data_line(/*for_value=*/true)) throw BadInput("DATA=END comes where the last key's value belongs");
      read_data(type.value, record.value);
      const bool is_main = header_.is_from_lmdb && !header_.database;
      if (!is_main || !type.value.is_string() || !describes_a_database(record.value)) return true;
      if (!missing_database_) missing_database_ = record.key;
    }
  }

  [[nodiscard]] std::uint64_t line() const override { return input_.line(); }

 private:
  std::optional<Section> next_section_after_empty_store() {
    if (read_lmdb_header(input_)) throw BadInput("a database, though the first header says that there is none");
    return std::nullopt;
  }

  void require_no_destination() const {
    if (!options_.has_destination) return;
    throw BadInput("--index takes one database, and the dump has more; leave it out to load each under its own name");
  }

  /// Only a second database tells `mdb_dump -a` from `mdb_dump -s NAME`.
  bool is_a_lone_database_of_lmdb() {
    if (sections_ > 1 || !header_.database || header_.types || options_.has_destination) return false;
    input_.mark();
    bool has_ended = false;
    bool has_more = false;
    while (!has_more && !input_.at_end()) {
      std::string start;
      for (char byte = input_.get(); byte != '\n'; byte = input_.get()) {
        if (start.size() < kLmdbDumpEnd.size()) start += byte;
      }
      has_more = has_ended && !without_end_blanks(start).empty();
      has_ended |= start == kLmdbDumpEnd;
    }
    input_.rewind();
    return !has_more;
  }

  /// The header does not say how wide the integers are, so this reads the first.
  void suggest_integer_type(Section& section) {
    is_over_ = !start_data_line(/*for_value=*/false);
    if (!is_over_) read_data(FieldType::key("bytes"), first_key_.emplace());
    section.types = {.key = first_key_ && first_key_->size() == 4 ? "u32" : "u64"};
    section.types_are_a_default = true;
  }

  [[nodiscard]] bool end_section() const {
    if (!missing_database_) return false;
    throw BadInput("the dump lacks the records of the named databases, such as " + quote(*missing_database_) +
                   "; dump those with `mdb_dump -a`");
  }

  // Reads up to and including the space that starts a key or a value. Returns false at DATA=END.
  bool start_data_line(bool for_value) {
    for (;;) {
      if (input_.at_end()) throw BadInput("the dump is cut short: DATA=END is missing");
      const char first = input_.get();
      if (first == ' ') return true;
      const std::string whole = read_keyword_line(input_, first);
      const std::string_view line = without_end_blanks(whole);
      if (line == kLmdbDumpEnd) return false;
      if (!line.empty()) throw BadInput("expected a space and then data, or DATA=END, but found " + quote(line));
      // An editor that trims lines turns an empty value into a blank line. To skip that would pair keys with keys.
      if (for_value && !header_.has_blank_lines) {
        throw BadInput("a blank line where a value belongs; delete it, or put a space on it if the value is empty");
      }
      header_.has_blank_lines = true;
    }
  }

  void read_data(const FieldType& type, std::string& bytes) {
    const std::size_t limit = type.max_bytes();
    bytes.clear();
    for (char byte = input_.get(); byte != '\n'; byte = input_.get()) {
      if (!header_.is_printed && (byte == ' ' || byte == '\t')) {
        if (!without_end_blanks(read_keyword_line(input_, byte)).empty())
          throw BadInput("a blank among the hex digits");
        break;
      }
      if (bytes.size() == limit) type.refuse_too_long();
      bytes += header_.is_printed ? read_printed_byte(byte) : hex_byte(byte, input_.get());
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

  TextInput& input_;
  ReadOptions options_;
  std::uint64_t sections_ = 0;
  LmdbHeader header_;
  // What `next_section` has read ahead: a key, or DATA=END.
  std::optional<std::string> first_key_;
  bool is_over_ = false;
  std::optional<std::string> missing_database_;
};

}  // namespace

void append_lmdb_record(std::string& out, std::string_view key, std::string_view value) {
  for (const std::string_view bytes : {key, value}) {
    out += ' ';
    append_hex(out, bytes);
    out += '\n';
  }
}

std::unique_ptr<RecordReader> read_lmdb_dump(TextInput& input, const ReadOptions& options) {
  return std::make_unique<LmdbDumpReader>(input, options);
}

}  // namespace pmtree::cli
