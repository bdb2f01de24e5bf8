// Random operations, compared with std::map. The index grows and shrinks in waves, so that nodes split and merge.
#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "pmtree/index.hpp"
#include "support/folder.hpp"

namespace pmtree {
namespace {

using Random = std::mt19937_64;

template <class Key, class Value>
class ModelRun {
 public:
  using Store = Index<Key, Value>;

  ModelRun(std::uint64_t seed, Options options, std::function<Key(Random&)> key, std::function<Value(Random&)> value)
      : random_(seed), options_(std::move(options)), key_(std::move(key)), value_(std::move(value)) {}

  void run(int waves, int steps) {
    for (int wave = 0; wave < waves && !::testing::Test::HasFailure(); ++wave) {
      Store index = Store::open(folder_.path() / "store", options_);
      for (int step = 0; step < steps && !::testing::Test::HasFailure(); ++step) {
        write(index, wave % 3 != 2);
        read(index);
      }
      verify(index);
    }
  }

 private:
  using Entries = std::vector<std::pair<Key, Value>>;

  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }

  Key present_key() {
    const auto found = model_.lower_bound(key_(random_));
    return found != model_.end() ? found->first : model_.empty() ? Key() : model_.begin()->first;
  }
  Key any_key() { return below(3) == 0 ? present_key() : key_(random_); }

  void write(Store& index, bool growing) {
    const Key key = any_key();
    const Value value = value_(random_);
    const bool present = model_.contains(key);
    const std::uint64_t choice = below(1000);
    if (choice < 3) return apply_batch(index, growing);
    if (choice < 5) return erase_range(index, key, growing ? 100 : 400);
    if (choice < (growing ? 150U : 850U)) {
      const Key doomed = below(4) == 0 ? key : present_key();
      ASSERT_EQ(index.erase(doomed), model_.erase(doomed) == 1);
    } else if (choice % 4 == 0) {
      ASSERT_EQ(index.insert(key, value), !present);
      model_.emplace(key, value);
    } else if (choice % 8 == 1) {
      ASSERT_EQ(index.update(key, value), present);
      if (present) model_[key] = value;
    } else if (choice % 8 == 2) {
      const Value expected = present && below(2) == 0 ? model_[key] : value_(random_);
      const bool equal = present && model_[key] == expected;
      ASSERT_EQ(index.compare_exchange(key, expected, value), equal);
      if (equal) model_[key] = value;
    } else {
      index.put(key, value);
      model_[key] = value;
    }
  }

  void apply_batch(Store& index, bool growing) {
    typename Store::Batch batch;
    for (std::uint64_t left = below(8) == 0 ? below(2000) : below(20); left > 0; --left) {
      if (below(10) < (growing ? 2U : 9U)) {
        const Key key = present_key();
        batch.erase(key);
        model_.erase(key);
      } else {
        const auto stored = model_.insert_or_assign(any_key(), value_(random_)).first;
        batch.put(stored->first, stored->second);
      }
    }
    index.apply(batch);
  }

  void erase_range(Store& index, const Key& from, std::uint64_t most) {
    const auto first = model_.lower_bound(from);
    auto last = first;
    std::size_t count = 0;
    for (const std::uint64_t wanted = below(most);
         count < wanted && last != model_.end() && std::next(last) != model_.end(); ++count)
      ++last;
    if (last == model_.end()) return;
    ASSERT_EQ(index.erase_range(from, last->first), count);
    model_.erase(first, last);
  }

  void read(const Store& index) {
    const Key key = any_key();
    const auto found = model_.find(key);
    ASSERT_EQ(index.get(key), found != model_.end() ? std::optional(found->second) : std::nullopt);
    ASSERT_EQ(index.contains(key), found != model_.end());
    if (below(20) != 0) return;
    ASSERT_EQ(index.size(), model_.size());
    scan(index, key);
    wander(index, key);
  }

  void scan(const Store& index, const Key& from) {
    const std::size_t limit = below(150);
    Entries expected;
    for (auto at = model_.lower_bound(from); at != model_.end() && expected.size() < limit; ++at)
      expected.emplace_back(*at);
    Entries seen;
    ASSERT_EQ(index.scan(from, limit, [&](auto key, auto value) { seen.emplace_back(key, value); }), expected.size());
    ASSERT_EQ(seen, expected);
  }

