#pragma once

#include <csv.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/text_input.hpp"

namespace pmtree::cli {

struct CsvDialect {
  /// If unset, the start of the file decides between comma, semicolon, tab and bar.
  std::optional<char> delimiter;
  /// Whether a quote at the start of a cell always opens a quoted cell, or never does. If unset it always does, except
  /// with tabs: many programs write those without quoting, so there a quote that is not properly closed is plain text.
  std::optional<bool> quotes;
};

/// Splits delimiter-separated text into rows of cells, with libcsv. Cells keep their exact bytes, spaces and line
/// breaks too. Everything here throws BadInput, about `line()`.
class CsvRows {
 public:
  using Row = std::vector<std::string>;

  static constexpr std::size_t kMaxRowBytes = std::size_t{64} << 20;
  static constexpr std::size_t kMaxCells = 65'536;

  CsvRows(TextInput& input, CsvDialect dialect);
  CsvRows(const CsvRows&) = delete;
  CsvRows& operator=(const CsvRows&) = delete;
  ~CsvRows();

  /// Passes over a line, whatever it holds. False after the last.
  bool skip_line();
  /// The next row that has more than spaces. False after the last.
  bool read(Row& row);

  /// Where the last row began.
  [[nodiscard]] std::uint64_t line() const { return line_; }
  /// Whether the file so far has had both quoted cells and a cell that starts with a quote of its own.
  [[nodiscard]] bool quotes_are_mixed() const { return has_quoted_cell_ && has_stray_quote_; }
  [[nodiscard]] bool has_quote_as_text() const { return has_quote_as_text_; }

 private:
  enum class End : std::uint8_t { cell, row, bad_quote };

  void read_sep_line();
  [[nodiscard]] std::string_view sample();
  void start_row();
  /// These two read from `next_` on.
  void read_row(Row& row, bool honours_quotes);
  [[nodiscard]] End read_cell(std::string& cell, bool is_quoted);
  void settle_quotes_across_tabs(Row& row);
  /// Whether there is a byte at `next_`, after reading more if need be.
  [[nodiscard]] bool has_byte();
  [[nodiscard]] std::string_view row_text() const { return std::string_view(text_).substr(start_, next_ - start_); }

  TextInput& input_;
  CsvDialect dialect_;
  csv_parser parser_ = {};

  std::string text_;       // It holds the whole of the present row, so that a cell can be read again in another way.
  std::size_t start_ = 0;  // Of that row.
  std::size_t next_ = 0;
  std::uint64_t line_ = 1;
  std::size_t width_ = 0;  // Of the first row.
  bool row_has_quoted_cell_ = false;
  bool has_quoted_cell_ = false;
  bool has_stray_quote_ = false;
  bool has_quote_as_text_ = false;  // Anywhere in a cell that is not quoted.
};

}  // namespace pmtree::cli
