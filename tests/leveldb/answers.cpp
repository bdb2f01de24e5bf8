// Prints every answer that LevelDB's C interface gives to seeded calls. It is linked to the real library and to ours.
//
// Usage: answers DIR SEED STEPS. With no steps it lists a database that must exist.
#include <leveldb/c.h>

#include <cstdint>
#include <iostream>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace {

std::string digest(const char* bytes, std::size_t size) {
  return std::to_string(size) + '#' + std::to_string(std::hash<std::string_view>()({bytes, size}));
}

class Caller {
 public:
  Caller(std::string dir, std::uint64_t seed) : dir_(std::move(dir)), random_(seed) {
    leveldb_options_set_write_buffer_size(options_, 1 << 18);  // So that the real one makes tables.
    leveldb_options_set_cache(options_, cache_);
    leveldb_options_set_filter_policy(options_, filter_);
  }
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller() {
    close();
    leveldb_options_destroy(options_);
    leveldb_readoptions_destroy(reading_);
    leveldb_writeoptions_destroy(writing_);
    leveldb_cache_destroy(cache_);
    leveldb_filterpolicy_destroy(filter_);
  }

  bool open(bool create, bool exclusive) {
    close();
    leveldb_options_set_create_if_missing(options_, create ? 1 : 0);
    leveldb_options_set_error_if_exists(options_, exclusive ? 1 : 0);
    db_ = leveldb_open(options_, dir_.c_str(), &error_);
    say("open");
    return db_ != nullptr;
  }

  void step() {
    const std::size_t choice = below(1000);
    leveldb_writeoptions_set_sync(writing_, below(300) == 0 ? 1 : 0);
    if (choice < 300) return put();
    if (choice < 400) return erase();
    if (choice < 450) return write_batch();
    if (choice < 650) return get();
    if (choice < 960) return move_iterator();
    if (choice < 980) return change_iterators();
    if (choice < 997) return change_snapshots();
    maintain();
  }

  void list() {
    leveldb_readoptions_set_snapshot(reading_, nullptr);
    leveldb_iterator_t* const iterator = leveldb_create_iterator(db_, reading_);
    for (leveldb_iter_seek_to_first(iterator); show(iterator);) leveldb_iter_next(iterator);
    leveldb_iter_destroy(iterator);
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }

  /// Few enough to meet again, with the empty key, zeros, high bytes and long shared prefixes among them.
  std::string key() {
    std::string bytes(below(10) == 0 ? 300 : 0, 'p');
    for (std::size_t left = below(6); left > 0; --left) bytes += std::string_view("\0\1a\x80\xff", 5)[below(5)];
    return bytes;
  }