  void wander(const Store& index, const Key& from) {
    auto cursor = index.cursor();
    const auto before = [&](auto at) { return at == model_.begin() ? model_.end() : std::prev(at); };
    bool forward = below(2) == 0;
    forward ? cursor.seek(from) : cursor.seek_for_prev(from);
    auto at = forward ? model_.lower_bound(from) : before(model_.upper_bound(from));
    for (int moves = 0; moves < 100; ++moves) {
      ASSERT_EQ(cursor.valid(), at != model_.end());
      if (!cursor.valid()) return;
      ASSERT_EQ(cursor.key(), at->first);
      ASSERT_EQ(cursor.value(), at->second);
      if (below(40) == 0) forward = !forward;
      forward ? cursor.next() : cursor.prev();
      at = forward ? std::next(at) : before(at);
    }
  }

  void verify(const Store& index) {
    Entries seen;
    for (auto [key, value] : index.all()) seen.emplace_back(key, value);
    ASSERT_TRUE(seen == Entries(model_.begin(), model_.end()));
    seen.clear();
    for (auto [key, value] : index.all().reversed()) seen.emplace_back(key, value);
    ASSERT_TRUE(seen == Entries(model_.rbegin(), model_.rend()));
    EXPECT_EQ(index.check().problems, std::vector<std::string>());
  }

  testing::Folder folder_;
  Random random_;
  Options options_;
  std::function<Key(Random&)> key_;
  std::function<Value(Random&)> value_;
  std::map<Key, Value> model_;
};

std::string bytes_from(Random& random, std::string_view alphabet, std::size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = alphabet[random() % alphabet.size()];
  return bytes;
}

/// Mostly short, often around the size at which a record overflows, and now and then longer than a chunk.
std::string any_value(Random& random) {
  const std::uint64_t kind = random() % 2000;
  const std::size_t size = kind == 0 ? 131000 + random() % 200 : kind < 200 ? 250 + random() % 10 : random() % 24;
  return std::string(size, static_cast<char>(random()));  // NOLINT(modernize-return-braced-init-list)
}

struct Mode {
  Durability durability;
  bool buffered;
};

class Model : public ::testing::TestWithParam<Mode> {
 protected:
  /// The buffer is small, so that it drains and recycles its log many times.
  static Options options() {
    return {.durability = GetParam().durability,
            .emulate_pmem = true,
            .write_buffer = GetParam().buffered,
            .write_buffer_bytes = 256 << 10};
  }
  static std::uint64_t seed() {
    return static_cast<std::uint64_t>(GetParam().durability) + (GetParam().buffered ? 10 : 0);
  }
};

TEST_P(Model, WordsOfEveryMagnitude) {
  const auto key = [](Random& random) { return random() >> random() % 64; };
  ModelRun<std::uint64_t, std::uint64_t>(seed(), options(), key, [](Random& random) {
    return random() % 4;
  }).run(4, 20000);
}

TEST_P(Model, KeysThatArePrefixesOfEachOther) {
  const auto key = [](Random& random) { return bytes_from(random, {"\0\1a\xff", 4}, random() % 12); };
  ModelRun<std::string, std::string>(seed(), options(), key, any_value).run(4, 10000);
}

TEST_P(Model, KeysWithLongSharedPrefixes) {
  const auto key = [](Random& random) {
    const std::size_t shared = std::array{3U, 40U, 250U, 254U, 700U}[random() % 5];
    return std::string(shared, 'p') + bytes_from(random, "0123456789p", random() % 6);
  };
  ModelRun<std::string, std::string>(seed(), options(), key, any_value).run(4, 8000);
}

INSTANTIATE_TEST_SUITE_P(EveryMode, Model,
                         ::testing::Values(Mode{Durability::adr, false}, Mode{Durability::eadr, false},
                                           Mode{Durability::sync, false}, Mode{Durability::process, false},
                                           Mode{Durability::adr, true}, Mode{Durability::sync, true},
                                           Mode{Durability::deferred, true}),
                         [](const auto& mode) {
                           return std::string(to_string(mode.param.durability)) +
                                  (mode.param.buffered ? "_buffered" : "");
                         });

}  // namespace
}  // namespace pmtree
