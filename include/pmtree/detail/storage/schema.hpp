#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace pmtree::detail {

/// What a store holds. It is recorded at creation and compared at every open.
struct Schema {
  std::string kind;               ///< "index" or "rtree".
  std::string key_type;           ///< Such as "u64", "bytes" or "tuple(i32,bytes)".
  std::string value_type;         ///< Such as "f64", "bytes" or "raw<24>".
  std::uint32_t key_bytes = 0;    ///< The size of every encoded key, or 0 if sizes vary.
  std::uint32_t value_bytes = 0;  ///< Likewise.

  friend bool operator==(const Schema&, const Schema&) = default;
};

/// Reads the schema of the store in `dir` without opening the store.
[[nodiscard]] Schema read_schema(const std::filesystem::path& dir);

}  // namespace pmtree::detail
