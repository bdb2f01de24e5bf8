// A drain into a store that has just been opened has its chunks verified by another thread.
#include <gmock/gmock.h>

#include <algorithm>
#include <set>
#include <vector>

#include "buffer/fixture.hpp"
#include "pmtree/detail/storage/pool_set.hpp"

namespace pmtree::testing {
namespace {

using detail::Ref;

class Scout : public ::testing::Test {
 protected:
  static constexpr std::uint64_t kKeys = 50'000;
  static constexpr std::size_t kValueBytes = 200;

  void SetUp() override {
    for (std::uint64_t key = 0; key < kKeys; ++key)
      model_[key_for<Strings>(key)] = value_for<Strings>(key, kValueBytes);
    open(false).bulk_load(model_);
  }

  [[nodiscard]] Strings open(bool background, detail::Probe* probe = nullptr) const {
    detail::Environment environment = sparse_environment(probe);
    environment.background = background;
    environment.dirty_step_bytes = 2 * detail::kChunkBytes;
    environment.drain_leaves = 64;
    environment.lookups_per_sweep_step = UINT32_MAX;
    return open_small<Strings>(dir_, buffered(kMiB), environment);
  }

  /// From the ART, which reads none of them.
  [[nodiscard]] static std::vector<Ref> nodes_of(const Strings& index) {
    detail::Storage& storage = detail::engine_of(index).storage();
    const detail::Epochs::Pin pin(storage.epochs(), storage.participants().self());
    std::vector<Ref> nodes;
    for (std::uint64_t key = 0; key < kKeys; key += 100)
      nodes.push_back(detail::engine_of(index).tree().floor(key_for<Strings>(key)));
    return nodes;
  }

  void put_all_over(Strings& index, std::uint64_t first) {
    for (std::uint64_t key = first; key < kKeys; key += 150) fill(index, model_, key, key + 1);
  }

  Folder folder_;
  fs::path dir_ = folder_.path() / "store";
  ModelOf<Strings> model_;
};

TEST_F(Scout, VerifiesSealsAndNodesAndTouchesNothing) {
  const Strings index = open(true);
  detail::Storage& storage = detail::engine_of(index).storage();
  const std::vector<Ref> nodes = nodes_of(index);
  const auto is_trusted = [&](Ref node) { return storage.verified().has_node(node); };
  ASSERT_LT(std::ranges::count_if(nodes, is_trusted), 10);

  storage.prepare_to_change(nodes);
  ASSERT_TRUE(eventually([&] { return std::ranges::all_of(nodes, is_trusted); }));
  for (const Ref node : nodes) {
    const detail::Pool& pool = storage.pools()[detail::pool_of(node)];
    EXPECT_EQ(pool.standing(pool.chunk_at(detail::offset_of(node))), detail::Pool::Standing::intact);
  }
}

TEST_F(Scout, TheRegionsOfSeveralPoolsShareOneSync) {
  struct Syncs final : detail::Probe {
    void synced(std::span<const std::byte> /*bytes*/) override { ++count; }
    unsigned count = 0;
  } syncs;
  const Strings index = open(false, &syncs);
  detail::Storage& storage = detail::engine_of(index).storage();
  const std::vector<Ref> nodes = nodes_of(index);
  std::set<std::size_t> pools;
  for (const Ref node : nodes) pools.insert(detail::pool_of(node));
  ASSERT_GT(pools.size(), 1U);

  syncs.count = 0;
  storage.prepare_to_change(nodes);
  EXPECT_EQ(syncs.count, 1U);
  for (const Ref node : nodes) {
    const detail::Pool& pool = storage.pools()[detail::pool_of(node)];
    const unsigned region = pool.geometry().region_of(pool.chunk_at(detail::offset_of(node)));
    EXPECT_EQ(storage.pools().root().clean_regions[detail::pool_of(node)].load() & detail::bit(region), 0U);
    storage.pools().touch(node);
  }
  EXPECT_EQ(syncs.count, 1U);
}

TEST_F(Scout, RacesWithTheDrainAndWithAReaderForTheSameChunks) {
  for (std::uint64_t round = 0; round < 3; ++round) {
    Strings index = open(true);
    put_all_over(index, round);
    const std::jthread reader([&] {
      for (std::uint64_t key = 75; key < kKeys; key += 150)
        EXPECT_EQ(index.get(key_for<Strings>(key)), value_for<Strings>(key, kValueBytes));
    });
    ASSERT_TRUE(buffer_of(index).drain());
  }
  EXPECT_TRUE(is_whole(open(false), model_));
}

// The drain reads nothing of the damaged node, so only its chunk's seal can stop it.
TEST_F(Scout, LeavesDamageToBeReportedAndTheWritesInTheLog) {
  const std::size_t offset = read_file(dir_ / "pool-0000").find(model_[key_for<Strings>(375)]);
  ASSERT_NE(offset, std::string::npos);
  overwrite(dir_ / "pool-0000", offset, "#");

  Strings index = open(true);
  detail::Storage& storage = detail::engine_of(index).storage();
  const detail::Pool& pool = storage.pools()[0];
  storage.prepare_to_change({detail::make_ref(0, offset)});
  ASSERT_TRUE(eventually([&] { return !pool.awaits_hashing(pool.chunk_at(offset)); }));
  put_all_over(index, 0);
  EXPECT_TRUE(fails(Errc::corrupt, "has changed since the store was closed", [&] { return buffer_of(index).drain(); }));
  index.close();

  index = open(false);
  for (std::uint64_t key = 0; key < kKeys; key += 150)
    EXPECT_EQ(index.get(key_for<Strings>(key)), value_for<Strings>(key));
  EXPECT_FALSE(index.check().ok());
}

}  // namespace
}  // namespace pmtree::testing
