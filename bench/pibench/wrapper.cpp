#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <pmtree/index.hpp>
#include <stdexcept>
#include <string>
#include <string_view>

#include "pibench/temporary_folders.hpp"
#include "pibench/tree_api.hpp"

namespace {

/// Stores 4 or 8 bytes as the native integer that PiBench made them from.
struct Integer {
  using Stored = std::uint64_t;

  static Stored decode(const char* bytes, std::size_t size) {
    return size == sizeof(std::uint32_t) ? load<std::uint32_t>(bytes) : load<std::uint64_t>(bytes);
  }

  static char* encode(Stored number, std::size_t size, char* out) {
    const auto narrow = static_cast<std::uint32_t>(number);
    if (size == sizeof narrow) {
      std::memcpy(out, &narrow, sizeof narrow);
    } else {
      std::memcpy(out, &number, sizeof number);
    }
    return out + size;
  }

  template <class Number>
  static Number load(const char* bytes) {
    Number number = 0;
    std::memcpy(&number, bytes, sizeof number);
    return number;
  }
};

struct Bytes {
  using Stored = std::string;

  static std::string_view decode(const char* bytes, std::size_t size) { return {bytes, size}; }

  /// Fills exactly `size` bytes, since a store from an earlier run may hold other sizes.
  static char* encode(std::string_view bytes, std::size_t size, char* out) {
    std::fill(out + bytes.copy(out, size), out + size, '\0');
    return out + size;
  }
};

pmtree::Options store_options(const tree_options_t& options) {
  const char* name = std::getenv("PMTREE_PIBENCH_DURABILITY");
  const auto durability = pmtree::parse_durability(name == nullptr ? "automatic" : name);
  if (!durability) {
    throw std::invalid_argument("PMTREE_PIBENCH_DURABILITY must be automatic, adr, eadr, sync, deferred or process");
  }
  return {.durability = *durability, .max_bytes = options.pool_size};
}

template <class Keys, class Values>
class Tree final : public tree_api {
  using Index = pmtree::Index<typename Keys::Stored, typename Values::Stored>;

 public:
  explicit Tree(const tree_options_t& options)
      : key_size_(options.key_size),
        value_size_(options.value_size),
        scratch_(options.pool_path.empty() ? bench::TemporaryFolders::make() : nullptr),
        index_(Index::open(scratch_ ? scratch_->path() / "store" : std::filesystem::path(options.pool_path),
                           store_options(options))) {}

  bool find(const char* key, std::size_t key_size, char* value_out) override {
    return or_fail([&] {
      const auto value = index_.get(Keys::decode(key, key_size));
      if (value) Values::encode(*value, value_size_, value_out);
      return value.has_value();
    });
  }

  bool insert(const char* key, std::size_t key_size, const char* value, std::size_t value_size) override {
    return or_fail([&] { return index_.insert(Keys::decode(key, key_size), Values::decode(value, value_size)); });
  }

  bool update(const char* key, std::size_t key_size, const char* value, std::size_t value_size) override {
    return or_fail([&] { return index_.update(Keys::decode(key, key_size), Values::decode(value, value_size)); });
  }

  bool remove(const char* key, std::size_t key_size) override {
    return or_fail([&] { return index_.erase(Keys::decode(key, key_size)); });
  }

  int scan(const char* key, std::size_t key_size, int count, char*& out) override {
    thread_local std::string thread_records;
    std::string& records = thread_records;
    const std::size_t record_size = key_size_ + value_size_;
    std::size_t used = 0;
    const auto append = [&](typename Index::key_view found_key, typename Index::value_view value) {
      if (used + record_size > records.size()) records.resize(2 * (used + record_size));
      Values::encode(value, value_size_, Keys::encode(found_key, key_size_, records.data() + used));
      used += record_size;
    };
    const auto limit = static_cast<std::size_t>(std::max(count, 0));
    const std::size_t found = or_fail([&] { return index_.scan(Keys::decode(key, key_size), limit, append); });
    out = records.data();
    return static_cast<int>(found);
  }

 private:
  /// PiBench catches nothing, so an exception becomes a failed operation: false, or no records. Only the first is
  /// reported, since a full store fails millions.
  template <class Operation>
  auto or_fail(const Operation& operation) -> decltype(operation()) {
    try {
      return operation();
    } catch (const std::exception& error) {
      if (!failed_.exchange(true)) std::fprintf(stderr, "First failed operation: %s\n", error.what());
      return {};
    }
  }

  std::size_t key_size_;
  std::size_t value_size_;
  std::atomic<bool> failed_ = false;
  std::shared_ptr<const bench::ScratchDir> scratch_;  // Outlives the index.
  Index index_;
};

bool is_integer(std::size_t size) { return size == sizeof(std::uint32_t) || size == sizeof(std::uint64_t); }

template <class Keys>
tree_api* create_with_keys(const tree_options_t& options) {
  if (is_integer(options.value_size)) return new Tree<Keys, Integer>(options);
  return new Tree<Keys, Bytes>(options);
}

}  // namespace

// The attribute is here so that PiBench's own tree_api.hpp can replace ours.
extern "C" [[gnu::visibility("default")]] tree_api* create_tree(const tree_options_t& options) {
  try {
    return is_integer(options.key_size) ? create_with_keys<Integer>(options) : create_with_keys<Bytes>(options);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "create_tree: %s\n", error.what());
    return nullptr;
  }
}
