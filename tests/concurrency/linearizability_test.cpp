// Threads make every kind of call on a few hundred keys, whose nodes split and merge in waves. A call on many keys
// counts as one on each, and a scan or a cursor's move as a read of each key that it returns or passes over.
#include <sched.h>

#include <algorithm>
#include <mutex>

#include "concurrency/race.hpp"

namespace pmtree::testing {
namespace {

using detail::Moment;

Call reads(std::uint64_t began, std::uint64_t ended, Number value) { return {began, ended, Met::is(value)}; }
Call writes(std::uint64_t began, std::uint64_t ended, Number value) { return {began, ended, {}, value}; }

TEST(Checker, AcceptsAnyOrderOfOverlappingCalls) {
  EXPECT_FALSE(find_violation({writes(1, 10, 5), writes(2, 9, 6), reads(3, 4, 6), reads(5, 6, 5), reads(11, 12, 5)}));
  EXPECT_FALSE(find_violation({writes(1, 10, 5), reads(2, 7, 5), reads(3, 6, kAbsent)}));
}

TEST(Checker, RejectsEachKindOfAnomaly) {
  EXPECT_TRUE(find_violation({writes(1, 2, 5), writes(3, 4, 6), reads(5, 6, 5)})) << "a stale read";
  EXPECT_TRUE(find_violation({writes(1, 2, 5), reads(3, 4, kAbsent)})) << "a lost write";
  EXPECT_TRUE(find_violation({reads(1, 2, 5), writes(3, 4, 5)})) << "a read from the future";
  EXPECT_TRUE(find_violation({writes(1, 10, 5), reads(2, 3, 5), reads(4, 5, kAbsent)})) << "a write that flickers";
  EXPECT_TRUE(find_violation({{1, 4, Met::is(kAbsent), 5}, {2, 3, Met::is(kAbsent), 6}})) << "two winning inserts";
  EXPECT_TRUE(find_violation({writes(1, 2, 5), {3, 4, Met::is(5, false)}})) << "an exchange that fails for no reason";
}

bool some_permutation_suits(const std::vector<Call>& calls) {
  std::vector<std::size_t> order;
  order.reserve(calls.size());
  for (std::size_t at = 0; at < calls.size(); ++at) order.push_back(at);
  do {
    Number value = kAbsent;
    std::uint64_t latest_start = 0;
    const auto suits = [&](std::size_t at) {
      latest_start = std::max(latest_start, calls[at].began);
      return calls[at].met.allows(std::exchange(value, calls[at].wrote.value_or(value))) &&
             calls[at].ended > latest_start;
    };
    if (std::all_of(order.begin(), order.end(), suits)) return true;
  } while (std::next_permutation(order.begin(), order.end()));
  return false;
}

TEST(Checker, AgreesWithTryingEveryPermutation) {
  Dice dice(1);
  std::array<unsigned, 2> verdicts = {};
  for (unsigned round = 0; round < 2000; ++round) {
    std::vector<Call> calls(6);
    for (Call& call : calls) {
      call.began = 2 * dice.below(10);
      call.ended = call.began + 1 + 2 * dice.below(6);
      call.met = {static_cast<Met::Relation>(dice.below(3)), dice.below(3)};
      if (dice.one_in(2)) call.wrote = dice.below(3);
    }
    const bool suits = some_permutation_suits(calls);
    ASSERT_EQ(!find_violation(calls), suits) << "round " << round;
    ++verdicts[suits ? 1 : 0];
  }
  EXPECT_GT(std::min(verdicts[0], verdicts[1]), 200U);
}

constexpr Number kKeys = 400;

class History {
 public:
  /// Under ThreadSanitizer the clock must order nothing, or it would hide the index's races.
  std::uint64_t tick() {
    return clock_.fetch_add(1, PMTREE_TSAN ? std::memory_order_relaxed : std::memory_order_seq_cst);
  }

  void add(const std::vector<std::pair<Number, Call>>& calls) {
    const std::lock_guard guard(mutex_);
    for (const auto& [key, call] : calls) by_key_.at(key).push_back(call);
  }

  void expect_linearizable() const {
    for (Number key = 0; key < kKeys; ++key) {
      const std::optional<std::string> violation = find_violation(by_key_[key]);
      ASSERT_FALSE(violation) << "key " << key << ": " << *violation;
    }
  }

