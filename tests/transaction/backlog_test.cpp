// Undo records that wait in the backlog. No thread files them here, unless a test says so.
#include "concurrency/race.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "transaction/fixture.hpp"

namespace pmtree::testing {
namespace {

constexpr std::uint64_t kPatience = 10;

std::vector<Mode> unbuffered_modes() {
  std::vector<Mode> modes = every_mode();
  std::erase_if(modes, [](const Mode& mode) { return mode.options.write_buffer_bytes == kSmallBuffer; });
  return modes;
}

class Backlogs : public InEveryMode {
 protected:
  void start(detail::Environment environment, std::uint64_t round_bytes) {
    environment.writes_before_backlog = kPatience;
    environment.backlog_round_bytes = round_bytes;
    start_over(GetParam().options, environment);
  }
  [[nodiscard]] bool is_open() { return detail::engine_of(store_).history()->backlog().is_open(); }
  /// A snapshot is alive.
  void open_it() {
    for (std::uint64_t count = 0; count < kPatience && !is_open(); ++count) words_.put(UINT64_MAX, count);
    ASSERT_TRUE(is_open());
  }
  ~Backlogs() override { store_.close(); }

  Stalls stalls_;
};
// A store with the write buffer has none.
INSTANTIATE_TEST_SUITE_P(, Backlogs, ::testing::ValuesIn(unbuffered_modes()),
                         [](const auto& test) { return test.param.name; });

TEST_P(Backlogs, EveryKindOfReadFindsWhatIsNotYetFiled) {
  start(single_threaded(), kMiB);
  strings_.put("kept", "first");
  strings_.put("gone", "first");
  const Snapshot older = store_.snapshot();
  open_it();
  strings_.put("kept", "second");
  const Snapshot newer = store_.snapshot();
  strings_.put("kept", "third");
  EXPECT_EQ(strings_.at(older).get("kept"), "first");
  EXPECT_EQ(strings_.at(newer).get("kept"), "second");

  auto cursor = strings_.at(older).cursor();
  strings_.erase("gone");
  strings_.put("added", "");
  cursor.seek_first();
  EXPECT_EQ(cursor.key(), "gone");
  words_.put(1, 1);
  EXPECT_TRUE(listed(words_.at(older).all()).empty());
  EXPECT_TRUE(is_open());
}

TEST_P(Backlogs, ACommitConflictsWithWhatIsNotYetFiled) {
  start(single_threaded(), kMiB);
  const Snapshot held = store_.snapshot();
  for (const bool writes : {true, false}) {
    Transaction txn = store_.begin();
    EXPECT_TRUE(listed(words_.in(txn).range(0, 9)).empty());
    writes ? strings_.in(txn).put("key", "") : static_cast<void>(strings_.in(txn).erase_range("a", "z"));
    open_it();
    words_.put(5, 5);
    EXPECT_EQ(code_of([&] { txn.commit(); }), Errc::conflict) << writes;
    words_.erase(5);
  }
}

TEST_P(Backlogs, ItClosesForABatchAndForReadersThatKeepFiling) {
  start(single_threaded(), 4096);
  const Snapshot held = store_.snapshot();
  open_it();
  words_.put(1, 1);
  Words::Batch batch;
  batch.put(1, 2);
  batch.put(2, 2);
  words_.apply(batch);
  EXPECT_FALSE(is_open());

  open_it();
  for (std::uint64_t key = 0; key < 500; ++key) words_.put(key, key);
  EXPECT_TRUE(is_open());
  for (std::uint64_t key = 0; key < 200 && is_open(); ++key) {
    words_.put(key, key);
    ASSERT_FALSE(words_.at(held).contains(key));
  }
  EXPECT_FALSE(is_open());
}

TEST_P(Backlogs, ItWaitsLongerAfterEachTimeThatReadersHaveClosedIt) {
  start(single_threaded(), 4096);
  const Snapshot held = store_.snapshot();
  std::uint64_t key = 0;
  const auto puts_until = [&](bool open) {
    const std::uint64_t first = key;
    for (; is_open() != open && key < first + 1000; ++key) {
      words_.put(key, key);
      EXPECT_FALSE(words_.at(held).contains(key));
    }
    return key - first;
  };
  for (const std::uint64_t factor : {1U, 2U, 4U, 8U, 16U, 16U}) {
    EXPECT_EQ(puts_until(true), factor * kPatience);
    puts_until(false);
  }
}

TEST_P(Backlogs, ItStaysClosedWhileTheHistoryIsSmall) {
  detail::Environment environment = single_threaded();
  environment.history_before_backlog = 32 << 10;
  start(environment, 4096);
  const Snapshot held = store_.snapshot();
  for (std::uint64_t key = 0; key < 2000 && !is_open(); ++key) words_.put(key, key);
  EXPECT_TRUE(is_open());
  EXPECT_GE(store_.stats().history_bytes, environment.history_before_backlog);
}

TEST_P(Backlogs, AKeyThatIsRewrittenOftenCostsLittle) {
  start(single_threaded(), 4096);
  const Snapshot held = store_.snapshot();
  for (std::uint64_t count = 0; count < 2000; ++count) strings_.put("hot", std::string(100, 'v'));
  EXPECT_TRUE(is_open());
  EXPECT_LT(store_.stats().history_bytes, 16U << 10);
}

// Each writer counts in one index and then in another, so at any instant it is at most a step ahead in the first.
TEST_P(Backlogs, SnapshotsStayTheSameBesideWritersOfOneKeyAndTheFiler) {
  constexpr unsigned kWriters = 3;
  constexpr std::uint64_t kKeys = 200;
  start(small_pools(&stalls_), 512);
  auto texts = store_.index<std::string, std::uint64_t>("texts");
  const auto write = [&](unsigned thread) {
    thread_local Dice dice(thread);
    const std::uint64_t key = dice.one_in(2) ? 0 : dice.below(kKeys);
    words_.fetch_add(key, 1);
    texts.fetch_add(padded(key), 1);
  };
  const auto total = [](const auto& view) {
    std::uint64_t sum = 0;
    for (const auto& [key, count] : view.all()) sum += count;
    return sum;
  };
  std::atomic<unsigned> while_open = 0;
  const Snapshot empty = store_.snapshot();
  beside_writers(kWriters, write, 2, [&](unsigned /*thread*/) {
    for (unsigned round = 0; round < 40 * kEffort; ++round) {
      const Snapshot snapshot = store_.snapshot();
      const std::uint64_t first = total(words_.at(snapshot));
      const std::optional<std::uint64_t> hottest = words_.at(snapshot).get(0);
      std::this_thread::sleep_for(std::chrono::microseconds(300));
      while_open += is_open() ? 1 : 0;
      ASSERT_EQ(words_.at(snapshot).get(0), hottest);
      ASSERT_EQ(total(words_.at(snapshot)), first);
      ASSERT_LE(first - total(texts.at(snapshot)), kWriters);
    }
  });
  EXPECT_GT(while_open, 0U);
  EXPECT_EQ(total(words_.at(empty)), 0U);
}

}  // namespace
}  // namespace pmtree::testing
