// What snapshots and transactions cost, and what happens when DRAM, the budget or the store runs out.
#include <deque>

#include "pmtree/detail/engine/store_engine.hpp"
#include "storage/counted_new.hpp"
#include "transaction/fixture.hpp"

namespace pmtree::testing {
namespace {

class Limits : public ::testing::Test, protected TwoIndexes {
 protected:
  void set_budget(std::uint64_t bytes) { start_over({.durability = Durability::process, .history_bytes = bytes}); }
  [[nodiscard]] bool has_expired(const Snapshot& snapshot) const {
    return code_of([&] { return words_.at(snapshot).get(0); }) == Errc::expired;
  }

  ModelOf<Strings> model_;
};

using Large = InEveryMode;
PMTREE_IN_EVERY_MODE(Large);

TEST_P(Large, ATransactionOfAHundredThousandWritesWorks) {
  constexpr std::uint64_t kEach = 50'000;
  const Snapshot before = store_.snapshot();
  store_.transact([&](Transaction& txn) {
    for (std::uint64_t number = 0; number < kEach; ++number) {
      words_.in(txn).insert(detail::mix(number), number);
      strings_.in(txn).put(random_key(number), "v");
    }
  });
  EXPECT_EQ(words_.size() + strings_.size(), 2 * kEach);
  EXPECT_TRUE(listed(strings_.at(before).all()).empty());
  expect_sound(store_);
}

TEST_F(Limits, AWritePastTheLimitIsRefusedAndTheRestStands) {
  words_.put(UINT64_MAX - 1, 0);
  Transaction txn = store_.begin();
  const Words::Edit edit = words_.in(txn);
  for (std::uint64_t key = 0; key < 1'000'000; ++key) edit.put(key, key);
  EXPECT_TRUE(fails(Errc::too_large, "1,000,000 keys", [&] { strings_.in(txn).put("", ""); }));
  EXPECT_EQ(code_of([&] { edit.erase_range(5, UINT64_MAX); }), Errc::too_large);
  EXPECT_TRUE(fails(Errc::too_large, "65535", [&] { strings_.in(txn).put(std::string(65'536, 'k'), ""); }));
  edit.put(7, 8);
  EXPECT_EQ(edit.get(6), 6U);
  EXPECT_TRUE(edit.contains(UINT64_MAX - 1));
}

TEST_F(Limits, ASnapshotThatIsHeldForEverCostsAtMostTheBudget) {
  for (const std::size_t value_bytes : {1U, 200U, 20'000U}) {
    set_budget(kMiB);
    const std::uint64_t count = 3 * kMiB / (value_bytes + 80);
    fill(strings_, model_, 0, count, value_bytes);
    const std::size_t dram = live_dram_bytes();
    const Snapshot held = store_.snapshot();
    std::uint64_t most = 0;
    std::uint64_t number = 0;
    for (; number < count && !has_expired(held); ++number) {
      strings_.put(key_for<Strings>(number), value_for<Strings>(number + 1, value_bytes));
      most = std::max<std::uint64_t>(most, live_dram_bytes() - std::min(dram, live_dram_bytes()));
    }
    EXPECT_LT(number, count);
    EXPECT_LE(most, kMiB + kMiB / 8) << "the rest is the store's own";
    EXPECT_GE(most, kMiB / 2);
    EXPECT_TRUE(fails(Errc::expired, "history_bytes", [&] { return listed(strings_.at(held).all()); }));
    fill(strings_, model_, 0, count, value_bytes);
    EXPECT_EQ(store_.stats().history_bytes, 0U) << "writers have stopped recording";
  }
}

TEST_F(Limits, AFewOldValuesDoNotKeepTheRoomOfAllThatLayBetweenThem) {
  constexpr std::uint64_t kKeys = 4000;
  set_budget(2 * kMiB);
  const auto key_of = [](std::size_t bytes, std::uint64_t number) { return key_for<Strings>(bytes * kKeys + number); };
  for (std::size_t bytes = 128; bytes < 256; bytes += 8) {
    for (std::uint64_t number = 0; number < kKeys; number += 20)
      strings_.put(key_of(bytes, number), std::string(bytes, 'v'));
  }
  const Snapshot old = store_.snapshot();
  const std::size_t dram = live_dram_bytes();
  for (std::size_t bytes = 128; bytes < 256; bytes += 8) {
    const std::string value(bytes, 'w');
    for (std::uint64_t number = 0; number < kKeys / 20; ++number) strings_.put(key_of(0, number), value);
    std::vector<Snapshot> young;
    for (std::uint64_t number = 0; number < kKeys; ++number) {
      if (number % (kKeys / 20) == 0) young.push_back(store_.snapshot());
      strings_.put(number % 21 == 0 ? key_of(bytes, number / 21 * 20) : key_of(0, number % (kKeys / 20)), value);
    }
    EXPECT_LT(live_dram_bytes() - dram, 8 * kMiB) << bytes;
  }
}

TEST_F(Limits, OnlyTheOldestSnapshotsGiveWay) {
  set_budget(kMiB);
  fill(strings_, model_, 0, 100, 1000);
  std::deque<std::pair<Snapshot, ModelOf<Strings>>> snapshots;
  for (std::size_t round = 0; round < 30; ++round) {
    snapshots.emplace_back(store_.snapshot(), model_);
    fill(strings_, model_, 0, 100, 1001 + round);
    ASSERT_LE(store_.stats().history_bytes, kMiB);
    while (has_expired(snapshots.front().first)) snapshots.pop_front();
    ASSERT_GE(snapshots.size(), std::min<std::size_t>(round + 1, 7));
    for (const auto& [snapshot, model] : snapshots) {
      ASSERT_EQ(listed(strings_.at(snapshot).all()),
                listed(model | std::views::transform([](const auto& pair) {
                         return std::pair<std::string_view, std::string_view>(pair);
                       })));
    }
  }
  EXPECT_LT(snapshots.size(), 11U);
}

TEST_F(Limits, WhatNoSnapshotNeedsCostsNothing) {
  set_budget(kMiB / 4);
  fill(strings_, model_, 0, 10, 1000);
  const Snapshot held = store_.snapshot();
  const std::uint64_t files = store_.stats().file_bytes;
  for (std::uint64_t number = 0; number < 30'000; ++number) {
    store_.transact([&](Transaction& txn) {
      strings_.in(txn).put(key_for<Strings>(number % 10), value_for<Strings>(number, 1000));
    });
  }
  EXPECT_EQ(strings_.at(held).get(key_for<Strings>(3)), model_[key_for<Strings>(3)]);
  EXPECT_EQ(store_.stats().file_bytes, files) << "30 MB have been written beside the snapshot";
}

TEST_F(Limits, WritesToNewKeysSweepOutWhatAnOlderSnapshotHasLeft) {
  const auto history_after_writes = [&](std::uint64_t first) {
    for (std::uint64_t key = first; key < first + 40'000; ++key) strings_.put(key_for<Strings>(key), "");
    return store_.stats().history_bytes;
  };
  fill(strings_, model_, 0, 500, 1000);
  Snapshot held = store_.snapshot();
  fill(strings_, model_, 0, 500, 1000);
  held = store_.snapshot();
  const std::uint64_t after_garbage = history_after_writes(100'000);

  held = {};
  held = store_.snapshot();
  EXPECT_LT(after_garbage, history_after_writes(200'000) + 100'000);
}

TEST_F(Limits, SweepsKeepUpWithAscendingKeysUnderOverlappingSnapshots) {
  Snapshot held = store_.snapshot();
  std::uint64_t most = 0;
  for (std::uint64_t key = 0; key < 100'000; ++key) {
    words_.put(key, key);
    if (key % 1000 != 0) continue;
    held = store_.snapshot();
    most = std::max(most, store_.stats().history_bytes);
  }
  EXPECT_LT(most, kMiB);
}

TEST_F(Limits, ASnapshotOutlastsTheFilterOfChangedKeys) {
  constexpr std::uint64_t kKeys = 20'000;
  set_budget(2 * kMiB - 1);  // Its filter is crowded by about 16,000.
  const Snapshot held = store_.snapshot();
  for (std::uint64_t key = 0; key < kKeys; ++key) words_.put(detail::mix(key), key);
  ASSERT_FALSE(
      detail::engine_of(store_).history()->filter().may_hold(detail::engine_of(words_).hash_of(detail::mix(1)), {}));
  for (std::uint64_t key = 0; key < kKeys; ++key) ASSERT_EQ(words_.at(held).get(detail::mix(key)), std::nullopt);
}

TEST_F(Limits, TheLastSnapshotFreesTheHistory) {
  Snapshot held = store_.snapshot();
  for (std::uint64_t key = 0; key < 20'000; ++key) words_.put(detail::mix(key), key);
  EXPECT_GT(store_.stats().history_bytes, kMiB);
  held = {};
  EXPECT_EQ(store_.stats().history_bytes, 0U);
}

TEST_P(Large, WritesOfAnySizeStopRecordingSoonAfterTheLastSnapshot) {
  for (const std::size_t bytes : {100U, 400'000U}) {
    static_cast<void>(store_.snapshot());
    for (std::size_t written = 0; written < kMiB; written += bytes) strings_.put("key", std::string(bytes, 'v'));
    EXPECT_FALSE(detail::engine_of(store_).history()->snapshots().recording()) << bytes;
  }
}

// If either took quadratic time, the test would not end within its limit.
TEST_F(Limits, TakingTheFirstOfAQueueCrossesNoErasedKeyTwice) {
  constexpr std::uint64_t kCount = PMTREE_ASAN ? 60'000 : 300'000;
  const Snapshot old = store_.snapshot();
  for (std::uint64_t key = 0; key < 2 * kCount; ++key) words_.put(key, key);
  std::uint64_t next = 0;
  const auto pop = [&](Transaction& txn) {
    ASSERT_EQ(*words_.in(txn).all().keys().begin(), next);
    words_.in(txn).erase(next++);
  };
  while (next < kCount) {
    store_.transact([&](Transaction& txn) { strings_.put("moves the clock", ""), pop(txn); });
  }
  store_.transact([&](Transaction& txn) {
    while (next < 2 * kCount) pop(txn);
    words_.in(txn).put(7, 7);
    EXPECT_EQ(*words_.in(txn).all().keys().begin(), 7U);
  });
}

TEST_F(Limits, ABodyThatHasCommittedIsNotRunAgain) {
  set_budget(0);
  const Snapshot old = store_.snapshot();
  const auto body = [&](Transaction& txn) {
    words_.fetch_add(1, 1);
    words_.in(txn).put(2, 2);
    txn.commit();
    if (words_.get(1) == 1) static_cast<void>(words_.at(old).get(1));
  };
  EXPECT_EQ(code_of([&] { store_.transact(body); }), Errc::expired);
  EXPECT_EQ(words_.get(1), 1U);
}

TEST_F(Limits, AValueLargerThanTheBudgetIsNotCopied) {
  set_budget(kMiB);
  strings_.put("large", std::string(2 * kMiB, 'v'));
  const Snapshot held = store_.snapshot();
  strings_.erase("large");
  EXPECT_LT(store_.stats().history_bytes, kMiB);
  EXPECT_EQ(code_of([&] { return strings_.at(held).get("large"); }), Errc::expired);
}

TEST_F(Limits, ATransactionGetsThroughWithNoBudgetAtAll) {
  set_budget(0);
  Transaction reader = store_.begin();
  Transaction writer = store_.begin();
  words_.in(reader).insert(1, 1);
  words_.in(writer).put(2, 2);
  words_.in(writer).erase_range(3, 4);
  words_.put(3, 3);
  EXPECT_EQ(code_of([&] { return words_.in(reader).get(5); }), Errc::expired);
  EXPECT_EQ(code_of([&] { reader.commit(); }), Errc::conflict);
  writer.commit();
  unsigned tries = 0;
  store_.transact([&](Transaction& txn) {
    if (++tries == 1) strings_.put("elsewhere", "");
    for (std::uint64_t key = 10; key < 2000; ++key) words_.in(txn).fetch_add(key, 1);
  });
  EXPECT_EQ(tries, 2U);
  EXPECT_EQ(words_.size(), 1991U);
}

TEST_F(Limits, AFullStoreErasesBesideASnapshot) {
  for (const bool buffered : {false, true}) {
    start_over({.durability = buffered ? Durability::deferred : Durability::process,
                .max_bytes = 9 * kMiB,
                .write_buffer_bytes = kMiB},
               small_environment());
    model_.clear();
    EXPECT_EQ(code_of([&] { fill(strings_, model_, 0, UINT32_MAX, 200); }), Errc::no_space);
    const auto before = listed(strings_.all());
    const Snapshot held = store_.snapshot();
    EXPECT_EQ(code_of([&] {
                store_.transact([&](Transaction& txn) {
                  for (const char* const key : {"a", "b"}) strings_.in(txn).put(key, std::string(kMiB, 'v'));
                });
              }),
              Errc::no_space);
    EXPECT_TRUE(strings_.erase(before.back().first));
    EXPECT_EQ(strings_.erase_range(before[before.size() - 500].first, "z"), 499U);
    EXPECT_EQ(strings_.erase_range("", "z"), before.size() - 500);
    EXPECT_EQ(listed(strings_.at(held).all()), before);
    EXPECT_TRUE(is_whole(strings_, {}));
  }
}

TEST_P(Large, ALackOfMemoryAnywhereChangesNothing) {
  static thread_local unsigned allowed;
  ModelOf<Strings> model;
  fill(strings_, model, 0, 100);
  const auto before = listed(strings_.all());
  const Snapshot held = store_.snapshot();
  for (unsigned allocations = 0;; ++allocations) {
    const std::string last = key_for<Strings>(60);
    allowed = allocations;
    new_shall_fail = []() noexcept { return allowed-- == 0; };
    const std::optional<Errc> code = code_of([&] {
      store_.transact([&](Transaction& txn) {
        words_.in(txn).fetch_add(1, 1);
        strings_.in(txn).put("z", "a value that takes a block");
        return strings_.in(txn).erase_range("", last);
      });
    });
    new_shall_fail = nullptr;
    ASSERT_EQ(listed(strings_.at(held).all()), before);
    if (!code) break;
    ASSERT_EQ(code, Errc::no_space);
    ASSERT_EQ(listed(strings_.all()), before);
  }
  EXPECT_EQ(words_.get(1), 1U);
  EXPECT_EQ(strings_.size(), 41U);
}

TEST_F(Limits, ALackOfMemoryLosesNoRecordOfTheBacklog) {
  static thread_local unsigned allowed;
  fill(strings_, model_, 0, 400);
  const auto before = listed(strings_.all());
  const Snapshot held = store_.snapshot();
  unsigned failures = 0;
  for (unsigned number = 0; number < 400; ++number) {
    const std::string key = key_for<Strings>(number);
    allowed = number % 7;
    new_shall_fail = []() noexcept { return allowed-- == 0; };
    failures += code_of([&] { strings_.put(key, "later"); }) == Errc::no_space ? 1 : 0;
    allowed = 0;
    if (number % 3 == 0) failures += code_of([&] { return strings_.at(held).contains(key); }) == Errc::no_space ? 1 : 0;
    new_shall_fail = nullptr;
  }
  EXPECT_GT(failures, 0U);
  EXPECT_EQ(listed(strings_.at(held).all()), before);
}

}  // namespace
}  // namespace pmtree::testing
