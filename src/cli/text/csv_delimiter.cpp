#include "text/csv_delimiter.hpp"

#include <compare>
#include <sstream>
#include <string>

#include "text/bad_input.hpp"
#include "text/csv_rows.hpp"
#include "text/escape.hpp"

namespace pmtree::cli {
namespace {

/// How well a delimiter reads the first rows. The earlier a field, the more it counts.
struct Fit {
  bool splits_first_row = false;
  bool splits_every_row = true;
  bool leaves_no_quote = true;

  auto operator<=>(const Fit&) const = default;
};

Fit fit_of(std::string_view sample, CsvDialect dialect) {
  constexpr int kRows = 20;
  std::istringstream stream{std::string(sample)};
  TextInput input(stream);
  CsvRows rows(input, dialect);
  Fit fit;
  int count = 0;
  try {
    for (CsvRows::Row row; count < kRows && rows.read(row); ++count) {
      if (count == 0) fit.splits_first_row = row.size() > 1;
      fit.splits_every_row &= row.size() > 1;
    }
  } catch (const BadInput&) {
    // The file's own fault is for its reader to report, with the delimiter that the rows before it suggest.
    if (count == 0)
      fit.splits_first_row = sample.substr(0, sample.find('"')).find(dialect.delimiter.value()) != sample.npos;
    fit.leaves_no_quote = count != 0;
  }
  fit.leaves_no_quote &= !rows.has_quote_as_text();
  return fit;
}

}  // namespace

char find_delimiter(std::string_view sample, std::optional<bool> quotes) {
  std::string best;
  Fit best_fit = {true, false, false};
  for (const char candidate : {'\t', ',', ';', '|'}) {
    const Fit fit = fit_of(sample, {candidate, quotes});
    if (fit < best_fit) continue;
    if (fit > best_fit) best.clear();
    best += candidate;
    best_fit = fit;
  }
  if (best.empty()) return ',';
  // The others are common in text, and a tab in every row is not.
  if (best.size() == 1 || (best.front() == '\t' && best_fit.splits_every_row)) return best.front();
  throw BadInput("the delimiter could be " + quote(best.substr(0, 1)) + " or " + quote(best.substr(1, 1)) +
                 "; name it with --delimiter");
}

}  // namespace pmtree::cli
