#pragma once

// The format of LMDB's mdb_dump and mdb_load. Each database has a header, then a line for each key and each value,
// which starts with a space, and then DATA=END. It carries keys and values as the store holds them, whatever their
// types.

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "text/lmdb_header.hpp"
#include "text/record_reader.hpp"

namespace pmtree::cli {

inline constexpr std::size_t kLmdbMaxKeyBytes = 511;

void append_lmdb_record(std::string& out, std::string_view key, std::string_view value);

[[nodiscard]] std::unique_ptr<RecordReader> read_lmdb_dump(TextInput& input, const ReadOptions& options);

}  // namespace pmtree::cli
