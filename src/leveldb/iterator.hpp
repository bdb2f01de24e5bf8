#pragma once

#include <leveldb/iterator.h>

#include <cstddef>

#include "folder.hpp"

namespace pmtree::ldb {

/// LevelDB has no such limit. A longer key cannot be written, so reads and deletes take it for absent.
inline constexpr std::size_t kLongestKey = 65'535;

/// The view keeps its snapshot alive.
[[nodiscard]] leveldb::Iterator* new_iterator(const Records::View& records);

}  // namespace pmtree::ldb
