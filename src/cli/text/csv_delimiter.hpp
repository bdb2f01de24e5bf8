#pragma once

#include <optional>
#include <string_view>

namespace pmtree::cli {

/// Which of tab, comma, semicolon and bar is between the cells of `sample`, which is some whole rows. Throws BadInput
/// if two fit. `quotes` is as in CsvDialect.
[[nodiscard]] char find_delimiter(std::string_view sample, std::optional<bool> quotes);

}  // namespace pmtree::cli
