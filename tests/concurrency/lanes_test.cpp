// Each thread has lanes of the redo and SMO logs to itself, on its own NUMA node.
#include <fstream>
#include <set>

#include "concurrency/race.hpp"
#include "index/fixture.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/tree/forest.hpp"
#include "pmtree/salvage.hpp"
#include "pmtree/store.hpp"
#include "support/errors.hpp"

namespace pmtree::testing {
namespace {

using detail::Moment;
using detail::Site;
using namespace std::chrono_literals;

/// Calls `action` at each moment and each flush, once it is set.
struct Hook final : detail::Probe {
  void reached(Moment moment) override {
    if (at_moment) at_moment(moment);
  }
  bool flushing(Site site, std::span<const std::byte> bytes) override {
    if (at_flush) at_flush(site, bytes.data());
    return true;
  }

  std::function<void(Moment)> at_moment;
  std::function<void(Site, const void*)> at_flush;
};

class Lanes : public InFolder {
 protected:
  static void fill_node(Words& index) {
    for (std::uint64_t key = 0; key < detail::kSlots; ++key) index.put(key, key);
  }
  static void split_node(Words& index) { index.put(detail::kSlots, 0); }
  static std::size_t groups_of(const detail::Storage& storage) {
    const auto is_set = [](const detail::LaneLink& link) { return link.load() != 0; };
    return static_cast<std::size_t>(std::ranges::count_if(storage.pools().root().lane_groups, is_set) +
                                    std::ranges::count_if(detail::tree_root(storage).log_groups, is_set));
  }

  /// Leaves in "killed" a store whose writer died after the first word of a batch, which sets 20 keys to 1.
  void kill_within_a_batch() {
    detail::Environment environment = lagging(&hook_);
    environment.root_lane_threads = 0;
    auto index = open<Words>("store", environment);
    for (std::uint64_t key = 0; key < 1000; ++key) index.put(key, 0);
    ASSERT_EQ(groups_of(detail::engine_of(index).storage()), 2U);
    Words::Batch batch;
    for (std::uint64_t key = 0; key < 1000; key += 50) batch.put(key, 1);
    hook_.at_moment = [this](Moment moment) {
      if (moment == Moment::word_applied && !exists(path("killed"))) copy(path(), path("killed"));
    };
    index.apply(batch);
  }

