// What each call promises, on one thread. Plain writes between a transaction's steps stand for other threads.
#include <limits>
#include <thread>

#include "transaction/fixture.hpp"

namespace pmtree::testing {
namespace {

using Transactions = InEveryMode;
PMTREE_IN_EVERY_MODE(Transactions);

class Lifetimes : public ::testing::Test, protected TwoIndexes {};

TEST_P(Transactions, ShowNothingUntilTheyCommitAndThenAll) {
  words_.put(1, 10);
  Transaction txn = store_.begin();
  EXPECT_FALSE(words_.in(txn).insert(1, 0));
  EXPECT_FALSE(words_.in(txn).update(2, 0));
  EXPECT_EQ(words_.in(txn).fetch_add(1, 5), 10U);
  EXPECT_TRUE(strings_.in(txn).insert("a", "b"));
  EXPECT_TRUE(strings_.in(txn).update("a", std::string(3000, 'c')));
  EXPECT_EQ(words_.in(txn).get(1), 15U);
  EXPECT_EQ(words_.get(1), 10U);
  const Snapshot before = store_.snapshot();
  txn.commit();
  EXPECT_TRUE(is_whole(words_, {{1, 15}}));
  EXPECT_TRUE(is_whole(strings_, {{"a", std::string(3000, 'c')}}));
  EXPECT_EQ(words_.at(before).get(1), 10U);
  EXPECT_FALSE(strings_.at(before).contains("a"));
}

TEST_P(Transactions, AScanAtASnapshotMissesWhatItsVisitorWritesAhead) {
  constexpr std::uint64_t kEnd = 4000;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> before;
  for (std::uint64_t key = 0; key < kEnd; key += 2) before.emplace_back(key, key);
  words_.bulk_load(before);
  const Snapshot snapshot = store_.snapshot();
  words_.put(kEnd, 0);
  decltype(before) seen;
  words_.at(snapshot).scan(0, SIZE_MAX, [&](std::uint64_t key, std::uint64_t value) {
    seen.emplace_back(key, value);
    if (key % 50 != 0) return;
    words_.put(key + 300, 1);
    words_.put(key + 301, 1);
    words_.erase(key + 302);
  });
  EXPECT_EQ(seen, before);
}

TEST_P(Transactions, ConflictExactlyWhereTheyHaveRead) {
  for (std::uint64_t key = 0; key <= 100; key += 10) words_.put(key, key);
  const auto conflicts_of = [&](const std::function<void(const Words::Edit&)>& read) {
    std::vector<std::uint64_t> keys;
    for (const std::uint64_t key : {0U, 19U, 20U, 21U, 30U, 31U, 35U, 39U, 40U, 101U}) {
      Transaction txn = store_.begin();
      read(words_.in(txn));
      strings_.in(txn).put("mark", std::to_string(key));
      words_.put(key, key);
      if (key % 10 != 0) words_.erase(key);
      strings_.erase("mark");
      if (code_of([&] { txn.commit(); }) == Errc::conflict) keys.push_back(key);
      EXPECT_EQ(strings_.contains("mark"), keys.empty() || keys.back() != key);
    }
    return keys;
  };
  using Keys = std::vector<std::uint64_t>;
  EXPECT_EQ(conflicts_of([](auto& edit) { (void)edit.get(20), (void)edit.contains(21); }), (Keys{20, 21}));
  EXPECT_EQ(conflicts_of([](auto& edit) { (void)listed(edit.range(20, 35)); }), (Keys{20, 21, 30, 31}));
  EXPECT_EQ(conflicts_of([](auto& edit) { (void)listed(edit.range(21, 40).reversed()); }), (Keys{21, 30, 31, 35, 39}));
  EXPECT_EQ(conflicts_of([](auto& edit) { edit.scan(19, 2, [](auto, auto) {}); }), (Keys{19, 20, 21, 30}));
  EXPECT_EQ(conflicts_of([](auto& edit) { (void)listed(edit.range_from(95)); }), (Keys{101}));
  EXPECT_EQ(conflicts_of([](auto& edit) { edit.cursor().seek_for_prev(35); }), (Keys{30, 31, 35}));
  EXPECT_EQ(conflicts_of([](auto& edit) { edit.cursor().seek_last(); }), (Keys{101}));
  EXPECT_EQ(conflicts_of([](auto& edit) { EXPECT_FALSE(edit.erase(21)); }), (Keys{21}));
  EXPECT_EQ(conflicts_of([](auto& edit) { EXPECT_EQ(edit.erase_range(31, 39), 0U); }), (Keys{31, 35}));
  EXPECT_EQ(conflicts_of([](auto& edit) { edit.put(20, 20), (void)edit.get(20); }), Keys());
}

TEST_P(Transactions, ThatOnlyReadOrOnlyWriteNeverConflict) {
  for (std::uint64_t key = 0; key < 10; ++key) words_.put(2 * key, 0);
  Transaction reader = store_.begin();
  Transaction writer = store_.begin();
  EXPECT_EQ(listed(words_.in(reader).all()).size(), 10U);
  words_.in(writer).put(0, 1);
  words_.in(writer).erase(1);
  words_.in(writer).erase_range(4, 100);
  words_.in(writer).put(7, 1);
  for (std::uint64_t key = 0; key < 10; ++key) words_.put(key, 2);
  reader.commit();
  writer.commit();
  EXPECT_TRUE(is_whole(words_, {{0, 1}, {2, 2}, {3, 2}, {7, 1}}));
}

TEST_P(Transactions, ThatEraseARangeUnreadStillAnswerForTheirReads) {
  for (const bool disturbed : {false, true}) {
    Transaction txn = store_.begin();
    (void)strings_.in(txn).get("read");
    words_.in(txn).erase_range(0, 10);
    words_.put(5, 5);
    if (disturbed) strings_.put("read", "");
    EXPECT_EQ(code_of([&] { txn.commit(); }), disturbed ? std::optional(Errc::conflict) : std::nullopt);
    EXPECT_EQ(words_.contains(5), disturbed);
  }
}

TEST_P(Transactions, TransactTriesAgainAndReturnsTheLastResult) {
  unsigned tries = 0;
  const auto result = store_.transact([&](Transaction& txn) {
    const std::uint64_t seen = words_.in(txn).fetch_add(1, 100);
    // The later tries have turns, and still may wait for another writer.
    if (++tries <= 12) std::jthread([&] { words_.fetch_add(1, 1); }).join();
    return std::make_unique<std::uint64_t>(seen);
  });
  EXPECT_EQ(*result, 12U);
  EXPECT_EQ(words_.get(1), 112U);
  const auto erased = store_.transact([&](Transaction& txn) { return words_.in(txn).erase(1); });
  static_assert(std::is_same_v<decltype(erased), const bool>);
  EXPECT_TRUE(erased);
}

TEST_P(Transactions, FetchAddWrapsInEveryWidthAndLayout) {
  auto narrow = store_.index<std::uint32_t, std::int8_t>("narrow");
  auto named = store_.index<std::string, std::int32_t>("named");
  EXPECT_EQ(narrow.fetch_add(1, -128), 0);
  const Snapshot before = store_.snapshot();
  EXPECT_EQ(narrow.fetch_add(1, -1), -128);
  EXPECT_TRUE(narrow.compare_exchange(1, 127, -1));
  EXPECT_EQ(narrow.fetch_add(1, 1), -1);
  EXPECT_EQ(narrow.get(1), 0);
  EXPECT_EQ(narrow.at(before).get(1), -128);
  for (const std::string& key : {std::string("short"), std::string(300, 'k')}) {
    EXPECT_EQ(named.fetch_add(key, INT32_MAX), 0);
    EXPECT_EQ(named.fetch_add(key, 1), INT32_MAX);
    EXPECT_EQ(named.get(key), INT32_MIN);
  }
}

TEST_F(Lifetimes, AnExceptionRollsBackAndPassesOn) {
  for (const Errc code : {Errc::conflict, Errc::expired, Errc::io}) {
    const auto body = [&](Transaction& txn) {
      words_.in(txn).put(1, 1);
      throw Error(code, "not this transaction's");
    };
    EXPECT_TRUE(fails(code, "not this", [&] { store_.transact(body); }));
  }
  store_.transact([&](Transaction& txn) { words_.in(txn).put(1, 1), txn.rollback(); });
  EXPECT_EQ(words_.size(), 0U);
  EXPECT_EQ(store_.stats().snapshots, 0U);
  store_.transact([&](Transaction& txn) { words_.in(txn).put(1, 1), txn.commit(); });
  EXPECT_EQ(words_.size(), 1U);
}

TEST_F(Lifetimes, WhatCameFromATransactionEndsWithIt) {
  words_.put(1, 1);
  words_.put(2, 2);
  std::optional<Transaction> txn = store_.begin();
  const Words::Edit edit = words_.in(*txn);
  const auto erased = edit.erase(3);
  auto cursor = edit.cursor();
  cursor.seek_first();
  Transaction moved = std::move(*txn);
  EXPECT_EQ(code_of([&] { txn->commit(); }), Errc::closed);
  EXPECT_EQ(edit.get(1), 1U);
  moved = store_.begin();
  txn.reset();
  EXPECT_EQ(cursor.key(), 1U);
  for (const std::function<void()>& use : std::initializer_list<std::function<void()>>{
           [&] { (void)edit.get(1); }, [&] { edit.put(1, 2); }, [&] { edit.erase_range(0, 9); }, [&] { cursor.next(); },
           [&] { cursor.seek_last(); }, [&] { (void)static_cast<bool>(erased); }}) {
    EXPECT_TRUE(fails(Errc::closed, "transaction has ended", use));
  }
  moved.commit();
  EXPECT_EQ(code_of([&] { moved.commit(); }), Errc::closed);
  EXPECT_EQ(code_of([&] { return words_.in(moved); }), Errc::closed);
}

TEST_F(Lifetimes, AScanEndsIfItsVisitorReplacesTheView) {
  for (std::uint64_t key = 0; key < 200; ++key) words_.put(key, key);
  Words::View view = words_.at(store_.snapshot());
  const Words::View other = words_.at(store_.snapshot());
  EXPECT_EQ(code_of([&] { return view.scan(0, 200, [&](auto /*key*/, auto /*value*/) { view = other; }); }),
            Errc::closed);
  EXPECT_EQ(view.scan(0, 200, [](auto /*key*/, auto /*value*/) {}), 200U);
}

TEST_F(Lifetimes, ARangeKeepsItsSnapshotAndItsIndex) {
  using Orders = Index<std::tuple<std::string, std::uint64_t>, std::string>;
  const auto orders = [&] { return store_.index<Orders::key_type, std::string>("orders"); };
  orders().put({"pear", 1}, "one");
  orders().put({"pearl", 2}, "two");
  {
    const auto range = orders().at(store_.snapshot()).prefix("pear");
    orders().erase({"pear", 1});
    orders().put({"pear", 3}, "three");
    EXPECT_EQ(store_.stats().snapshots, 1U);
    std::vector<std::uint64_t> numbers;
    for (const auto& [fruit, number] : range.keys()) numbers.push_back(number);
    EXPECT_EQ(numbers, std::vector<std::uint64_t>{1});
  }
  EXPECT_EQ(store_.stats().snapshots, 0U);
}

TEST_F(Lifetimes, ACursorsValueOutlastsAWriteToItsKey) {
  Transaction txn = store_.begin();
  strings_.in(txn).put("a", std::string(500, 'x'));
  auto cursor = strings_.in(txn).cursor();
  cursor.seek_first();
  const std::string_view value = cursor.value();
  strings_.in(txn).put("a", std::string(500, 'y'));
  strings_.in(txn).put("b", "new");
  EXPECT_EQ(value, std::string(500, 'x'));
  cursor.next();
  EXPECT_EQ(cursor.value(), "new");
}

TEST_F(Lifetimes, OnlyItsOwnOpenStoreServes) {
  Store other = detail::open_store(folder_.path() / "other", unbuffered(), single_threaded());
  Transaction foreign = other.begin();
  const Snapshot snapshot = other.snapshot();
  EXPECT_TRUE(fails(Errc::invalid_argument, "another store", [&] { return words_.at(snapshot); }));
  EXPECT_TRUE(fails(Errc::invalid_argument, "another store", [&] { return words_.in(foreign); }));
  const auto view = other.index<int, int>("").at(snapshot);
  other.index<int, int>("").in(foreign).put(1, 1);
  other.close();
  EXPECT_EQ(code_of([&] { return words_.at(snapshot); }), Errc::closed);
  EXPECT_EQ(code_of([&] { return words_.at(Snapshot()); }), Errc::closed);
  EXPECT_EQ(code_of([&] { return view.get(1); }), Errc::closed);
  EXPECT_EQ(code_of([&] { foreign.commit(); }), Errc::closed);
  EXPECT_EQ(code_of([&] { return other.snapshot(); }), Errc::closed);
  EXPECT_EQ(code_of([&] { store_.transact([&](Transaction&) { store_.close(); }); }), Errc::closed);
}

TEST_F(Lifetimes, ADropEndsTheViewsOfItsIndexAndTheCommitsThatUsedIt) {
  words_.put(1, 1);
  const Snapshot snapshot = store_.snapshot();
  const Words::View view = words_.at(snapshot);
  Transaction txn = store_.begin();
  strings_.in(txn).put("copy", std::to_string(*words_.in(txn).get(1)));
  store_.drop("words");
  EXPECT_EQ(code_of([&] { return view.get(1); }), Errc::closed);
  EXPECT_EQ(code_of([&] { txn.commit(); }), Errc::closed);
  EXPECT_EQ(strings_.size(), 0U);
}

TEST_F(Lifetimes, AChildOfForkFindsThemClosedAndHarmsNothing) {
  Snapshot snapshot = store_.snapshot();
  Transaction txn = store_.begin();
  const Words::Edit edit = words_.in(txn);
  edit.put(1, 1);
  in_child([&] {
    EXPECT_EQ(code_of([&] { return edit.get(1); }), Errc::closed);
    EXPECT_EQ(code_of([&] { txn.commit(); }), Errc::closed);
    txn.rollback();
    snapshot = {};
  });
  EXPECT_EQ(words_.size(), 0U);
  txn.commit();
  EXPECT_FALSE(words_.at(snapshot).contains(1));
}

}  // namespace
}  // namespace pmtree::testing
