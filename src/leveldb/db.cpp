// LevelDB's DB, on one index of byte strings.
#include <leveldb/comparator.h>
#include <leveldb/db.h>
#include <leveldb/env.h>
#include <leveldb/write_batch.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <sstream>
#include <utility>

#include "env.hpp"
#include "folder.hpp"
#include "iterator.hpp"
#include "pmtree/store.hpp"
#include "status.hpp"

namespace pmtree::ldb {
namespace {

using leveldb::ReadOptions;
using leveldb::Slice;
using leveldb::Status;
using leveldb::WriteOptions;

/// `GetSnapshot` cannot report a failure, so the reads at the snapshot do.
struct HeldSnapshot final : leveldb::Snapshot {
  ~HeldSnapshot() override = default;

  pmtree::Snapshot state;
  Status status;
};

struct BatchBuilder final : leveldb::WriteBatch::Handler {
  void Put(const Slice& key, const Slice& value) override { batch.put(view(key), view(value)); }
  void Delete(const Slice& key) override {
    if (key.size() > kLongestKey) return;
    batch.erase(view(key));
    ++deletes;
  }

  Records::Batch batch;
  std::uint64_t deletes = 0;
};

class Database final : public leveldb::DB {
 public:
  Database(Records records, leveldb::Logger* log) : records_(std::move(records)), log_(log) {}
  ~Database() override {
    log_failure_of("closing", [&] { records_.close(); });
  }

  Status Put(const WriteOptions& options, const Slice& key, const Slice& value) override {
    return write(options, [&] { records_.put(view(key), view(value)); });
  }

  Status Delete(const WriteOptions& options, const Slice& key) override {
    return write(options, [&] {
      if (key.size() <= kLongestKey && records_.erase(view(key))) deletes_.fetch_add(1, std::memory_order_relaxed);
    });
  }

  Status Write(const WriteOptions& options, leveldb::WriteBatch* updates) override {
    return write(options, [&] {
      BatchBuilder builder;
      if (updates != nullptr) updates->Iterate(&builder);
      records_.apply(builder.batch);
      if (builder.deletes != 0) deletes_.fetch_add(builder.deletes, std::memory_order_relaxed);
    });
  }

  Status Get(const ReadOptions& options, const Slice& key, std::string* value) override {
    const auto get_from = [&](const auto& records) {
      const auto copy = [&](std::string_view found) { value->assign(found); };
      return key.size() <= kLongestKey && records.read(view(key), copy) ? Status() : Status::NotFound({});
    };
    const auto* const held = static_cast<const HeldSnapshot*>(options.snapshot);
    if (held != nullptr && !held->status.ok()) return held->status;
    return guarded([&] { return held != nullptr ? get_from(records_.at(held->state)) : get_from(records_); });
  }

  leveldb::Iterator* NewIterator(const ReadOptions& options) override {
    const auto* const held = static_cast<const HeldSnapshot*>(options.snapshot);
    if (held != nullptr && !held->status.ok()) return leveldb::NewErrorIterator(held->status);
    try {
      return new_iterator(records_.at(held != nullptr ? held->state : records_.store().snapshot()));
    } catch (const std::exception& failure) {
      return leveldb::NewErrorIterator(status_of(failure));
    }
  }

  const leveldb::Snapshot* GetSnapshot() override {
    auto held = std::make_unique<HeldSnapshot>();
    held->status = guarded([&] { held->state = records_.store().snapshot(); });
    return held.release();
  }

  void ReleaseSnapshot(const leveldb::Snapshot* snapshot) override {
    delete static_cast<const HeldSnapshot*>(snapshot);
  }

  bool GetProperty(const Slice& property, std::string* value) override {
    value->clear();
    std::optional<std::string> text;
    log_failure_of("GetProperty", [&] { text = text_of(view(property)); });
    if (text) *value = std::move(*text);
    return text.has_value();
  }

  /// The index keeps no sums by range, so this reads the ranges.
  void GetApproximateSizes(const leveldb::Range* range, int n, std::uint64_t* sizes) override {
    constexpr std::uint64_t kRecordOverhead = 16;
    for (int i = 0; i < n; ++i) {
      sizes[i] = 0;
      log_failure_of("GetApproximateSizes", [&] {
        records_.scan(view(range[i].start).substr(0, kLongestKey), SIZE_MAX,
                      [&](std::string_view key, std::string_view value) {
                        if (key >= view(range[i].limit)) return false;
                        sizes[i] += key.size() + value.size() + kRecordOverhead;
                        return true;
                      });
      });
    }
  }

