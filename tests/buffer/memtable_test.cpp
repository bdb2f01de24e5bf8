// A memtable on its own, against a model, with ranges and pages of fences so small that they split all the time.
#include "pmtree/detail/buffer/memtable.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <list>
#include <map>
#include <random>
#include <string>

#include "pmtree/detail/buffer/read_points.hpp"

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

  [[nodiscard]] const std::atomic<detail::Sequence>& completed() const { return completed_; }

  void write(const std::vector<std::string>& keys, Memtable::Hint* first_hint = nullptr,
             detail::ReadPoints* readers = nullptr) {
    const std::size_t reserved = memtable_.make_room(keys.size(), readers != nullptr);
    const std::size_t taken = shared_.arena.taken_bytes();
    shared_.arena.reserve(reserved);
    detail::Sequence sequence = completed_;
    for (const std::string& key : keys) {
      auto& record = *reinterpret_cast<detail::LogRecord*>(&log_.at(used_words_));
      used_words_ += detail::LogRecord::bytes_for({key, {}}) / 8;
      record.sequence = model_[key] = ++sequence;
      written_.push_back(key);
      record.key_bytes = static_cast<std::uint16_t>(key.size());
      key.copy(reinterpret_cast<char*>(&record + 1), key.size());
      memtable_.add({&record, false}, hash_of(key), keys.size() == 1, std::exchange(first_hint, nullptr), readers);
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
    EXPECT_EQ(read_all(true, completed_, false), expected);
    EXPECT_EQ(read_all(false, completed_, false), expected);
  }

  void expect_model_as_of(detail::Sequence last) const {
    std::map<std::string, detail::Sequence> past;
    for (detail::Sequence sequence = 1; sequence <= last; ++sequence) past[written_[sequence - 1]] = sequence;
    for (const auto& [key, latest] : model_) {
      const std::optional<detail::Logged> found = memtable_.find_as_of(key, hash_of(key), last);
      ASSERT_EQ(found ? found->record->sequence : 0, past.contains(key) ? past[key] : 0) << key;
    }
    const Writes expected(past.begin(), past.end());
    EXPECT_EQ(read_all(true, last, true), expected);
    EXPECT_EQ(read_all(false, last, true), expected);
  }

  /// Returns the answer.
  [[nodiscard]] bool expect_write_after(detail::Sequence last, const detail::KeyInterval& keys) const {
    const bool expected =
        std::any_of(model_.lower_bound(keys.low), keys.high ? model_.lower_bound(*keys.high) : model_.end(),
                    [&](const auto& write) { return write.second > last; });
    EXPECT_EQ(memtable_.has_write_after(last, keys), expected) << keys.low << ' ' << last;
    return expected;
  }

 private:
  using Writes = std::deque<std::pair<std::string, detail::Sequence>>;

  [[nodiscard]] Writes read_all(bool forward, detail::Sequence last, bool is_kept) const {
    Writes all;
    Memtable::Slice slice;
    Memtable::Request request = {forward ? std::optional<std::string_view>("") : std::nullopt};
    for (request.is_kept = is_kept; memtable_.read(request, last, slice); request.is_kept = is_kept) {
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
  std::vector<std::string> written_;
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

TEST_P(MemtableKeys, KeepsWhatEachReaderOfThePastSees) {
  detail::Clock clock;
  clock.follow_log(memtable_.completed());
  detail::SnapshotList list(clock);
  list.start_recording();
  std::atomic<detail::Sequence> earliest = 0;
  detail::ReadPoints readers(list, earliest);
  std::list<detail::ListedSnapshot> snapshots;
  for (std::uint64_t step = 0; step < 3000 && !HasFailure(); ++step) {
    const std::uint64_t first = random_() % std::array{2U, 30U, 600U}.at(random_() % 3);
    std::vector<std::string> keys;
    for (const std::uint64_t size = random_() % 50 == 0 ? 1 + random_() % 200 : 1; keys.size() < size;)
      keys.push_back(key(first + keys.size()));
    Memtable::Hint hint = step % 2 == 0 ? memtable_.hint_for(keys.front()) : Memtable::Hint();
    memtable_.write(keys, &hint, &readers);
    if (step == 2000) earliest = memtable_.completed().load();
    if (random_() % 15 != 0) continue;
    ASSERT_TRUE(list.try_add(snapshots.emplace_back()));
    if (snapshots.size() <= 6) continue;
    const auto ended = std::next(snapshots.begin(), static_cast<int>(std::max(random_() % 7, random_() % 7)));
    memtable_.expect_model_as_of(std::max(ended->logged, earliest.load()));
    list.remove(*ended, detail::ListedSnapshot::Status::unlisted);
    snapshots.erase(ended);
  }
  for (const detail::ListedSnapshot& snapshot : snapshots)
    memtable_.expect_model_as_of(std::max(snapshot.logged, earliest.load()));
  memtable_.expect_model_as_of(earliest);
  memtable_.expect_model();
}

TEST_P(MemtableKeys, TellsWhetherAnIntervalHasALaterWrite) {
  std::array<unsigned, 2> answers = {};
  for (std::uint64_t done = 1; done <= 4000 && !HasFailure(); ++done) {
    memtable_.write({key(random_() % 500)});
    const std::uint64_t low = random_() % 520;
    detail::KeyInterval keys = {key(low), key(low + random_() % 60)};
    if (random_() % 10 == 0) keys.low.clear();
    if (random_() % 10 == 0) keys.high.reset();
    ++answers.at(memtable_.expect_write_after(done - std::min(done, random_() % 40), keys) ? 1 : 0);
  }
  EXPECT_GT(std::ranges::min(answers), 1000U);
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
