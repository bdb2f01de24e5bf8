// Many indexes, a full store, and a lack of memory.
#include <filesystem>
#include <iterator>

#include "pmtree/detail/engine/store_engine.hpp"
#include "storage/counted_new.hpp"
#include "store/fixture.hpp"

namespace pmtree::testing {
namespace {

class StoreLimits : public StoreTest {};
PMTREE_WITH_AND_WITHOUT_BUFFER(StoreLimits);

/// Counts what a store does to its media.
struct Meter final : detail::Probe {
  bool fencing(detail::Site /*site*/) override { return ++fences != 0; }
  std::atomic<std::uint64_t> fences = 0;
};

std::ptrdiff_t count_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), std::filesystem::directory_iterator());
}

std::string nth_name(std::size_t number) { return "wsr"[number % 3] + std::to_string(number * 7919 % 10'007); }

TEST_P(StoreLimits, TenThousandIndexesCostLittle) {
  constexpr std::size_t kIndexes = PMTREE_ASAN ? 2000 : 10'000;
  detail::Environment environment = small_environment();
  environment.background = true;
  const std::ptrdiff_t threads = count_threads();
  Store store = open(options(), environment);
  std::size_t dram = live_dram_bytes();
  for (std::size_t number = 0; number < kIndexes; ++number) carry_out(store, {creation_of(nth_name(number))});
  EXPECT_LE((live_dram_bytes() - dram) / kIndexes, 4096U);
  EXPECT_LE(store.stats().used_bytes / kIndexes, 4096U);
  EXPECT_LE(count_threads() - threads, 3);  // The store's own: the updater, and two that build a pool.
  store.close();

  dram = live_dram_bytes();
  store = open(options(), environment);
  carry_out(store, {creation_of(nth_name(17))});
  EXPECT_LE(live_dram_bytes() - dram, 256U << 10) << "opening reads no index but the one that is asked for";
  EXPECT_EQ(count_threads(), threads);
  EXPECT_EQ(store.names().size(), kIndexes);
  for (std::size_t number = 0; number < kIndexes; number += 2) ASSERT_TRUE(store.drop(nth_name(number)));
  EXPECT_EQ(store.names().size(), kIndexes / 2);
  EXPECT_TRUE(store.check().ok());
}

TEST(StoreSyncs, SmallIndexesShareThemInADrainAndInAReplay) {
  const Folder folder;
  Meter meter;
  const Options options = {.durability = Durability::deferred, .write_buffer_bytes = 2 * kMiB};
  Store store = detail::open_store(folder.path() / "store", options, small_environment(&meter));
  Contents model;
  for (std::size_t number = 0; number < 300; ++number)
    carry_out(store, model, puts_of("w" + std::to_string(number), 0, 2));
  std::filesystem::copy(folder.path() / "store", folder.path() / "killed");
  meter.fences = 0;
  store.close();
  store = detail::open_store(folder.path() / "killed", options, small_environment(&meter));
  EXPECT_LT(meter.fences, 40U);
  EXPECT_TRUE(holds(store, model));
}

TEST_P(StoreLimits, AFullStoreRefusesANewIndexAndDropsAnOldOne) {
  Options capped = options();
  capped.max_bytes = 10 * kMiB;
  Store store = open(capped);
  carry_out(store, model_, puts_of("words", 0, 20'000));
  carry_out(store, model_, puts_of("rtree", 0, 2000));
  const auto until_full = [](const auto& step) {
    for (std::uint64_t number = 0;; ++number) {
      if (const std::optional<Errc> code = code_of([&] { step(number); })) return *code;
    }
  };
  for (const std::size_t bytes : {100'000U, 3000U, 10U}) {
    EXPECT_EQ(
        until_full([&](std::uint64_t at) { carry_out(store, model_, {put_of("strings", bytes + at, 1, bytes)}); }),
        Errc::no_space);
  }
  EXPECT_EQ(until_full([&](std::uint64_t at) { carry_out(store, model_, {creation_of("w" + std::to_string(at))}); }),
            Errc::no_space);
  EXPECT_TRUE(holds(store, model_));
  for (const char* const name : {"rtree", "words", "strings"}) drop(store, model_, name);
  carry_out(store, model_, puts_of("second", 0, 10, 100'000));
  EXPECT_TRUE(holds(store, model_));
}

// The room that the buffered writes will need is not set apart, so nothing else may take it.
TEST(StoreRoom, WritesThatPassTheBufferByLeaveRoomForIt) {
  for (const bool creates : {false, true}) {
    const Folder folder;
    const Options options = {.max_bytes = 10 * kMiB, .write_buffer = true};
    Store store = detail::open_store(folder.path(), options, small_environment());
    Contents model;
    carry_out(store, model, puts_of("strings", 0, 1000, 150));
    ASSERT_NE(store.stats().buffer_bytes, 0U);
    const std::optional<Errc> code = code_of([&] {
      for (std::uint64_t at = 0;; ++at) {
        carry_out(store, model, {creates ? creation_of("s" + std::to_string(at)) : put_of("r", at, 0)});
      }
    });
    EXPECT_EQ(code, Errc::no_space);
    store.close();
    EXPECT_TRUE(holds(detail::open_store(folder.path(), options, small_environment()), model));
  }
}

TEST(StoreRoom, RefusedWritesLeaveNothingInTheBuffer) {
  const Folder folder;
  Store store =
      detail::open_store(folder.path(), {.write_buffer = true, .write_buffer_bytes = 64 << 10}, small_environment());
  for (unsigned number = 0; number < 300; ++number) {
    EXPECT_FALSE((store.index<std::uint64_t, std::uint64_t>(std::to_string(number)).erase(1)));
    ASSERT_EQ(store.stats().buffer_bytes, 0U);
  }
}

TEST_P(StoreLimits, ALackOfMemoryLeavesAnIndexWholeOrAbsent) {
  static std::size_t allowed = 0;
  Store store = open();
  carry_out(store, model_, puts_of("stays", 0, 10));
  const auto starved = [](std::size_t allocations, const auto& work) {
    allowed = allocations;
    new_shall_fail = []() noexcept { return allowed-- == 0; };
    const std::optional<Errc> code = code_of(work);
    new_shall_fail = nullptr;
    EXPECT_EQ(code.value_or(Errc::no_space), Errc::no_space);
    return allowed > allocations;
  };
  bool failed = true;
  for (std::size_t allocations = 0; failed; ++allocations) {
    failed = starved(allocations, [&] { return store.index<std::uint64_t, std::uint64_t>("w"); });
    carry_out(store, model_, puts_of("w", 0, 200));
    ASSERT_TRUE(holds(store, model_)) << allocations;
    bool dropped = false;
    failed = starved(allocations, [&] { dropped = store.drop("w"); }) || failed;
    ASSERT_EQ(store.names().size(), dropped ? 1U : 2U) << allocations;
    carry_out(store, model_, {creation_of("w")});
    drop(store, model_, "w");  // This also frees what the other drop could not.
    ASSERT_TRUE(holds(store, model_)) << allocations;
  }
}

}  // namespace
}  // namespace pmtree::testing
