// LevelDB's C interface, on its C++ one. The parameters keep the names of <leveldb/c.h>, where it gives any.
#include <leveldb/c.h>
#include <leveldb/cache.h>
#include <leveldb/comparator.h>
#include <leveldb/db.h>
#include <leveldb/env.h>
#include <leveldb/filter_policy.h>
#include <leveldb/write_batch.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

using leveldb::Slice;
using leveldb::Status;

struct leveldb_options_t : leveldb::Options {};
struct leveldb_readoptions_t : leveldb::ReadOptions {};
struct leveldb_writeoptions_t : leveldb::WriteOptions {};
struct leveldb_writebatch_t : leveldb::WriteBatch {};

namespace {

// The other handles are the C++ objects' own addresses.
leveldb::DB& object(leveldb_t* db) { return *reinterpret_cast<leveldb::DB*>(db); }
leveldb::Iterator& object(leveldb_iterator_t* iterator) { return *reinterpret_cast<leveldb::Iterator*>(iterator); }
const leveldb::Iterator& object(const leveldb_iterator_t* iterator) {
  return *reinterpret_cast<const leveldb::Iterator*>(iterator);
}

/// With a zero byte after it. Null if there is no memory.
char* duplicate(const std::string& bytes) {
  void* const copy = std::malloc(bytes.size() + 1);
  return copy != nullptr ? static_cast<char*>(std::memcpy(copy, bytes.c_str(), bytes.size() + 1)) : nullptr;
}

void report(const Status& status, char** errptr) {
  if (status.ok()) return;
  std::free(*errptr);
  *errptr = duplicate(status.ToString());
  if (*errptr == nullptr) std::abort();  // The caller would take the failure for a success.
}

const char* bytes_of(const Slice& slice, std::size_t* length) {
  *length = slice.size();
  return slice.data();
}

/// What a caller's comparator and filter policy have in common.
class Callbacks {
 public:
  Callbacks(void* state, void (*destructor)(void*), const char* (*name_of)(void*))
      : state_(state), destructor_(destructor), name_(name_of) {}
  Callbacks(const Callbacks&) = delete;
  Callbacks& operator=(const Callbacks&) = delete;
  ~Callbacks() { destructor_(state_); }

  [[nodiscard]] void* state() const noexcept { return state_; }
  [[nodiscard]] const char* name() const { return name_(state_); }

 private:
  void* state_;
  void (*destructor_)(void*);
  const char* (*name_)(void*);
};

using Compare = int (*)(void*, const char*, std::size_t, const char*, std::size_t);
using CreateFilter = char* (*)(void*, const char* const*, const std::size_t*, int, std::size_t*);
using MayMatch = std::uint8_t (*)(void*, const char*, std::size_t, const char*, std::size_t);

class CallersFilter final : public leveldb::FilterPolicy {
 public:
  CallersFilter(void* state, void (*destructor)(void*), const char* (*name)(void*), ::CreateFilter create,
                MayMatch may_match)
      : callbacks_(state, destructor, name), create_(create), may_match_(may_match) {}

  [[nodiscard]] const char* Name() const override { return callbacks_.name(); }
  void CreateFilter(const Slice* keys, int n, std::string* dst) const override {
    std::vector<const char*> starts(static_cast<std::size_t>(n));
    std::vector<std::size_t> lengths(starts.size());
    for (std::size_t i = 0; i < starts.size(); ++i) starts[i] = bytes_of(keys[i], &lengths[i]);
    std::size_t length = 0;
    char* const filter = create_(callbacks_.state(), starts.data(), lengths.data(), n, &length);
    dst->append(filter, length);
    std::free(filter);
  }
  [[nodiscard]] bool KeyMayMatch(const Slice& key, const Slice& filter) const override {
    return may_match_(callbacks_.state(), key.data(), key.size(), filter.data(), filter.size()) != 0;
  }

 private:
  Callbacks callbacks_;
  ::CreateFilter create_;
  MayMatch may_match_;
};

}  // namespace

struct leveldb_comparator_t final : leveldb::Comparator {
  leveldb_comparator_t(void* state, void (*destructor)(void*), const char* (*name)(void*), ::Compare function)
      : callbacks(state, destructor, name), compare(function) {}

