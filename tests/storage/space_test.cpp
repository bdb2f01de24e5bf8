// How much of a disk a store takes, and that its holes never signal.
#include <set>
#include <thread>

#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/system/file.hpp"
#include "pmtree/detail/tree/forest.hpp"
#include "pmtree/store.hpp"
#include "storage/real_disks.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

/// The quickest way to write to a disk through the mapping.
Options unsynced() { return {.durability = Durability::process}; }

/// Returns how many values there was room for.
std::uint64_t fill_disk(Strings& index, ModelOf<Strings>& model, std::uint64_t first, std::size_t value_bytes) {
  const std::size_t before = model.size();
  EXPECT_TRUE(fails(Errc::no_space, "pool-", [&] { fill(index, model, first, first + 10'000'000, value_bytes); }));
  return model.size() - before;
}

TEST(Space, AStoreOfOneRecordIsSmallAndLibpmemobjNeverSeesIt) {
  struct Watch final : detail::Probe {
    int file_operation(detail::FileOp operation, const fs::path& /*file*/) override {
      EXPECT_NE(operation, detail::FileOp::format);
      syncs += operation == detail::FileOp::sync ? 1 : 0;
      return 0;
    }
    int syncs = 0;
  };
  on_real_disks([](const fs::path& disk) {
    Watch watch;
    const auto open = [&] { return open_small<Strings>(disk / "store", {.write_buffer = false}, {.probe = &watch}); };
    Strings index = open();
    EXPECT_EQ(watch.syncs, 3);
    index.put("key", std::string(1000, 'v'));
    EXPECT_LE(disk_bytes(disk / "store"), 768U << 10);
    index.close();
    watch.syncs = 0;
    EXPECT_TRUE(open().contains("key"));
    EXPECT_EQ(watch.syncs, 3);
  });
}

