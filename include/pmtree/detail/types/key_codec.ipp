#include "pmtree/key_codec.hpp"

#include "pmtree/error.hpp"

namespace pmtree::detail {

void fail_nan_key() {
  throw Error(Errc::invalid_argument, "pmtree: NaN has no place in the order of keys; use a number");
}

void fail_field_range(std::string_view name) {
  throw Error(Errc::invalid_argument, "pmtree: a number in the prefix does not fit its field, which is " +
                                          std::string(name) + "; pass one that does");
}

void fail_malformed_key() {
  throw Error(Errc::corrupt,
              "pmtree: these bytes are no key of this type; use the type that wrote them, or run check()");
}

void delimit_field(std::string& out, std::size_t start) {
  if (out.find('\0', start) != std::string::npos) {
    const std::string plain = out.substr(start);
    out.resize(start);
    for (const char byte : plain) {
      out += byte;
      if (byte == '\0') out += '\1';
    }
  }
  out.append(2, '\0');
}

std::string take_delimited_field(std::string_view& bytes) {
  for (std::string field;; field += '\0') {
    const std::size_t zero = bytes.find('\0');
    if (zero == std::string_view::npos || zero + 1 == bytes.size()) fail_malformed_key();
    field += bytes.substr(0, zero);
    const bool ended = bytes[zero + 1] == '\0';
    if (!ended && bytes[zero + 1] != '\1') fail_malformed_key();
    bytes.remove_prefix(zero + 2);
    if (ended) return field;
  }
}

}  // namespace pmtree::detail
