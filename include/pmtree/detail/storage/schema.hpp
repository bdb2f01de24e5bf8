#pragma once

#include <cstdint>
#include <string>

namespace pmtree::detail {

/// What an index holds. It is recorded at creation and compared at every open.
struct Schema {
  std::string kind;               ///< "index" or "rtree".
  std::string key_type;           ///< Such as "u64", "bytes" or "tuple(i32,bytes)".
  std::string value_type;         ///< Such as "f64", "bytes" or "raw<24>".
  std::uint32_t key_bytes = 0;    ///< The size of every encoded key, or 0 if sizes vary.
  std::uint32_t value_bytes = 0;  ///< Likewise.

  /// Stands for the schema of the built-in index (index_root.hpp) in a store that has none.
  [[nodiscard]] static Schema none() { return {"store", {}, {}}; }
  [[nodiscard]] bool is_none() const noexcept { return kind == "store"; }
  [[nodiscard]] bool is_index() const noexcept { return kind == "index"; }

  /// Such as "an index of u64 to bytes".
  [[nodiscard]] std::string describe() const { return "an " + kind + " of " + key_type + " to " + value_type; }

  friend bool operator==(const Schema&, const Schema&) = default;
};

/// Whether records of these sizes lie in nodes of words, rather than packed ones.
[[nodiscard]] constexpr bool fits_words(std::size_t key_bytes, std::size_t value_bytes) noexcept {
  return key_bytes != 0 && key_bytes <= 8 && value_bytes != 0 && value_bytes <= 8;
}

}  // namespace pmtree::detail
