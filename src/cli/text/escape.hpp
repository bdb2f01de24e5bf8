#pragma once

#include <string>
#include <string_view>

#include "text/bad_input.hpp"

namespace pmtree::cli {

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

/// Reads what follows a backslash from `get`, which returns '\n' at the end of the text. Throws BadInput.
template <class Get>
[[nodiscard]] char read_escape(const Get& get) {
  switch (get()) {
    case '\\':
      return '\\';
    case 't':
      return '\t';
    case 'n':
      return '\n';
    case 'r':
      return '\r';
    case 'x': {
      const char high = get();
      return hex_byte(high, high == '\n' ? high : get());
    }
    default:
      throw BadInput(R"(a backslash must start \t, \n, \r or \xHH; write \\ for a backslash itself)");
  }
}

}  // namespace pmtree::cli
