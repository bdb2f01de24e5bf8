#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pmtree::detail {

/// The keys from `low` up to but not including `high`, as bytes.
struct KeyInterval {
  std::string low;
  std::optional<std::string> high;  ///< None: to the very end.

  /// Makes a bound the least key above `key`.
  static void set_above(std::string& bound, std::string_view key) {
    bound.assign(key);
    bound.push_back('\0');
  }
};

}  // namespace pmtree::detail
