// What holds across keys while threads write: scans, batches, backups, counts and checks.
#include <algorithm>

#include "concurrency/race.hpp"
#include "pmtree/detail/platform/bytes.hpp"

namespace pmtree::testing {
namespace {

using detail::Moment;

/// Every key that is a multiple of this stays in the index, while those between come and go.
constexpr Number kGap = 100;
constexpr Number kPillars = 8;

std::vector<Entry> pillars(Number value) {
  std::vector<Entry> entries;
  entries.reserve(kPillars);
  for (Number at = 0; at < kPillars; ++at) entries.emplace_back(at * kGap, value);
  return entries;
}

/// Writes that fill or empty the gap after one pillar, which splits or merges its nodes.
std::vector<Entry> gap_writes(Dice& dice) {
  const Number pillar = dice.below(kPillars) * kGap;
  const Number value = dice.one_in(2) ? kAbsent : 1;
  std::vector<Entry> writes;
  for (Number key = pillar + 1; key < pillar + kGap; ++key) writes.emplace_back(key, value);
  return writes;
}

void churn_a_gap(Subject& index, Dice& dice) {
  const std::vector<Entry> writes = gap_writes(dice);
  if (dice.one_in(3)) return index.erase_range(writes.front().first, writes.back().first + 1);
  if (dice.one_in(2)) return index.apply(writes);
  for (const auto& [key, value] : writes) value == kAbsent ? void(index.erase(key)) : index.put(key, value);
}

/// Every entry in the order met: by a scan, a cursor going forward, or one going backward.
enum class Way : std::uint8_t { scan, forward, backward };

std::vector<Entry> traverse(Subject& index, Way way) {
  if (way == Way::scan) return index.scan(0, SIZE_MAX);
  const bool forward = way == Way::forward;
  std::vector<Entry> seen;
  const auto cursor = index.cursor();
  for (cursor->seek(forward ? 0 : kPillars * kGap, forward); cursor->entry(); cursor->move(forward)) {
    seen.push_back(*cursor->entry());
  }
  return seen;
}

std::vector<Entry> pillars_among(std::vector<Entry> entries) {
  std::erase_if(entries, [](const Entry& entry) { return entry.first % kGap != 0; });
  return entries;
}

class Promises : public Race {
 protected:
  /// Repeats `observe` until it has seen its share of structural changes.
  static void while_nodes_change(Subject& index, const std::function<void()>& observe) {
    for (unsigned round = 0; (round < 10 * kEffort || index.stats().merges < 20 * kEffort) && !HasFailure(); ++round) {
      observe();
      std::this_thread::yield();
    }
  }

