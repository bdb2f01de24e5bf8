// Several threads share a pass over the whole store, and it ends as it would on one.
#include <gmock/gmock.h>

#include <latch>
#include <map>
#include <ranges>
#include <set>
#include <thread>

#include "index/fixture.hpp"
#include "pmtree/detail/concurrency/shared_loop.hpp"
#include "pmtree/detail/storage/pool_set.hpp"

namespace pmtree::testing {
namespace {

using Passes = InFolder;

detail::Environment with_threads(unsigned threads) {
  detail::Environment environment = single_threaded();
  environment.pass_threads = threads;
  environment.bulk_step_bytes = 1024;
  return environment;
}

TEST(RunInParallel, UsesAllItsThreadsAndGivesTheFirstTaskToTheCaller) {
  constexpr unsigned kThreads = 3;
  std::latch all_have_begun(kThreads);
  std::vector<std::thread::id> runners(10);
  detail::run_in_parallel(kThreads, runners.size(), [&](std::size_t task) {
    runners[task] = std::this_thread::get_id();
    if (task < kThreads) all_have_begun.arrive_and_wait();
  });
  EXPECT_EQ(runners.front(), std::this_thread::get_id());
  EXPECT_THAT(runners, ::testing::Each(::testing::Ne(std::thread::id())));
  EXPECT_EQ(std::set(runners.begin(), runners.end()).size(), kThreads);
}

// Its nodes take more than one round. The check also compares the entries that it has met with their count.
TEST_F(Passes, ACheckMeetsEveryNodeOnceAndListsItsProblemsInOneOrder) {
  constexpr std::uint64_t kKeys = 1'100'000;
  constexpr std::uint64_t kMark = 0x5a5a5a5a00000000;
  auto index = open<Words>("store", with_threads(4));
  index.bulk_load(std::views::iota(std::uint64_t{0}, kKeys) |
                  std::views::transform([](std::uint64_t key) { return std::pair(kMark + key, key); }));
  ASSERT_GT(index.stats().nodes, 16384U);
  expect_sound(index);

  auto& tree = detail::engine_of(index).tree();
  constexpr std::uint64_t kStep = kKeys / 20;
  for (std::uint64_t key = kStep / 2; key < kKeys; key += kStep) {
    auto& node = tree.node_at(tree.floor(kMark + key));
    ++node.fingerprints[detail::lowest_bit(node.bitmap.load())];
  }
  index.close();
  const std::vector<std::string> problems = open<Words>("store", with_threads(1)).check().problems;
  EXPECT_THAT(problems, ::testing::AllOf(::testing::SizeIs(20), ::testing::Each(::testing::HasSubstr("fingerprint"))));
  EXPECT_EQ(open<Words>("store", with_threads(4)).check().problems, problems);
}

TEST_F(Passes, ACheckFindsEveryChunkThatHasChangedAndABackupNamesTheFirst) {
  auto index = open<Strings>();
  for (unsigned key = 0; key < 300; ++key) index.put(padded(key), "value " + padded(key) + std::string(100'000, 'v'));
  index.close();
  std::size_t changed = 0;
  for (const auto& file : std::filesystem::directory_iterator(path())) {
    const std::string bytes = read_file(file);
    for (const unsigned key : {0U, 100U, 200U, 299U}) {
      const std::size_t offset = bytes.find("value " + padded(key));
      if (offset != std::string::npos) overwrite(file, offset, "#"), ++changed;
    }
  }
  ASSERT_EQ(changed, 4U);

  index = open<Strings>("store", with_threads(4));
  const std::vector<std::string> problems = index.check().problems;
  ASSERT_THAT(problems, ::testing::AllOf(::testing::SizeIs(4), ::testing::Each(::testing::HasSubstr("has changed"))));
  EXPECT_THAT([&] { index.backup(path("copy")); }, ::testing::ThrowsMessage<Error>(::testing::HasSubstr(problems[0])));
}

// Its chunks, all in one pool, take more than one round.
TEST_F(Passes, ACloseSealsEveryChunkAsOneThreadWould) {
  detail::Environment environment = with_threads(4);
  environment.first_pool_bytes = environment.largest_pool_bytes = 192 << 20;
  auto index = open<Strings>("store", environment);
  const std::string value(100'000, 'v');
  for (unsigned key = 0; key < 1100; ++key) index.put(padded(key), value);
  ASSERT_EQ(detail::engine_of(index).storage().pools().size(), 1U);
  index.close();
  expect_sound(open<Strings>("store", with_threads(1)));
}

TEST_F(Passes, ABackupIsReadByOneThreadWhileAnotherWritesIt) {
  options_ = {.durability = Durability::deferred};
  std::map<std::string, std::string> model;
  for (std::size_t key = 0; key < 3000; ++key)
    model[padded(key)] = std::string(key % 100 < 2 ? 70'000 : key % 400, 'v');
  const auto contents = [](Strings index) {
    std::map<std::string, std::string> all;
    for (const auto& [key, value] : index.all()) all.emplace(key, value);
    return all;
  };
  auto index = open<Strings>("store", with_threads(2));
  index.bulk_load(model);
  index.backup(path("by the writer"));
  index.put(padded(5), model[padded(5)] = "logged");
  options_.read_only = true;
  open<Strings>("store", with_threads(2)).backup(path("by a reader"));

  EXPECT_EQ(contents(open<Strings>("by a reader")), model);
  model[padded(5)] = "vvvvv";
  EXPECT_EQ(contents(open<Strings>("by the writer")), model);
}

}  // namespace
}  // namespace pmtree::testing
