#include <absl/container/btree_map.h>

#include <mutex>
#include <shared_mutex>

#include "engines/checked_store.hpp"
#include "engines/engines.hpp"

namespace ycsb {
namespace {

/// The map does not tell the size of its nodes.
template <class T>
struct CountingAllocator {
  using value_type = T;

  explicit CountingAllocator(std::uint64_t* counter) : bytes(counter) {}
  template <class Other>
  CountingAllocator(const CountingAllocator<Other>& other) : bytes(other.bytes) {}

  T* allocate(std::size_t count) {
    *bytes += count * sizeof(T);
    return std::allocator<T>().allocate(count);
  }

  void deallocate(T* memory, std::size_t count) {
    *bytes -= count * sizeof(T);
    std::allocator<T>().deallocate(memory, count);
  }

  bool operator==(const CountingAllocator&) const = default;

  std::uint64_t* bytes;
};

std::uint64_t heap_bytes(std::uint64_t /*number*/) { return 0; }
std::uint64_t heap_bytes(const std::string& text) {
  return text.capacity() > std::string().capacity() ? text.capacity() + 1 : 0;
}

/// Some builds of Abseil have a string_view of their own.
std::uint64_t lookup_key(std::uint64_t key) { return key; }
absl::string_view lookup_key(std::string_view key) { return {key.data(), key.size()}; }

template <class Key, class Value>
class Absl {
  using Allocator = CountingAllocator<std::pair<const Owned<Key>, Owned<Value>>>;
  // Abseil turns std::less<std::string> into a transparent three-way comparison.
  using Map = absl::btree_map<Owned<Key>, Owned<Value>, std::less<Owned<Key>>, Allocator>;

 public:
  Absl(const StoreConfig& /*config*/, const Plan& /*plan*/) : map_(Allocator(&node_bytes_)) {}

  std::uint64_t used_bytes() {
    std::uint64_t bytes = node_bytes_;
    for (const auto& [key, value] : map_) bytes += heap_bytes(key) + heap_bytes(value);
    return bytes;
  }

  void sync_and_close() {}

  /// Locks only while another thread may be writing.
  class Session {
   public:
    Session(Absl& engine, Sharing sharing)
        : map_(engine.map_), mutex_(sharing.other_writers ? &engine.mutex_ : nullptr) {}

    template <class See>
    void get(Key key, const See& see) {
      const auto held = lock<std::shared_lock>();
      if (const auto found = map_.find(lookup_key(key)); found != map_.end()) see(found->second);
    }

    bool insert(Key key, Value value) {
      const auto held = lock<std::unique_lock>();
      return map_.try_emplace(Owned<Key>(key), value).second;
    }

    void put(Key key, Value value) {
      const auto held = lock<std::unique_lock>();
      map_[lookup_key(key)] = value;
    }

    template <class Visit>
    void scan(Key from, std::size_t limit, const Visit& visit) {
      const auto held = lock<std::shared_lock>();
      const auto end = map_.end();
      for (auto at = map_.lower_bound(lookup_key(from)); limit > 0 && at != end; --limit, ++at) {
        visit(at->first, at->second);
      }
    }

   private:
    template <template <class> class Lock>
    Lock<std::shared_mutex> lock() {
      return mutex_ == nullptr ? Lock<std::shared_mutex>() : Lock<std::shared_mutex>(*mutex_);
    }

    Map& map_;
    std::shared_mutex* mutex_;
  };

 private:
  std::uint64_t node_bytes_ = 0;
  Map map_;
  std::shared_mutex mutex_;
};

}  // namespace

Engine absl_engine(const StoreConfig& /*config*/) {
  return {.name = "absl", .setup = "btree_map in DRAM, not durable", .persistent = false, .open = open_checked<Absl>};
}

}  // namespace ycsb