  [[nodiscard]] int Compare(const Slice& a, const Slice& b) const override {
    return compare(callbacks.state(), a.data(), a.size(), b.data(), b.size());
  }
  [[nodiscard]] const char* Name() const override { return callbacks.name(); }
  void FindShortestSeparator(std::string* /*start*/, const Slice& /*limit*/) const override {}
  void FindShortSuccessor(std::string* /*key*/) const override {}

  Callbacks callbacks;
  ::Compare compare;
};

leveldb_t* leveldb_open(const leveldb_options_t* options, const char* name, char** errptr) {
  leveldb::DB* db = nullptr;
  report(leveldb::DB::Open(*options, name, &db), errptr);
  return reinterpret_cast<leveldb_t*>(db);
}

void leveldb_close(leveldb_t* db) { delete reinterpret_cast<leveldb::DB*>(db); }

void leveldb_put(leveldb_t* db, const leveldb_writeoptions_t* options, const char* key, size_t keylen, const char* val,
                 size_t vallen, char** errptr) {
  report(object(db).Put(*options, {key, keylen}, {val, vallen}), errptr);
}

void leveldb_delete(leveldb_t* db, const leveldb_writeoptions_t* options, const char* key, size_t keylen,
                    char** errptr) {
  report(object(db).Delete(*options, {key, keylen}), errptr);
}

void leveldb_write(leveldb_t* db, const leveldb_writeoptions_t* options, leveldb_writebatch_t* batch, char** errptr) {
  report(object(db).Write(*options, batch), errptr);
}

char* leveldb_get(leveldb_t* db, const leveldb_readoptions_t* options, const char* key, size_t keylen, size_t* vallen,
                  char** errptr) {
  std::string value;
  const Status status = object(db).Get(*options, {key, keylen}, &value);
  char* const copy = status.ok() ? duplicate(value) : nullptr;
  *vallen = copy != nullptr ? value.size() : 0;
  if (copy == nullptr && !status.IsNotFound()) {
    report(status.ok() ? Status::IOError("there is no memory for the value") : status, errptr);
  }
  return copy;
}

leveldb_iterator_t* leveldb_create_iterator(leveldb_t* db, const leveldb_readoptions_t* options) {
  return reinterpret_cast<leveldb_iterator_t*>(object(db).NewIterator(*options));
}

const leveldb_snapshot_t* leveldb_create_snapshot(leveldb_t* db) {
  return reinterpret_cast<const leveldb_snapshot_t*>(object(db).GetSnapshot());
}

void leveldb_release_snapshot(leveldb_t* db, const leveldb_snapshot_t* snapshot) {
  object(db).ReleaseSnapshot(reinterpret_cast<const leveldb::Snapshot*>(snapshot));
}

char* leveldb_property_value(leveldb_t* db, const char* propname) {
  std::string text;
  return object(db).GetProperty(propname, &text) ? duplicate(text) : nullptr;
}

void leveldb_approximate_sizes(leveldb_t* db, int num_ranges, const char* const* range_start_key,
                               const size_t* range_start_key_len, const char* const* range_limit_key,
                               const size_t* range_limit_key_len, uint64_t* sizes) {
  for (int i = 0; i < num_ranges; ++i) {
    const leveldb::Range range({range_start_key[i], range_start_key_len[i]},
                               {range_limit_key[i], range_limit_key_len[i]});
    object(db).GetApproximateSizes(&range, 1, &sizes[i]);
  }
}

void leveldb_compact_range(leveldb_t* db, const char* start_key, size_t start_key_len, const char* limit_key,
                           size_t limit_key_len) {
  const Slice begin(start_key, start_key_len);
  const Slice end(limit_key, limit_key_len);
  object(db).CompactRange(start_key != nullptr ? &begin : nullptr, limit_key != nullptr ? &end : nullptr);
}

void leveldb_destroy_db(const leveldb_options_t* options, const char* name, char** errptr) {
  report(leveldb::DestroyDB(name, *options), errptr);
}

void leveldb_repair_db(const leveldb_options_t* options, const char* name, char** errptr) {
  report(leveldb::RepairDB(name, *options), errptr);
}

