#include "peers/rocksdb.hpp"

#include "engine.hpp"

namespace disk {
namespace {

using namespace bench::rocks;

rocksdb::Options options_for(const Expectation& expected) {
  constexpr std::uint64_t kSmallStoreBytes = 1 << 20;
  rocksdb::Options options = tuned_options(expected.data_bytes);
  // Every open would clear megabytes for the memtable's filter.
  if (expected.data_bytes < kSmallStoreBytes) options.memtable_prefix_bloom_size_ratio = 0;
  return options;
}

class Rocksdb final : public Store {
 public:
  Rocksdb(const std::filesystem::path& dir, const Expectation& expected)
      : db_(open_db(options_for(expected), dir)), family_(db_->DefaultColumnFamily()) {
    reading_.fill_cache = expected.access != Access::cold_scan;
  }

  void put(std::string_view key, std::string_view value) override { check(db_->Put(writing_, family_, key, value)); }

  void put_batch(Keys keys, const Values& values, Order /*order*/) override {
    batch_.Clear();
    for (const Key& key : keys) check(batch_.Put(key.view(), values.of(key.view())));
    check(db_->Write(writing_, &batch_));
  }

  std::optional<std::string> get(std::string_view key) override {
    std::optional<std::string> result;
    if (found(db_->Get(reading_, family_, key, &pinned_))) result.emplace(pinned_.ToStringView());
    pinned_.Reset();
    return result;
  }

  /// No phase writes between two scans, so one iterator serves them all.
  void scan(std::string_view from, std::size_t steps, Checker& checker) override {
    if (!iterator_) iterator_.reset(db_->NewIterator(reading_, family_));
    for (iterator_->Seek(from); iterator_->Valid(); iterator_->Next()) {
      checker.see(iterator_->key().ToStringView(), iterator_->value().ToStringView());
      if (steps-- == 0) break;
    }
    check(iterator_->status());
  }

  void settle() override {
    using Properties = rocksdb::DB::Properties;
    while (count(Properties::kCompactionPending) + count(Properties::kNumRunningCompactions) > 0 &&
           count(Properties::kBackgroundErrors) == 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

  void sync_and_close() override {
    iterator_.reset();
    check(db_->SyncWAL());
    check(db_->Close());
    db_.reset();
  }

 private:
  std::uint64_t count(const std::string& property) {
    std::uint64_t value = 0;
    db_->GetIntProperty(property, &value);
    return value;
  }

  std::unique_ptr<rocksdb::DB> db_;
  rocksdb::ColumnFamilyHandle* family_;
  rocksdb::ReadOptions reading_;
  rocksdb::WriteOptions writing_;
  rocksdb::WriteBatch batch_;
  rocksdb::PinnableSlice pinned_;
  std::unique_ptr<rocksdb::Iterator> iterator_;
};

}  // namespace

Engine rocksdb_engine() {
  return {.name = "rocksdb",
          .build = describe_build(),
          .warning = build_warning(),
          .open = [](const std::filesystem::path& dir, const Expectation& expected) -> std::unique_ptr<Store> {
            return std::make_unique<Rocksdb>(dir, expected);
          }};
}

}  // namespace disk
