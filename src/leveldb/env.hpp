#pragma once

#include <leveldb/env.h>

#include <filesystem>
#include <string>

namespace pmtree::ldb {

/// Where `name` lies for one of this library's own environments. Any other is `unsupported`: pmtree maps its files
/// itself, and would bypass whatever that environment does, such as encrypting them.
[[nodiscard]] std::filesystem::path path_in(const leveldb::Env* env, const std::string& name);

}  // namespace pmtree::ldb
