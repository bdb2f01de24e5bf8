#include "text/escape.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>

namespace pmtree::cli {
namespace {

// Beyond ASCII: the C1 controls, the characters that break or reorder a line, and the byte-order mark.
bool is_control(char32_t code) {
  return code <= 0x9f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) || code == 0xfeff;
}

// The length of the UTF-8 character that starts `bytes`, or 0 if it is malformed or must be escaped.
std::size_t plain_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return lead >= ' ' && lead != 0x7f && lead != '\\' ? 1 : 0;

  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > bytes.size()) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (static_cast<unsigned char>(byte) & 0x3fU);
  }
  constexpr std::array<char32_t, 5> kLeastCode = {0, 0, 0x80, 0x800, 0x10000};
  const bool valid = code >= kLeastCode[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return valid && !is_control(code) ? length : 0;
}

int hex_digit(char digit) {
  if (digit >= '0' && digit <= '9') return digit - '0';
  if (digit >= 'a' && digit <= 'f') return digit - 'a' + 10;
  if (digit >= 'A' && digit <= 'F') return digit - 'A' + 10;
  if (digit == '\n') throw BadInput("a hex digit is missing, as each byte takes two");
  throw BadInput(quote({&digit, 1}) + " is not a hex digit");
}

}  // namespace

void append_escaped(std::string& out, std::string_view bytes) {
  while (!bytes.empty()) {
    std::size_t plain = 0;
    while (plain < bytes.size()) {
      const std::size_t length = plain_length(bytes.substr(plain));
      if (length == 0) break;
      plain += length;
    }
    out += bytes.substr(0, plain);
    if (plain == bytes.size()) return;

    out += '\\';
    if (const std::size_t named = kNamedBytes.find(bytes[plain]); named != std::string_view::npos) {
      out += kEscapeNames[named];
    } else {
      out += 'x';
      append_hex(out, bytes.substr(plain, 1));
    }
    bytes.remove_prefix(plain + 1);
  }
}

std::string escape(std::string_view bytes) {
  std::string text;
  append_escaped(text, bytes);
  return text;
}

std::string unescape(std::string_view text) {
  std::size_t next = 0;
  const auto get = [&] { return next < text.size() ? text[next++] : '\n'; };
  std::string bytes;
  while (next < text.size()) {
    if (const char byte = get(); byte == '\\') {
      append_unescaped(bytes, get);
    } else {
      bytes += byte;
    }
  }
  return bytes;
}

std::string quote(std::string_view bytes) {
  constexpr std::size_t kShown = 60;
  return '"' + escape(bytes.substr(0, kShown)) + (bytes.size() > kShown ? "...\"" : "\"");
}

// With neither a table nor a branch, so that the compiler does many bytes at once.
void append_hex(std::string& out, std::string_view bytes) {
  const auto digit = [](std::uint8_t nibble) {
    const auto is_letter = static_cast<std::uint8_t>(nibble + 6) >> 4;
    return static_cast<char>('0' + nibble + (-is_letter & ('a' - '0' - 10)));
  };
  out.resize(out.size() + 2 * bytes.size());
  char* const next = out.data() + out.size() - 2 * bytes.size();
  const auto spell = [&](const char* from, std::size_t count, char* to) {
    for (std::size_t at = 0; at < count; ++at) {
      to[2 * at] = digit(static_cast<std::uint8_t>(from[at]) >> 4);
      to[2 * at + 1] = digit(static_cast<std::uint8_t>(from[at]) & 15);
    }
  };
  constexpr std::size_t kBlock = 16;
  if (bytes.size() < kBlock) return spell(bytes.data(), bytes.size(), next);
  for (std::size_t done = 0; done < bytes.size(); done += kBlock) {
    const std::size_t at = std::min(done, bytes.size() - kBlock);  // The last block overlaps the one before.
    std::array<char, kBlock> block;  // A copy, since the compiler must know that the digits do not overwrite it.
    std::memcpy(block.data(), &bytes[at], kBlock);
    spell(block.data(), kBlock, next + 2 * at);
  }
}

char hex_byte(char high, char low) {
  const int sixteens = hex_digit(high);
  return static_cast<char>(sixteens * 16 + hex_digit(low));
}

}  // namespace pmtree::cli
