#pragma once

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <rocksdb/version.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>

// RocksDB's build properties do not tell a debug build. But it compiles this class of test hooks, whose header is not
// installed, exactly when it compiles its assertions: without NDEBUG. A weak function that nobody defines is null.
namespace ROCKSDB_NAMESPACE {
class SyncPoint {
 public:
  [[gnu::weak]] static SyncPoint* GetInstance();
};
}  // namespace ROCKSDB_NAMESPACE

namespace bench::rocks {

inline bool is_debug_build() { return &rocksdb::SyncPoint::GetInstance != nullptr; }

inline std::string describe_build() {
  return rocksdb::GetRocksVersionAsString() + (is_debug_build() ? ", debug build" : ", release build");
}

/// Empty for a release build.
inline std::string build_warning() {
  if (!is_debug_build()) return {};
  return "RocksDB is a debug build, with assertions on, so ratios against it flatter pmtree. "
         "Build with PMTREE_ROCKSDB_ROOT set to a release build.";
}

inline void check(const rocksdb::Status& status) {
  if (!status.ok()) [[unlikely]] {
    throw std::runtime_error(status.ToString());
  }
}

inline bool found(const rocksdb::Status& status) {
  if (status.IsNotFound()) return false;
  check(status);
  return true;
}

/// Set up for data that fits in memory, as the other engines' does.
inline rocksdb::Options tuned_options(std::uint64_t data_bytes) {
  constexpr std::size_t kSpareCacheBytes = std::size_t{256} << 20;
  constexpr double kBloomBitsPerKey = 10;
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = rocksdb::NewLRUCache(2 * data_bytes + kSpareCacheBytes);
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(kBloomBitsPerKey));
  table.data_block_index_type = rocksdb::BlockBasedTableOptions::kDataBlockBinaryAndHash;

  rocksdb::Options options;
  options.create_if_missing = true;
  options.IncreaseParallelism(static_cast<int>(std::max(2U, std::thread::hardware_concurrency())));
  options.OptimizeLevelStyleCompaction();
  options.compression_per_level.clear();
  options.compression = rocksdb::kNoCompression;
  options.memtable_whole_key_filtering = true;
  options.memtable_prefix_bloom_size_ratio = 0.02;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

inline std::unique_ptr<rocksdb::DB> open_db(const rocksdb::Options& options, const std::filesystem::path& dir) {
#if ROCKSDB_MAJOR >= 11
  std::unique_ptr<rocksdb::DB> db;
  check(rocksdb::DB::Open(options, dir.string(), &db));
  return db;
#else
  rocksdb::DB* db = nullptr;
  check(rocksdb::DB::Open(options, dir.string(), &db));
  return std::unique_ptr<rocksdb::DB>(db);
#endif
}

}  // namespace bench::rocks
