// Who waits for whom. The times themselves are in the benchmark.
#include <future>
#include <semaphore>
#include <set>

#include "buffer/fixture.hpp"
#include "concurrency/race.hpp"
#include "transaction/fixture.hpp"

namespace pmtree::testing {
namespace {

/// In `sync`, with a log whose syncs can be held up.
class Syncs : public ::testing::Test, protected TwoIndexes {
 protected:
  Syncs() { start_over(buffered(kMiB, Durability::sync), watched_by(&watch_)); }
  ~Syncs() override {
    stalls_ = false;
    gate_.release(100);
    writers_.clear();
    store_.close();
  }

  /// Starts a write of so many keys, and returns once that is logged.
  void start(std::uint64_t keys, std::function<void()> write) {
    const detail::Sequence logged = buffer_of(words_).completed() + keys;
    writers_.push_back(std::async(std::launch::async, std::move(write)));
    ASSERT_TRUE(eventually([&] { return buffer_of(words_).completed() == logged && syncs_ != 0; }));
  }
  void stall_syncs() {
    syncs_ = 0;
    stalls_ = true;
  }
  void finish() {
    gate_.release(100);
    for (std::future<void>& writer : writers_) writer.wait();
  }

  std::atomic<bool> stalls_ = false;
  std::atomic<unsigned> syncs_ = 0;
  std::counting_semaphore<> gate_{0};
  FileWatch watch_{[this](FileOp operation, const fs::path& file) {
    if (is_log_sync(operation, file) && stalls_) {
      ++syncs_;
      EXPECT_TRUE(gate_.try_acquire_for(30s)) << "somebody waits for this sync";
    }
    return 0;
  }};
  std::vector<std::future<void>> writers_;
};

TEST_F(Syncs, NoReadWaitsForOneOrSeesWhatItCouldLose) {
  using Pairs = std::vector<std::pair<std::string, std::string>>;
  const std::string large(5000, 'l');
  strings_.put("drained", "old");
  strings_.put("erased", "old");
  ASSERT_TRUE(buffer_of(strings_).drain());
  strings_.put("buffered", large);
  strings_.put("a", "");
  const Pairs before = {{"a", ""}, {"buffered", large}, {"drained", "old"}, {"erased", "old"}};
  Pairs between = before;
  between[1].second = "first";

  stall_syncs();
  start(1, [&] { strings_.put("buffered", "first"); });
  start(4, [&] {
    Strings::Batch batch;
    for (const char* const key : {"buffered", "drained", "fresh"}) batch.put(key, "second");
    batch.erase("erased");
    strings_.apply(batch);
  });
  const auto expect_shown = [&](const auto& index, const Pairs& pairs) {
    EXPECT_EQ(listed(index.all()), pairs);
    EXPECT_EQ(listed(index.all().reversed()), Pairs(pairs.rbegin(), pairs.rend()));
    for (const auto& [key, value] : pairs) EXPECT_EQ(index.get(key), value);
    EXPECT_FALSE(index.contains("fresh"));
  };
  expect_shown(strings_, before);
  auto cursor = strings_.cursor();
  cursor.seek_first();
  const Snapshot first = store_.snapshot();  // Nobody was recording when those two wrote.
  expect_shown(strings_.at(first), before);
  store_.transact([&](Transaction& txn) { expect_shown(strings_.in(txn), before); });

  gate_.release();
  writers_.front().wait();
  const Snapshot second = store_.snapshot();
  expect_shown(strings_, between);
  cursor.next();
  EXPECT_EQ(cursor.value(), "first");

  finish();
  expect_shown(strings_.at(first), before);
  expect_shown(strings_.at(second), between);
  EXPECT_EQ(strings_.at(store_.snapshot()).get("fresh"), "second");
}

// The later writes fill the range, which would drop the durable one if it did not keep that.
TEST_F(Syncs, AReadFindsTheLastDurableWriteBehindManyOthers) {
  constexpr std::uint64_t kBatches = 6;
  constexpr std::uint64_t kKeys = 100;
  const auto put_all = [&](std::uint64_t value) {
    Words::Batch batch;
    for (std::uint64_t key = 0; key < kKeys; ++key) batch.put(key, value);
    words_.apply(batch);
  };
  put_all(0);
  const auto before = listed(words_.all());
  stall_syncs();
  for (std::uint64_t batch = 1; batch <= kBatches; ++batch) start(kKeys, [&, batch] { put_all(batch); });
  EXPECT_EQ(words_.get(3), 0U);
  EXPECT_EQ(listed(words_.all()), before);
  const Snapshot first = store_.snapshot();
  gate_.release();
  writers_.front().wait();
  EXPECT_EQ(words_.get(3), 1U);
  const Snapshot second = store_.snapshot();
  finish();
  ASSERT_TRUE(buffer_of(words_).drain());
  EXPECT_EQ(listed(words_.at(first).all()), before);
  EXPECT_EQ(words_.at(second).get(3), 1U);
}

// Had the drain looked for snapshots before the sync, it would have found none.
TEST_F(Syncs, ASnapshotMayBeTakenWhileADrainWaitsForOne) {
  words_.put(1, 0);
  ASSERT_TRUE(buffer_of(words_).drain());
  stall_syncs();
  start(1, [&] { words_.put(1, 1); });
  writers_.push_back(std::async(std::launch::async, [&] { EXPECT_TRUE(buffer_of(words_).drain()); }));
  EXPECT_EQ(writers_.back().wait_for(50ms), std::future_status::timeout);
  const Snapshot snapshot = store_.snapshot();
  finish();
  EXPECT_EQ(words_.at(snapshot).get(1), 0U);
}

TEST_F(Syncs, AFirstSnapshotLacksTheWritesToAnRTreeThatWaitForOne) {
  using Line = RTree<1, std::int32_t>;
  Line tree = store_.rtree<1, std::int32_t>("line");
  const Line::Box box = {{1}, {2}};
  const auto ids_in = [&](const auto& source) {
    std::multiset<std::uint64_t> ids;
    source.intersecting(box, [&](const Line::Entry& entry) { ids.insert(entry.id); });
    return ids;
  };
  tree.insert(box, 1);
  ASSERT_TRUE(buffer_of(words_).drain());
  tree.insert(box, 2);
  stall_syncs();
  start(1, [&] { tree.erase(box, 1); });
  start(1, [&] { tree.insert(box, 2); });
  start(1, [&] { tree.insert(box, 2); });
  const Snapshot first = store_.snapshot();
  finish();
  EXPECT_EQ(ids_in(tree.at(first)), (std::multiset<std::uint64_t>{1, 2}));
  EXPECT_EQ(ids_in(tree), (std::multiset<std::uint64_t>{2, 2, 2}));
}

// The first sync lasts until all the others have added, so one more must serve them.
TEST_F(Syncs, AHotCounterSharesThem) {
  constexpr std::uint64_t kThreads = 12;
  words_.put(1, 0);
  stall_syncs();
  Snapshot half_way;
  for (std::uint64_t thread = 0; thread < kThreads; ++thread) {
    if (thread == kThreads / 2) half_way = store_.snapshot();
    start(1, [&, thread] { EXPECT_EQ(words_.fetch_add(1, 1), thread); });
  }
  EXPECT_EQ(words_.get(1), 0U);
  finish();
  EXPECT_EQ(syncs_, 2U);
  EXPECT_EQ(words_.get(1), kThreads);
  EXPECT_EQ(words_.at(half_way).get(1), 0U);
}

TEST_F(Syncs, SoDoCommits) {
  words_.put(0, 0);
  stall_syncs();
  for (std::uint64_t key = 1; key <= 8; ++key) {
    start(2, [&, key] {
      store_.transact([&](Transaction& txn) { words_.in(txn).insert(key, 1), strings_.in(txn).put("same", ""); });
    });
  }
  finish();
  EXPECT_EQ(syncs_, 2U);
}

/// A transaction that has the only snapshot saves no old values, unless somebody turns out to need them.
class LoneCommit : public ::testing::Test, protected TwoIndexes, protected detail::Probe {
 protected:
  static constexpr std::uint64_t kLast = 999;  // In another node than the first key.

