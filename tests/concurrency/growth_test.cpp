// Pools are built ahead of need, each NUMA node's beside the others.
#include <condition_variable>
#include <fstream>

#include "concurrency/race.hpp"
#include "index/fixture.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "storage/small_disk.hpp"

namespace pmtree::testing {
namespace {

using Growth = InFolder;

/// Once it is armed, holds up every builder until it is let go.
struct Builders final : detail::Probe {
  int file_operation(detail::FileOp operation, const std::filesystem::path& /*file*/) override {
    std::unique_lock lock(mutex);
    if (operation != detail::FileOp::allocate || !is_armed) return 0;
    ++held;
    changed.notify_all();
    changed.wait(lock, [this] { return !is_armed; });
    return 0;
  }
  void arm(bool value) {
    const std::lock_guard guard(mutex);
    is_armed = value;
    changed.notify_all();
  }
  /// The limit only keeps a failing test from hanging.
  bool await(unsigned count) {
    std::unique_lock lock(mutex);
    return changed.wait_for(lock, std::chrono::seconds(60), [&] { return held >= count; });
  }

  std::mutex mutex;
  std::condition_variable changed;
  bool is_armed = false;
  unsigned held = 0;
};

std::ptrdiff_t half_built_in(const std::filesystem::path& dir) {
  return std::ranges::count_if(std::filesystem::directory_iterator(dir),
                               [](const auto& entry) { return entry.path().extension() == ".new"; });
}

TEST_F(Growth, NodesBuildTheirPoolsAtOnceAndAnOpenRemovesWhatAKillLeaves) {
  const ThreeNodes topology;
  Builders builders;
  detail::Environment environment = small_pools(&builders);
  environment.topology = &topology;
  open<Strings>().close();  // Creating the store would start a builder too soon.
  auto index = open<Strings>("store", environment);
  builders.arm(true);
  for (const unsigned node : {1U, 2U, 0U}) {
    ThreeNodes::own = node;
    index.put(std::to_string(node), std::string(1000, 'v'));
  }
  EXPECT_TRUE(builders.await(3));
  copy(path(), path("killed"));
  builders.arm(false);

  in_threads(3, [&](unsigned node) {
    ThreeNodes::own = node;
    for (unsigned key = 0; key < 100; ++key) index.put(padded(3 * key + node), std::string(100'000, 'v'));
  });
  expect_sound(index);
  index.close();
  EXPECT_EQ(half_built_in(path()), 0);
  EXPECT_EQ(open<Strings>().size(), 303U);

  ASSERT_EQ(half_built_in(path("killed")), 3);
  EXPECT_EQ(open<Strings>("killed").size(), 3U);  // On a machine with fewer nodes.
  EXPECT_EQ(half_built_in(path("killed")), 0);
}

TEST_F(Growth, AWriterThatWaitsForAPoolHelpsToClearItsPages) {
  struct Clearers final : detail::Probe {
    void reached(detail::Moment moment) override {
      if (moment != detail::Moment::clearing || !is_armed) return;
      std::unique_lock lock(mutex);
      (std::this_thread::get_id() == writer ? has_helped : is_held) = true;
      changed.notify_all();
      changed.wait_for(lock, std::chrono::seconds(10), [this] { return has_helped; });
      is_armed = false;
    }
    std::thread::id writer = std::this_thread::get_id();
    std::atomic<bool> is_armed = false;
    std::mutex mutex;
    std::condition_variable changed;
    bool is_held = false;  // The builder, at its first page.
    bool has_helped = false;
  } clearers;
  open<Strings>().close();
  if (!detail::File(path() / "pool-0000", detail::File::Mode::read).on_tmpfs()) GTEST_SKIP() << "tmpfs has no room";
  detail::Environment environment = small_pools(&clearers);
  environment.huge_pages = true;
  auto index = open<Strings>("store", environment);
  clearers.is_armed = true;
  index.put("first", std::string(1000, 'v'));
  {
    std::unique_lock lock(clearers.mutex);
    ASSERT_TRUE(clearers.changed.wait_for(lock, std::chrono::seconds(60), [&] { return clearers.is_held; }));
  }
  for (unsigned key = 0; clearers.is_armed; ++key) index.put(padded(key), std::string(100'000, 'v'));
  expect_sound(index);
  index.close();
  EXPECT_TRUE(clearers.has_helped);
}

TEST_F(Growth, APoolThatCannotBeFinishedForWantOfSpaceIsBuiltAnew) {
  struct FullOnce final : detail::Probe {
    int file_operation(detail::FileOp operation, const std::filesystem::path& /*file*/) override {
      return operation == detail::FileOp::rename && is_full.exchange(false) ? ENOSPC : 0;
    }
    std::atomic<bool> is_full = false;
  } disk;
  auto index = open<Strings>("store", single_threaded(&disk));
  detail::engine_of(index).storage().pools().build_blank(0, detail::kMinPoolBytes, {});
  ASSERT_EQ(half_built_in(path()), 1);
  disk.is_full = true;
  for (unsigned key = 0; index.stats().pools == 1; ++key) index.put(padded(key), std::string(100'000, 'v'));
  EXPECT_FALSE(disk.is_full);
  EXPECT_EQ(half_built_in(path()), 0);
  expect_sound(index);
}

TEST_F(Growth, NoSparsePoolIsAddedAheadNearTheCapOrOnAFullDisk) {
  const auto pools_in = [&](const std::filesystem::path& dir, std::uint64_t max_bytes, std::uint64_t free_bytes) {
    detail::Environment environment = single_threaded();
    environment.sparse_on_tmpfs = true;
    options_.max_bytes = max_bytes;
    auto index = detail::open_index<std::string, std::string>(dir / "store", options_, environment);
    for (unsigned key = 0; key < 20; ++key) index.put(padded(key), std::string(100'000, 'v'));
    if (const std::uint64_t available = std::filesystem::space(dir).available; available > free_bytes)
      std::ofstream(dir / "filler") << std::string(available - free_bytes, 'f');
    detail::engine_of(index).storage().heap().add_pool_ahead(0, {});
    return index.stats().pools;
  };
  EXPECT_EQ(pools_in(path("ample"), 4 * detail::kMinPoolBytes, UINT64_MAX), 2U);
  EXPECT_EQ(pools_in(path("capped"), 3 * detail::kMinPoolBytes, UINT64_MAX), 1U);
  on_small_disk([&](const std::filesystem::path& disk) { EXPECT_EQ(pools_in(disk, 0, 1 << 20), 1U); });
}

TEST_F(Growth, NoPoolIsBuiltAheadThatCouldTakeHalfOfWhatIsFree) {
  on_small_disk([&](const std::filesystem::path& disk) {
    auto index = detail::open_index<std::string, std::string>(disk, options_, single_threaded());
    detail::engine_of(index).storage().pools().build_blank(0, detail::kMinPoolBytes, {});
    EXPECT_EQ(half_built_in(disk), 0);
  });
}

}  // namespace
}  // namespace pmtree::testing
