// Sizes at which only an optimized build is quick enough.
#include <map>

#include "index/fixture.hpp"
#include "pmtree/detail/tree/forest.hpp"

namespace pmtree::testing {
namespace {

using detail::mix;
using Scale = InFolder;

TEST_F(Scale, OneThreadInsertsTenMillionKeysAsFastAsItCan) {
  constexpr std::uint64_t kCount = 10'000'000;
  auto index = Words::open(path(), unbuffered());
  for (std::uint64_t key = 0; key < kCount / 2; ++key) index.put(key, key);  // Outruns the updater the most.
  for (std::uint64_t at = kCount / 2; at < kCount; ++at) index.put(mix(at), mix(at));
  EXPECT_EQ(index.size(), kCount);
  EXPECT_EQ(index.scan(0, SIZE_MAX, [](std::uint64_t key, std::uint64_t value) { return key == value; }), kCount);
  expect_sound(index);
}

TEST_F(Scale, ErasingTwoFifthsOfAMillionKeysLeavesExactlyTheRest) {
  constexpr std::uint64_t kCount = 1'000'000;
  // Half of them scattered, and half in one run, which empties whole nodes.
  const auto doomed = [](std::uint64_t key) { return key < kCount / 5 || key % 4 == 0; };
  auto index = open<Words>();
  for (std::uint64_t at = 0; at < kCount; ++at) index.put(at * 7919 % kCount, at * 7919 % kCount);
  for (std::uint64_t at = 0; at < kCount; ++at) {
    const std::uint64_t key = at * 104729 % kCount;
    ASSERT_TRUE(!doomed(key) || index.erase(key));
  }
  for (std::uint64_t key = 0; key < kCount; ++key) {
    ASSERT_EQ(index.get(key), doomed(key) ? std::nullopt : std::optional(key));
  }
  EXPECT_EQ(index.size(), kCount / 5 * 3);
  expect_sound(index);
}

// Each put makes three nodes of one, so the batch needs two entries of a log that has room for one.
TEST_F(Scale, ABatchWaitsForAllTheLogEntriesThatItNeeds) {
  constexpr std::uint64_t kNodes = 2100;
  const auto key = [](std::uint64_t node, const std::string& rest) { return std::to_string(10'000 + node) + rest; };
  auto index =
      detail::open_index<std::string, std::string>(path(), unbuffered(), {.background = false, .help_updater = false});
  std::map<std::string, std::string> model;
  for (std::uint64_t node = 0; node < kNodes; ++node) {
    for (int slot = 10; slot < 68; ++slot) model[key(node, "m" + std::to_string(slot))];
  }
  index.bulk_load(model);
  for (std::uint64_t node = 0; node < kNodes; ++node) index.put(key(node, "n"), model[key(node, "n")]);
  detail::engine_of(index).tree().forest().updater().catch_up();
  for (std::uint64_t at = 0; detail::engine_of(index).tree().forest().updater().log().lag() < 127; ++at) {
    index.put("z" + key(at, ""), model["z" + key(at, "")]);
  }

  Strings::Batch batch;
  for (std::uint64_t node = 0; node < kNodes; ++node) {
    for (const char* const rest : {"a", "b", "c"})
      batch.put(key(node, rest), model[key(node, rest)] = std::string(250, 'v'));
  }
  const std::uint64_t splits = index.stats().splits;
  index.apply(batch);
  EXPECT_GT(index.stats().splits - splits, 4000U);
  expect_sound(index);
  EXPECT_EQ(index.size(), model.size());
}

TEST_F(Scale, ABatchMayTouchTensOfThousandsOfNodes) {
  constexpr std::uint64_t kCount = 1'200'000;
  auto index = open<Strings>();
  Strings::Batch batch;
  for (std::uint64_t at = 0; at < kCount; ++at) batch.put(padded(at), "");
  index.apply(batch);
  batch.clear();
  const std::string longer(200, 'v');
  for (std::uint64_t at = 0; at < kCount; at += 10) batch.put(padded(at), longer);
  index.apply(batch);
  std::uint64_t at = 0;
  const auto is_next = [&](std::string_view key, std::string_view value) {
    const std::uint64_t number = at++;
    return key == padded(number) && value == (number % 10 == 0 ? longer : "");
  };
  EXPECT_EQ(index.scan("", SIZE_MAX, is_next), kCount);
  expect_sound(index);
}

TEST_F(Scale, AValueMayHaveAGibibyteWhoseSpaceThenServesOtherSizes) {
  constexpr std::size_t kLimit = std::size_t{1} << 30;
  std::string bytes(kLimit + 1, 'v');
  for (std::size_t at = 0; at < bytes.size(); at += 4093) bytes[at] = static_cast<char>(mix(at));
  const auto first = [&](std::size_t size) { return std::string_view(bytes).substr(0, size); };
  options_.max_bytes = kLimit + kLimit / 8;

  auto index = open<Strings>();
  EXPECT_EQ(code_of([&] { index.put("large", bytes); }), Errc::too_large);
  index.put("large", first(kLimit));
  EXPECT_TRUE(index.get("large") == first(kLimit));
  EXPECT_TRUE(index.erase("large"));

  // Under the cap, each round fits only into the space of the one before.
  for (const std::size_t size : {3000U, 50000U, 5000000U}) {
    const std::size_t count = kLimit * 2 / 3 / size;
    for (std::size_t at = 0; at < count; ++at) index.put(padded(at), first(size));
    EXPECT_TRUE(index.get(padded(count / 2)) == first(size));
    EXPECT_EQ(index.erase_range("", "z"), count);
  }
  index.put("large", first(kLimit));
  expect_sound(index);
}

}  // namespace
}  // namespace pmtree::testing
