#include "text/csv_rows.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "text/bad_input.hpp"
#include "text/csv_delimiter.hpp"
#include "text/escape.hpp"

namespace pmtree::cli {
namespace {

bool ends_a_line(char byte) { return byte == '\n' || byte == '\r'; }

bool is_blank(const CsvRows::Row& row) {
  return std::ranges::all_of(row, [](const std::string& cell) { return cell.find_first_not_of(" \t") == cell.npos; });
}

/// How many cells each line of tab-separated text has if quotes mean nothing, blank lines aside.
std::vector<std::size_t> widths_without_quotes(std::string_view text) {
  std::vector<std::size_t> widths;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    if (line.find_first_not_of(' ') != line.npos)
      widths.push_back(1 + static_cast<std::size_t>(std::ranges::count(line, '\t')));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return widths;
}

}  // namespace

CsvRows::CsvRows(TextInput& input, CsvDialect dialect) : input_(input), dialect_(dialect) {
  csv_init(&parser_, 0);
  csv_set_blk_size(&parser_, std::size_t{1} << 20);
}

CsvRows::~CsvRows() { csv_free(&parser_); }

/// Excel may name the delimiter on a line of its own.
void CsvRows::read_sep_line() {
  constexpr std::string_view kStart = "sep=";
  const std::string_view start = std::string_view(text_).substr(next_, kStart.size() + 2);
  if (start.size() != kStart.size() + 2 || !start.starts_with(kStart) || !ends_a_line(start.back())) return;
  const char named = start[kStart.size()];
  if (std::string_view(",;\t|").find(named) == start.npos) return;
  if (!dialect_.delimiter) dialect_.delimiter = named;
  skip_line();
  start_row();
}

/// Some whole rows from `next_` on: up to a line break with an even number of quotes before it.
std::string_view CsvRows::sample() {
  constexpr std::size_t kLeastBytes = std::size_t{32} << 10;
  const std::size_t first = next_;
  for (bool in_quotes = false; next_ - first < kMaxRowBytes && has_byte(); ++next_) {
    if (text_[next_] == '"') in_quotes = !in_quotes;
    if (next_ - first >= kLeastBytes && !in_quotes && ends_a_line(text_[next_])) break;
  }
  return std::string_view(text_).substr(first, std::exchange(next_, first) - first);
}

bool CsvRows::has_byte() {
  if (next_ == text_.size()) text_ += input_.take();
  return next_ < text_.size();
}

void CsvRows::start_row() {
  const std::string_view last = row_text();
  for (std::size_t at = 0; at < last.size(); ++at) {
    if (ends_a_line(last[at]) && !last.substr(at).starts_with("\r\n")) ++line_;
  }
  if (next_ > text_.size() / 2) text_.erase(0, std::exchange(next_, 0));
  start_ = next_;
}

bool CsvRows::skip_line() {
  start_row();
  if (!has_byte()) return false;
  while (has_byte() && !ends_a_line(text_[next_])) {
    ++next_;
    start_row();
  }
  if (!has_byte()) return true;
  const char ending = text_[next_++];
  if (ending == '\r' && has_byte() && text_[next_] == '\n') ++next_;
  return true;
}

bool CsvRows::read(Row& row) {
  do {
    start_row();
    if (!has_byte()) return false;
    if (line_ == 1) read_sep_line();
    if (!dialect_.delimiter) dialect_.delimiter = find_delimiter(sample(), dialect_.quotes);
    csv_set_delim(&parser_, static_cast<unsigned char>(*dialect_.delimiter));
    read_row(row, dialect_.quotes.value_or(true));
    if (dialect_.delimiter == '\t' && !dialect_.quotes) settle_quotes_across_tabs(row);
  } while (is_blank(row));
  has_quoted_cell_ |= row_has_quoted_cell_;
  if (width_ == 0) width_ = row.size();
  if (row.size() > width_ && !is_blank({row.begin() + static_cast<std::ptrdiff_t>(width_), row.end()})) {
    throw BadInput("the row has " + std::to_string(row.size()) + " cells, and the first had " + std::to_string(width_) +
                   "; a cell that holds the delimiter needs quotes around it");
  }
  return true;
}

void CsvRows::read_row(Row& row, bool honours_quotes) {
  row.clear();
  row_has_quoted_cell_ = false;
  for (End end = End::cell; end == End::cell;) {
    if (row.size() == kMaxCells) throw BadInput("the row has more than " + std::to_string(kMaxCells) + " cells");
    const std::size_t cell_start = next_;
    const bool is_quoted = honours_quotes && has_byte() && text_[next_] == '"';
    end = read_cell(row.emplace_back(), is_quoted);
    if (end != End::bad_quote) {
      row_has_quoted_cell_ |= is_quoted;
      has_quote_as_text_ |= !is_quoted && row.back().find('"') != std::string::npos;
      continue;
    }
    if (dialect_.delimiter != '\t' || dialect_.quotes) {
      throw BadInput("the quote that opens " + quote(std::string_view(text_).substr(cell_start)) +
                     " does not close at the end of a cell; double any inside it, or pass --no-quotes");
    }
    next_ = cell_start;
    end = read_cell(row.back(), false);
    has_stray_quote_ = has_quote_as_text_ = true;
  }
}

auto CsvRows::read_cell(std::string& cell, bool is_quoted) -> End {
  struct Found {
    std::string& cell;
    std::optional<End> end;
  } found = {cell, {}};
  // The cell has room by then, as nothing may be thrown through C.
  const auto on_cell = [](void* bytes, std::size_t size, void* context) noexcept {
    static_cast<Found*>(context)->cell.assign(static_cast<const char*>(bytes), size);
    static_cast<Found*>(context)->end = End::cell;
  };
  const auto on_row = [](int, void* context) noexcept { static_cast<Found*>(context)->end = End::row; };

  // libcsv trims whatever it takes for a space, which is wanted only after a closing quote. No text has a zero byte.
  csv_set_opts(&parser_, CSV_STRICT | CSV_REPALL_NL);
  csv_set_quote(&parser_, is_quoted ? '"' : '\0');
  csv_set_space_func(
      &parser_, is_quoted ? +[](unsigned char byte) { return int{byte == ' '}; } : +[](unsigned char) { return 0; });

  const std::size_t cell_start = next_;
  const auto may_end_it = [&](char byte) { return byte == dialect_.delimiter || ends_a_line(byte); };
  while (!found.end) {
    const bool is_past_the_end = !has_byte();
    const std::string_view rest = is_past_the_end ? "\n" : std::string_view(text_).substr(next_);
    const std::string_view piece =
        rest.substr(0, static_cast<std::size_t>(std::ranges::find_if(rest, may_end_it) - rest.begin()) + 1);
    if (piece.find('\0') != piece.npos) throw BadInput("a zero byte, so this is not a text file");
    if (!is_past_the_end) next_ += piece.size();
    if (next_ - start_ > kMaxRowBytes) {
      throw BadInput(std::string("the row is too long: it may have 64 MiB") +
                     (is_quoted ? "; if its quote is text, pass --no-quotes" : ""));
    }
    cell.reserve(next_ - cell_start);
    const bool is_sound = csv_parse(&parser_, piece.data(), piece.size(), on_cell, on_row, &found) == piece.size();
    if (!is_sound && csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
    if (!is_sound || (is_past_the_end && !found.end)) {
      csv_fini(&parser_, nullptr, nullptr, nullptr);
      return End::bad_quote;
    }
  }
  if (found.end == End::row && text_[next_ - 1] == '\r' && has_byte() && text_[next_] == '\n') ++next_;
  return *found.end;
}

/// Two stray quotes can happen to look like one quoted cell, which then swallows the tabs and lines between them.
void CsvRows::settle_quotes_across_tabs(Row& row) {
  if (std::ranges::none_of(row, [](const std::string& cell) { return cell.find('\t') != cell.npos; })) return;
  const std::vector<std::size_t> widths = widths_without_quotes(row_text());
  const bool lines_fit = std::ranges::count(widths, width_) == std::ssize(widths);
  if (widths.size() > 1 && lines_fit && row.size() != width_) {
    next_ = start_;
    read_row(row, false);
    has_stray_quote_ = true;
  } else if (widths.size() > 1 ? std::ranges::min(widths) > 1 : lines_fit) {
    throw BadInput(
        "a tab lies between quotes that may belong to the text; say with --quotes or --no-quotes whether they make it "
        "one cell");
  }
}

}  // namespace pmtree::cli
