// A long SMO replay is divided among threads, and each NUMA node has a thread of the updater.
#include <ranges>
#include <set>

#include "concurrency/race.hpp"
#include "index/fixture.hpp"
#include "pmtree/detail/tree/forest.hpp"
#include "pmtree/store.hpp"

namespace pmtree::testing {
namespace {

using Replay = InFolder;

detail::Updater& updater_of(const Words& index) { return detail::engine_of(index).tree().forest().updater(); }

/// Has another thread help when the leader is inside its first part, and counts that one's changes.
struct Helper final : detail::Probe {
  void reached(detail::Moment moment) override {
    if (moment != detail::Moment::replaying) return;
    ++changes;
    if (const Words* const own = std::exchange(index, nullptr)) {
      const unsigned before = changes;
      std::jthread([own] { updater_of(*own).help(); }).join();
      helped = changes - before;
    }
  }

  const Words* index = nullptr;
  unsigned changes = 0;
  unsigned helped = 0;
};

TEST_F(Replay, AnotherThreadTakesThePartsThatTheLeaderHasNotBegun) {
  Helper helper;
  auto index = open<Words>("store", lagging(&helper));
  std::uint64_t count = 0;
  for (; count < 5000; ++count) index.put(detail::mix(count), count);
  updater_of(index).catch_up();
  for (; updater_of(index).log().lag() < 100; ++count) index.put(detail::mix(count), count);
  helper.index = &index;
  updater_of(index).catch_up();
  EXPECT_GT(helper.helped, 80U);
  EXPECT_EQ(updater_of(index).log().lag(), 0U);
  expect_sound(index);
}

TEST_F(Replay, ASearchNodeWithAChecksumIsNeverDividedAmongThreads) {
  for (const Durability mode : {Durability::process, Durability::sync}) {
    options_ = {.durability = mode};
    auto index = open<Words>(std::string(to_string(mode)));
    index.bulk_load(std::views::iota(std::uint64_t{0}, std::uint64_t{2000}) |
                    std::views::transform([](std::uint64_t number) { return std::pair(number << 53, number); }));
    updater_of(index).catch_up();
    auto& tree = detail::engine_of(index).tree();
    detail::AtomicUpdate update(tree.storage());
    const auto subtree = detail::ArtEditor(update, detail::art_word(tree.root_ref()))
                             .subtree_for(detail::WordLayout::spell(tree.node_at(tree.last()).low.load()));
    EXPECT_EQ(subtree.value().depth, mode == Durability::sync ? 0U : 1U);
  }
}

TEST(SharedLoop, TheLeaderGetsAnAssistantsFailureAndCanGoOn) {
  detail::SharedLoop loop;
  std::vector<std::size_t> begun;
  const auto task = [&](std::size_t number) {
    begun.push_back(number);
    if (begun.size() == 3) throw std::runtime_error("the assistant's");
    if (begun.size() == 1) std::jthread([&] { EXPECT_TRUE(loop.assist()); }).join();
  };
  EXPECT_THROW(loop.lead(10, task), std::runtime_error);
  EXPECT_EQ(begun.size(), 3U);
  EXPECT_FALSE(loop.assist());
  loop.lead(2, task);
  EXPECT_EQ(begun.size(), 5U);
}

/// Notes which threads have split a node early.
struct Splitters final : detail::Probe {
  void dividing(bool /*begins*/) override {
    const std::lock_guard guard(mutex);
    threads.insert(std::this_thread::get_id());
  }
  std::mutex mutex;
  std::set<std::thread::id> threads;
};

TEST_F(Replay, EachNodesWritersHaveTheirNodesSplitByAThreadOfTheirOwn) {
  const ThreeNodes topology;
  Splitters splitters;
  detail::Environment environment = small_pools(&splitters);
  environment.topology = &topology;
  Store store = detail::open_store(path(), options_, environment);
  in_threads(3, [&](unsigned node) {
    ThreeNodes::own = node;
    auto index = store.index<std::uint64_t, std::uint64_t>(std::to_string(node));
    for (std::uint64_t key = 0; key < detail::kSlots; ++key) index.put(key, key);
  });
  // The limit only keeps a failing test from hanging.
  for (int polls = 0; polls < 60'000 && store.stats().splits < 3; ++polls) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  store.close();
  EXPECT_EQ(splitters.threads.size(), 3U);
}

TEST_F(Replay, WritersOnSeveralNodesSplitAndMergeBesideIt) {
  const ThreeNodes topology;
  Stalls stalls;
  detail::Environment environment = small_pools(&stalls);
  environment.topology = &topology;
  auto index = open<Strings>("store", environment);
  constexpr std::uint64_t kEach = 3000 * kEffort;
  in_threads(6, [&](unsigned thread) {
    ThreeNodes::own = thread % 3;
    const auto key = [&](std::uint64_t number) { return std::to_string(detail::mix(6 * number + thread)); };
    for (std::uint64_t number = 0; number < kEach; ++number) ASSERT_TRUE(index.insert(key(number), "v"));
    for (std::uint64_t number = 100; number < kEach; ++number) ASSERT_TRUE(index.erase(key(number)));
  });
  EXPECT_EQ(index.size(), 600U);
  expect_sound(index);
}

}  // namespace
}  // namespace pmtree::testing
