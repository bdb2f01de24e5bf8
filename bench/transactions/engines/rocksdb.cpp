#include "peers/rocksdb.hpp"

#include <rocksdb/utilities/optimistic_transaction_db.h>
#include <rocksdb/utilities/transaction.h>

#include <cstring>

#include "bank.hpp"

namespace transactions {
namespace {

using namespace bench::rocks;
using pmtree::detail::WordBytes;

rocksdb::Slice slice_of(const std::int64_t& balance) {
  return {reinterpret_cast<const char*>(&balance), sizeof balance};
}

std::int64_t balance_in(const rocksdb::PinnableSlice& value) {
  std::int64_t balance = 0;
  std::memcpy(&balance, value.data(), sizeof balance);
  return balance;
}

class Rocks final : public Bank {
 public:
  Rocks(const std::filesystem::path& dir, const Settings& settings) {
    constexpr std::uint64_t kRecordBytes = 32;
    rocksdb::OptimisticTransactionDB* db = nullptr;
    check(rocksdb::OptimisticTransactionDB::Open(tuned_options(kRecordBytes * settings.records), dir.string(), &db));
    db_.reset(db);
    rocksdb::WriteBatch batch;
    for (std::uint64_t account = 0; account < settings.records; ++account) {
      check(batch.Put(WordBytes(account).first(8), slice_of(0)));
    }
    check(db_->Write({}, &batch));
    check(db_->Flush({}));
    writing_.sync = settings.durability == pmtree::Durability::sync;
  }

  std::unique_ptr<Teller> teller() override { return std::make_unique<Own>(*this); }
  std::int64_t balance(std::uint64_t account) override {
    rocksdb::PinnableSlice value;
    check(db_->Get({}, db_->DefaultColumnFamily(), WordBytes(account).first(8), &value));
    return balance_in(value);
  }

 private:
  /// It reuses its transaction, and takes no snapshot: `GetForUpdate` alone makes a transfer serializable.
  struct Own final : Teller {
    explicit Own(Rocks& own_bank) noexcept : bank(own_bank) {}

    std::int64_t get(std::uint64_t account) {
      rocksdb::PinnableSlice value;
      check(txn->GetForUpdate({}, bank.db_->DefaultColumnFamily(), WordBytes(account).first(8), &value));
      return balance_in(value);
    }

    unsigned transfer(std::uint64_t from, std::uint64_t to) override {
      for (unsigned tries = 1;; ++tries) {
        txn.reset(bank.db_->BeginTransaction(bank.writing_, {}, txn.release()));
        const std::int64_t paying = get(from);
        const std::int64_t paid = get(to);
        check(txn->Put(WordBytes(from).first(8), slice_of(paying - 1)));
        check(txn->Put(WordBytes(to).first(8), slice_of(paid + 1)));
        const rocksdb::Status status = txn->Commit();
        if (status.IsBusy() || status.IsTryAgain()) continue;
        check(status);
        return tries;
      }
    }

    Rocks& bank;
    std::unique_ptr<rocksdb::Transaction> txn;
  };

  std::unique_ptr<rocksdb::OptimisticTransactionDB> db_;
  rocksdb::WriteOptions writing_;
};

}  // namespace

std::unique_ptr<Bank> open_rocksdb(const std::filesystem::path& dir, const Settings& settings, Report& report) {
  report.builds["rocksdb"] = describe_build();
  if (is_debug_build()) report.warnings.push_back(build_warning());
  return std::make_unique<Rocks>(dir, settings);
}

}  // namespace transactions
