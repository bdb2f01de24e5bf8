#include "peers/lmdb.hpp"

#include "engine.hpp"

namespace disk {
namespace {

using namespace bench::lmdb;

std::string_view view_of(const MDB_val& val) { return {static_cast<const char*>(val.mv_data), val.mv_size}; }

class Lmdb final : public Store {
 public:
  Lmdb(const std::filesystem::path& dir, const Expectation& expected) {
    constexpr std::size_t kGiB = std::size_t{1} << 30;
    MDB_env* env = nullptr;
    check(mdb_env_create(&env));
    env_.reset(env);
    // The file is sparse, so a generous size costs nothing.
    check(mdb_env_set_mapsize(env, (16 * expected.data_bytes / kGiB + 1) * kGiB));
    const unsigned read_ahead = expected.access == Access::cold_random ? MDB_NORDAHEAD : 0;
    check(mdb_env_open(env, dir.c_str(), MDB_WRITEMAP | MDB_NOSYNC | MDB_NOTLS | read_ahead, 0600));
    reader_ = begin(env, MDB_RDONLY);
    check(mdb_dbi_open(reader_.get(), nullptr, 0, &dbi_));
    MDB_cursor* cursor = nullptr;
    check(mdb_cursor_open(reader_.get(), dbi_, &cursor));
    cursor_.reset(cursor);
    mdb_txn_reset(reader_.get());
  }

  void put(std::string_view key, std::string_view value) override {
    Txn txn = begin(env_.get(), 0);
    MDB_val key_val = to_val(key);
    MDB_val value_val = to_val(value);
    check(mdb_put(txn.get(), dbi_, &key_val, &value_val, 0));
    check(mdb_txn_commit(txn.release()));
  }

  void put_batch(Keys keys, const Values& values, Order order) override {
    Txn txn = begin(env_.get(), 0);
    MDB_cursor* const cursor = write_cursor(txn);
    for (const Key& key : keys) {
      MDB_val key_val = to_val(key.view());
      MDB_val value_val = to_val(values.of(key.view()));
      check(mdb_cursor_put(cursor, &key_val, &value_val, order == Order::ascending ? MDB_APPEND : 0));
    }
    check(mdb_txn_commit(txn.release()));
  }

  std::optional<std::string> get(std::string_view key) override {
    check(mdb_txn_renew(reader_.get()));
    MDB_val key_val = to_val(key);
    MDB_val value{};
    std::optional<std::string> result;
    if (found(mdb_get(reader_.get(), dbi_, &key_val, &value))) result.emplace(view_of(value));
    mdb_txn_reset(reader_.get());
    return result;
  }

  void scan(std::string_view from, std::size_t steps, Checker& checker) override {
    check(mdb_txn_renew(reader_.get()));
    check(mdb_cursor_renew(reader_.get(), cursor_.get()));
    MDB_val key = to_val(from);
    MDB_val value{};
    for (MDB_cursor_op move = from.empty() ? MDB_FIRST : MDB_SET_RANGE;
         found(mdb_cursor_get(cursor_.get(), &key, &value, move)); move = MDB_NEXT) {
      checker.see(view_of(key), view_of(value));
      if (steps-- == 0) break;
    }
    mdb_txn_reset(reader_.get());
  }

  void sync_and_close() override {
    check(mdb_env_sync(env_.get(), 1));
    cursor_.reset();
    reader_.reset();
    env_.reset();
  }

 private:
  /// The transaction closes it as it ends.
  [[nodiscard]] MDB_cursor* write_cursor(const Txn& txn) const {
    MDB_cursor* cursor = nullptr;
    check(mdb_cursor_open(txn.get(), dbi_, &cursor));
    return cursor;
  }

  Env env_;
  MDB_dbi dbi_ = 0;
  Txn reader_;  ///< Reset between reads, so that it holds no snapshot.
  Cursor cursor_;
};

}  // namespace

Engine lmdb_engine() {
  return {.name = "lmdb",
          .open = [](const std::filesystem::path& dir, const Expectation& expected) -> std::unique_ptr<Store> {
            return std::make_unique<Lmdb>(dir, expected);
          }};
}

}  // namespace disk
