#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace ycsb {

inline constexpr std::string_view kBlanks = " \t\f";

inline bool is_control(char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7f'; }

inline std::string_view skip_blanks(std::string_view text) {
  const std::size_t first = text.find_first_not_of(kBlanks);
  return first == std::string_view::npos ? std::string_view{} : text.substr(first);
}

inline std::string_view trim(std::string_view text) {
  text = skip_blanks(text);
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

/// Writes control bytes as `\xNN`, so that a user's text cannot steer a terminal.
inline std::string printable(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string out;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (is_control(c)) {
      out += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
    } else {
      out += c;
    }
  }
  return out;
}

/// The start of a user's text, for a message.
inline std::string quote(std::string_view text) {
  constexpr std::size_t kShown = 60;
  return '"' + printable(text.substr(0, kShown)) + (text.size() > kShown ? "...\"" : "\"");
}

/// The number that all of `text` spells, if it lies in [min, max].
template <class Number>
std::optional<Number> parse_number(std::string_view text, Number min, Number max) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  if (result.ec != std::errc{} || result.ptr != text.data() + text.size() || !(number >= min && number <= max))
    return std::nullopt;
  return number;
}

}  // namespace ycsb
