// A memtable on its own, against a model, with ranges and pages of fences so small that they split all the time.
#include "pmtree/detail/buffer/memtable.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <random>
#include <string>

namespace pmtree::testing {
namespace {

using detail::Memtable;

std::uint32_t hash_of(const std::string& key) {
  return static_cast<std::uint32_t>(detail::hash_bytes(key.data(), key.size()));
}

/// With a log of its own, whose records have no values.
class ModelledMemtable {
 public:
  explicit ModelledMemtable(std::uint64_t number = 0)
      : shared_(number, reinterpret_cast<const std::byte*>(log_.data()), completed_, {.buffer_range_entries = 16}) {}

  [[nodiscard]] Memtable::Hint hint_for(const std::string& key) const { return memtable_.hint_for(key); }
  [[nodiscard]] std::size_t ranges() const { return memtable_.ranges(); }

  void write(const std::vector<std::string>& keys, Memtable::Hint* first_hint = nullptr) {
    const std::size_t reserved = memtable_.make_room(keys.size());
    const std::size_t taken = shared_.arena.taken_bytes();
    shared_.arena.reserve(reserved);
    detail::Sequence sequence = completed_;
    for (const std::string& key : keys) {
      auto& record = *reinterpret_cast<detail::LogRecord*>(&log_.at(used_words_));
      used_words_ += detail::LogRecord::bytes_for({key, {}}) / 8;
      record.sequence = model_[key] = ++sequence;
      record.key_bytes = static_cast<std::uint16_t>(key.size());
      key.copy(reinterpret_cast<char*>(&record + 1), key.size());
      memtable_.add({&record, false}, hash_of(key), keys.size() == 1, std::exchange(first_hint, nullptr));
    }
    completed_ = sequence;
    EXPECT_LE(shared_.arena.taken_bytes() - taken, reserved);
  }

  void expect_model() const {
    for (const auto& [key, sequence] : model_) {
      const std::optional<detail::Logged> found = memtable_.find(key, hash_of(key));
      ASSERT_EQ(found ? found->record->sequence : 0, sequence) << key;
    }
    const Writes expected(model_.begin(), model_.end());
    EXPECT_EQ(read_all(true), expected);
    EXPECT_EQ(read_all(false), expected);
  }

 private:
  using Writes = std::deque<std::pair<std::string, detail::Sequence>>;

  [[nodiscard]] Writes read_all(bool forward) const {
    Writes all;
    Memtable::Slice slice;
    Memtable::Request request = {forward ? std::optional<std::string_view>("") : std::nullopt};
    while (memtable_.read(request, completed_, slice)) {
      Writes own;
      for (const Memtable::Entry& entry : slice.entries)
        own.emplace_back(memtable_.write_of(entry).record->key(), memtable_.write_of(entry).record->sequence);
      all.insert(forward ? all.end() : all.begin(), own.begin(), own.end());
      if (forward ? !slice.high : slice.low.empty()) break;
      request = {forward ? slice.high : slice.low, !forward};
    }
    return all;
  }

  std::vector<std::uint64_t> log_ = std::vector<std::uint64_t>(1 << 18);
  std::size_t used_words_ = 0;
  std::atomic<detail::Sequence> completed_ = 0;
  Memtable::Shared shared_;
  Memtable memtable_{shared_};
  std::map<std::string, detail::Sequence> model_;
};

/// Fences cannot tell apart keys that share 16 bytes.
class MemtableKeys : public ::testing::TestWithParam<std::size_t> {
 protected:
  static constexpr std::uint64_t kWrites = 12'000;

  [[nodiscard]] static std::string key(std::uint64_t number) {
    return std::string(GetParam(), 'p') + std::to_string(100'000 + number);
  }

  std::mt19937_64 random_{1};
  ModelledMemtable memtable_;
};
INSTANTIATE_TEST_SUITE_P(SharedBytes, MemtableKeys, ::testing::Values(0, 13, 30));

TEST_P(MemtableKeys, SingleWritesAndBatchesInAnyOrderAreFoundAndReadInOrder) {
  for (std::uint64_t done = 0; done < kWrites;) {
    const std::uint64_t size = random_() % 100 == 0 ? 1 + random_() % 400 : 1;
    const std::uint64_t first = std::array{random_() % kWrites, kWrites + done, kWrites - done}.at(random_() % 3);
    std::vector<std::string> keys;
    for (const std::uint64_t gap = 1 + random_() % 30; keys.size() < size;)
      keys.push_back(key(first + gap * keys.size()));
    memtable_.write(keys);
    done += size;
  }
  EXPECT_GT(memtable_.ranges(), 500);
  memtable_.expect_model();
}

TEST_P(MemtableKeys, OneBatchMayFillManyPagesOfFences) {
  std::vector<std::string> keys;
  while (keys.size() < kWrites) keys.push_back(key(keys.size()));
  memtable_.write(keys);
  EXPECT_GT(memtable_.ranges(), 500);
  memtable_.expect_model();
}

// As between a writer's hint and its turn, other writes come first.
TEST_P(MemtableKeys, AHintOfAnyAgeChangesNoResult) {
  std::vector<std::pair<std::string, Memtable::Hint>> waiting;
  std::size_t sorted_ahead = 0;
  for (std::uint64_t done = 0; done < kWrites; ++done) {
    const std::string own = key(random_() % (done + 1));
    waiting.emplace_back(own, memtable_.hint_for(own));
    while (random_() % 40 < waiting.size()) {
      std::swap(waiting.at(random_() % waiting.size()), waiting.back());
      sorted_ahead += waiting.back().second.sorted.empty() ? 0 : 1;
      memtable_.write({waiting.back().first}, &waiting.back().second);
      waiting.pop_back();
    }
  }
  EXPECT_GT(sorted_ahead, 100);
  memtable_.expect_model();
}

TEST(Memtable, AHintFromAnEarlierSetIsIgnored) {
  ModelledMemtable earlier(0);
  ModelledMemtable later(1);
  Memtable::Hint hint = earlier.hint_for("key");
  later.write({"key"}, &hint);
  later.expect_model();
  earlier.expect_model();
}

}  // namespace
}  // namespace pmtree::testing