  /// pmtree compacts a whole store or nothing, and some hosts ask for a small range every few seconds. Those requests
  /// wait until the deletes since the last compaction pay for the next.
  void CompactRange(const Slice* begin, const Slice* end) override {
    log_failure_of("CompactRange", [&] {
      constexpr std::uint64_t kFewDeletes = 10'000;  // Not worth a `size`, which after a crash counts the records.
      const std::uint64_t deletes = deletes_.load(std::memory_order_relaxed);
      if (!covers_every_key(begin, end) && (deletes < kFewDeletes || deletes < records_.size() / 4)) return;
      deletes_.store(0, std::memory_order_relaxed);
      records_.store().compact();
    });
  }

 private:
  template <class F>
  Status write(const WriteOptions& options, F&& change) {
    return guarded([&] {
      change();
      if (options.sync) records_.sync();
    });
  }

  /// For the calls that have no Status to return.
  template <class F>
  void log_failure_of(const char* action, F&& body) {
    const Status status = guarded(body);
    if (!status.ok()) leveldb::Log(log_, "%s failed: %s", action, status.ToString().c_str());
  }

  [[nodiscard]] bool covers_every_key(const Slice* begin, const Slice* end) const {
    Records::Cursor cursor = records_.cursor();
    cursor.seek_first();
    if (begin != nullptr && cursor.valid() && cursor.key() < view(*begin)) return false;
    cursor.seek_last();
    return end == nullptr || !cursor.valid() || cursor.key() <= view(*end);
  }

  [[nodiscard]] std::optional<std::string> text_of(std::string_view property) const {
    constexpr std::string_view kFilesAtLevel = "leveldb.num-files-at-level";
    if (property.starts_with(kFilesAtLevel)) {
      const std::string_view level = property.substr(kFilesAtLevel.size());
      return level.size() == 1 && level >= "0" && level <= "6" ? std::optional<std::string>("0") : std::nullopt;
    }
    if (property == "leveldb.sstables") return "";
    if (property == "pmtree.durability") return std::string(to_string(records_.durability()));
    if (property == "leveldb.approximate-memory-usage") {
      const Stats stats = records_.stats();
      return std::to_string(stats.buffer_bytes + stats.history_bytes);
    }
    if (property != "leveldb.stats") return std::nullopt;
    const Stats stats = records_.stats();
    std::ostringstream text;
    text << "pmtree in " << to_string(records_.durability()) << "\nentries " << stats.entries << "\nused_bytes "
         << stats.used_bytes << "\nfile_bytes " << stats.file_bytes << "\nlog_bytes " << stats.log_bytes
         << "\nsnapshots " << stats.snapshots << "\nhistory_bytes " << stats.history_bytes << '\n';
    return text.str();
  }

  Records records_;
  leveldb::Logger* log_;
  std::atomic<std::uint64_t> deletes_ = 0;
};

/// A name is all that tells what a comparator's order is; trying some keys would prove nothing.
void require_bytewise(const leveldb::Comparator& comparator) {
  const std::string name = comparator.Name();
  if (name == leveldb::BytewiseComparator()->Name()) return;
  throw Error(Errc::unsupported, "pmtree orders keys only as bytes, and cannot use the comparator " + name +
                                     "; encode the order in the keys");
}

}  // namespace
}  // namespace pmtree::ldb

namespace leveldb {

using pmtree::ldb::DatabaseFolder;
using pmtree::ldb::guarded;
using pmtree::ldb::path_in;

Snapshot::~Snapshot() = default;
DB::~DB() = default;

// A subclass may call these two, though they are pure.
Status DB::Put(const WriteOptions& options, const Slice& key, const Slice& value) {
  WriteBatch one;
  one.Put(key, value);
  return Write(options, &one);
}

Status DB::Delete(const WriteOptions& options, const Slice& key) {
  WriteBatch one;
  one.Delete(key);
  return Write(options, &one);
}

Status DB::Open(const Options& options, const std::string& name, DB** dbptr) {
  *dbptr = nullptr;
  const Status status = guarded([&] {
    pmtree::ldb::require_bytewise(*options.comparator);
    const DatabaseFolder folder(path_in(options.env, name), options.create_if_missing);
    if (options.error_if_exists && folder.has_store()) {
      return Status::InvalidArgument(name, "exists (error_if_exists is true)");
    }
    *dbptr = new pmtree::ldb::Database(folder.open(options.create_if_missing), options.info_log);
    return Status();
  });
  // Callers look for LevelDB's words here, as for those above.
  return status.IsNotFound() ? Status::InvalidArgument(name, "does not exist (create_if_missing is false)") : status;
}

Status DestroyDB(const std::string& name, const Options& options) {
  const Status status = guarded([&] { DatabaseFolder(path_in(options.env, name), false).destroy(); });
  return status.IsNotFound() ? Status() : status;
}

Status RepairDB(const std::string& dbname, const Options& options) {
  return guarded([&] {
    pmtree::ldb::require_bytewise(*options.comparator);
    for (const std::string& problem : DatabaseFolder(path_in(options.env, dbname), false).repair().problems) {
      Log(options.info_log, "%s", problem.c_str());
    }
  });
}

}  // namespace leveldb