  LoneCommit() {
    start_over(unbuffered(), single_threaded(this));
    for (std::uint64_t key = 0; key <= kLast; ++key) words_.put(key, 0);
  }
  ~LoneCommit() override { store_.close(); }

  void reached(detail::Moment moment) override {
    if (moment == detail::Moment::locked && is_armed_.exchange(false)) at_first_lock_();
  }
  void at_first_lock(std::function<void()> act) {
    at_first_lock_ = std::move(act);
    is_armed_ = true;
  }
  void add_one() {
    store_.transact([&](Transaction& txn) { words_.in(txn).fetch_add(kLast, 1); });
  }

  std::function<void()> at_first_lock_;
  std::atomic<bool> is_armed_ = false;
};

TEST_F(LoneCommit, SavesNothing) {
  add_one();
  EXPECT_EQ(words_.get(kLast), 1U);
  EXPECT_EQ(store_.stats().history_bytes, 0U);
}

TEST_F(LoneCommit, ServesASnapshotThatIsTakenDuringIt) {
  Snapshot during;
  at_first_lock([&] { during = store_.snapshot(); });
  add_one();
  EXPECT_EQ(words_.at(during).get(kLast), 0U);
  EXPECT_EQ(words_.get(kLast), 1U);
}

// The batch has saved the old value. If the transaction overtook it, a snapshot between the two would get that value.
TEST_F(LoneCommit, WaitsForAWriterThatHoldsItsKey) {
  static_cast<void>(store_.snapshot());
  std::future<void> transaction;
  at_first_lock([&] {
    transaction = std::async(std::launch::async, [&] { add_one(); });
    EXPECT_EQ(transaction.wait_for(100ms), std::future_status::timeout);
  });
  Words::Batch batch;
  for (const std::uint64_t key : {std::uint64_t{0}, kLast}) batch.put(key, 10);
  words_.apply(batch);
  transaction.get();
  EXPECT_EQ(words_.get(kLast), 11U);
}

class Contended : public ::testing::TestWithParam<Mode>, protected TwoIndexes {
 protected:
  Contended() : TwoIndexes(GetParam().options, small_pools()) {}
};
PMTREE_IN_EVERY_MODE(Contended);

// Each body gives the writers time to change what it has read, unless they are held back.
TEST_P(Contended, ASlowTransactionGetsThroughAmongHotWriters) {
  std::atomic<std::uint64_t> added = 0;
  const auto write = [&](unsigned thread) {
    thread == 0 ? words_.fetch_add(1, 1) : store_.transact([&](auto& txn) { return words_.in(txn).fetch_add(1, 1); });
    ++added;
  };
  beside_writers(3, write, 2, [&](unsigned) {
    for (int round = 0; round < 3; ++round, ++added) {
      store_.transact([&](Transaction& txn) {
        words_.in(txn).fetch_add(1, 1);
        std::this_thread::sleep_for(3ms);
      });
    }
  });
  EXPECT_EQ(words_.get(1), added.load());
}

// An add that began with the value before an erase must start again from 0.
TEST_P(Contended, AnErasedCounterStartsFromNothing) {
  const auto add = [&](unsigned) { EXPECT_LE(words_.fetch_add(1, 0), 1U); };
  beside_writers(1, add, 1, [&](unsigned) {
    for (unsigned round = 0; round < 5000 * kEffort; ++round) {
      words_.put(1, 1);
      words_.erase(1);
      ASSERT_EQ(words_.fetch_add(1, 0), 0U);
    }
  });
}

TEST(Backup, OutlastsAnyBudget) {
  const Folder folder;
  Store store = detail::open_store(folder.path() / "store", {.durability = Durability::process, .history_bytes = 0},
                                   single_threaded());
  auto index = store.index<std::uint64_t, std::string>("pairs");
  const auto write = [&](unsigned) {
    thread_local Dice dice(1);
    decltype(index)::Batch batch;
    const Number key = dice.below(10'000);
    const std::string value = std::to_string(dice.below(UINT64_MAX));
    for (const Number own : {key, key + 10'000}) batch.put(own, value);
    index.apply(batch);
  };
  for (int writes = 0; writes < 10'000; ++writes) write(0);
  beside_writers(1, write, 1, [&](unsigned) { store.backup(folder.path() / "copy"); });
  auto copy = detail::open_store(folder.path() / "copy", unbuffered(), single_threaded());
  const auto copied = copy.index<std::uint64_t, std::string>("pairs");
  EXPECT_GT(copied.size(), 10'000U);
  for (Number key = 0; key < 10'000; ++key) ASSERT_EQ(copied.get(key), copied.get(key + 10'000));
}

}  // namespace
}  // namespace pmtree::testing
