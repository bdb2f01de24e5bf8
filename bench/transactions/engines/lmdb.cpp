#include "peers/lmdb.hpp"

#include <cstring>

#include "bank.hpp"

namespace transactions {
namespace {

using namespace bench::lmdb;

class Lmdb final : public Bank {
 public:
  Lmdb(const std::filesystem::path& dir, const Settings& settings) {
    MDB_env* env = nullptr;
    check(mdb_env_create(&env));
    env_.reset(env);
    check(mdb_env_set_mapsize(env, (std::size_t{1} << 30) + 256 * settings.records));
    // With a writable map each commit would sync the whole of it.
    const bool syncs = settings.durability == pmtree::Durability::sync;
    check(mdb_env_open(env, dir.c_str(), syncs ? 0 : MDB_WRITEMAP | MDB_NOSYNC, 0600));
    Txn txn = begin(env, 0);
    check(mdb_dbi_open(txn.get(), nullptr, MDB_INTEGERKEY, &dbi_));
    for (std::uint64_t account = 0; account < settings.records; ++account) put(txn, account, 0, MDB_APPEND);
    check(mdb_txn_commit(txn.release()));
  }

  std::unique_ptr<Teller> teller() override { return std::make_unique<Own>(*this); }
  std::int64_t balance(std::uint64_t account) override { return get(begin(env_.get(), MDB_RDONLY), account); }

 private:
  struct Own final : Teller {
    explicit Own(Lmdb& own_bank) noexcept : bank(own_bank) {}

    unsigned transfer(std::uint64_t from, std::uint64_t to) override {
      Txn txn = begin(bank.env_.get(), 0);
      const std::int64_t paying = bank.get(txn, from);
      const std::int64_t paid = bank.get(txn, to);
      bank.put(txn, from, paying - 1, 0);
      bank.put(txn, to, paid + 1, 0);
      check(mdb_txn_commit(txn.release()));
      return 1;
    }

    Lmdb& bank;
  };

  [[nodiscard]] std::int64_t get(const Txn& txn, std::uint64_t account) const {
    MDB_val key = {sizeof account, &account};
    MDB_val value = {};
    check(mdb_get(txn.get(), dbi_, &key, &value));
    std::int64_t balance = 0;
    std::memcpy(&balance, value.mv_data, sizeof balance);
    return balance;
  }

  void put(const Txn& txn, std::uint64_t account, std::int64_t balance, unsigned flags) const {
    MDB_val key = {sizeof account, &account};
    MDB_val value = {sizeof balance, &balance};
    check(mdb_put(txn.get(), dbi_, &key, &value, flags));
  }

  Env env_;
  MDB_dbi dbi_ = 0;
};

}  // namespace

std::unique_ptr<Bank> open_lmdb(const std::filesystem::path& dir, const Settings& settings) {
  return std::make_unique<Lmdb>(dir, settings);
}

}  // namespace transactions