 private:
  std::atomic<std::uint64_t> clock_ = 1;
  std::mutex mutex_;
  std::array<std::vector<Call>, kKeys> by_key_;
};

/// One thread's calls. What it writes is the time at which the call began, which no other call writes.
class Caller {
 public:
  Caller(Subject& index, History& history, std::uint64_t seed) : index_(index), history_(history), dice_(seed) {}

  void run(unsigned steps) {
    for (unsigned step = 0; step < steps; ++step) call_any();
    history_.add(calls_);
  }

  void read_everything() {
    began_ = history_.tick();
    scan(0, kKeys + 1);
    history_.add(calls_);
  }

 private:
  /// Half of all calls meet on eight keys.
  Number any_key() { return dice_.one_in(2) ? dice_.below(8) * (kKeys / 8) : dice_.below(kKeys); }

  void call_any() {
    began_ = history_.tick();
    const bool growing = began_ / 600 % 2 == 0;
    const Number key = any_key();
    const Number choice = dice_.below(100);
    if (choice < 5) return apply(key, growing);
    if (choice < (growing ? 6 : 9)) return erase_range(key, std::min(kKeys, key + dice_.below(growing ? 20 : 150)));
    if (choice < 13) return scan(key, 1 + dice_.below(100));
    if (choice < 16) return wander(key);
    if (choice < 20) return get_many();
    if (choice < 35) return record(key, Met::is(index_.get(key)));
    if (choice < 40) return record(key, Met::is(kAbsent, !index_.contains(key)));
    if (choice < 50) return compare_exchange(key);
    if (choice < 58) return record_conditional(key, index_.update(key, began_), false, began_);
    if (choice < (growing ? 63 : 90)) return record_conditional(key, index_.erase(key), false, kAbsent);
    if (choice % 2 == 0) return record_conditional(key, index_.insert(key, began_), true, began_);
    index_.put(key, began_);
    record(key, {}, began_);
  }

  void record(Number key, Met met, std::optional<Number> wrote = {}) {
    if (ended_ < began_) ended_ = history_.tick();
    calls_.emplace_back(key, Call{began_, ended_, met, wrote});
  }

  void record_conditional(Number key, bool done, bool needs_absent, Number value) {
    record(key, Met::is(kAbsent, done == needs_absent), done ? std::optional(value) : std::nullopt);
  }

  void compare_exchange(Number key) {
    const Number expected = index_.get(key);
    record(key, Met::is(expected));
    if (expected == kAbsent) return;
    began_ = history_.tick();
    const bool done = index_.compare_exchange(key, expected, began_);
    record(key, Met::is(expected, done), done ? std::optional(began_) : std::nullopt);
  }

  void get_many() {
    std::vector<Number> keys(20);
    for (Number& key : keys) key = any_key();
    const std::vector<Number> values = index_.get_many(keys);
    for (std::size_t at = 0; at < keys.size(); ++at) record(keys[at], Met::is(values[at]));
  }

  void apply(Number first, bool growing) {
    std::vector<Entry> batch;
    const Number stride = dice_.one_in(3) ? 1 + dice_.below(90) : 1;
    for (Number key = first; key < kKeys && batch.size() < 70; key += stride) {
      batch.emplace_back(key, dice_.one_in(10) == growing ? kAbsent : began_);
    }
    index_.apply(batch);
    for (const auto& [key, value] : batch) record(key, {}, value);
  }

  void erase_range(Number from, Number to) {
    index_.erase_range(from, to);
    for (Number key = from; key < to; ++key) record(key, {}, kAbsent);
  }

  /// Going from `key`, the call found `entry` or else the end. Returns the key after that. Below 0 lies a huge number.
  Number record_passage(Number key, bool forward, const std::optional<Entry>& entry) {
    const Number step = forward ? 1 : ~Number{0};
    for (; key < kKeys && (!entry || key != entry->first); key += step) record(key, Met::is(kAbsent));
    if (!entry) return key;
    EXPECT_EQ(key, entry->first) << "a key came twice, or out of order";
    record(entry->first, Met::is(entry->second));
    return key + step;
  }

