// A database ignores its block cache. This one works all the same, for callers who use it themselves.
#include <leveldb/cache.h>

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "status.hpp"

namespace leveldb {
namespace {

class LruCache final : public Cache {
 public:
  explicit LruCache(std::size_t capacity) : capacity_(capacity) {}

  Handle* Insert(const Slice& key, void* value, std::size_t charge, void (*deleter)(const Slice&, void*)) override {
    auto pin = std::make_unique<Pin>(std::make_shared<Entry>(key, value, charge, deleter));
    Entries evicted;
    const std::lock_guard lock(mutex_);
    if (const auto old = find(key); old != entries_.end()) evict(old, evicted);
    if (capacity_ == 0) return pin.release();
    places_.emplace(pin->entry->key, entries_.insert(entries_.end(), pin->entry));
    charge_ += charge;
    evict_unused([&] { return charge_ > capacity_; }, evicted);
    return pin.release();
  }

  Handle* Lookup(const Slice& key) override {
    const std::lock_guard lock(mutex_);
    const auto place = find(key);
    if (place == entries_.end()) return nullptr;
    entries_.splice(entries_.end(), entries_, place);
    return new Pin(*place);
  }

  void Release(Handle* handle) override { delete static_cast<Pin*>(handle); }
  void* Value(Handle* handle) override { return static_cast<Pin*>(handle)->entry->value; }

  void Erase(const Slice& key) override {
    Entries evicted;
    const std::lock_guard lock(mutex_);
    if (const auto place = find(key); place != entries_.end()) evict(place, evicted);
  }

  std::uint64_t NewId() override { return ++last_id_; }

  void Prune() override {
    Entries evicted;
    const std::lock_guard lock(mutex_);
    evict_unused([] { return true; }, evicted);
  }

  [[nodiscard]] std::size_t TotalCharge() const override {
    const std::lock_guard lock(mutex_);
    return charge_;
  }

 private:
  struct Entry {
    Entry(const Slice& own_key, void* own_value, std::size_t own_charge, void (*own_deleter)(const Slice&, void*))
        : key(own_key.ToString()), value(own_value), charge(own_charge), deleter(own_deleter) {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { deleter(key, value); }

    std::string key;
    void* value;
    std::size_t charge;
    void (*deleter)(const Slice&, void*);
  };

  struct Pin : Handle {
    explicit Pin(std::shared_ptr<Entry> pinned) : entry(std::move(pinned)) {}
    std::shared_ptr<Entry> entry;
  };

  using Entries = std::list<std::shared_ptr<Entry>>;

  Entries::iterator find(const Slice& key) {
    const auto place = places_.find(pmtree::ldb::view(key));
    return place != places_.end() ? place->second : entries_.end();
  }

  /// `evicted` outlives the lock, so that no deleter runs under it.
  void evict(Entries::iterator place, Entries& evicted) {
    charge_ -= (*place)->charge;
    places_.erase((*place)->key);
    evicted.splice(evicted.end(), entries_, place);
  }

  template <class F>
  void evict_unused(F&& wants_more, Entries& evicted) {
    for (auto next = entries_.begin(); next != entries_.end() && wants_more();) {
      const auto place = next++;
      if (place->use_count() == 1) evict(place, evicted);
    }
  }

  const std::size_t capacity_;
  std::atomic<std::uint64_t> last_id_ = 0;
  mutable std::mutex mutex_;
  Entries entries_;  // The least recently used first.
  std::unordered_map<std::string_view, Entries::iterator> places_;
  std::size_t charge_ = 0;
};

}  // namespace

Cache::~Cache() = default;

Cache* NewLRUCache(std::size_t capacity) { return new LruCache(capacity); }

}  // namespace leveldb
