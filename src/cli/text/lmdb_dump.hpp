#pragma once

// The format of LMDB's mdb_dump and mdb_load: a header of name=value lines, then a line for each key and each value,
// which starts with a space. It carries keys and values as the store holds them, whatever their types.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "text/record_reader.hpp"

namespace pmtree::cli {

inline constexpr std::size_t kLmdbMaxKeyBytes = 511;
inline constexpr std::string_view kLmdbDumpEnd = "DATA=END";

/// A header that gives mdb_load room for the records of a store whose files take `file_bytes`.
[[nodiscard]] std::string lmdb_dump_header(std::uint64_t file_bytes);

void append_lmdb_record(std::string& out, std::string_view key, std::string_view value);

/// Reads the header at once.
[[nodiscard]] std::unique_ptr<RecordReader> read_lmdb_dump(TextInput& input);

}  // namespace pmtree::cli
