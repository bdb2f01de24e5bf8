#include "peers/rocksdb.hpp"

#include <endian.h>

#include "engines/checked_store.hpp"
#include "engines/engines.hpp"

namespace ycsb {
namespace {

using namespace bench::rocks;

/// Big-endian integers sort rightly under the default comparator, which is RocksDB's fastest. Its own inverse.
std::uint64_t sortable(std::uint64_t key) { return htobe64(key); }
std::string_view sortable(std::string_view key) { return key; }

template <class View>
View from_slice(const rocksdb::Slice& slice) {
  return from_bytes<View>({slice.data(), slice.size()});
}

template <class Key, class Value>
class Rocksdb {
 public:
  Rocksdb(const StoreConfig& config, const Plan& plan) : db_(open_db(tuned_options(plan.payload_bytes()), config.dir)) {
    write_options_.sync = config.durability == pmtree::Durability::sync;
  }

  std::uint64_t used_bytes() {
    std::uint64_t tables = 0;
    std::uint64_t memtables = 0;
    db_->GetIntProperty(rocksdb::DB::Properties::kLiveSstFilesSize, &tables);
    db_->GetIntProperty(rocksdb::DB::Properties::kCurSizeAllMemTables, &memtables);
    return tables + memtables;
  }

  void sync_and_close() {
    check(db_->SyncWAL());
    check(db_->Close());
    db_.reset();
  }

  class Session {
   public:
    Session(Rocksdb& engine, Sharing sharing)
        : db_(*engine.db_),
          family_(db_.DefaultColumnFamily()),
          write_options_(engine.write_options_),
          sharing_(sharing) {}

    template <class See>
    void get(Key key, const See& see) {
      if (found(db_.Get(read_options_, family_, bytes_of(sortable(key)), &pinned_))) see(from_slice<Value>(pinned_));
      pinned_.Reset();
    }

    template <class See>
    void get_many(std::span<const Key> keys, const See& see) {
      batch_keys_.resize(keys.size());
      batch_slices_.resize(keys.size());
      batch_values_.resize(keys.size());
      batch_statuses_.resize(keys.size());
      for (std::size_t i = 0; i < keys.size(); ++i) {
        batch_keys_[i] = sortable(keys[i]);
        batch_slices_[i] = bytes_of(batch_keys_[i]);
      }
      db_.MultiGet(read_options_, family_, keys.size(), batch_slices_.data(), batch_values_.data(),
                   batch_statuses_.data());
      for (std::size_t i = 0; i < keys.size(); ++i) {
        if (found(batch_statuses_[i])) see(i, from_slice<Value>(batch_values_[i]));
        batch_values_[i].Reset();
      }
    }

    /// A blind write: looking first is not how RocksDB is used.
    bool insert(Key key, Value value) {
      put(key, value);
      return true;
    }

    void put(Key key, Value value) {
      check(db_.Put(write_options_, family_, bytes_of(sortable(key)), bytes_of(value)));
      wrote_ = true;
    }

    template <class Visit>
    void scan(Key from, std::size_t limit, const Visit& visit) {
      if (!iterator_) {
        iterator_.reset(db_.NewIterator(read_options_, family_));
      } else if (wrote_ || sharing_.other_writers) {
        check(iterator_->Refresh());
      }
      wrote_ = false;
      for (iterator_->Seek(bytes_of(sortable(from))); limit > 0 && iterator_->Valid();) {
        visit(sortable(from_slice<Key>(iterator_->key())), from_slice<Value>(iterator_->value()));
        if (--limit > 0) iterator_->Next();
      }
      check(iterator_->status());
    }

   private:
    rocksdb::DB& db_;
    rocksdb::ColumnFamilyHandle* family_;
    rocksdb::ReadOptions read_options_;
    rocksdb::WriteOptions write_options_;
    Sharing sharing_;
    rocksdb::PinnableSlice pinned_;
    std::unique_ptr<rocksdb::Iterator> iterator_;
    bool wrote_ = false;  ///< Since the iterator last saw the store.
    std::vector<Key> batch_keys_;
    std::vector<rocksdb::Slice> batch_slices_;
    std::vector<rocksdb::PinnableSlice> batch_values_;
    std::vector<rocksdb::Status> batch_statuses_;
  };

 private:
  std::unique_ptr<rocksdb::DB> db_;
  rocksdb::WriteOptions write_options_;
};

}  // namespace

Engine rocksdb_engine(const StoreConfig& config) {
  return {.name = "rocksdb",
          .setup = config.durability == pmtree::Durability::sync ? "WAL on, sync=true" : "WAL on, no sync",
          .build = describe_build(),
          .warning = build_warning(),
          .open = open_checked<Rocksdb>};
}

}  // namespace ycsb
