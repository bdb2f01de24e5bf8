#pragma once

#include <array>
#include <charconv>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace pmtree::cli {

/// The decimal number that is all of `text` but for spaces around it, if it is one and fits.
template <class Number>
[[nodiscard]] std::optional<Number> parse_number(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const char* const begin = std::to_address(text.begin());
  const auto [stop, error] = std::from_chars(begin, begin + text.size(), number);
  if (error != std::errc{} || stop != begin + text.size()) return std::nullopt;
  return number;
}

/// The shortest text that parses back to `number`.
template <class Number>
[[nodiscard]] std::string format_number(Number number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

}  // namespace pmtree::cli
