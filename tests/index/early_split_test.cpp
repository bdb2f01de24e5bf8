// Nodes are split in the background as they fill. The crash and concurrency tests show that this is safe.
#include <chrono>
#include <thread>

#include "index/fixture.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/tree/forest.hpp"

namespace pmtree::testing {
namespace {

using detail::engine_of;
using EarlySplit = InFolder;

template <class Store>
bool split_noted(const Store& index) {
  return engine_of(index).tree().forest().split_noted();
}

void fill_first_node(Words& index) {
  for (std::uint64_t key = 0; key < detail::kSlots; ++key) index.put(key, key);
}

TEST_F(EarlySplit, TheUpdaterSplitsAFullNodeThatNobodyWritesTo) {
  auto index = open<Words>("store", small_pools());
  fill_first_node(index);
  // The limit only keeps a failing test from hanging.
  for (int polls = 0; polls < 60'000 && index.stats().splits == 0; ++polls) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_EQ(index.stats().nodes, 2U);
  expect_sound(index);
}

TEST_F(EarlySplit, NoInsertSplitsANodeWhileTheSplitterKeepsUp) {
  auto words = open<Words>("words");
  auto strings = open<Strings>("strings");
  for (std::uint64_t at = 0; at < 3000; ++at) {
    const std::uint64_t before = words.stats().splits + strings.stats().splits;
    words.put(detail::mix(at), at);
    strings.put(padded(detail::mix(at), 20), "value");
    ASSERT_EQ(words.stats().splits + strings.stats().splits, before) << at;
    split_noted(words);
    split_noted(strings);
  }
  EXPECT_GT(std::min(words.stats().nodes, strings.stats().nodes), 3000U / detail::kSlots);
}

TEST_F(EarlySplit, AscendingAndDescendingInsertsStillPackTightly) {
  for (const bool ascending : {true, false}) {
    auto index = open<Words>(ascending ? "up" : "down");
    for (std::uint64_t at = 0; at < 5000; ++at) {
      index.put(ascending ? at : 5000 - at, at);
      split_noted(index);
    }
    EXPECT_GT(index.stats().fill, 0.8) << ascending;
  }
}

TEST_F(EarlySplit, ANodeThatHasRoomAgainIsLeftAlone) {
  auto index = open<Words>();
  fill_first_node(index);
  index.erase(5);
  EXPECT_TRUE(split_noted(index));
  EXPECT_EQ(index.stats().splits, 0U);
}

TEST_F(EarlySplit, NoPoolIsBuiltForIt) {
  auto index = open<Words>();
  fill_first_node(index);
  while (engine_of(index).storage().heap().try_reserve(detail::Layer::data, sizeof(detail::WordLayout::Node))) {
  }
  EXPECT_TRUE(split_noted(index));
  EXPECT_EQ(index.stats().pools, 1U);
  EXPECT_EQ(index.stats().splits, 0U);
}

TEST_F(EarlySplit, NothingIsSplitWhileWritersArePaused) {
  auto index = open<Words>();
  fill_first_node(index);
  {
    const detail::WriteGate::Pause pause(engine_of(index).storage().gate());
    EXPECT_TRUE(split_noted(index));
  }
  EXPECT_EQ(index.stats().splits, 0U);
}

TEST_F(EarlySplit, ATreeWithADrainerHasNoOtherWriter) {
  options_ = {.durability = Durability::sync, .max_bytes = std::uint64_t{8} << 20};  // No room for a log.
  auto index = open<Words>();
  fill_first_node(index);
  ASSERT_EQ(index.stats().buffer_bytes, 0U);
  EXPECT_FALSE(split_noted(index));
}

}  // namespace
}  // namespace pmtree::testing
