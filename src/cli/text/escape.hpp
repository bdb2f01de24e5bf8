#pragma once

#include <string>
#include <string_view>

#include "text/bad_input.hpp"

namespace pmtree::cli {

inline constexpr std::string_view kNamedBytes = "\\\t\n\r";
inline constexpr std::string_view kEscapeNames = "\\tnr";

/// Appends `bytes` so that they hold no tab or line ending, and mean nothing to a terminal. Printable UTF-8 stays as it
/// is. The rest becomes \\, \t, \n, \r or \xHH.
void append_escaped(std::string& out, std::string_view bytes);
[[nodiscard]] std::string escape(std::string_view bytes);

/// The inverse of escape(). Throws BadInput.
[[nodiscard]] std::string unescape(std::string_view text);

/// The start of `bytes`, escaped and in quotes, for a message.
[[nodiscard]] std::string quote(std::string_view bytes);

void append_hex(std::string& out, std::string_view bytes);

/// The byte that two hex digits of either case stand for. '\n' stands for the end of the text. Throws BadInput.
[[nodiscard]] char hex_byte(char high, char low);

/// Reads what follows a backslash from `get`, which returns '\n' at the end of the text. \& stands for nothing.
/// Throws BadInput.
template <class Get>
void append_unescaped(std::string& out, const Get& get) {
  const char name = get();
  if (const std::size_t named = kEscapeNames.find(name); named != std::string_view::npos) {
    out += kNamedBytes[named];
  } else if (name == 'x') {
    const char high = get();
    out += hex_byte(high, high == '\n' ? high : get());
  } else if (name != '&') {
    throw BadInput(R"(a backslash must start \t, \n, \r or \xHH; write \\ for a backslash itself)");
  }
}

}  // namespace pmtree::cli