  std::array<Dice, 4> dice_ = {Dice(1), Dice(2), Dice(3), Dice(4)};
};

TEST_P(Promises, ThreadsInsertInterleavedKeysWhileNodesSplit) {
  const auto index = open(small_pools(&stalls_));
  constexpr Number kCount = 4000 * kEffort;
  in_threads(8, [&](unsigned thread) {
    for (Number key = thread; key < kCount; key += 8) ASSERT_TRUE(index->insert(key, key + 1));
  });
  std::vector<Entry> expected;
  for (Number key = 0; key < kCount; ++key) {
    ASSERT_EQ(index->get(key), key + 1);
    expected.emplace_back(key, key + 1);
  }
  EXPECT_TRUE(index->scan(0, SIZE_MAX) == expected);
  expect_sound(*index);
}

TEST_P(Promises, NodesSplitEarlyBesideWritersScansAndChecks) {
  const Options& options = std::get<Mode>(GetParam()).options;
  if (options.write_buffer_bytes == kSmallBuffer) GTEST_SKIP() << "the drainer makes every split";
  const auto index = open(single_threaded(&stalls_));
  constexpr Number kCount = 3000 * kEffort;
  bool had_work = false;
  const auto split = [&](unsigned) {
    had_work = index->split_early() || had_work;
    std::this_thread::yield();
  };
  beside_writers(1, split, 3, [&](unsigned thread) {
    for (Number at = thread; at < kCount; at += 3) {
      const Number key = at * 7919 % kCount;
      ASSERT_TRUE(index->insert(key, key + 1));
      ASSERT_EQ(index->scan(key, 50).at(0), Entry(key, key + 1));
      if (at % 1000 == 0) expect_sound(*index);
      std::this_thread::yield();
    }
  });
  EXPECT_TRUE(had_work || index->split_early());
  const std::vector<Entry> entries = index->scan(0, SIZE_MAX);
  ASSERT_EQ(entries.size(), kCount);
  for (Number key = 0; key < kCount; ++key) ASSERT_EQ(entries[key], Entry(key, key + 1));
  expect_sound(*index);
}

TEST_P(Promises, ScansRepeatNoKeyAndMissNoneThatStays) {
  const auto index = open(small_pools(&stalls_));
  index->apply(pillars(1));
  const auto write = [&](unsigned thread) {
    churn_a_gap(*index, dice_[thread]);
    for (const auto& [key, value] : pillars(1 + dice_[thread].below(1000))) ASSERT_TRUE(index->update(key, value));
  };
  beside_writers(3, write, 3, [&](unsigned thread) {
    const auto way = static_cast<Way>(thread);
    while_nodes_change(*index, [&] {
      std::vector<Entry> seen = traverse(*index, way);
      if (way == Way::backward) std::reverse(seen.begin(), seen.end());
      for (std::size_t at = 1; at < seen.size(); ++at) ASSERT_LT(seen[at - 1].first, seen[at].first);
      ASSERT_EQ(pillars_among(seen).size(), kPillars);
    });
  });
  expect_sound(*index);
}

// Each batch raises every pillar to its own number, so no read may find less than the one before it did.
TEST_P(Promises, WhoeverSeesPartOfABatchSeesTheRest) {
  const auto index = open(small_pools(&stalls_));
  Number batches = 1;
  index->apply(pillars(batches));
  const auto write = [&](unsigned thread) {
    if (thread != 0) return churn_a_gap(*index, dice_[thread]);
    std::vector<Entry> batch = gap_writes(dice_[thread]);
    for (const Entry& pillar : pillars(++batches)) batch.push_back(pillar);
    index->apply(batch);
  };
  beside_writers(2, write, 4, [&](unsigned thread) {
    Dice dice(thread);
    Number newest = 1;
    const auto see = [&](Number value) { ASSERT_LE(std::exchange(newest, value), value); };
    while_nodes_change(*index, [&] {
      if (thread == 3) {
        for (unsigned read = 0; read < 200; ++read) see(index->get(dice.below(kPillars) * kGap));
      } else {
        for (const Entry& pillar : pillars_among(traverse(*index, static_cast<Way>(thread)))) see(pillar.second);
      }
    });
  });
  EXPECT_EQ(pillars_among(traverse(*index, Way::scan)), pillars(batches));
}

TEST_P(Promises, RivalBatchesNeitherDeadlockNorMix) {
  const auto index = open(small_pools(&stalls_));
  for (Number round = 0; round < 15 * kEffort; ++round) {
    in_threads(4, [&](unsigned thread) {
      std::vector<Entry> batch = gap_writes(dice_[thread]);
      for (const Entry& pillar : pillars(4 * round + thread + 1)) batch.push_back(pillar);
      if (thread % 2 == 0) std::reverse(batch.begin(), batch.end());
      index->apply(batch);
    });
    ASSERT_GT(index->get(0), 4 * round);
    ASSERT_EQ(pillars_among(traverse(*index, Way::scan)), pillars(index->get(0)));
  }
  expect_sound(*index);
}

/// Changes a range of keys of its own, and notes a digest of the range after each call.
class Diarist {
 public:
  static constexpr Number kSpan = 1500;

  explicit Diarist(Number number) : first_(number * kSpan), dice_(number) {}

  void write(Subject& index) {
    const Number key = first_ + dice_.below(kSpan - 100);
    const Number value = digests_.size();
    if (dice_.one_in(50)) {
      index.erase_range(key, key + 100);
      for (Number erased = key; erased < key + 100; ++erased) {
        note({erased, kAbsent});
        midway_.emplace_back(calls_, digest_);
      }
    } else if (dice_.one_in(4)) {
      std::vector<Entry> batch(20);
      for (Entry& entry : batch) note(entry = {first_ + dice_.below(kSpan), dice_.one_in(5) ? kAbsent : value});
      index.apply(batch);
    } else if (dice_.one_in(3)) {
      index.erase(key);
      note({key, kAbsent});
    } else {
      index.put(key, value);
      note({key, value});
    }
    digests_.push_back(digest_);
    ++calls_;
  }

  [[nodiscard]] std::size_t calls() const { return calls_; }

