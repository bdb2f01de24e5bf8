// The files that an Env gives to its host, on stdio. A database uses none of them. Each function throws `Error`.
#pragma once

#include <leveldb/env.h>

#include <filesystem>

namespace pmtree::ldb {

[[nodiscard]] leveldb::SequentialFile* new_sequential_file(const std::filesystem::path& path);
[[nodiscard]] leveldb::RandomAccessFile* new_random_access_file(const std::filesystem::path& path);
[[nodiscard]] leveldb::WritableFile* new_writable_file(const std::filesystem::path& path, bool append);
[[nodiscard]] leveldb::Logger* new_logger(const std::filesystem::path& path);
/// Deleting it unlocks the file.
[[nodiscard]] leveldb::FileLock* new_file_lock(const std::filesystem::path& path);

}  // namespace pmtree::ldb