  std::string value() {
    const std::string stamp = std::to_string(random_());
    std::string bytes(below(200) == 0 ? below(300'000) : below(10) == 0 ? below(2000) : below(30), '\0');
    stamp.copy(bytes.data(), bytes.size());
    return bytes;
  }

  /// The libraries' messages differ, so only an error's kind is an answer.
  void say(const std::string& answer) {
    const std::string_view error = error_ != nullptr ? error_ : "OK";
    std::cout << answer << ' ' << error.substr(0, error.find(':')) << '\n';
    if (error_ != nullptr) std::cerr << error << '\n';
    leveldb_free(error_);
    error_ = nullptr;
  }

  void put() {
    const std::string k = key();
    const std::string v = value();
    leveldb_put(db_, writing_, k.data(), k.size(), v.data(), v.size(), &error_);
    say("put");
  }

  void erase() {
    const std::string k = key();
    leveldb_delete(db_, writing_, k.data(), k.size(), &error_);
    say("delete");
  }

  leveldb_writebatch_t* new_batch() {
    leveldb_writebatch_t* const batch = leveldb_writebatch_create();
    for (std::size_t left = below(20); left > 0; --left) {
      const std::string k = key();
      const std::string v = value();
      below(3) == 0 ? leveldb_writebatch_delete(batch, k.data(), k.size())
                    : leveldb_writebatch_put(batch, k.data(), k.size(), v.data(), v.size());
      if (below(50) == 0) leveldb_writebatch_clear(batch);
    }
    return batch;
  }

  void write_batch() {
    leveldb_writebatch_t* const batch = new_batch();
    leveldb_writebatch_t* const more = new_batch();
    leveldb_writebatch_append(batch, more);
    leveldb_writebatch_destroy(more);
    leveldb_writebatch_iterate(
        batch, nullptr,
        [](void*, const char* k, std::size_t k_size, const char* v, std::size_t v_size) {
          std::cout << '+' << digest(k, k_size) << digest(v, v_size);
        },
        [](void*, const char* k, std::size_t k_size) { std::cout << '-' << digest(k, k_size); });
    leveldb_write(db_, writing_, batch, &error_);
    leveldb_writebatch_destroy(batch);
    say("write");
  }

  void choose_snapshot() {
    const std::size_t which = below(snapshots_.size() + 1);
    leveldb_readoptions_set_snapshot(reading_, which < snapshots_.size() ? snapshots_[which] : nullptr);
  }

  void get() {
    choose_snapshot();
    const std::string k = key();
    std::size_t size = 1;
    char* const found = leveldb_get(db_, reading_, k.data(), k.size(), &size, &error_);
    say(found != nullptr ? "get " + digest(found, size) : "get none " + std::to_string(size));
    leveldb_free(found);
  }

  bool show(const leveldb_iterator_t* iterator) {
    leveldb_iter_get_error(iterator, &error_);
    const bool valid = leveldb_iter_valid(iterator) != 0;
    std::string entry = "at";
    for (const auto part : {leveldb_iter_key, leveldb_iter_value}) {
      std::size_t size = 0;
      const char* const bytes = valid ? part(iterator, &size) : nullptr;
      entry += valid ? ' ' + digest(bytes, size) : " none";
    }
    say(entry);
    return valid;
  }

  void move_iterator() {
    if (iterators_.empty()) return change_iterators();
    leveldb_iterator_t* const iterator = iterators_[below(iterators_.size())];
    // Its entry must have outlasted the writes since its last move.
    const std::size_t move = below(show(iterator) ? 20 : 4);
    const std::string target = key();
    if (move == 0) leveldb_iter_seek_to_first(iterator);
    if (move == 1) leveldb_iter_seek_to_last(iterator);
    if (move == 2 || move == 3) leveldb_iter_seek(iterator, target.data(), target.size());
    if (move > 3) move % 2 == 0 ? leveldb_iter_next(iterator) : leveldb_iter_prev(iterator);
    show(iterator);
  }

  template <class T>
  T take_any(std::vector<T>& from) {
    std::swap(from[below(from.size())], from.back());
    const T taken = from.back();
    from.pop_back();
    return taken;
  }

  void change_iterators() {
    if (iterators_.size() > below(6)) return leveldb_iter_destroy(take_any(iterators_));
    choose_snapshot();
    iterators_.push_back(leveldb_create_iterator(db_, reading_));
  }

  void change_snapshots() {
    if (snapshots_.size() > below(6)) return leveldb_release_snapshot(db_, take_any(snapshots_));
    snapshots_.push_back(leveldb_create_snapshot(db_));
  }

  void maintain() {
    const std::string first = key();
    const std::string last = key();
    switch (below(8)) {
      case 0:
        return leveldb_compact_range(db_, nullptr, 0, nullptr, 0);
      case 1:
        return leveldb_compact_range(db_, first.data(), first.size(), last.data(), last.size());
      case 2:
        static_cast<void>(leveldb_open(options_, dir_.c_str(), &error_));
        say("second open");
        leveldb_destroy_db(options_, dir_.c_str(), &error_);
        return say("destroy while open");
      case 3:
        if (below(3) != 0) return list();
        close();
        leveldb_destroy_db(options_, dir_.c_str(), &error_);
        say("destroy");
        break;
      case 4:
        for (const char* const name : {"leveldb.stats", "leveldb.sstables", "leveldb.num-files-at-level6",
                                       "leveldb.num-files-at-level7", "leveldb.approximate-memory-usage", "leveldb."}) {
          char* const text = leveldb_property_value(db_, name);
          say(text != nullptr ? name : "no such property");
          leveldb_free(text);
        }
        return;
      default:
        break;
    }
    const bool create = below(2) == 0;
    if (!open(create, below(2) == 0)) open(true, false);
  }

  void close() {
    for (leveldb_iterator_t* const iterator : iterators_) leveldb_iter_destroy(iterator);
    for (const leveldb_snapshot_t* const snapshot : snapshots_) leveldb_release_snapshot(db_, snapshot);
    iterators_.clear();
    snapshots_.clear();
    if (db_ != nullptr) leveldb_close(db_);
    db_ = nullptr;
  }

  std::string dir_;
  std::mt19937_64 random_;
  leveldb_options_t* options_ = leveldb_options_create();
  leveldb_readoptions_t* reading_ = leveldb_readoptions_create();
  leveldb_writeoptions_t* writing_ = leveldb_writeoptions_create();
  leveldb_cache_t* cache_ = leveldb_cache_create_lru(1 << 20);
  leveldb_filterpolicy_t* filter_ = leveldb_filterpolicy_create_bloom(10);
  leveldb_t* db_ = nullptr;
  std::vector<leveldb_iterator_t*> iterators_;
  std::vector<const leveldb_snapshot_t*> snapshots_;
  char* error_ = nullptr;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  Caller caller(argv[1], std::strtoull(argv[2], nullptr, 10));
  const std::uint64_t steps = std::strtoull(argv[3], nullptr, 10);
  if (!caller.open(steps != 0, false)) return 1;
  for (std::uint64_t step = 0; step < steps; ++step) caller.step();
  caller.list();
}