  Hook hook_;
};

TEST_F(Lanes, MoreThreadsThanTheRootHasLanesCommitAtOnce) {
  constexpr unsigned kThreads = detail::kLanes + 8;
  thread_local bool is_to_wait = false;
  std::atomic<unsigned> waiting = 0;
  const auto deadline = std::chrono::steady_clock::now() + 60s;  // It only keeps a failing test from hanging.
  hook_.at_moment = [&](Moment moment) {
    if (moment != Moment::prepared || !std::exchange(is_to_wait, false)) return;
    for (++waiting; waiting < kThreads && std::chrono::steady_clock::now() < deadline;)
      std::this_thread::sleep_for(1ms);
    EXPECT_EQ(waiting, kThreads);
  };
  Store store = detail::open_store(path(), options_, lagging(&hook_));
  std::latch are_ready(kThreads);
  in_threads(kThreads, [&](unsigned thread) {
    auto first = store.index<std::uint64_t, std::uint64_t>(std::to_string(thread));
    auto second = store.index<std::uint64_t, std::uint64_t>("second " + std::to_string(thread));
    fill_node(first);
    fill_node(second);
    split_node(first);  // This adds the groups.
    are_ready.arrive_and_wait();
    is_to_wait = true;
    split_node(second);
  });
  EXPECT_EQ(waiting, kThreads);
  expect_sound(store);
}

TEST_F(Lanes, AWritersLogsLieOnItsOwnNode) {
  const ThreeNodes topology;
  detail::Environment environment = lagging(&hook_);
  environment.topology = &topology;
  auto index = open<Words>("store", environment);
  const detail::Storage& storage = detail::engine_of(index).storage();
  std::set<std::pair<Site, unsigned>> written;
  hook_.at_flush = [&](Site site, const void* address) {
    if (site != Site::redo_record && site != Site::log_entry) return;
    written.emplace(site, storage.pools()[detail::pool_of(storage.pools().ref_to(address).value())].numa_node());
  };
  std::uint64_t next = 0;
  for (const unsigned node : {1U, 2U, 0U}) {
    ThreeNodes::own = node;
    while (!storage.heap().has_spare_chunks()) ASSERT_TRUE(storage.heap().keep_free(storage.stats().file_bytes));
    for (int round = 0; round < 2; ++round) {  // The first adds the groups, from a lane of the root.
      written.clear();
      for (const std::uint64_t end = next + 200; next < end; ++next) index.put(next, next);
    }
    EXPECT_EQ(written, (std::set{std::pair(Site::redo_record, node), std::pair(Site::log_entry, node)}));
  }
  hook_.at_flush = nullptr;
  expect_sound(index);
}

TEST_F(Lanes, ACompactionTakesThemFromWriters) {
  Stalls stalls;
  detail::Environment environment = small_pools(&stalls);
  environment.root_lane_threads = 0;
  Store store = detail::open_store(path(), options_, environment);
  auto kept = store.index<std::string, std::string>("kept");
  auto ballast = store.index<std::uint64_t, std::string>("ballast");
  const auto fill_and_compact = [&] {
    for (std::uint64_t key = 0; key < 100; ++key) ballast.put(key, std::string(100'000, 'v'));
    ballast.erase_range(0, 100);
    store.compact();
  };
  std::atomic<std::uint64_t> next = 0;
  const auto write = [&](unsigned /*thread*/) {
    const std::uint64_t number = next++;
    kept.put(std::to_string(detail::mix(number % 2000)), std::string(number % 300, 'v'));
  };
  beside_writers(3, write, 1, [&](unsigned /*thread*/) {
    for (unsigned round = 0; round < 2 * kEffort; ++round) fill_and_compact();
  });
  EXPECT_EQ(kept.size(), std::min<std::uint64_t>(next, 2000));
  expect_sound(store);
}

TEST_F(Lanes, TheyKeepNoPoolFromBeingReleased) {
  const ThreeNodes topology;
  detail::Environment environment = lagging();
  environment.topology = &topology;
  Store store = detail::open_store(path(), options_, environment);
  auto index = store.index<std::uint64_t, std::uint64_t>("index");
  const detail::Storage& storage = detail::engine_of(index).storage();
  ThreeNodes::own = 1;
  ASSERT_TRUE(storage.heap().keep_free(storage.stats().file_bytes));
  fill_node(index);
  split_node(index);
  ThreeNodes::own = 0;
  ASSERT_EQ(groups_of(storage), 2U);
  store.compact();
  EXPECT_EQ(store.stats().pools, 1U);
  expect_sound(store);
}

TEST_F(Lanes, EveryKindOfOpenFinishesAnUpdateInAGroup) {
  kill_within_a_batch();
  const auto expect_whole = [](const Words& index) {
    std::uint64_t sum = 0;
    for (const auto& [key, value] : index.all()) sum += value;
    EXPECT_EQ(sum, 20U);
    expect_sound(index);
  };
  expect_whole(Words::open(path("killed"), {.read_only = true}));
  EXPECT_EQ(salvage(path("killed"), path("salvaged")).problems, std::vector<std::string>());
  expect_whole(open<Words>("salvaged"));
  expect_whole(open<Words>("killed"));
  EXPECT_EQ(groups_of(detail::engine_of(open<Words>("killed")).storage()), 0U);
}

TEST_F(Lanes, ADamagedLinkIsNotFollowed) {
  kill_within_a_batch();
  for (const detail::Ref link : {detail::kRootOffset + offsetof(detail::Root, lane_groups),
                                 detail::Storage::kClientRoot + offsetof(detail::TreeRoot, log_groups)}) {
    const std::string name = std::to_string(link);
    copy(path("killed"), path(name));
    std::fstream pool(path(name) / detail::pool_file_name(0), std::ios::in | std::ios::out | std::ios::binary);
    const int byte = pool.seekg(static_cast<std::streamoff>(link + 2)).get();
    pool.seekp(static_cast<std::streamoff>(link + 2)).put(static_cast<char>(byte ^ 2)).flush();
    EXPECT_EQ(code_of([&] { return open<Words>(name); }), Errc::corrupt);
  }
}

TEST_F(Lanes, AReplayLeavesOutTheRoundOfAWriterThatIsHeldUp) {
  Store store = detail::open_store(path(), options_, lagging(&hook_));
  auto held = store.index<std::uint64_t, std::uint64_t>("held");
  auto other = store.index<std::uint64_t, std::uint64_t>("other");
  detail::Updater& updater = detail::engine_of(held).tree().forest().updater();
  fill_node(held);
  fill_node(other);
  updater.catch_up();
  bool is_armed = true;
  hook_.at_moment = [&](Moment moment) {
    if (moment != Moment::prepared || !std::exchange(is_armed, false)) return;
    std::jthread([&] {
      split_node(other);
      updater.help();
    }).join();
  };
  split_node(held);
  EXPECT_EQ(updater.log().lag(), 2U);
  expect_sound(store);
  hook_.at_moment = nullptr;
}

}  // namespace
}  // namespace pmtree::testing
