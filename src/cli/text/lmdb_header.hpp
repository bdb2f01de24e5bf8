#pragma once

// The header of a database in a dump: name=value lines up to HEADER=END. What LMDB has no words for is in lines that
// start with pmtree_, which mdb_load passes over.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/record_reader.hpp"

namespace pmtree::cli {

inline constexpr std::string_view kLmdbDumpEnd = "DATA=END";

struct LmdbHeader {
  std::optional<std::string> database;
  std::optional<TypeNames> types;
  /// How many databases the dump has from this one on, so that one which is cut between two is noticed.
  std::optional<std::uint64_t> databases_left;

  bool is_printed = false;  ///< In `format=print`, and not in hex.
  bool has_integer_keys = false;
  bool has_reversed_keys = false;
  bool is_from_lmdb = false;
  bool has_blank_lines = false;
};

/// The header for an index that `databases_left - 1` others will follow, or with 0 for a store that has none. It gives
/// mdb_load room for the records of a store whose files take `file_bytes`.
[[nodiscard]] std::string lmdb_header_text(std::string_view name, const TypeNames& types, std::uint64_t databases_left,
                                           std::uint64_t file_bytes);

/// Whether LMDB can have a database of this name, and a dump's line can hold it as it is.
[[nodiscard]] bool is_lmdb_name(std::string_view name);

/// Nothing if only blank lines are left. Throws BadInput.
[[nodiscard]] std::optional<LmdbHeader> read_lmdb_header(TextInput& input);

/// The rest of a line that is not data, after its `first` byte. Throws BadInput if it is too long to be one.
[[nodiscard]] std::string read_keyword_line(TextInput& input, char first);
[[nodiscard]] std::string_view without_end_blanks(std::string_view line);

}  // namespace pmtree::cli
