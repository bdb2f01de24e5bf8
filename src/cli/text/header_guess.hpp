#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <string_view>

#include "text/number.hpp"

namespace pmtree::cli {

/// Only the case of ASCII letters is ignored.
[[nodiscard]] inline bool equals_ignoring_case(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

/// Notices that a file's first record is more likely the names of its columns: it has the usual words for those, or it
/// has no number where all later records do.
class HeaderGuess {
 public:
  void see(std::string_view key, std::string_view value, std::uint64_t line) {
    if (++records_ == 1) {
      first_line_ = line;
      has_usual_names_ = is_usual_name(key) && is_usual_name(value);
      keys_stand_out_ = values_stand_out_ = !is_number(key) && !is_number(value);
    } else {
      keys_stand_out_ = keys_stand_out_ && is_number(key);
      values_stand_out_ = values_stand_out_ && is_number(value);
    }
  }

  [[nodiscard]] bool is_likely() const {
    return has_usual_names_ || (records_ > 2 && (keys_stand_out_ || values_stand_out_));
  }
  [[nodiscard]] std::uint64_t first_line() const { return first_line_; }

 private:
  static bool is_number(std::string_view text) { return parse_number<double>(text).has_value(); }
  static bool is_usual_name(std::string_view text) {
    constexpr std::array<std::string_view, 12> kUsual = {"key",  "value", "id",   "name", "code", "path",
                                                         "data", "text",  "note", "type", "date", "description"};
    return std::ranges::any_of(kUsual, [&](std::string_view name) { return equals_ignoring_case(text, name); });
  }

  std::uint64_t records_ = 0;
  std::uint64_t first_line_ = 0;
  bool has_usual_names_ = false;
  bool keys_stand_out_ = false;
  bool values_stand_out_ = false;
};

}  // namespace pmtree::cli
