// Times LevelDB's interface, and prints a name and a number on each line. It is linked to the real library and to ours.
//
// Usage: PROGRAM DIR RECORDS
#include <leveldb/cache.h>
#include <leveldb/db.h>
#include <leveldb/filter_policy.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "measuring.hpp"
#include "scratch_dir.hpp"

namespace bench {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kKeyBytes = 16;
constexpr std::size_t kValueBytes = 100;

void check(const leveldb::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

class Key {
 public:
  explicit Key(std::uint64_t number) noexcept {
    for (std::size_t at = kKeyBytes; at-- > 0; number /= 10) digits_[at] = static_cast<char>('0' + number % 10);
  }
  [[nodiscard]] leveldb::Slice slice() const noexcept { return {digits_.data(), kKeyBytes}; }

 private:
  std::array<char, kKeyBytes> digits_;
};

class Race {
 public:
  Race(const fs::path& parent, std::uint64_t records) : scratch_(parent), order_(records), noise_(records + 200, 0) {
    std::iota(order_.begin(), order_.end(), 0);
    for (char& byte : noise_) byte = static_cast<char>(random_());
    options_.create_if_missing = true;
    options_.compression = leveldb::kNoCompression;
    options_.write_buffer_size = 64 << 20;  // It has two, and so as much as pmtree's.
    options_.block_cache = cache_.get();
    options_.filter_policy = filter_.get();
  }

  void run() {
    write("ascending");
    check(leveldb::DestroyDB(dir(), options_));
    std::ranges::shuffle(order_, random_);
    write("fill");
    ++round_;
    std::ranges::shuffle(order_, random_);
    write("overwrite");
    const std::unique_ptr<leveldb::DB> db = open();
    read(*db, "first-");
    db->CompactRange(nullptr, nullptr);
    read(*db, "");
  }

 private:
  [[nodiscard]] fs::path dir() const { return scratch_.path() / "db"; }
  [[nodiscard]] leveldb::Slice value_of(std::uint64_t number) const { return {&noise_[number + round_], kValueBytes}; }

  [[nodiscard]] std::unique_ptr<leveldb::DB> open() const {
    leveldb::DB* db = nullptr;
    check(leveldb::DB::Open(options_, dir(), &db));
    return std::unique_ptr<leveldb::DB>(db);
  }

  void print_rate(const std::string& name, double seconds) const {
    std::cout << name << ' ' << static_cast<double>(order_.size()) / seconds << '\n';
  }

  void write(const std::string& name) {
    ::sync();
    std::unique_ptr<leveldb::DB> db = open();
    Clock::duration worst = {};
    print_rate(name, seconds_of([&] {
                 leveldb::WriteOptions writing;
                 Clock::time_point before = Clock::now();
                 for (const std::uint64_t& number : order_) {
                   writing.sync = &number == &order_.back();
                   check(db->Put(writing, Key(number).slice(), value_of(number)));
                   const Clock::time_point now = Clock::now();
                   if (!writing.sync) worst = std::max(worst, now - before);
                   before = now;
                 }
                 db.reset();
               }));
    std::uint64_t bytes = 0;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(dir())) {
      struct stat about = {};
      require(stat(entry.path().c_str(), &about) == 0, "a file has gone");
      bytes += static_cast<std::uint64_t>(about.st_blocks) * 512;
    }
    std::cout << name << "/worst " << worst / std::chrono::nanoseconds(1) << '\n'
              << name << "/space "
              << static_cast<double>(bytes) / static_cast<double>(order_.size() * (kKeyBytes + kValueBytes)) << '\n';
  }

  void read(leveldb::DB& db, const std::string& prefix) {
    std::ranges::shuffle(order_, random_);
    print_rate(prefix + "get", seconds_of([&] {
                 std::string value;
                 for (const std::uint64_t number : order_) {
                   check(db.Get({}, Key(number).slice(), &value));
                   require(value == value_of(number), "a get gave the wrong value");
                 }
               }));
    print_rate(prefix + "scan", seconds_of([&] {
                 const std::unique_ptr<leveldb::Iterator> entry(db.NewIterator({}));
                 std::uint64_t number = 0;
                 for (entry->SeekToFirst(); entry->Valid() && number < order_.size(); entry->Next()) {
                   require(entry->value() == value_of(number++), "a scan gave the wrong value");
                 }
                 require(number == order_.size() && !entry->Valid(), "a scan gave the wrong number of records");
               }));
  }

  ScratchDir scratch_;
  std::mt19937_64 random_{1};
  std::vector<std::uint64_t> order_;
  std::string noise_;
  std::uint64_t round_ = 0;
  std::unique_ptr<leveldb::Cache> cache_{leveldb::NewLRUCache(std::size_t{256} << 20)};
  std::unique_ptr<const leveldb::FilterPolicy> filter_{leveldb::NewBloomFilterPolicy(10)};
  leveldb::Options options_;
};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    const std::uint64_t records = argc == 3 ? std::strtoull(argv[2], nullptr, 10) : 0;
    bench::require(records > 0 && records <= 1'000'000'000, "give a folder, and from one to a billion records");
    bench::Race(argv[1], records).run();
  } catch (const std::exception& failure) {
    std::cerr << argv[0] << ": " << failure.what() << '\n';
    return 2;
  }
}
