// Snapshots that get a copy of an index. No thread makes those here, unless a test says so.
#include "concurrency/race.hpp"
#include "pmtree/detail/engine/batch.hpp"
#include "pmtree/detail/engine/snapshot_state.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "transaction/fixture.hpp"

namespace pmtree::testing {
namespace {

constexpr std::uint64_t kKeys = 600;
constexpr std::uint64_t kChanges = 128;

class WithCopies : protected TwoIndexes {
 protected:
  ~WithCopies() { store_.close(); }

  void start(const Options& options, detail::Environment environment = single_threaded()) {
    environment.changes_before_copy = kChanges;
    environment.least_budget_for_copies = kMiB;
    start_over(options, environment);
    overwrite(0);
  }
  /// Every 50th string is large.
  static std::string text(std::uint64_t key, std::uint64_t pass) {
    return std::string(key % 50 == 0 ? 1000 : key % 256, static_cast<char>('a' + pass));
  }
  void overwrite(std::uint64_t pass, std::uint64_t count = kKeys) {
    for (std::uint64_t key = 0; key < count; ++key) words_.put(key, pass), strings_.put(padded(key), text(key, pass));
  }
  void expect_pass(const Snapshot& snapshot, std::uint64_t pass) {
    EXPECT_EQ(listed(words_.at(snapshot).all()).size(), kKeys);
    for (std::uint64_t key = 0; key < kKeys; ++key) {
      ASSERT_EQ(words_.at(snapshot).get(key), pass);
      ASSERT_EQ(strings_.at(snapshot).get(padded(key)), text(key, pass));
    }
  }

  [[nodiscard]] detail::History& history() { return *detail::engine_of(store_).history(); }
  [[nodiscard]] bool is_buffered() { return detail::engine_of(words_).buffer() != nullptr; }
  /// Afterwards the history has the records of all writes.
  void drain() {
    if (is_buffered()) {
      ASSERT_TRUE(detail::engine_of(words_).buffer()->drain());
    }
    history().backlog().file_all();
  }
  void run_copier() {
    drain();
    detail::engine_of(store_).copier().run();
  }
  template <class Subject>
  [[nodiscard]] static detail::Time copied_before(const Subject& index) {
    return detail::engine_of(index).copies()->copied_before();
  }
  [[nodiscard]] bool is_exempt() { return detail::engine_of(words_).is_exempt(); }
  /// Of pass 0. The indexes then hold pass 1.
  [[nodiscard]] Snapshot copied_snapshot() {
    Snapshot snapshot = store_.snapshot();
    overwrite(1);
    run_copier();
    EXPECT_TRUE(copied_before(words_) != 0 && copied_before(strings_) != 0);
    return snapshot;
  }