void leveldb_iter_destroy(leveldb_iterator_t* iterator) { delete reinterpret_cast<leveldb::Iterator*>(iterator); }
uint8_t leveldb_iter_valid(const leveldb_iterator_t* iterator) { return object(iterator).Valid() ? 1 : 0; }
void leveldb_iter_seek_to_first(leveldb_iterator_t* iterator) { object(iterator).SeekToFirst(); }
void leveldb_iter_seek_to_last(leveldb_iterator_t* iterator) { object(iterator).SeekToLast(); }
void leveldb_iter_seek(leveldb_iterator_t* iterator, const char* k, size_t klen) { object(iterator).Seek({k, klen}); }
void leveldb_iter_next(leveldb_iterator_t* iterator) { object(iterator).Next(); }
void leveldb_iter_prev(leveldb_iterator_t* iterator) { object(iterator).Prev(); }
const char* leveldb_iter_key(const leveldb_iterator_t* iterator, size_t* klen) {
  return bytes_of(object(iterator).key(), klen);
}
const char* leveldb_iter_value(const leveldb_iterator_t* iterator, size_t* vlen) {
  return bytes_of(object(iterator).value(), vlen);
}
void leveldb_iter_get_error(const leveldb_iterator_t* iterator, char** errptr) {
  report(object(iterator).status(), errptr);
}

leveldb_writebatch_t* leveldb_writebatch_create() { return new leveldb_writebatch_t; }
void leveldb_writebatch_destroy(leveldb_writebatch_t* batch) { delete batch; }
void leveldb_writebatch_clear(leveldb_writebatch_t* batch) { batch->Clear(); }
void leveldb_writebatch_put(leveldb_writebatch_t* batch, const char* key, size_t klen, const char* val, size_t vlen) {
  batch->Put({key, klen}, {val, vlen});
}
void leveldb_writebatch_delete(leveldb_writebatch_t* batch, const char* key, size_t klen) {
  batch->Delete({key, klen});
}
void leveldb_writebatch_append(leveldb_writebatch_t* destination, const leveldb_writebatch_t* source) {
  destination->Append(*source);
}

void leveldb_writebatch_iterate(const leveldb_writebatch_t* batch, void* state,
                                void (*put)(void*, const char* k, size_t klen, const char* v, size_t vlen),
                                void (*deleted)(void*, const char* k, size_t klen)) {
  struct Forwarder final : leveldb::WriteBatch::Handler {
    void Put(const Slice& key, const Slice& value) override {
      on_put(context, key.data(), key.size(), value.data(), value.size());
    }
    void Delete(const Slice& key) override { on_delete(context, key.data(), key.size()); }

    void* context;
    decltype(put) on_put;
    decltype(deleted) on_delete;
  } forwarder;
  forwarder.context = state;
  forwarder.on_put = put;
  forwarder.on_delete = deleted;
  batch->Iterate(&forwarder);
}

leveldb_options_t* leveldb_options_create() { return new leveldb_options_t; }
void leveldb_options_destroy(leveldb_options_t* options) { delete options; }
void leveldb_options_set_comparator(leveldb_options_t* options, leveldb_comparator_t* comparator) {
  options->comparator = comparator;
}
void leveldb_options_set_filter_policy(leveldb_options_t* options, leveldb_filterpolicy_t* policy) {
  options->filter_policy = reinterpret_cast<const leveldb::FilterPolicy*>(policy);
}
void leveldb_options_set_create_if_missing(leveldb_options_t* options, uint8_t on) {
  options->create_if_missing = on != 0;
}
void leveldb_options_set_error_if_exists(leveldb_options_t* options, uint8_t on) { options->error_if_exists = on != 0; }
void leveldb_options_set_paranoid_checks(leveldb_options_t* options, uint8_t on) { options->paranoid_checks = on != 0; }
void leveldb_options_set_env(leveldb_options_t* options, leveldb_env_t* env) {
  options->env = env != nullptr ? reinterpret_cast<leveldb::Env*>(env) : leveldb::Env::Default();
}
void leveldb_options_set_info_log(leveldb_options_t* options, leveldb_logger_t* logger) {
  options->info_log = reinterpret_cast<leveldb::Logger*>(logger);
}
void leveldb_options_set_cache(leveldb_options_t* options, leveldb_cache_t* cache) {
  options->block_cache = reinterpret_cast<leveldb::Cache*>(cache);
}
void leveldb_options_set_write_buffer_size(leveldb_options_t* options, size_t bytes) {
  options->write_buffer_size = bytes;
}
void leveldb_options_set_max_open_files(leveldb_options_t* options, int count) { options->max_open_files = count; }
void leveldb_options_set_block_size(leveldb_options_t* options, size_t bytes) { options->block_size = bytes; }
void leveldb_options_set_block_restart_interval(leveldb_options_t* options, int keys) {
  options->block_restart_interval = keys;
}
void leveldb_options_set_max_file_size(leveldb_options_t* options, size_t bytes) { options->max_file_size = bytes; }
void leveldb_options_set_compression(leveldb_options_t* options, int kind) {
  options->compression = kind == leveldb_no_compression ? leveldb::kNoCompression : leveldb::kSnappyCompression;
}

