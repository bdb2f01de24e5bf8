// Large values: where they lie, and how long a view of one lasts. tests/buffer/crash_test.cpp crashes their writes.
#include <sys/mman.h>

#include <atomic>
#include <functional>
#include <latch>
#include <thread>

#include "index/fixture.hpp"
#include "index/freed_node.hpp"
#include "pmtree/detail/data/overflow.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/store.hpp"
#include "storage/expectations.hpp"
#include "support/errors.hpp"

namespace pmtree::testing {
namespace {

using detail::kChunkBytes;

/// No stretch of it is like another, so that a misplaced chunk shows.
std::string pattern(std::size_t bytes, std::uint64_t seed) {
  std::string value(detail::round_up(bytes, 8), '\0');
  for (std::size_t at = 0; at < value.size(); at += 8) {
    const std::uint64_t word = detail::mix(seed << 32 | at);
    std::memcpy(&value[at], &word, sizeof word);
  }
  value.resize(bytes);
  return value;
}

bool lies_in_store(const Strings& index, std::string_view value) {
  return detail::engine_of(index).storage().pools().ref_to(value.data()).has_value();
}

class LargeValues : public InEveryMode {};
INSTANTIATE_TEST_SUITE_P(, LargeValues, ::testing::ValuesIn(every_mode()), ::testing::PrintToStringParamName());

TEST_P(LargeValues, EverySizeIsReadInPlace) {
  auto index = open<Strings>();
  std::map<std::string, std::string> model;
  for (const std::size_t key_bytes : {8U, 300U}) {
    const std::size_t fits = kChunkBytes - 16 - (key_bytes == 8 ? 0 : key_bytes);
    for (const std::size_t bytes : std::to_array<std::size_t>(
             {1000, 8176, 8177, 8192, 65'536, fits, fits + 1, kChunkBytes, kChunkBytes + 1, 8 * kChunkBytes})) {
      const std::string key = padded(bytes, key_bytes);
      index.put(key, model[key] = pattern(bytes, key_bytes));
    }
  }
  const auto expect_in_place = [&](std::string_view key, std::string_view value) {
    EXPECT_TRUE(value == model.at(std::string(key))) << key;
    EXPECT_TRUE(lies_in_store(index, value)) << key;
  };
  for (const bool reopened : {false, true}) {
    for (const auto& [key, value] : model) {
      EXPECT_TRUE(index.read(key, [&, &own = key](std::string_view view) { expect_in_place(own, view); }));
      EXPECT_TRUE(index.get(key) == value) << key;
      EXPECT_FALSE(
          index.compare_exchange(key, value.substr(0, value.size() - 1) + static_cast<char>(~value.back()), ""));
    }
    EXPECT_EQ(index.scan("", SIZE_MAX, expect_in_place), model.size());
    for (const auto& [key, value] : index.all().reversed()) expect_in_place(key, value);
    if (reopened) break;
    index.close();
    index = open<Strings>();
  }
  for (const auto& [key, value] : model) EXPECT_TRUE(index.compare_exchange(key, value, "short")) << key;
  expect_sound(index);
}

TEST_P(LargeValues, EveryEndWithinALineIsWrittenAndSparesItsNeighbours) {
  auto index = open<Strings>();
  constexpr std::size_t kShortest = 255;
  constexpr std::size_t kLongest = kShortest + 3 * detail::kLineBytes;
  // The second round frees blocks between those that it then fills. Each value is read from an odd address.
  const auto value_of = [](std::size_t bytes, std::uint64_t round) { return "x" + pattern(bytes, bytes + round); };
  index.put(padded(kShortest), pattern(2 * kChunkBytes, 0));
  for (std::uint64_t round = 0; round < 2; ++round) {
    for (std::size_t bytes = kShortest; bytes <= kLongest; bytes += 1 + round) {
      index.put(padded(bytes), std::string_view(value_of(bytes, round)).substr(1));
    }
  }
  for (std::size_t bytes = kShortest; bytes <= kLongest; ++bytes) {
    EXPECT_TRUE(index.get(padded(bytes)) == value_of(bytes, bytes % 2).substr(1)) << bytes;
  }
  expect_sound(index);
}

TEST(ValuesOfWholePages, TakeNoMoreOfADiskThanTheirSizeAndAHeader) {
  constexpr std::size_t kBytes = 64 << 10;
  constexpr std::uint64_t kValues = 40;
  for (const Options& options :
       {Options{.durability = Durability::deferred}, Options{.durability = Durability::sync, .write_buffer = false}}) {
    const Folder folder;
    auto index = open_small<Strings>(folder.path(), options);
    for (std::uint64_t number = 0; number < 2 * kValues; ++number)
      index.put(padded(number / 2), pattern(kBytes, number));
    for (std::uint64_t number = 0; number < kValues; number += 2) index.erase(padded(number));
    index.store().compact();
    expect_sound(index);
    EXPECT_LT(index.stats().used_bytes, kValues / 2 * kBytes * 101 / 100);
    EXPECT_TRUE(index.get(padded(1)) == pattern(kBytes, 3));
  }
}

TEST_P(LargeValues, ReadGivesSmallAndFixedValuesAndNoMissingOne) {
  auto strings = open<Strings>();
  auto words = open<Words>("words");
  strings.put("empty", "");
  strings.put("short", "value");
  words.put(1, 2);
  std::vector<std::string> seen;
  for (const char* const key : {"empty", "missing", "short"}) {
    EXPECT_EQ(strings.read(key, [&](std::string_view value) { seen.emplace_back(value); }), strings.contains(key));
  }
  for (const std::uint64_t key : {0U, 1U}) {
    EXPECT_EQ(words.read(key, [&](std::uint64_t value) { seen.push_back(std::to_string(value)); }), key == 1);
  }
  EXPECT_EQ(seen, (std::vector<std::string>{"", "value", "2"}));
}

TEST_P(LargeValues, AViewOutlastsItsRecordAndHoldsNothingElse) {
  for (const std::size_t bytes : {std::size_t{5000}, 3 * kChunkBytes}) {
    auto index = open<Strings>(std::to_string(bytes));
    index.put("key", pattern(bytes, 0));
    auto cursor = index.cursor();
    cursor.seek("key");
    index.read("key", [&](std::string_view value) {
      for (std::uint64_t round = 1; round <= 100; ++round) {
        index.put("key", pattern(bytes, round));
        if (round % 10 == 0) index.store().compact();
      }
      EXPECT_TRUE(value == pattern(bytes, 0));
    });
    index.put("other", pattern(bytes, 1));
    EXPECT_TRUE(cursor.value() == pattern(bytes, 0));
    EXPECT_LE(index.stats().pools, 2U);
    expect_sound(index);
  }
}

TEST_P(LargeValues, AViewOutlastsADropAndAClose) {
  const std::string value = pattern(2 * kChunkBytes, 0);
  Store store = detail::open_store(path(), options_, single_threaded());
  std::vector<Strings::Cursor> cursors;
  for (const char* const name : {"dropped", "kept"}) {
    auto index = store.index<std::string, std::string>(name);
    for (const char* const key : {"a", "b"}) index.put(key, value);
    cursors.push_back(index.cursor());
    cursors.back().seek_first();
  }
  store.drop("dropped");
  auto index = store.index<std::string, std::string>("kept");
  index.put("c", pattern(2 * kChunkBytes, 1));
  const auto closing = [&](std::string_view /*key*/, std::string_view view) {
    store.close();
    EXPECT_TRUE(view == value);
  };
  EXPECT_TRUE(fails(Errc::closed, "closed", [&] { index.scan("b", 2, closing); }));
  store = detail::open_store(path(), options_, single_threaded());
  store.drop("kept");
  for (unsigned puts = 0; puts < 8; ++puts)
    store.index<std::string, std::string>("new").put(padded(puts), pattern(2 * kChunkBytes, 2));
  for (const Strings::Cursor& cursor : cursors) EXPECT_TRUE(cursor.value() == value);
}

TEST_P(LargeValues, ACursorMayEndOnAnotherThreadWhileItsStoreCloses) {
  const std::string value = pattern(20'000, 0);
  for (int round = 0; round < 10; ++round) {
    auto index = open<Strings>();
    index.put("a", value);
    std::vector<Strings::Cursor> cursors;
    for (int count = 0; count < 50; ++count) cursors.emplace_back(index.cursor()).seek_first();
    const std::jthread other([&value, own = std::move(cursors)]() mutable {
      for (; !own.empty(); own.pop_back()) EXPECT_EQ(own.back().value().size(), value.size());
    });
    EXPECT_TRUE(index.read("a", [&](std::string_view view) { EXPECT_TRUE(view == value); }));
    index.close();
  }
}

TEST_P(LargeValues, AChildOfForkHasTheViewsOfItsParent) {
  auto index = open<Strings>();
  for (std::uint64_t number = 0; number < 3; ++number) index.put(padded(number), pattern(1000, number));
  auto cursor = index.cursor();
  cursor.seek(padded(1));
  index.read(padded(0), [&](std::string_view value) {
    in_child([&] {
      EXPECT_TRUE(value == pattern(1000, 0));
      EXPECT_TRUE(cursor.value() == pattern(1000, 1));
      EXPECT_TRUE(fails(Errc::closed, "closed", [&] { cursor.next(); }));
    });
  });
}

// A read of a value, or of its header, would signal.
TEST_P(LargeValues, KeysReadsNoValue) {
  auto index = open<Strings>();
  std::vector<std::string> keys;
  std::vector<std::byte*> chunks;
  for (std::uint64_t number = 0; number < 100; ++number) index.put(keys.emplace_back(padded(number)), pattern(9000, 0));
  for (const auto& [key, value] : index.all()) {
    chunks.push_back(reinterpret_cast<std::byte*>(const_cast<char*>(value.data())) -
                     reinterpret_cast<std::uintptr_t>(value.data()) % kChunkBytes);
  }
  const auto protect = [&](int access) {
    for (std::byte* const chunk : chunks) ASSERT_EQ(mprotect(chunk, kChunkBytes, access), 0);
  };
  const auto listed = [](auto&& range) {
    std::vector<std::string> found;
    for (const std::string_view key : range) found.emplace_back(key);
    return found;
  };
  protect(PROT_NONE);
  EXPECT_EQ(listed(index.all().keys()), keys);
  EXPECT_EQ(listed(index.all().reversed().keys()), reversed(keys));
  EXPECT_EQ(listed(index.range(keys[10], keys[12]).keys().reversed()), (std::vector{keys[11], keys[10]}));
  protect(PROT_READ | PROT_WRITE);
}

// Each pool is smaller than the value.
TEST_P(LargeValues, WithoutARunOfChunksAValueIsChained) {
  detail::Environment environment = single_threaded();
  environment.largest_pool_bytes = environment.first_pool_bytes;
  auto index = open<Strings>("store", environment);
  const std::string value = pattern(40 * kChunkBytes, 0);
  index.put("key", value);
  EXPECT_TRUE(
      index.read("key", [&](std::string_view view) { EXPECT_TRUE(view == value && !lies_in_store(index, view)); }));
  expect_sound(index);
}

TEST_P(LargeValues, ViewsStayWholeBesideWriters) {
  constexpr std::array<std::size_t, 3> kSizes = {600, 20'000, kChunkBytes + 5};
  auto index = open<Strings>("store", small_pools());
  const auto is_whole_value = [](std::string_view value) {
    return value.find_first_not_of(value.front()) == std::string_view::npos;
  };
  std::atomic<bool> done = false;
  const std::jthread reader([&] {
    while (!done) {
      index.read("1", [&](std::string_view value) { EXPECT_TRUE(is_whole_value(value)); });
      for (const auto& [key, value] : index.all()) {
        const char first = value.front();
        std::this_thread::yield();
        EXPECT_TRUE(is_whole_value(value) && value.front() == first);
      }
    }
  });
  for (std::size_t round = 0; round < 400; ++round) {
    index.put(std::to_string(round % 4), std::string(kSizes.at(round % 3), static_cast<char>(round)));
    if (round % 100 == 99) index.store().compact();
  }
  done = true;
  expect_sound(index);
}

using LargePut = InFolder;

TEST_F(LargePut, StagesNoRecordOverAValueWhoseBlockIsNotAllocated) {
  struct Records final : detail::Probe {
    void reached(detail::Moment moment) override { staged += moment == detail::Moment::prepared ? 1 : 0; }
    int staged = 0;
  } records;
  options_ = {.durability = Durability::adr, .emulate_pmem = true};
  auto index = open<Strings>("store", single_threaded(&records));
  index.put("key", pattern(1000, 0));
  const detail::PoolSet& pools = detail::engine_of(index).storage().pools();
  detail::Ref block = 0;
  index.read("key", [&](std::string_view value) {
    block = pools.ref_to(value.data() - sizeof(detail::OverflowPiece)).value_or(0);
  });
  const std::optional<detail::BlockPlace> place = pools.place_of(block);
  if (!place) FAIL() << "the value lies in no block";
  place->bitmap_word().clear_bits(detail::bit(place->block % 64));
  records.staged = 0;
  EXPECT_TRUE(fails(Errc::corrupt, "not allocated", [&] { index.put("key", pattern(1000, 1)); }));
  EXPECT_EQ(records.staged, 0);
  place->bitmap_word().set_bits(detail::bit(place->block % 64));
}

using ThreadsBlocks = InFolder;

// The threads end with blocks that they have taken ahead, and with blocks that they have retired.
TEST_F(ThreadsBlocks, AreNotCountedAndServeOthersInAFullStore) {
  options_.max_bytes = detail::kMinPoolBytes;
  const auto records_that_fit = [&](const std::string& name, std::uint64_t threads) {
    auto index = open<Strings>(name);
    const std::uint64_t empty_bytes = index.stats().used_bytes;
    std::vector<std::jthread> writers;
    writers.reserve(threads);
    std::latch all_alive(static_cast<std::ptrdiff_t>(threads));  // So that each has a number of its own.
    for (std::uint64_t own = 0; own < threads; ++own) {
      writers.emplace_back([&, key = std::to_string(own)] {
        for (std::uint64_t round = 0; round < 300; ++round) index.put(key, pattern(2000, round));
        EXPECT_TRUE(index.get(key) == pattern(2000, 299) && index.erase(key));
        all_alive.arrive_and_wait();
      });
    }
    writers.clear();
    std::uint64_t count = 0;
    while (!code_of([&] { index.put(padded(count, 8), pattern(1000, count)); })) ++count;
    index.erase_range("", "a");
    expect_sound(index);
    EXPECT_LE(index.stats().used_bytes, empty_bytes + 1024);
    return count;
  };
  constexpr std::uint64_t kInAChunk = kChunkBytes / 1000;  // Nodes of one more size may take one.
  EXPECT_GE(records_that_fit("after others", 12) + kInAChunk, records_that_fit("alone", 0));
}

// It searches, unpins to take its block, and then goes on from the node that it had found.
TEST_F(ThreadsBlocks, APutSearchesAgainIfItsNodeHasBeenFreedMeanwhile) {
  struct BeforeAllocating final : detail::Probe {
    bool allocating(std::size_t /*bytes*/) override {
      if (act) std::exchange(act, nullptr)();
      return true;
    }
    std::function<void()> act;
  } probe;
  options_ = {.durability = Durability::adr, .emulate_pmem = true};
  auto index = open<Strings>("store", lagging(&probe));
  auto& tree = detail::engine_of(index).tree();
  for (std::uint64_t number = 0; number < 1000; ++number) index.put(padded(number), "");
  tree.forest().updater().catch_up();
  ASSERT_EQ(index.erase_range(padded(400), padded(600)), 200U);
  const detail::Ref unlinked = tree.floor(padded(500));
  ASSERT_TRUE(tree.storage().at<detail::DataNode>(unlinked).dead());

  probe.act = [&] { free_and_overwrite(tree, unlinked); };
  index.put(padded(500), pattern(1000, 1));
  EXPECT_EQ(probe.act, nullptr);
  EXPECT_EQ(index.get(padded(500)), pattern(1000, 1));
  expect_sound(index);
}

TEST_F(ThreadsBlocks, OverwritesReuseThemAndDoNotGrowTheStore) {
  auto index = open<Strings>("store", small_pools());
  const auto overwrite = [&](std::uint64_t rounds) {
    std::array<std::jthread, 4> writers;
    for (std::jthread& writer : writers) {
      writer = std::jthread([&] {
        for (std::uint64_t round = 0; round < rounds; ++round) {
          index.put(std::to_string(round % 7), std::string(4000, static_cast<char>(round)));
          const std::string value = index.get(std::to_string(round % 7)).value_or("absent");
          EXPECT_EQ(value.find_first_not_of(value.front()), std::string::npos);
        }
      });
    }
  };
  overwrite(8000);  // 128 MB in all.
  EXPECT_LT(index.stats().file_bytes, std::uint64_t{100} << 20);
  expect_sound(index);
}

}  // namespace
}  // namespace pmtree::testing
