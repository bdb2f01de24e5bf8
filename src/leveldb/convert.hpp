// Copies a database between LevelDB's format and the replacement's. It links the real LevelDB.
#pragma once

#include <cstdint>
#include <filesystem>

namespace pmtree::ldb {

/// Each returns the number of records. `to` must not exist, and appears only when it is complete and synced.
std::uint64_t import_database(const std::filesystem::path& from, const std::filesystem::path& to);
std::uint64_t export_database(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace pmtree::ldb