leveldb_comparator_t* leveldb_comparator_create(void* state, void (*destructor)(void*), Compare compare,
                                                const char* (*name)(void*)) {
  return new leveldb_comparator_t(state, destructor, name, compare);
}
void leveldb_comparator_destroy(leveldb_comparator_t* comparator) { delete comparator; }

leveldb_filterpolicy_t* leveldb_filterpolicy_create(void* state, void (*destructor)(void*), CreateFilter create_filter,
                                                    MayMatch key_may_match, const char* (*name)(void*)) {
  leveldb::FilterPolicy* const policy = new CallersFilter(state, destructor, name, create_filter, key_may_match);
  return reinterpret_cast<leveldb_filterpolicy_t*>(policy);
}
leveldb_filterpolicy_t* leveldb_filterpolicy_create_bloom(int bits_per_key) {
  return reinterpret_cast<leveldb_filterpolicy_t*>(
      const_cast<leveldb::FilterPolicy*>(leveldb::NewBloomFilterPolicy(bits_per_key)));
}
void leveldb_filterpolicy_destroy(leveldb_filterpolicy_t* policy) {
  delete reinterpret_cast<leveldb::FilterPolicy*>(policy);
}

leveldb_readoptions_t* leveldb_readoptions_create() { return new leveldb_readoptions_t; }
void leveldb_readoptions_destroy(leveldb_readoptions_t* options) { delete options; }
void leveldb_readoptions_set_verify_checksums(leveldb_readoptions_t* options, uint8_t on) {
  options->verify_checksums = on != 0;
}
void leveldb_readoptions_set_fill_cache(leveldb_readoptions_t* options, uint8_t on) { options->fill_cache = on != 0; }
void leveldb_readoptions_set_snapshot(leveldb_readoptions_t* options, const leveldb_snapshot_t* snapshot) {
  options->snapshot = reinterpret_cast<const leveldb::Snapshot*>(snapshot);
}

leveldb_writeoptions_t* leveldb_writeoptions_create() { return new leveldb_writeoptions_t; }
void leveldb_writeoptions_destroy(leveldb_writeoptions_t* options) { delete options; }
void leveldb_writeoptions_set_sync(leveldb_writeoptions_t* options, uint8_t on) { options->sync = on != 0; }

leveldb_cache_t* leveldb_cache_create_lru(size_t capacity) {
  return reinterpret_cast<leveldb_cache_t*>(leveldb::NewLRUCache(capacity));
}
void leveldb_cache_destroy(leveldb_cache_t* cache) { delete reinterpret_cast<leveldb::Cache*>(cache); }

leveldb_env_t* leveldb_create_default_env() { return reinterpret_cast<leveldb_env_t*>(leveldb::Env::Default()); }
void leveldb_env_destroy(leveldb_env_t* /*env*/) {}  // C can make only the default one, which is the library's.
char* leveldb_env_get_test_directory(leveldb_env_t* env) {
  std::string path;
  return reinterpret_cast<leveldb::Env*>(env)->GetTestDirectory(&path).ok() ? duplicate(path) : nullptr;
}

void leveldb_free(void* ptr) { std::free(ptr); }
int leveldb_major_version() { return leveldb::kMajorVersion; }
int leveldb_minor_version() { return leveldb::kMinorVersion; }