  void scan(Number from, std::size_t limit) {
    const std::vector<Entry> seen = index_.scan(from, limit);
    for (const Entry& entry : seen) from = record_passage(from, true, entry);
    if (seen.size() < limit) record_passage(from, true, std::nullopt);
  }

  void wander(Number key) {
    const auto cursor = index_.cursor();
    bool forward = dice_.one_in(2);
    cursor->seek(key, forward);
    for (unsigned moves = 0;; ++moves) {
      const std::optional<Entry> entry = cursor->entry();
      record_passage(key, forward, entry);
      if (!entry || moves == 60) return;
      if (dice_.one_in(30)) forward = !forward;
      if (dice_.one_in(30)) std::this_thread::yield();
      key = forward ? entry->first + 1 : entry->first - 1;
      began_ = history_.tick();
      cursor->move(forward);
    }
  }

  Subject& index_;
  History& history_;
  Dice dice_;
  std::uint64_t began_ = 0;
  std::uint64_t ended_ = 0;
  std::vector<std::pair<Number, Call>> calls_;
};

class Linearizability : public Race {
 protected:
  /// The history ends with a read of the reopened store.
  void run(const detail::Environment& environment, unsigned threads, unsigned steps, unsigned rounds = 1) {
    History history;
    std::unique_ptr<Subject> index = open(environment);
    // With the buffer, whether a round merges nodes depends on when the drains come.
    for (unsigned round = 0; round < rounds || (round < rounds + 5 && index->stats().merges == 0); ++round) {
      in_threads(threads, [&](unsigned thread) {
        Caller(*index, history, round * threads + thread).run(steps * kEffort / threads / rounds);
      });
    }
    const Stats stats = index->stats();
    EXPECT_GT(stats.splits, 0U);
    EXPECT_GT(stats.merges, 0U);
    EXPECT_EQ(stats.entries, index->scan(0, kKeys).size());
    expect_sound(*index);
    index.reset();
    Caller(*open(small_pools()), history, 0).read_everything();
    history.expect_linearizable();
  }
};

TEST_P(Linearizability, WithStallsInsideSplitsMergesAndReplay) {
  run(small_pools(&stalls_), 6, 4000);
  for (const Moment moment :
       {Moment::locked, Moment::prepared, Moment::word_applied, Moment::committed, Moment::replaying}) {
    EXPECT_GT(stalls_.count(moment), 0U) << static_cast<int>(moment);
  }
}

TEST_P(Linearizability, WhileTheSearchLayerLags) { run(lagging(&stalls_), 4, 3000); }

// Without a probe the tuned paths run, and AddressSanitizer sees freed blocks.
TEST_P(Linearizability, AtFullSpeed) { run(small_pools(), 4, 8000); }

/// Confines this thread, and those that it starts, to two processors.
void keep_two_processors() {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  for (std::size_t cpu = 0; CPU_COUNT(&allowed) > 2; ++cpu) CPU_CLR(cpu, &allowed);
  ASSERT_EQ(sched_setaffinity(0, sizeof allowed, &allowed), 0);
}

TEST_P(Linearizability, With64ThreadsOnTwoProcessors) {
  in_threads(1, [&](unsigned) {
    keep_two_processors();
    run(small_pools(&stalls_), 64, 2500);
  });
}

TEST_P(Linearizability, WithHundredsOfShortLivedThreads) { run(small_pools(), 80, 2400, 3); }

TEST_P(Linearizability, InSeveralStoresSharedByTheSameThreads) {
  std::array<History, 3> histories;
  std::array<std::unique_ptr<Subject>, 3> stores;
  in_threads(3, [&](unsigned store) { stores[store] = open(small_pools(), std::to_string(store)); });
  in_threads(4, [&](unsigned thread) {
    for (unsigned turn = 0; turn < 60 * kEffort; ++turn) {
      Caller(*stores[turn % 3], histories[turn % 3], 4 * turn + thread).run(10);
    }
  });
  in_threads(3, [&](unsigned store) {
    Caller(*stores[store], histories[store], 0).read_everything();
    expect_sound(*stores[store]);
    stores[store].reset();
  });
  for (const History& history : histories) history.expect_linearizable();
}

INSTANTIATE_TEST_SUITE_P(Every, Linearizability, Race::every_case(), Race::name_of);

}  // namespace
}  // namespace pmtree::testing
