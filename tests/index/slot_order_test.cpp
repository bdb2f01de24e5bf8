#include "pmtree/detail/data/slot_order.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "pmtree/detail/data/packed_layout.hpp"
#include "pmtree/detail/data/word_layout.hpp"

namespace pmtree::testing {
namespace {

using detail::kSlots;
using Random = std::mt19937_64;

/// Tries each number of slots, with distinct keys from `draw` in all 64.
template <class Layout>
void expect_sorted(const std::function<typename Layout::OwnedKey(Random&)>& draw) {
  Random random(1);
  for (unsigned trial = 0; trial < 10 * kSlots; ++trial) {
    std::set<typename Layout::OwnedKey> distinct;
    while (distinct.size() < kSlots) distinct.insert(draw(random));
    std::vector keys(distinct.begin(), distinct.end());
    std::ranges::shuffle(keys, random);
    std::uint64_t bitmap = 0;
    while (detail::count_bits(bitmap) <= trial % kSlots)
      bitmap |= detail::bit(static_cast<unsigned>(random() % kSlots));

    const auto key_of = [&](unsigned slot) { return typename Layout::Key(keys[slot]); };
    std::vector<unsigned> expected;
    for (std::uint64_t rest = bitmap; rest != 0; rest &= rest - 1) expected.push_back(detail::lowest_bit(rest));
    std::ranges::sort(expected, {}, key_of);
    detail::SlotOrder order;
    detail::sort_slots<Layout>(key_of, bitmap, order);
    ASSERT_EQ(std::vector<unsigned>(order.slots.begin(), order.slots.begin() + std::ssize(expected)), expected)
        << trial;
  }
}

TEST(SlotOrder, SortsWordsHoweverTheyAreSpread) {
  expect_sorted<detail::WordLayout>([](Random& random) { return random(); });
  expect_sorted<detail::WordLayout>([](Random& random) { return UINT64_MAX - random() % 64; });
  expect_sorted<detail::WordLayout>([](Random& random) { return random() & 0xe000'0000'0000'000f; });
  expect_sorted<detail::WordLayout>([](Random& random) { return random() & 0xff00'0000'0000'0001; });
  expect_sorted<detail::WordLayout>([](Random& random) { return random() >> random() % 64; });
}

TEST(SlotOrder, SortsStringsThatDifferLateOrOnlyInLength) {
  expect_sorted<detail::PackedLayout>([](Random& random) { return std::to_string(random()); });
  expect_sorted<detail::PackedLayout>([](Random& random) { return std::string(random() % 64, '\0'); });
  expect_sorted<detail::PackedLayout>(
      [](Random& random) { return "a shared start " + std::to_string(random() % 999); });
  expect_sorted<detail::PackedLayout>([](Random& random) {
    const std::string start(20, random() % 2 == 0 ? '\x01' : '\xff');
    return start + std::to_string(random() % 999);
  });
}

}  // namespace
}  // namespace pmtree::testing
