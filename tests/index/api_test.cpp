// Ranges, cursors, batches, bulk loads, backups, counters and lifetimes, on one thread.
#include <algorithm>
#include <array>
#include <fstream>
#include <functional>
#include <numeric>
#include <ranges>

#include "index/fixture.hpp"

namespace pmtree::testing {
namespace {

using namespace std::string_literals;
using detail::mix;
using Numbers = std::vector<std::uint64_t>;
using Texts = std::vector<std::string>;
using Pairs = std::vector<std::pair<std::uint64_t, std::uint64_t>>;

static_assert(std::ranges::input_range<Words::Range> && std::ranges::input_range<const Strings::Range>);
static_assert(std::ranges::view<Words::Range> && std::ranges::viewable_range<Strings::Range>);
static_assert(!std::ranges::borrowed_range<Words::Range>);
static_assert(std::same_as<std::ranges::range_value_t<Strings::Range>, std::pair<std::string_view, std::string_view>>);
static_assert(std::is_nothrow_move_constructible_v<Words> && std::is_nothrow_move_assignable_v<Words>);
static_assert(!std::copyable<Words> && std::movable<Words::Cursor> && std::copyable<Strings::Batch>);

Numbers numbers(std::uint64_t from, std::uint64_t to, std::uint64_t step = 1) {
  Numbers all;
  for (; from < to; from += step) all.push_back(from);
  return all;
}

/// Each key with its own successor.
Pairs pairs(const Numbers& keys) {
  Pairs all;
  for (const std::uint64_t key : keys) all.emplace_back(key, key + 1);
  return all;
}

Pairs contents(const Words& index) {
  Pairs all;
  for (const auto entry : index.all()) all.push_back(entry);
  return all;
}

class Api : public InEveryMode {
 protected:
  /// The multiples of ten below 10,000.
  Words tens() {
    auto index = open<Words>();
    for (std::uint64_t at = 0; at < 1000; ++at) index.put(at * 37 % 1000 * 10, at * 37 % 1000 * 10 + 1);
    return index;
  }
};

TEST_P(Api, ARangeIncludesItsStartAndNotItsEndInEitherDirection) {
  const Words index = tens();
  for (const auto& [from, to] :
       Pairs{{0, 1}, {10, 5000}, {11, 5001}, {9990, UINT64_MAX}, {20, 20}, {21, 29}, {50, 10}}) {
    const Numbers expected = numbers(detail::round_up(from, 10), std::min<std::uint64_t>(to, 10000), 10);
    EXPECT_EQ(keys_in<std::uint64_t>(index.range(from, to)), expected);
    EXPECT_EQ(keys_in<std::uint64_t>(index.range(from, to).reversed()), reversed(expected));
    EXPECT_EQ(keys_in<std::uint64_t>(index.range(from, to).reversed().reversed()), expected);
  }
  EXPECT_EQ(keys_in<std::uint64_t>(index.range_from(9975).reversed()), (Numbers{9990, 9980}));
}

TEST_P(Api, ARangeFeedsTheStandardViewsAndAlgorithms) {
  const Words index = tens();
  const auto is_round = [](std::uint64_t key) { return key % 1000 == 0; };
  Numbers seen;
  for (const auto key :
       index.all().reversed() | std::views::keys | std::views::filter(is_round) | std::views::take(3)) {
    seen.push_back(key);
  }
  EXPECT_EQ(seen, (Numbers{9000, 8000, 7000}));
  EXPECT_EQ(std::ranges::distance(index.range(100, 200)), 10);
  EXPECT_EQ(std::ranges::max(index.range(100, 200) | std::views::values), 191U);

  auto named = index.range(100, 200);
  EXPECT_EQ(std::ranges::distance(named | std::views::drop(4)), 6);
  EXPECT_EQ(std::ranges::distance(named), 10);
}

TEST_P(Api, ARangeKeepsItsBoundsAndStartsAfreshEachTime) {
  auto index = open<Strings>();
  const Strings::Range range = index.range(std::string(40, 'a'), std::string(40, 'c'));
  EXPECT_EQ(keys_in<std::string>(range), Texts());
  for (const char* key : {"a", "b", "d"}) index.put(key, "");
  EXPECT_EQ(keys_in<std::string>(range), Texts{"b"});
}

TEST_P(Api, APrefixMayEndInAnyByte) {
  auto index = open<Strings>();
  Texts keys = {""};
  for (std::size_t at = 0; keys[at].size() < 5; ++at) {
    for (const char byte : "\0a\xfe\xff"s) keys.push_back(keys[at] + byte);
  }
  for (const std::string& key : keys) index.put(key, "");
  const Texts prefixes(keys.begin(), keys.begin() + 40);
  std::sort(keys.begin(), keys.end());
  for (const std::string& prefix : prefixes) {
    Texts expected = keys;
    std::erase_if(expected, [&](const std::string& key) { return !key.starts_with(prefix); });
    ASSERT_EQ(keys_in<std::string>(index.prefix(prefix)), expected);
    ASSERT_EQ(keys_in<std::string>(index.prefix(prefix).reversed()), reversed(expected));
  }
}

TEST_P(Api, ALoopOverARangeMayWrite) {
  Words index = tens();
  Numbers seen;
  for (const auto [key, value] : index.all()) {
    seen.push_back(key);
    index.erase(key);
    index.erase(key + 10);
    if (key % 10 == 0) index.put(key + 1, 0);
  }
  Numbers expected;
  for (const std::uint64_t key : numbers(0, 10000, 20)) expected.insert(expected.end(), {key, key + 1});
  EXPECT_EQ(seen, expected);
  EXPECT_EQ(index.size(), 0U);
}

TEST_P(Api, AScanStopsAtItsLimitOrWhenToldAndMayCallTheIndex) {
  Words index = tens();
  EXPECT_EQ(index.scan(0, 0, [](auto, auto) { FAIL(); }), 0U);
  EXPECT_EQ(index.scan(5, 200, [](auto, auto) {}), 200U);
  EXPECT_EQ(index.scan(5, 200, [](auto key, auto) { return key < 1000; }), 100U);
  EXPECT_EQ(code_of([&] { index.scan(0, 9, [](auto, auto) { throw Error(Errc::io, ""); }); }), Errc::io);
  EXPECT_EQ(
      index.scan(0, SIZE_MAX, [&](auto key, auto) { return index.erase(key) && (key != 500 || index.check().ok()); }),
      1000U);
  EXPECT_EQ(index.size(), 0U);
}

TEST_P(Api, ACursorOffEitherEndStaysThereUntilItSeeks) {
  auto index = open<Words>();
  auto cursor = index.cursor();
  EXPECT_FALSE(cursor.valid());
  EXPECT_EQ(code_of([&] { return cursor.key(); }), Errc::invalid_argument);
  EXPECT_EQ(code_of([&] { return cursor.value(); }), Errc::invalid_argument);
  cursor.seek_last();
  EXPECT_FALSE(cursor.valid());
  index.put(5, 6);
  for (const bool forward : {true, false}) {
    forward ? cursor.seek_first() : cursor.seek_last();
    EXPECT_EQ(cursor.value(), 6U);
    forward ? cursor.next() : cursor.prev();
    forward ? cursor.prev() : cursor.next();
    EXPECT_FALSE(cursor.valid());
  }
}

TEST_P(Api, ACursorMaySeekToItsOwnKey) {
  auto index = open<Strings>();
  for (const std::string& key : {"a"s, std::string(300, 'b'), std::string(300, 'c')}) index.put(key, key);
  auto cursor = index.cursor();
  for (cursor.seek_first(); cursor.valid(); cursor.next()) {
    const std::string key(cursor.key());
    cursor.seek_for_prev(cursor.key());
    cursor.seek(cursor.value());
    ASSERT_EQ(cursor.key(), key);
  }
}

TEST_P(Api, ACursorSurvivesTheReuseOfItsNode) {
  Words index = tens();
  auto cursor = index.cursor();
  cursor.seek(5000);
  for (unsigned round = 0; round < 10; ++round) {
    index.erase_range(0, UINT64_MAX);
    index.bulk_load(pairs(numbers(round, 30000, 7)));
  }
  EXPECT_EQ(cursor.key(), 5000U);
  cursor.next();
  EXPECT_EQ(cursor.key(), 5007U);
}

// NOLINTBEGIN(bugprone-use-after-move): what is left behind is under test.
TEST_P(Api, CursorsFollowAMovedIndexAndCanBeMovedThemselves) {
  Words index = tens();
  auto cursor = index.cursor();
  cursor.seek(10);
  const Words moved_index = std::move(index);
  auto moved_cursor = std::move(cursor);
  moved_cursor.next();
  EXPECT_EQ(moved_cursor.key(), 20U);
  EXPECT_FALSE(cursor.valid());
  EXPECT_EQ(code_of([&] { cursor.next(); }), Errc::closed);
  EXPECT_FALSE(index.is_open());
  EXPECT_EQ(code_of([&] { return index.get(10); }), Errc::closed);
}
// NOLINTEND(bugprone-use-after-move)

TEST_P(Api, AssigningToAnIndexClosesItsStore) {
  Words index = tens();
  auto cursor = index.cursor();
  EXPECT_EQ(code_of([&] { return open<Words>(); }), Errc::locked);
  index = open<Words>("other");
  EXPECT_EQ(code_of([&] { cursor.seek_first(); }), Errc::closed);
  EXPECT_EQ(open<Words>().size(), 1000U);
}

TEST_P(Api, EveryCallAfterCloseSaysSo) {
  Words index = tens();
  auto cursor = index.cursor();
  cursor.seek(10);
  const Words::Range range = index.all();
  index.close();
  index.close();
  EXPECT_EQ(cursor.value(), 11U);
  const std::vector<std::function<void()>> calls = {
      [&] { std::ignore = index.get(1); },
      [&] { std::ignore = index.contains(1); },
      [&] { index.get_many({}, {}); },
      [&] { index.put(1, 1); },
      [&] { index.insert(1, 1); },
      [&] { index.update(1, 1); },
      [&] { index.erase(1); },
      [&] { index.compare_exchange(1, 1, 1); },
      [&] { index.erase_range(1, 1); },
      [&] { index.apply({}); },
      [&] { index.bulk_load(Pairs()); },
      [&] { index.scan(0, 0, [](auto, auto) {}); },
      [&] { std::ignore = index.cursor(); },
      [&] { std::ignore = index.all(); },
      [&] { std::ignore = index.size(); },
      [&] { std::ignore = index.durability(); },
      [&] { index.sync(); },
      [&] { index.backup(path("copy")); },
      [&] { std::ignore = index.stats(); },
      [&] { std::ignore = index.check(); },
      [&] { cursor.next(); },
      [&] { cursor.seek_last(); },
      [&] { std::ignore = range.begin(); },
      [&] { std::ignore = range.reversed(); },
  };
  for (std::size_t at = 0; at < calls.size(); ++at) EXPECT_EQ(code_of(calls[at]), Errc::closed) << at;
}

TEST_P(Api, AScanEndsIfItsVisitorClosesOrReplacesTheIndex) {
  Words index = tens();
  EXPECT_EQ(code_of([&] { index.scan(0, 1000, [&](auto, auto) { index.close(); }); }), Errc::closed);
  index = open<Words>();
  const auto reopen = [&](std::uint64_t key, std::uint64_t) {
    if (key != 0) return;
    index.close();
    index = open<Words>();
  };
  EXPECT_EQ(code_of([&] { index.scan(0, 1000, reopen); }), Errc::closed);
}

TEST_P(Api, GetManyFillsOnePlaceForEachKey) {
  auto index = open<Strings>();
  Texts keys;
  for (std::uint64_t at = 0; at < 100; ++at) keys.push_back(padded(at % 70).append(at % 70 * 5, 'k'));
  for (std::size_t at = 0; at < 70; at += 2) index.put(keys[at], keys[at]);
  const std::vector<std::string_view> views(keys.begin(), keys.end());
  std::vector<std::optional<std::string>> results(101, "stale");
  index.get_many(views, results);
  for (std::size_t at = 0; at < 100; ++at) EXPECT_EQ(results[at], at % 2 == 0 ? std::optional(keys[at]) : std::nullopt);
  EXPECT_EQ(results.back(), "stale");
  EXPECT_EQ(code_of([&] { index.get_many(views, std::span(results).first(99)); }), Errc::invalid_argument);
}

TEST_P(Api, CompareExchangeComparesEveryByte) {
  auto index = open<Strings>();
  for (const std::size_t size : {1U, 254U, 255U, 300000U}) {
    const std::string value(size, 'v');
    index.put("key", value);
    for (const std::string& other : {value.substr(1), value + 'v', value.substr(1) + 'w'}) {
      EXPECT_FALSE(index.compare_exchange("key", other, "new"));
    }
    EXPECT_TRUE(index.compare_exchange("key", value, ""));
    EXPECT_EQ(index.get("key"), "");
  }
  expect_sound(index);
}

TEST_P(Api, EraseRangeCountsWhatItErasesAndDropsTheNodes) {
  auto index = open<Words>();
  index.bulk_load(pairs(numbers(0, 40000)));
  EXPECT_EQ(index.erase_range(7, 7), 0U);
  EXPECT_EQ(index.erase_range(9, 7), 0U);
  EXPECT_EQ(index.erase_range(2, 39999), 39997U);
  EXPECT_EQ(contents(index), pairs({0, 1, 39999}));
  expect_sound(index);
  EXPECT_EQ(index.stats().nodes, 1U);
}

TEST_P(Api, TheLastWriteToAKeyInABatchWins) {
  auto index = open<Strings>();
  index.put("kept", "old");
  Strings::Batch batch;
  for (unsigned round = 0; round < 50; ++round) {
    batch.erase("b");
    batch.put("b", std::to_string(round));
    batch.put("a", std::string(300, 'a'));
    batch.erase("a");
  }
  batch.erase("never there");
  EXPECT_EQ(batch.size(), 201U);
  index.apply(batch);
  EXPECT_EQ(keys_in<std::string>(index.all()), (Texts{"b", "kept"}));
  EXPECT_EQ(index.get("b"), "49");
  expect_sound(index);

  auto other = open<Strings>("other");
  other.apply(batch);
  batch.clear();
  EXPECT_TRUE(batch.empty());
  other.apply(batch);
  EXPECT_EQ(keys_in<std::string>(other.all()), Texts{"b"});
}

TEST_P(Api, ABatchMayHoldOverAHundredThousandWrites) {
  constexpr std::uint64_t kCount = 120000;
  Words index = tens();
  Words::Batch batch;
  for (std::uint64_t at = 0; at < kCount; ++at) batch.put(at * 7919 % kCount, at * 7919 % kCount + 1);
  index.apply(batch);
  EXPECT_TRUE(contents(index) == pairs(numbers(0, kCount)));
  batch.clear();
  for (std::uint64_t key = 0; key < kCount; ++key) key % 1000 == 0 ? batch.put(key, key + 1) : batch.erase(key);
  index.apply(batch);
  index.close();
  index = open<Words>();
  EXPECT_EQ(contents(index), pairs(numbers(0, kCount, 1000)));
  expect_sound(index);
}

TEST_P(Api, BulkLoadTakesAnyRangeOfPairs) {
  auto index = open<Strings>();
  const auto entry = [](unsigned at) { return std::pair(padded(at), std::string(at % 400, 'v')); };
  index.bulk_load(std::views::iota(0U, 5000U) | std::views::transform(entry));
  auto copy = open<Strings>("copy");
  copy.bulk_load(index.all());
  EXPECT_EQ(copy.size(), 5000U);
  for (unsigned at = 0; at < 5000; ++at) ASSERT_EQ(copy.get(padded(at)), entry(at).second);
  if (detail::engine_of(copy).storage().writes_in_bulk()) {  // A node then ends with its page, and not with its slots.
    EXPECT_LT(copy.stats().used_bytes, 5000 * (padded(0).size() + 200) * 4 / 3);
  } else {
    EXPECT_GT(copy.stats().fill, 0.75);
  }
  expect_sound(copy);
}

TEST_P(Api, BulkLoadFillsTheSlotsWithShortRecords) {
  auto index = open<Strings>();
  const auto entry = [](unsigned at) { return std::pair(padded(at), std::string(at % 40, 'v')); };
  index.bulk_load(std::views::iota(0U, 5000U) | std::views::transform(entry));
  EXPECT_GT(index.stats().fill, 0.75);
}

TEST_P(Api, BulkLoadNeedsAnEmptyIndex) {
  auto index = open<Words>();
  index.bulk_load(Pairs());
  index.put(1, 2);
  EXPECT_EQ(code_of([&] { index.bulk_load(pairs({5})); }), Errc::invalid_argument);
  EXPECT_EQ(contents(index), pairs({1}));
  index.erase(1);
  index.bulk_load(pairs({0, UINT64_MAX}));
  EXPECT_EQ(contents(index), pairs({0, UINT64_MAX}));
}

TEST_P(Api, ABulkLoadThatFailsLeavesNothing) {
  detail::Environment small_steps = single_threaded();
  small_steps.bulk_step_bytes = 256;
  auto index = open<Strings>("store", small_steps);
  const auto load_with = [&](unsigned position, const std::function<std::string()>& odd_key) {
    const auto entry = [&](unsigned at) { return std::pair(at == position ? odd_key() : padded(at), padded(at, 300)); };
    const auto error = code_of([&] { index.bulk_load(std::views::iota(0U, 300U) | std::views::transform(entry)); });
    EXPECT_EQ(index.size(), 0U);
    EXPECT_EQ(keys_in<std::string>(index.all()), Texts());
    return error;
  };
  for (const unsigned position : {1U, 2U, 24U, 25U, 26U, 27U, 299U}) {
    EXPECT_EQ(load_with(position, [&] { return padded(position - 1); }), Errc::invalid_argument);
    EXPECT_EQ(load_with(position, [] { return ""; }), Errc::invalid_argument);
    EXPECT_EQ(load_with(position, [] { return std::string(65536, 'z'); }), Errc::too_large);
    EXPECT_EQ(load_with(position, []() -> std::string { throw Error(Errc::io, "the source failed"); }), Errc::io);
  }
  expect_sound(index);
  EXPECT_TRUE(index.insert("a", "b"));
}

TEST_P(Api, ABackupIsCompactAndLivesBesideItsOriginal) {
  auto index = open<Words>();
  index.bulk_load(pairs(numbers(0, 9000)));
  const std::uint64_t full_bytes = index.stats().used_bytes;
  for (std::uint64_t key = 0; key < 9000; ++key) {
    if (key % 2 != 0) index.erase(key);
  }
  index.backup(path("copy"));
  auto copy = open<Words>("copy");
  EXPECT_LT(copy.stats().used_bytes, full_bytes * 2 / 3);
  index.put(1, 2);
  EXPECT_EQ(contents(copy), pairs(numbers(0, 9000, 2)));
  copy.put(3, 4);
  EXPECT_FALSE(index.contains(3));
  expect_sound(copy);
}

TEST_P(Api, ABackupOverwritesNothing) {
  const auto index = open<Words>();
  std::filesystem::create_directory(path("used"));
  std::ofstream(path("used") / "notes") << "mine";
  for (const auto& target : {path("used"), path("used") / "notes", path(), std::filesystem::path()}) {
    EXPECT_EQ(code_of([&] { index.backup(target); }), Errc::invalid_argument) << target;
  }
  EXPECT_EQ(std::filesystem::file_size(path("used") / "notes"), 4U);
  std::filesystem::create_directory(path("empty"));
  index.backup(path("empty/"));
  EXPECT_EQ(open<Words>("empty").size(), 0U);
}

INSTANTIATE_TEST_SUITE_P(Every, Api, ::testing::ValuesIn(every_mode()), ::testing::PrintToStringParamName());

using Counters = InFolder;

TEST_F(Counters, FollowSplitsMergesAndTheUpdatersLag) {
  auto index = open<Words>("store", lagging());
  const Stats empty = index.stats();
  EXPECT_EQ(empty.nodes, 1U);
  EXPECT_EQ(empty.entries + empty.splits + empty.merges + empty.updater_lag + empty.sibling_hops, 0U);

  for (std::uint64_t at = 0; at < 2000; ++at) index.put(mix(at), at);
  const Stats grown = index.stats();
  EXPECT_EQ(grown.entries, 2000U);
  EXPECT_EQ(grown.nodes, grown.splits + 1);
  EXPECT_EQ(grown.updater_lag, grown.splits);
  EXPECT_GT(grown.sibling_hops, 0U);
  EXPECT_DOUBLE_EQ(grown.fill, 2000.0 / static_cast<double>(64 * grown.nodes));
  EXPECT_GT(grown.used_bytes, empty.used_bytes + 2000 * 16);
  EXPECT_EQ(std::reduce(grown.numa_used_bytes.begin(), grown.numa_used_bytes.end()), grown.used_bytes);

  for (std::uint64_t at = 0; at < 2000; ++at) index.erase(mix(at));
  EXPECT_EQ(index.stats().merges, grown.splits);
  index.close();
  index = open<Words>();
  const Stats reopened = index.stats();
  EXPECT_EQ(reopened.used_bytes, empty.used_bytes);
  EXPECT_EQ(reopened.splits + reopened.merges + reopened.updater_lag, 0U);
}

TEST_F(Counters, ShowNoHopsOnceTheUpdaterHasCaughtUp) {
  open<Words>().bulk_load(pairs(numbers(0, 5000)));
  const auto index = open<Words>();
  for (std::uint64_t key = 0; key < 5000; ++key) ASSERT_TRUE(index.contains(key));
  EXPECT_EQ(index.stats().sibling_hops, 0U);
}

TEST_F(Counters, GiveTheSizeOfTheFiles) {
  auto index = open<Strings>("store", lagging());
  index.put("large", std::string(10 << 20, 'v'));
  std::uint64_t on_disk = 0;
  for (const auto& file : std::filesystem::directory_iterator(path())) on_disk += file.file_size();
  const Stats stats = index.stats();
  EXPECT_GT(stats.pools, 1U);
  EXPECT_NEAR(static_cast<double>(stats.file_bytes), static_cast<double>(on_disk), 4096);
}

}  // namespace
}  // namespace pmtree::testing
