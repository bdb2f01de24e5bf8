#include "peers/lmdb.hpp"

#include "engines/checked_store.hpp"
#include "engines/engines.hpp"

namespace ycsb {
namespace {

using namespace bench::lmdb;

template <class View>
View from_val(const MDB_val& val) {
  return from_bytes<View>({static_cast<const char*>(val.mv_data), val.mv_size});
}

/// The file is sparse, so a generous size costs nothing. The fixed part is for pages that a stalled reader pins.
std::size_t map_bytes(const Plan& plan) {
  constexpr std::size_t kGiB = std::size_t{1} << 30;
  constexpr std::size_t kRecordOverhead = 16;
  const std::size_t records = plan.phases.back().after.records;
  return (6 * (plan.payload_bytes() + records * kRecordOverhead) / kGiB + (plan.threads > 1 ? 16 : 1)) * kGiB + kGiB;
}

template <class Key, class Value>
class Lmdb {
 public:
  Lmdb(const StoreConfig& config, const Plan& plan) {
    MDB_env* env = nullptr;
    check(mdb_env_create(&env));
    env_.reset(env);
    check(mdb_env_set_mapsize(env, map_bytes(plan)));
    check(mdb_env_set_maxreaders(env, static_cast<unsigned>(plan.threads + 1)));
    std::filesystem::create_directory(config.dir);
    // MDB_NOTLS ties a reader's slot to its session instead of its thread.
    const unsigned unsynced = config.durability == pmtree::Durability::sync ? 0 : MDB_WRITEMAP | MDB_NOSYNC;
    check(mdb_env_open(env, config.dir.c_str(), MDB_NOTLS | unsynced, 0600));
    Txn txn = begin(env, 0);
    check(mdb_dbi_open(txn.get(), nullptr, kIsInteger<Key> ? MDB_INTEGERKEY : 0, &dbi_));
    check(mdb_txn_commit(txn.release()));
  }

  std::uint64_t used_bytes() {
    MDB_stat stat{};
    check(mdb_env_stat(env_.get(), &stat));
    return (stat.ms_branch_pages + stat.ms_leaf_pages + stat.ms_overflow_pages) * stat.ms_psize;
  }

  void sync_and_close() {
    check(mdb_env_sync(env_.get(), 1));
    env_.reset();
  }

  /// Keeps one read transaction for as long as its snapshot is sure to be current: for the whole phase if nobody
  /// writes, until the next write if only this thread does, and otherwise for one operation. An old snapshot would
  /// give stale results, and stop writers from reusing pages.
  class Session {
   public:
    Session(Lmdb& engine, Sharing sharing)
        : env_(engine.env_.get()),
          dbi_(engine.dbi_),
          greatest_(engine.greatest_),
          sharing_(sharing),
          reader_(begin(env_, MDB_RDONLY)) {
      MDB_cursor* cursor = nullptr;
      check(mdb_cursor_open(reader_.get(), dbi_, &cursor));
      cursor_.reset(cursor);
      drop_snapshot();
    }

    template <class See>
    void get(Key key, const See& see) {
      take_snapshot();
      MDB_val key_val = to_val(bytes_of(key));
      MDB_val value{};
      if (found(mdb_get(reader_.get(), dbi_, &key_val, &value))) see(from_val<Value>(value));
      if (sharing_.other_writers) drop_snapshot();
    }

    bool insert(Key key, Value value) { return write(key, value, MDB_NOOVERWRITE); }
    void put(Key key, Value value) { write(key, value, 0); }

    template <class Visit>
    void scan(Key from, std::size_t limit, const Visit& visit) {
      take_snapshot();
      check(mdb_cursor_renew(reader_.get(), cursor_.get()));
      MDB_val key = to_val(bytes_of(from));
      MDB_val value{};
      MDB_cursor_op move = key.mv_size == 0 ? MDB_FIRST : MDB_SET_RANGE;
      for (; limit > 0 && found(mdb_cursor_get(cursor_.get(), &key, &value, move)); --limit, move = MDB_NEXT) {
        visit(from_val<Key>(key), from_val<Value>(value));
      }
      if (sharing_.other_writers) drop_snapshot();
    }

   private:
    void take_snapshot() {
      if (!has_snapshot_) check(mdb_txn_renew(reader_.get()));
      has_snapshot_ = true;
    }

    void drop_snapshot() {
      if (has_snapshot_) mdb_txn_reset(reader_.get());
      has_snapshot_ = false;
    }

    bool write(Key key, Value value, unsigned flags) {
      drop_snapshot();
      Txn txn = begin(env_, 0);
      MDB_val key_val = to_val(bytes_of(key));
      MDB_val value_val = to_val(bytes_of(value));
      // MDB_APPEND skips the search and leaves pages full. It refuses a key that is not past the store's last with
      // MDB_KEYEXIST, present or not, and changes nothing; the ordinary put then decides.
      int status = MDB_KEYEXIST;
      if (key > greatest_) {
        greatest_ = key;
        status = mdb_put(txn.get(), dbi_, &key_val, &value_val, MDB_APPEND);
      }
      if (status == MDB_KEYEXIST) status = mdb_put(txn.get(), dbi_, &key_val, &value_val, flags);
      if (status == MDB_KEYEXIST) return false;
      check(status);
      check(mdb_txn_commit(txn.release()));
      return true;
    }

    MDB_env* env_;
    MDB_dbi dbi_;
    Owned<Key>& greatest_;
    Sharing sharing_;
    Txn reader_;
    Cursor cursor_;
    bool has_snapshot_ = true;
  };

 private:
  Env env_;
  MDB_dbi dbi_ = 0;
  /// Of the keys written since the store was opened, so that unordered keys do not pay for a refused append.
  /// Used only inside a write transaction, of which LMDB allows one at a time.
  Owned<Key> greatest_{};
};

}  // namespace

Engine lmdb_engine(const StoreConfig& config) {
  const bool synced = config.durability == pmtree::Durability::sync;
  return {.name = "lmdb",
          .setup = std::string(synced ? "default syncs" : "MDB_WRITEMAP|MDB_NOSYNC") +
                   ", one transaction per write, MDB_APPEND for ascending keys",
          .max_key_bytes = 511,
          .open = open_checked<Lmdb>};
}

}  // namespace ycsb