  Stalls stalls_;
  Interruption interruption_;
};

class Copies : public ::testing::TestWithParam<Mode>, protected WithCopies {};
PMTREE_IN_EVERY_MODE(Copies);

class CopyLimits : public ::testing::Test, protected WithCopies {};

TEST_P(Copies, TakeThePlaceOfTheRecordsAndFreeTheWriters) {
  start(GetParam().options);
  Snapshot held = copied_snapshot();
  const std::uint64_t bytes = store_.stats().history_bytes;
  EXPECT_EQ(bytes, history().copies().bytes());
  EXPECT_TRUE(is_exempt());

  overwrite(2);
  words_.erase_range(100, 200);
  strings_.put("new", "");
  drain();
  EXPECT_EQ(store_.stats().history_bytes, bytes);
  expect_pass(held, 0);
  EXPECT_FALSE(strings_.at(held).contains("new") || words_.at(held).contains(kKeys));
  EXPECT_EQ(code_of([&] { return strings_.at(held).get(std::string(65'536, 'k')); }), Errc::too_large);
  held = {};
  EXPECT_EQ(history().copies().bytes(), 0U);
}

TEST_P(Copies, ACursorGoesOnInOneFromWhereItWas) {
  start(GetParam().options);
  const Snapshot held = store_.snapshot();
  auto up = strings_.at(held).cursor();
  auto down = words_.at(held).cursor();
  up.seek_first();
  down.seek_last();
  for (std::uint64_t step = 0; step < kKeys; ++step, up.next(), down.prev()) {
    if (step == 70) overwrite(1), run_copier(), overwrite(2);
    ASSERT_TRUE(up.key() == padded(step) && up.value() == text(step, 0)) << step;
    ASSERT_TRUE(down.key() == kKeys - 1 - step && down.value() == 0) << step;
  }
  EXPECT_FALSE(up.valid() || down.valid());
  EXPECT_NE(copied_before(strings_), 0U);
}

TEST_P(Copies, AReadThatIsUnderWayWhenItsRecordsGoTurnsToTheCopy) {
  for (const bool scans : {false, true}) {
    start(GetParam().options, single_threaded(&interruption_));
    const Snapshot held = store_.snapshot();
    overwrite(1);
    drain();
    interruption_.act = [&] { run_copier(); };
    EXPECT_EQ(scans ? listed(words_.at(held).all()).at(0).second : words_.at(held).get(0), 0U);
    EXPECT_NE(copied_before(words_), 0U);
  }
}

TEST_F(CopyLimits, ALookupThatMayHaveSeenAnUnrecordedWriteDoesNotTrustTheFilter) {
  start(unbuffered());
  auto& engine = detail::engine_of(words_);
  const detail::Viewpoint<detail::WordLayout> viewpoint(
      engine, std::make_shared<detail::SnapshotState>(detail::engine_of(store_), true));
  overwrite(1);
  EXPECT_TRUE(viewpoint.is_present_state(engine, kKeys));
  run_copier();
  EXPECT_FALSE(viewpoint.is_present_state(engine, kKeys));
  EXPECT_FALSE(viewpoint.is_present_state());
}

TEST_P(Copies, ALaterSnapshotOrTransactionMakesTheWritersRecordAgain) {
  start(GetParam().options);
  const Snapshot held = copied_snapshot();
  for (std::uint64_t pass = 2; pass < 4; ++pass) {
    overwrite(pass);
    Snapshot later = store_.snapshot();
    Transaction txn = store_.begin();
    words_.in(txn).fetch_add(7, 1);
    overwrite(9, kChanges / 2);
    expect_pass(later, pass);
    EXPECT_EQ(code_of([&] { txn.commit(); }), Errc::conflict);
    EXPECT_FALSE(is_exempt());

    later = {};
    for (std::uint64_t count = 0; count < 10'000 && !is_buffered(); ++count) words_.put(count % kKeys, count);
    run_copier();
    EXPECT_EQ(is_exempt(), !is_buffered());
  }
  expect_pass(held, 0);
}

TEST_P(Copies, AreNotMadeForATransactionOrForASnapshotThatIsNoOlder) {
  start(GetParam().options);
  const Snapshot held = store_.snapshot();
  Transaction txn = store_.begin();
  words_.in(txn).fetch_add(7, 1);
  overwrite(1);
  run_copier();
  EXPECT_EQ(history().copies().bytes(), 0U);
  EXPECT_EQ(code_of([&] { txn.commit(); }), Errc::conflict);
  expect_pass(held, 0);
}

TEST_P(Copies, ABatchWithAnIndexThatHasNoneIsRecorded) {
  start(GetParam().options);
  const Snapshot held = store_.snapshot();
  for (std::uint64_t key = 0; key < kKeys; ++key) words_.put(key, 1);
  run_copier();
  EXPECT_TRUE(is_exempt());
  detail::WriteList<detail::WordLayout> to_words;
  detail::WriteList<detail::PackedLayout> to_strings;
  to_words.add({{3, 3}});
  to_strings.add({{padded(3), "later"}});
  detail::apply_batch(std::array<detail::AnyBatchPart, 2>{
      detail::BatchPart<detail::WordLayout>{&detail::engine_of(words_), &to_words},
      detail::BatchPart<detail::PackedLayout>{&detail::engine_of(strings_), &to_strings}});
  expect_pass(held, 0);
}

// Each round's writes race with a copy, with the exemption that follows it, and with the snapshot that ends that.
TEST_P(Copies, SnapshotsStayTheSameBesideWritersAndTheCopier) {
  start(GetParam().options, small_pools(&stalls_));
  const auto write = [&](unsigned thread) {
    thread_local Dice dice(thread);
    const std::uint64_t key = dice.below(kKeys);
    words_.fetch_add(key, 1);
    strings_.put(padded(key), text(key, dice.below(26)));
  };
  std::atomic<unsigned> copied = 0;
  beside_writers(2, write, 2, [&](unsigned thread) {
    for (unsigned round = 0; round < 4 * kEffort; ++round) {
      const detail::Time earlier = copied_before(strings_);
      const Snapshot snapshot = store_.snapshot();
      const auto words = listed(words_.at(snapshot).all());
      const auto strings = listed(strings_.at(snapshot).all());
      const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(300);
      for (unsigned after = 0; after < 3 && (copied == 0 || std::chrono::steady_clock::now() < deadline);) {
        after += copied_before(strings_) != earlier ? 1 : 0;
        for (const auto& [key, value] : words) ASSERT_EQ(words_.at(snapshot).get(key), value);
        ASSERT_EQ(listed(strings_.at(snapshot).all()), strings);
        if (thread == 0 && after == 2) store_.transact([&](Transaction& txn) { words_.in(txn).fetch_add(0, 1); });
        copied += after;
        if (copied == 0 && std::chrono::steady_clock::now() > deadline + std::chrono::seconds(20)) FAIL();
      }
    }
  });
}

TEST_F(CopyLimits, FewChangesAHotKeyOrASmallBudgetGetNone) {
  start(unbuffered());
  Snapshot held = store_.snapshot();
  overwrite(1, kChanges / 2);
  for (std::uint64_t count = 0; count < 10'000; ++count) words_.put(0, count);
  run_copier();
  EXPECT_EQ(history().copies().bytes(), 0U);

  start({.durability = Durability::process, .history_bytes = kMiB - 1});
  held = store_.snapshot();
  overwrite(1);
  run_copier();
  EXPECT_EQ(history().copies().bytes(), 0U);
}

TEST_F(CopyLimits, OneIsMadeOnlyOnceTheChangesHavePaidForItAndIfItFitsAQuarterOfTheBudget) {
  for (const std::uint64_t budget : {24 * kMiB, 40 * kMiB}) {
    start({.durability = Durability::process, .history_bytes = budget});
    for (std::uint64_t key = 0; key < 8000; ++key) strings_.put(padded(key), std::string(1000, 'v'));
    const Snapshot held = store_.snapshot();
    for (std::uint64_t key = 0; key < 4000; ++key) {
      strings_.put(padded(key), "");
      if (key % 50 == 0) run_copier();
      if (key == 300) {
        EXPECT_EQ(history().copies().bytes(), 0U);
      }
    }
    EXPECT_EQ(history().copies().bytes() != 0, budget == 40 * kMiB);
    EXPECT_EQ(strings_.at(held).get(padded(5)), std::string(1000, 'v'));
  }
}

TEST_F(CopyLimits, NoBudgetGivesThemMoreThan256MiB) {
  start({.durability = Durability::process, .history_bytes = UINT64_MAX});
  const Snapshot held = store_.snapshot();
  for (std::uint64_t key = 0; key < 40'000; ++key) words_.put(detail::mix(key), key);
  drain();
  const auto order = history().copies().take_order(*detail::engine_of(words_).copies());
  EXPECT_EQ(order.value().most_bytes, 256 * kMiB);
}

TEST_F(CopyLimits, ASnapshotThatExpiresGivesUpItsCopyButNoValueInHand) {
  start({.durability = Durability::process, .history_bytes = kMiB});
  auto other = store_.index<std::uint64_t, std::string>("other");
  const auto overwrite_other = [&] {
    for (std::uint64_t key = 0; key < 100; ++key) {
      other.put(key, std::string(20'000, 'v'));
      ASSERT_LE(store_.stats().history_bytes, kMiB);
    }
  };
  overwrite_other();
  const Snapshot held = copied_snapshot();
  auto small = strings_.at(held).cursor();
  auto large = strings_.at(held).cursor();
  small.seek(padded(49));
  large.seek(padded(50));

  overwrite_other();
  run_copier();
  EXPECT_EQ(history().copies().bytes(), 0U);
  EXPECT_TRUE(small.value() == text(49, 0) && large.value() == text(50, 0));
  EXPECT_EQ(code_of([&] { return words_.at(held).get(1); }), Errc::expired);
  EXPECT_EQ(code_of([&] { return listed(strings_.at(held).all()); }), Errc::expired);
}

TEST_F(CopyLimits, ADropOrACloseEndsItsReads) {
  start(unbuffered());
  const Snapshot held = copied_snapshot();
  const Words::View words = words_.at(held);
  const Strings::View strings = strings_.at(held);
  const std::uint64_t bytes = history().copies().bytes();
  store_.drop("words");
  EXPECT_LT(history().copies().bytes(), bytes);
  EXPECT_EQ(code_of([&] { return words.get(1); }), Errc::closed);
  store_.close();
  EXPECT_EQ(code_of([&] { return strings.get(padded(1)); }), Errc::closed);
  EXPECT_EQ(code_of([&] { return strings.contains(padded(1)); }), Errc::closed);
}

TEST_F(CopyLimits, AViewThatWasMovedFromTouchesNothingOfItsSnapshot) {
  start(unbuffered());
  Words::View view = words_.at(copied_snapshot());
  static_cast<void>(Words::View(std::move(view)));
  const std::array<std::uint64_t, 1> keys = {1};
  std::array<std::optional<std::uint64_t>, 1> results;
  // NOLINTBEGIN(bugprone-use-after-move)
  EXPECT_EQ(code_of([&] { return view.get(1); }), Errc::closed);
  EXPECT_EQ(code_of([&] { return view.contains(1); }), Errc::closed);
  EXPECT_EQ(code_of([&] { view.get_many(keys, results); }), Errc::closed);
  // NOLINTEND(bugprone-use-after-move)
}

TEST_F(CopyLimits, OneThatIsUnderWayGivesWayToAWriter) {
  start({.durability = Durability::process, .history_bytes = kMiB});
  const std::string large(kMiB / 16 * 13, 'v');
  strings_.put("large", large);
  const Snapshot held = store_.snapshot();
  ASSERT_TRUE(history().copies().set_unfinished(kMiB / 4));
  strings_.erase("large");
  EXPECT_FALSE(history().copies().set_unfinished(0));
  EXPECT_EQ(strings_.at(held).get("large"), large);
}

TEST_F(CopyLimits, ABackupAndABulkLoadWorkBesideAnExemption) {
  start(unbuffered());
  const Snapshot held = copied_snapshot();
  words_.erase_range(0, kKeys);
  words_.bulk_load(std::vector<std::pair<std::uint64_t, std::uint64_t>>{{1, 5}, {kKeys, 5}});
  ASSERT_TRUE(is_exempt());
  store_.backup(folder_.path() / "backup");
  EXPECT_TRUE(is_whole(Store::open(folder_.path() / "backup").index<std::uint64_t, std::uint64_t>("words"),
                       {{1, 5}, {kKeys, 5}}));
  expect_pass(held, 0);
}

TEST_F(CopyLimits, AfterOneThatCameTooLateTheNextWaitsLonger) {
  start(unbuffered());
  detail::CopyList& list = *detail::engine_of(words_).copies();
  const auto orders_after = [&](std::uint64_t first, std::uint64_t count) {
    const Snapshot held = store_.snapshot();
    for (std::uint64_t key = first; key < first + count; ++key) words_.put(key, key);
    history().backlog().file_all();
    return history().copies().take_order(list).has_value();
  };
  EXPECT_TRUE(orders_after(10'000, 400));
  EXPECT_FALSE(orders_after(20'000, 400));
  EXPECT_TRUE(orders_after(30'000, 1200));
}

}  // namespace
}  // namespace pmtree::testing