TEST(Space, TheLogGrowsWithItsWritesAndACompactionShrinksIt) {
  on_real_disks([](const fs::path& disk) {
    ModelOf<Strings> model;
    Strings index = Strings::open(disk / "store", {.durability = Durability::deferred});
    const auto pools_and_log = [&] { return disk_bytes(disk / "store") + disk_bytes(disk / "store", "log"); };
    fill(index, model, 0, 1);
    EXPECT_LE(pools_and_log(), kMiB);
    fill(index, model, 1, 10'000, 1000);
    EXPECT_GT(pools_and_log(), 10'000'000U);
    index.erase_range(key_for<Strings>(1000), key_for<Strings>(10'000));
    index.store().compact();
    EXPECT_LE(pools_and_log(), 1'500'000U + 512 * 1024);
  });
}

// Reading the log in order, as a copy does, caches its hole in large folios.
TEST(Space, ALogThatCannotGrowNeverSignals) {
  on_real_disks([](const fs::path& disk) {
    ModelOf<Strings> model;
    Strings index = Strings::open(disk / "store", {.durability = Durability::deferred});
    fill(index, model, 0, 2000, 100);
    ASSERT_FALSE(read_file(disk / "store" / "log").empty());
    fill(index, model, 2000, 4000, 100);
    reserve_whole_disk(disk / "filler");
    EXPECT_TRUE(fails(Errc::no_space, "pool-", [&] { fill(index, model, 4000, 1'000'000, 100); }));
    EXPECT_TRUE(index.erase(model.extract(model.begin()).key()));
    index.close();
    EXPECT_TRUE(is_whole(Strings::open(disk / "store"), model));
  });
}

TEST(Space, APlainPoolOpensOnPersistentMemoryAndAFormattedOneOnADisk) {
  const Folder folder;
  detail::Environment dax = small_environment();
  dax.assume_dax = true;
  for (const bool made_on_disk : {true, false}) {
    const fs::path dir = folder.path() / (made_on_disk ? "plain" : "formatted");
    ModelOf<Strings> model;
    for (const bool on_disk : {made_on_disk, !made_on_disk, made_on_disk}) {
      Strings index = open_small<Strings>(dir, {}, on_disk ? sparse_environment() : dax);
      fill(index, model, model.size(), model.size() + 30, 100'000);
      EXPECT_TRUE(is_whole(index, model));
      EXPECT_TRUE(on_disk || disk_bytes(dir) == index.stats().file_bytes);
    }
  }
}

TEST(Space, GapsBetweenShortValuesGatherUntilTheyAreManyOrRoomIsShort) {
  const Folder folder;
  const Strings index = open_small<Strings>(folder.path(), {.max_bytes = 112 * kMiB}, {.sparse_on_tmpfs = true});
  detail::Heap& heap = detail::engine_of(index).storage().heap();
  const auto reserve = [&] { return heap.reserve(detail::Layer::overflow, 1024).ref; };
  std::vector<detail::Ref> blocks(40'960);  // Whole chunks of 128.
  std::ranges::generate(blocks, reserve);
  std::set<detail::Ref> gaps;
  const auto release = [&](std::size_t first, std::size_t end) {
    for (std::size_t at = first; at < end; at += 10) heap.release(*gaps.insert(blocks[at]).first);
  };

  release(0, blocks.size());
  EXPECT_FALSE(gaps.contains(reserve()));
  release(5, 128);
  EXPECT_EQ(gaps.erase(reserve()), 1U);
  while (!gaps.empty()) gaps.erase(reserve());
  EXPECT_TRUE(heap.keep_free(8 * kMiB)) << "values have taken the room that nodes may need";
}

TEST(Space, FilesFollowTheData) {
  struct Case {
    std::uint64_t count;
    std::size_t value_bytes;
    double most;
  };
  const Folder folder;
  for (const auto [count, value_bytes, most] : {Case{200'000, 100, 1.7}, {30'000, 1024, 1.3}, {2000, 16384, 1.2}}) {
    const fs::path dir = folder.path() / "store";
    Strings index = open_small<Strings>(dir, {.durability = Durability::deferred}, {.sparse_on_tmpfs = true});
    for (std::uint64_t number = 0; number < count; ++number)
      index.put(random_key(number), std::string(value_bytes, 'v'));
    index.close();
    EXPECT_LE(static_cast<double>(disk_bytes(dir)) / static_cast<double>(count * (23 + value_bytes)), most)
        << value_bytes;
    fs::remove_all(dir);
  }
}

TEST(Space, ACloseGivesBackFreeChunksWhoeverMadeThePool) {
  on_real_disks([](const fs::path& disk) {
    for (const Durability made_in : {Durability::process, Durability::adr}) {
      ModelOf<Strings> model;
      auto index = open_small<Strings>(disk / "store", {.durability = made_in, .emulate_pmem = true});
      fill(index, model, 0, 25, 100'000);
      index.close();
      const std::uint64_t before = disk_bytes(disk / "store");
      index = open_small<Strings>(disk / "store", unsynced());
      index.erase_range(key_for<Strings>(0), key_for<Strings>(20));
      model.erase(model.begin(), model.find(key_for<Strings>(20)));
      index.close();
      EXPECT_LE(disk_bytes(disk / "store"), before - 20 * 100'000);
      EXPECT_TRUE(is_whole(open_small<Strings>(disk / "store"), model));
      fs::remove_all(disk / "store");
    }
  });
}

TEST(Space, AnOpenStoreGivesBackWhatLiesUnused) {
  const Folder folder;
  Strings index = open_small<Strings>(folder.path(), unsynced(),
                                      {.sparse_on_tmpfs = true, .trim_interval = std::chrono::milliseconds(5)});
  ModelOf<Strings> model;
  fill(index, model, 0, 300, 100'000);
  EXPECT_EQ(index.erase_range(key_for<Strings>(10), key_for<Strings>(300)), 290U);
  model.erase(model.find(key_for<Strings>(10)), model.end());
  for (int waits = 0; waits < 6000 && disk_bytes(folder.path()) > 3 * kMiB; ++waits) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_LE(disk_bytes(folder.path()), 3 * kMiB);
  fill(index, model, 10, 100, 100'000);
  EXPECT_TRUE(is_whole(index, model));
}

TEST(Space, NodesShrinkWithTheirValues) {
  for (const bool buffered : {false, true}) {
    for (const std::uint64_t stride : {1U, 7919U}) {
      const Folder folder;
      constexpr std::uint64_t kCount = 20'000;
      Strings index = open_small<Strings>(folder.path(), {.write_buffer = buffered, .write_buffer_bytes = 64 << 10});
      ModelOf<Strings> model;
      fill(index, model, 0, kCount, 250);
      for (std::uint64_t at = 0; at < kCount; ++at)
        fill(index, model, at * stride % kCount, at * stride % kCount + 1, 3);
      EXPECT_TRUE(is_whole(index, model));
      // At the worst a node is half full and twice too large. With its first values a record took 268 bytes.
      EXPECT_LT(index.stats().used_bytes, kCount * 90) << buffered << ' ' << stride;
    }
  }
}

TEST(Space, AscendingHexKeysFillTheirNodes) {
  const Folder folder;
  Strings index = open_small<Strings>(folder.path());
  for (unsigned number = 0; number < 20'000; ++number) {
    std::array<char, 9> key = {};
    std::snprintf(key.data(), key.size(), "%08x", number);
    index.put(key.data(), "v");
    if (number % 100 == 0) detail::engine_of(index).tree().forest().split_noted();
  }
  EXPECT_GT(index.stats().fill, 0.85);
}

TEST(Space, AFullDiskHasTakenNearlyAllItsSizeAndStillErases) {
  on_real_disks([](const fs::path& disk) {
    reserve_whole_disk(disk / "ballast", 40 * kMiB);
    const std::uint64_t room = fs::space(disk).available;
    ModelOf<Strings> model;
    Strings index = Strings::open(disk / "store", unsynced());
    const std::uint64_t count = fill_disk(index, model, 0, 4000);
    EXPECT_GT(count * 4000, room * 9 / 10);
    index.close();
    reserve_whole_disk(disk / "ballast");

    index = Strings::open(disk / "store");
    EXPECT_EQ(index.erase_range(key_for<Strings>(0), key_for<Strings>(count / 2)), count / 2);
    model.erase(model.begin(), model.find(key_for<Strings>(count / 2)));
    index.close();
    index = Strings::open(disk / "store", unsynced());
    EXPECT_GT(fill_disk(index, model, count, 4000), count * 2 / 5);
    EXPECT_TRUE(is_whole(index, model));
  });
}

// Reading a file in order caches it in large folios, which then reach from the chunks in use over the holes.
TEST(Space, AStoreThatAnotherProgramHasReadIsWrittenOnAFullDisk) {
  on_real_disks([](const fs::path& disk) {
    ModelOf<Strings> model;
    Strings index = Strings::open(disk / "store", unsynced());
    fill(index, model, 0, 25'000, 100);
    index.close();
    const detail::File pool(disk / "store" / "pool-0000", detail::File::Mode::read);
    pool.drop_cached_pages();
    EXPECT_FALSE(read_file(pool.path()).empty());
    reserve_whole_disk(disk / "ballast");
    index = Strings::open(disk / "store", unsynced());
    for (std::uint64_t number = 0; number < 25'000; number += 2) {
      ASSERT_TRUE(index.erase(key_for<Strings>(number)));
      model.erase(key_for<Strings>(number));
    }
    EXPECT_TRUE(is_whole(index, model));
  });
}

TEST(Space, ASparseCopyOnAFullDiskIsReadAndRefusesWrites) {
  on_real_disks([](const fs::path& disk) {
    const fs::path original = disk.parent_path() / "original";
    ModelOf<Strings> model;
    Strings index = open_small<Strings>(original, unsynced(), sparse_environment());
    fill(index, model, 0, 200, 100);
    copy_sparsely(original, disk / "killed");
    index.close();
    copy_sparsely(original, disk / "closed");
    // An open fills the holes in the root and the table, and no others.
    Strings::open(disk / "closed", unsynced()).close();
    in_child([&] { _exit(Strings::open(disk / "killed", unsynced()).is_open() ? 0 : 1); });
    reserve_whole_disk(disk / "ballast");
    for (const char* const name : {"killed", "closed"}) {
      ModelOf<Strings> own = model;
      index = Strings::open(disk / name, unsynced());
      EXPECT_LT(fill_disk(index, own, 200, 100), 1000U);
      EXPECT_TRUE(is_whole(index, own));
    }
    fs::resize_file(disk / "ballast", 0);
    fill(index, model, 200, 5000, 100);
    EXPECT_TRUE(is_whole(index, model));
  });
}

}  // namespace
}  // namespace pmtree::testing