  /// Whether its part of `entries` is as it was after some number of calls from `least` to `most`, or between two of
  /// those, where a range erase, which is not atomic, had got up to some key.
  [[nodiscard]] bool once_had(const std::vector<Entry>& entries, std::size_t least, std::size_t most) const {
    std::uint64_t digest = 0;
    for (const Entry& entry : entries) digest += entry.first - first_ < kSpan ? digest_of(entry) : 0;
    for (std::size_t calls = least; calls <= most && calls < digests_.size(); ++calls) {
      if (digests_[calls] == digest) return true;
    }
    return std::ranges::any_of(midway_, [&](const auto& state) {
      return state.first >= least && state.first < most && state.second == digest;
    });
  }

 private:
  static std::uint64_t digest_of(const Entry& entry) {
    return entry.second == kAbsent ? 0 : detail::mix(entry.first << 32 | entry.second);
  }
  void note(const Entry& entry) {
    digest_ += digest_of(entry) - digest_of({entry.first, std::exchange(values_[entry.first - first_], entry.second)});
  }

  Number first_;
  Dice dice_;
  std::array<Number, kSpan> values_ = {};
  std::uint64_t digest_ = 0;
  std::vector<std::uint64_t> digests_ = {0};
  std::vector<std::pair<std::size_t, std::uint64_t>> midway_;  // With the number of calls that had ended.
  std::atomic<std::size_t> calls_ = 0;
};

TEST_P(Promises, ABackupIsTheIndexAtOneInstant) {
  const auto index = open(small_pools(&stalls_));
  std::array<Diarist, 2> writers = {Diarist(0), Diarist(1)};
  for (unsigned call = 0; call < 1000; ++call) writers[call % 2].write(*index);

  using Calls = std::array<std::size_t, 2>;
  const auto calls = [&] { return Calls{writers[0].calls(), writers[1].calls()}; };
  std::array<std::pair<Calls, Calls>, 2> spans;
  beside_writers(
      2, [&](unsigned thread) { writers[thread].write(*index); }, 2,
      [&](unsigned copy) {
        spans[copy].first = calls();
        index->backup(folder_.path() / std::to_string(copy));
        spans[copy].second = calls();
      });

  for (unsigned copy = 0; copy < 2; ++copy) {
    const auto backup = open(small_pools(), std::to_string(copy));
    const std::vector<Entry> entries = backup->scan(0, SIZE_MAX);
    const auto& [before, after] = spans[copy];
    for (unsigned at = 0; at < 2; ++at) EXPECT_TRUE(writers[at].once_had(entries, before[at], after[at] + 1));
    EXPECT_EQ(backup->size(), entries.size());
    expect_sound(*backup);
  }
}

TEST_P(Promises, CheckFindsNothingBesideWritersAndReaders) {
  const auto index = open(small_pools(&stalls_));
  index->apply(pillars(1));
  const auto write = [&](unsigned thread) {
    churn_a_gap(*index, dice_[thread]);
    ASSERT_EQ(pillars_among(traverse(*index, Way::scan)), pillars(1));
  };
  beside_writers(3, write, 2, [&](unsigned) {
    for (unsigned round = 0; round < 4 * kEffort; ++round) {
      expect_sound(*index);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
}

TEST_P(Promises, SizeLiesBetweenTheInsertsEndedAndThoseBegun) {
  const auto index = open(small_pools(&stalls_));
  std::atomic<Number> begun = 0;
  std::atomic<Number> ended = 0;
  const auto write = [&](unsigned) {
    index->put(begun++ * 7919 % 1000003, 1);
    ++ended;
  };
  beside_writers(3, write, 1, [&](unsigned) {
    for (Number least = 0; least < 1000 * kEffort; least = ended) {
      const std::uint64_t size = index->size();
      ASSERT_GE(size, least);
      ASSERT_LE(size, begun);
      std::this_thread::yield();
    }
  });
  EXPECT_EQ(index->size(), ended);
}

TEST_P(Promises, ReadersOfABulkLoadSeeASortedPrefix) {
  detail::Environment environment = small_pools(&stalls_);
  environment.bulk_step_bytes = 512;
  const auto index = open(environment);
  std::vector<Entry> entries;
  entries.reserve(3000);
  for (Number key = 0; key < 3000; ++key) entries.emplace_back(key, key + 1);
  in_threads(3, [&](unsigned thread) {
    if (thread == 0) return index->bulk_load(entries);
    for (std::vector<Entry> seen; seen.size() < entries.size() && !HasFailure(); std::this_thread::yield()) {
      const std::size_t before = seen.size();
      seen = index->scan(0, entries.size());
      ASSERT_GE(seen.size(), before);
      ASSERT_TRUE(std::equal(seen.begin(), seen.end(), entries.begin()));
    }
  });
  expect_sound(*index);
}

INSTANTIATE_TEST_SUITE_P(Every, Promises, Race::every_case(), Race::name_of);

/// Holds the first thread that reaches a moment, until it is let go.
class Trap final : public detail::Probe {
 public:
  void set(Moment moment) { awaited_ = static_cast<int>(moment); }
  void reached(Moment moment) override {
    if (int expected = static_cast<int>(moment); !awaited_.compare_exchange_strong(expected, -1)) return;
    caught.count_down();
    released.wait();
  }

  std::latch caught{1};
  std::latch released{1};

 private:
  std::atomic<int> awaited_ = -1;
};

// If anything here waited for the batch, the test would hang.
TEST(Progress, ABatchThatIsHeldUpStopsNobodyInOtherNodes) {
  for (const Moment moment : {Moment::locked, Moment::prepared, Moment::word_applied, Moment::committed}) {
    const Folder folder;
    Trap trap;
    const auto index = Subject::open(Shape::packed, folder.path() / "store", unbuffered(), lagging(&trap));
    for (Number key = 0; key < 2000; ++key) index->put(10 * key, 1);
    trap.set(moment);
    std::jthread held([&] { index->apply(std::array<Entry, 2>{{{5, 2}, {19995, 2}}}); });
    trap.caught.wait();
    for (Number key = 9000; key < 10000; ++key) index->put(key, 3);
    EXPECT_EQ(index->scan(9000, 1000).back(), Entry(9999, 3));
    trap.released.count_down();
    held.join();
    EXPECT_EQ(index->get(5), 2U);
    expect_sound(*index);
  }
}

TEST(Progress, AnUpdaterThatIsHeldUpStopsNobody) {
  const Folder folder;
  Trap trap;
  trap.set(Moment::replaying);
  const auto index = Subject::open(Shape::words, folder.path() / "store", unbuffered(), small_pools(&trap));
  for (Number key = 0; key < 100; ++key) index->put(key, key + 1);
  trap.caught.wait();
  for (Number key = 100; key < 3000; ++key) index->put(key, key + 1);
  index->erase_range(500, 2500);
  for (Number key = 0; key < 3000; ++key) EXPECT_EQ(index->get(key), key < 500 || key >= 2500 ? key + 1 : kAbsent);
  EXPECT_GT(index->stats().updater_lag, 40U);
  trap.released.count_down();
  expect_sound(*index);
}

// A copy of the files, taken while a writer holds a lock, is what a kill at that moment would leave.
TEST(AfterACrash, ThreadsRaceToTakeOverALockAndToCount) {
  for (const Moment moment : {Moment::locked, Moment::prepared, Moment::word_applied, Moment::committed}) {
    const Folder folder;
    Trap trap;
    auto index = Subject::open(Shape::overflow, folder.path() / "store", unbuffered(), lagging(&trap));
    for (Number key = 0; key < kPillars * kGap; key += 2) index->put(key, 1);
    trap.set(moment);
    std::jthread held([&] { index->apply(pillars(2)); });
    trap.caught.wait();
    std::filesystem::copy(folder.path() / "store", folder.path() / "crashed");
    trap.released.count_down();
    held.join();

    Stalls stalls;
    index = Subject::open(Shape::overflow, folder.path() / "crashed", unbuffered(), small_pools(&stalls));
    const Number outcome = moment == Moment::locked || moment == Moment::prepared ? 1 : 2;
    in_threads(6, [&](unsigned thread) {
      if (thread == 0) expect_sound(*index);
      if (thread % 2 == 1) {
        EXPECT_GE(index->size(), kPillars * kGap / 2);
      }
      for (Number key = 2 * thread + 1; key < kPillars * kGap; key += 12) EXPECT_TRUE(index->insert(key, 1));
      EXPECT_EQ(pillars_among(traverse(*index, Way::scan)), pillars(outcome));
    });
    EXPECT_EQ(index->size(), kPillars * kGap);
    expect_sound(*index);
    index.reset();
  }
}

}  // namespace
}  // namespace pmtree::testing
