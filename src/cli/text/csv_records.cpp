#include "text/csv_records.hpp"

#include <algorithm>
#include <set>

#include "text/bad_input.hpp"
#include "text/escape.hpp"
#include "text/header_guess.hpp"
#include "text/number.hpp"

namespace pmtree::cli {
namespace {

bool is_a_name(const std::optional<std::string>& column) { return column && !parse_number<std::int64_t>(*column); }

bool starts_with_a_space(const std::string& cell) { return cell.starts_with(' '); }

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::string listed(const CsvRows::Row& header) {
  constexpr std::size_t kShown = 30;
  std::string text;
  for (std::size_t at = 0; at < std::min(header.size(), kShown); ++at)
    text += (at == 0 ? "" : ", ") + quote(header[at]);
  return header.size() > kShown ? text + " and more" : text;
}

/// From 0. `header` is empty if the file has none.
std::size_t find_column(const std::string& wanted, const CsvRows::Row& header) {
  std::set<std::size_t> found;
  if (const auto number = parse_number<std::int64_t>(wanted)) {
    if (*number < 1) throw BadInput("there is no column " + wanted + ", as columns are numbered from 1");
    // Past the header's end it can still be a name, such as a year.
    if (header.empty() || *number <= std::ssize(header)) found.insert(static_cast<std::size_t>(*number - 1));
  }
  for (std::size_t at = 0; at < header.size(); ++at) {
    if (trimmed(header[at]) == trimmed(wanted)) found.insert(at);
  }
  const bool has_exact_match = !found.empty();
  for (std::size_t at = 0; at < header.size() && !has_exact_match; ++at) {
    if (equals_ignoring_case(trimmed(header[at]), trimmed(wanted))) found.insert(at);
  }
  if (found.size() == 1) return *found.begin();
  if (!found.empty()) {
    throw BadInput(quote(wanted) + " could mean column " + std::to_string(*found.begin() + 1) + " or column " +
                   std::to_string(*found.rbegin() + 1) + "; give a name or a number that fits only one");
  }
  throw BadInput("there is no column " + quote(wanted) + " among " + listed(header) +
                 "; if the header comes later, pass --skip-lines");
}

class CsvReader final : public RecordReader {
 public:
  CsvReader(TextInput& input, const CsvOptions& options) : rows_(input, options.dialect), options_(options) {}

  bool read(const RecordType& type, Record& record) override {
    if (!(std::exchange(has_columns_, true) ? rows_.read(row_) : read_first_row())) {
      if (guess_.is_likely()) warn("this was read as a record; if it is a header, pass --header", guess_.first_line());
      return false;
    }
    if (rows_.quotes_are_mixed() && !std::exchange(has_warned_of_quotes_, true)) {
      warn("quotes around whole cells were dropped, though other cells start with one as text; --no-quotes keeps all");
    }
    require_columns();
    if (!has_header()) guess_.see(row_[key_], row_[value_], line());
    record.key = type.key.parse(row_[key_]);
    record.value = type.value.parse(std::move(row_[value_]));
    return true;
  }

  [[nodiscard]] std::uint64_t line() const override { return rows_.line(); }

 private:
  [[nodiscard]] bool names_a_column() const {
    return is_a_name(options_.key_column) || is_a_name(options_.value_column);
  }
  [[nodiscard]] bool has_header() const { return options_.has_header || names_a_column(); }

  bool read_first_row() {
    for (std::uint64_t skipped = 0; skipped < options_.skipped_lines && rows_.skip_line();) ++skipped;
    if (!rows_.read(row_)) return false;
    choose_columns(has_header() ? row_ : CsvRows::Row());
    require_columns();
    const auto is_filled = [](const std::string& cell) { return !cell.empty(); };
    const auto filled = std::ranges::count_if(row_, is_filled);
    if (has_header() && filled == 1 && !names_a_column()) {
      warn("the header has one name; if it is a title above the header, pass --skip-lines");
    }
    if (filled > 2 && !(options_.key_column && options_.value_column)) {
      warn("of " + std::to_string(row_.size()) + " columns, " + std::to_string(key_ + 1) + " and " +
           std::to_string(value_ + 1) + " were read; --key-column and --value-column choose others");
    }
    if (std::all_of(row_.begin() + 1, row_.end(), starts_with_a_space) && row_.size() > 1) {
      warn("the spaces after the delimiters are read as part of the cells; remove them if they are not");
    }
    return !has_header() || rows_.read(row_);
  }

  void choose_columns(const CsvRows::Row& header) {
    if (options_.key_column) key_ = find_column(*options_.key_column, header);
    if (options_.value_column) value_ = find_column(*options_.value_column, header);
    if (!options_.key_column) key_ = value_ == 0 ? 1 : 0;
    if (!options_.value_column) value_ = key_ == 0 ? 1 : 0;
  }

  void require_columns() const {
    if (const std::size_t last = std::max(key_, value_); last >= row_.size()) {
      throw BadInput("there is no column " + std::to_string(last + 1) + " in the row " + listed(row_) +
                     "; see --delimiter, and for a title --skip-lines");
    }
  }

  CsvRows rows_;
  CsvOptions options_;
  CsvRows::Row row_;
  HeaderGuess guess_;
  bool has_columns_ = false;
  std::size_t key_ = 0;
  std::size_t value_ = 1;
  bool has_warned_of_quotes_ = false;
};

}  // namespace

std::unique_ptr<RecordReader> read_csv(TextInput& input, const CsvOptions& options) {
  static_cast<void>(input.start());
  return std::make_unique<CsvReader>(input, options);
}

}  // namespace pmtree::cli
