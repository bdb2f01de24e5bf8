// A store whose trees have no room for what its log holds.
#include "buffer/fixture.hpp"
#include "index/stores.hpp"
#include "pmtree/detail/salvage/salvage.hpp"
#include "pmtree/store.hpp"

namespace pmtree::testing {
namespace {

class FullStore : public BufferFixture {
 protected:
  FullStore() { options_.max_bytes = 9 * kMiB; }

  /// Puts until one is refused, and returns how many were not.
  std::uint64_t fill_up(Strings& index, std::size_t value_bytes = 200) {
    EXPECT_TRUE(fails(Errc::no_space, "max_bytes", [&] { fill(index, model_, 0, UINT32_MAX, value_bytes); }));
    return model_.size();
  }

  Options options_ = buffered(kMiB);
};

// Each put splits a node of tiny records, and so takes many times its own size.
TEST_F(FullStore, OpensReadsAndErasesAfterPutsThatSplitEveryNode) {
  const std::uint64_t count = PMTREE_TSAN || PMTREE_ASAN ? 64'000 : 256'000;
  const Options options = {.max_bytes = (count == 256'000 ? 24 : 9) * kMiB, .write_buffer = true};
  for (std::uint64_t number = 0; number < count; ++number) model_[padded(number)] = "v";
  auto index = open(options);
  index.bulk_load(model_);
  EXPECT_TRUE(fails(Errc::no_space, "max_bytes", [&] {
    for (std::uint64_t at = 0; at < 64 * count; at += 64) {
      const std::string key = padded(at % count + at / count) + "/note";
      index.put(key, std::string(250, 'n'));
      model_[key] = std::string(250, 'n');
    }
  }));
  for (int round = 0; round < 2; ++round) {
    for (int erases = 0; erases < 100; ++erases) ASSERT_TRUE(index.erase(model_.extract(model_.begin()).key()));
    index.close();
    EXPECT_TRUE(fs::exists(dir_ / "log")) << "the trees had room for all of it";
    index = open(options);
    EXPECT_TRUE(is_whole(index, model_));
  }
}

TEST_F(FullStore, KeepsItsLogAcrossACloseAndOpensInAnyMode) {
  auto index = open(options_);
  const std::uint64_t count = fill_up(index);
  index.close();
  ASSERT_TRUE(fs::exists(dir_ / "log"));
  const detail::SalvageReport salvaged = detail::salvage(dir_, killed_, {});
  EXPECT_TRUE(salvaged.problems.empty());
  EXPECT_TRUE(is_whole(open_killed(), model_));

  for (const Durability mode : {Durability::process, Durability::adr, Durability::sync}) {
    index = open({.durability = mode, .emulate_pmem = true, .max_bytes = options_.max_bytes, .write_buffer = false});
    const std::string last = std::prev(model_.end())->first;
    EXPECT_FALSE(index.insert(last, ""));
    EXPECT_TRUE(fails(Errc::no_space, "max_bytes", [&] { index.put(last, "another"); }));
    EXPECT_TRUE(index.erase(model_.extract(last).key()));
    EXPECT_FALSE(index.erase(last));
    EXPECT_TRUE(is_whole(index, model_));
    copy_as_killed();
    EXPECT_TRUE(is_whole(open_killed(), model_));
    index.close();
  }

  index = open(options_);
  EXPECT_EQ(index.erase_range(key_for<Strings>(count / 2), key_for<Strings>(count)), count - count / 2 - 3);
  model_.erase(model_.find(key_for<Strings>(count / 2)), model_.end());
  fill(index, model_, count, count + count / 4, 200);
  index.close();
  EXPECT_FALSE(fs::exists(dir_ / "log"));
  EXPECT_TRUE(is_whole(open(options_), model_));
}

TEST_F(FullStore, DamageToTheLastRecordOfAClosedLogIsFound) {
  auto index = open(options_);
  fill_up(index);
  index.close();
  const auto& [key, value] = *std::prev(model_.end());
  overwrite(dir_ / "log", read_file(dir_ / "log").find(key + value), "?");
  EXPECT_TRUE(fails(Errc::corrupt, dir_ / "log", [&] { return open(options_); }));
}

// The erases are in the log behind puts that cannot be drained until they are.
TEST_F(FullStore, ErasesMakeRoomForEarlierPuts) {
  for (const std::size_t value_bytes : {200U, 30'000U}) {
    fs::remove_all(dir_);
    model_.clear();
    auto index = open(options_);
    const std::uint64_t count = fill_up(index, value_bytes);
    for (std::uint64_t number = 0; number < count / 2; ++number) {
      ASSERT_TRUE(index.erase(model_.extract(key_for<Strings>(number)).key()));
    }
    fill(index, model_, count, count + count / 4, value_bytes);
    EXPECT_TRUE(is_whole(index, model_));
  }
}

// The dropped index's root is freed while the log has its writes, and no new index may get both.
TEST_F(FullStore, DropsAnIndexWhoseWritesAreStillLogged) {
  const auto strings = [](Store& store, const char* name) { return store.index<std::string, std::string>(name); };
  Store store = detail::open_store(dir_, options_, watched_by(nullptr));
  auto small = strings(store, "small");
  auto large = strings(store, "large");
  for (std::uint64_t next = 0; !error_of([&] { fill(large, model_, next, next + 1, 200); }); ++next) {
    static_cast<void>(error_of([&] { small.put("key", "dropped"); }));
  }
  ASSERT_TRUE(store.drop("small"));
  EXPECT_TRUE(fails(Errc::no_space, "max_bytes", [&] { return strings(store, "new"); }));
  copy_as_killed();
  Store killed = detail::open_store(killed_, buffered(kMiB), watched_by(nullptr));
  EXPECT_EQ(strings(killed, "new").size(), 0U);
  EXPECT_TRUE(is_whole(strings(killed, "large"), model_));

  ASSERT_TRUE(store.drop("large"));
  EXPECT_TRUE(is_whole(strings(store, "new"), {}));
}

}  // namespace
}  // namespace pmtree::testing
