// What a Store promises to many threads.
#include <atomic>
#include <barrier>
#include <functional>
#include <future>
#include <ranges>
#include <thread>

#include "pmtree/detail/engine/store_engine.hpp"
#include "store/fixture.hpp"

namespace pmtree::testing {
namespace {

using Number = std::uint64_t;

constexpr Number kRounds = PMTREE_TSAN || PMTREE_ASAN ? 40 : 200;

class StoreThreads : public StoreTest {
 protected:
  [[nodiscard]] Store open_with_threads() const {
    detail::Environment environment = small_environment();
    environment.background = true;
    environment.buffer_range_entries = 32;
    Options small = options();
    small.write_buffer_bytes = 256 << 10;
    return open(small, environment);
  }

  /// Runs each of `others` again and again, on a thread of its own, from before `main` starts until it returns.
  static void beside(const std::vector<std::function<void()>>& others, const std::function<void()>& main) {
    std::atomic<std::size_t> started = 0;
    std::vector<std::jthread> threads;
    threads.reserve(others.size());
    for (const auto& other : others) {
      threads.emplace_back([&](const std::stop_token& stop) {
        for (++started; !stop.stop_requested(); std::this_thread::yield()) EXPECT_NO_THROW(other());
      });
    }
    while (started != others.size()) std::this_thread::yield();
    main();
  }
};
PMTREE_WITH_AND_WITHOUT_BUFFER(StoreThreads);

TEST_P(StoreThreads, CompactionsDisturbNoReaderOrWriter) {
  constexpr Number kKeys = 3000;
  for (const bool sparse : {false, true}) {
    std::filesystem::remove_all(dir_);
    detail::Environment environment = small_environment();
    environment.background = true;
    environment.sparse_on_tmpfs = sparse;
    environment.trim_interval = std::chrono::milliseconds(1);
    environment.compaction_nodes = 5;
    Options own = options();
    own.write_buffer_bytes = 256 << 10;
    if (sparse && GetParam()) own.durability = Durability::deferred;
    Store store = open(own, environment);
    auto words = store.index<Number, Number>("words");
    auto strings = store.index<std::string, std::string>("strings");
    auto plane = store.rtree<2>("plane");
    const auto value_of = [](Number number) { return value_for<Strings>(number, number % 7 == 0 ? 9000 : 60); };
    const auto box_of = [](Number number) {
      const auto x = static_cast<double>(number);
      return Plane::Box{{x, 0}, {x, 1}};
    };
    const auto put = [&](Number number) {
      ASSERT_TRUE(words.insert(number, ~number) && strings.insert(key_for<Strings>(number), value_of(number)));
      plane.insert(box_of(number), number);
    };
    const auto erase = [&](Number number) {
      ASSERT_TRUE(words.erase(number) && strings.erase(key_for<Strings>(number)) &&
                  plane.erase(box_of(number), number));
    };
    const auto every_third = [&](Number first, const auto& change) {
      for (Number number = first; number < kKeys; number += 3) change(number);
    };
    const auto read = [&] {
      Number staying = 0;
      for (const auto& [key, value] : words.all()) staying += key % 3 == 0 && value == ~key ? 1 : 0;
      EXPECT_EQ(staying, kKeys / 3);
      every_third(0, [&](Number number) {
        ASSERT_EQ(strings.get(key_for<Strings>(number)), value_of(number));
        ASSERT_EQ(plane.intersecting(box_of(number), [](const Plane::Entry&) {}), 1U);
      });
    };
    const auto churn = [&] {
      every_third(1, put);
      every_third(1, erase);
    };
    every_third(0, put);
    beside({read, churn, [&] { store.compact(); }}, [&] {
      for (Number round = 0; round < kRounds / 20; ++round) {
        every_third(2, put);
        every_third(2, erase);
        store.compact();
      }
    });
    read();
    EXPECT_EQ(store.stats().entries, kKeys);
    EXPECT_TRUE(store.check().ok());
  }
}

TEST_P(StoreThreads, AllWhoCreateOneNameGetOneIndex) {
  Store store = open_with_threads();
  {
    std::vector<std::jthread> threads;
    threads.reserve(20);
    // More than have a share of an index's count from the start.
    for (Number thread = 0; thread < 20; ++thread) {
      threads.emplace_back([&, thread] {
        for (Number name = 0; name < 100; ++name) store.index<Number, Number>(std::to_string(name)).put(thread, name);
      });
    }
  }
  EXPECT_EQ(store.names().size(), 100U);
  EXPECT_EQ(store.stats().entries, 2000U);
  EXPECT_TRUE(store.check().ok());
}

TEST_P(StoreThreads, ADropLeavesItsUsersTheRightAnswerOrClosed) {
  constexpr Number kKeys = 600;
  Store store = open_with_threads();
  std::mutex mutex;
  std::shared_ptr<Words> index;
  std::shared_ptr<Plane> tree;
  const auto renew = [&] {
    carry_out(store, puts_of("w", 0, kKeys));
    carry_out(store, puts_of("r", 0, 100));
    const std::lock_guard guard(mutex);
    index = std::make_shared<Words>(store.index<Number, Number>("w"));
    tree = std::make_shared<Plane>(store.rtree<2>("r"));
  };
  std::atomic<Number> refusals = 0;
  const auto until_closed = [&](const std::function<void(Words&, Plane&, Number)>& use) {
    return [&, use] {
      std::unique_lock lock(mutex);
      const auto [own_index, own_tree] = std::pair(index, tree);
      lock.unlock();
      const std::optional<Errc> code = code_of([&] {
        for (Number step = 0; step < 100; ++step) use(*own_index, *own_tree, step);
      });
      EXPECT_EQ(code.value_or(Errc::closed), Errc::closed);
      refusals += code ? 1 : 0;
    };
  };
  renew();
  beside({until_closed([](Words& own, Plane& plane, Number step) {
            EXPECT_EQ(own.get(step * 5), ~(step * 5));
            EXPECT_EQ(plane.nearest({0, 0}, 100).size(), 100U);
          }),
          until_closed([&](Words& own, Plane& plane, Number /*step*/) {
            EXPECT_EQ(std::ranges::distance(own.range(0, kKeys)), kKeys);
            EXPECT_EQ(plane.within({{0, 0}, {1000, 1000}}, [](const auto&) {}), 100U);
          }),
          until_closed([&](Words& own, Plane& plane, Number step) {
            own.put(kKeys + step, 0);
            plane.insert({{-1, -1}, {-1, -1}}, step);
          }),
          [&] { EXPECT_TRUE(store.check().ok()); }},
         [&] {
           for (Number round = 0; round < kRounds || refusals == 0; ++round) {
             EXPECT_TRUE(store.drop("w") && store.drop("r"));
             renew();
           }
         });
  EXPECT_TRUE(store.check().ok());
}

TEST_P(StoreThreads, WhoeverSeesPartOfABatchSeesTheRest) {
  Store store = open_with_threads();
  const auto write = [&](Number writer, Number serial) {
    std::vector<Change> batch = {put_of("w_a", writer, serial), put_of("w_b", writer, serial),
                                 put_of("s", writer, serial, serial % 7 * 60)};
    for (Number extra = 0; extra < 8; ++extra)
      batch.push_back(put_of(writer == 0 ? "w_a" : "w_b", 2 + serial * 8 + extra, 0));
    carry_out(store, batch);
  };
  write(0, 0);
  write(1, 0);
  const Words a = store.index<Number, Number>("w_a");
  const Words b = store.index<Number, Number>("w_b");
  const Strings c = store.index<std::string, std::string>("s");
  const auto read = [&] {
    const Number first = *a.get(0);
    const Number second = std::stoull(*c.get("key1000000"));
    const Number third = *b.get(0);
    EXPECT_TRUE(first <= second && second <= third && third <= *a.get(0));
  };
  Number other_serial = 0;
  beside({read, read, [&] { write(1, ++other_serial % 5000); }}, [&] {
    for (Number serial = 1; serial <= 25 * kRounds; ++serial) write(0, serial);
  });
  EXPECT_TRUE(store.check().ok());
}

TEST_P(StoreThreads, ABackupShowsAllIndexesAtOneInstant) {
  Store store = open_with_threads();
  for (const char* const name : {"w_a", "w_b"}) carry_out(store, puts_of(name, 1, 5000));
  Number serial = 0;
  // The R-tree gains an entry before each batch, so a copy has one for each, and at most one more.
  const auto write = [&] {
    ++serial;
    carry_out(store, {put_of("r", serial, 0), put_of("w_a", 0, serial), put_of("w_b", 9000, serial)});
    store.index<Number, Number>("w_a").erase_range(serial, serial + 1);
  };
  write();
  const auto come_and_go = [&] {
    carry_out(store, {creation_of("w_passing")});
    store.drop("w_passing");
  };
  beside({write, come_and_go}, [&] {
    for (int round = 0; round < 5; ++round) {
      const Folder folder;
      store.backup(folder.path());
      Store copy = detail::open_store(folder.path(), {}, small_environment());
      const Words a = copy.index<Number, Number>("w_a");
      const Number reached = *a.get(0);
      EXPECT_EQ((copy.index<Number, Number>("w_b").get(9000)), reached);
      EXPECT_LE(copy.rtree<2>("r").size() - reached, 1U);
      EXPECT_LE(a.size() - (5000 - std::min<Number>(reached, 4999)), 1U);
      EXPECT_TRUE(copy.check().ok());
    }
  });
}

TEST_P(StoreThreads, TwoBulkLoadsDoNotWaitForEachOther) {
  Store store = open_with_threads();
  std::barrier both(2);
  const auto load = [&](const char* own, const char* other) {
    store.index<Number, Number>(own).bulk_load(
        std::views::single(Number{1}) | std::views::transform([&](Number key) {
          both.arrive_and_wait();
          EXPECT_EQ(code_of([&] { store.index<Number, Number>(other).put(2, 2); }), Errc::invalid_argument);
          both.arrive_and_wait();
          return std::pair(key, key);
        }));
  };
  std::future<void> first = std::async(std::launch::async, load, "w_a", "w_b");
  load("w_b", "w_a");
  first.get();
  EXPECT_EQ(store.stats().entries, 2U);
}

TEST_P(StoreThreads, ADropGetsItsTurnAmongBulkLoads) {
  Store store = open_with_threads();
  carry_out(store, {creation_of("w")});
  // Each load lingers until the next has begun, so one always holds a share unless the drop keeps the next out.
  std::atomic<Number> begun = 0;
  const auto load_until_stopped = [&](const std::stop_token& stop, const char* name) {
    const auto linger = [&](Number key) {
      const Number own = ++begun;
      for (int wait = 0; wait < 200 && begun == own; ++wait) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      return std::pair(key, key);
    };
    for (Words index = store.index<Number, Number>(name); !stop.stop_requested(); index.erase(1)) {
      index.bulk_load(std::views::single(Number{1}) | std::views::transform(linger));
    }
  };
  const std::jthread first(load_until_stopped, "w_a");
  const std::jthread second(load_until_stopped, "w_b");
  while (begun < 3) std::this_thread::yield();
  EXPECT_TRUE(store.drop("w"));
}

TEST_P(StoreThreads, OpenIndexesAndStatsDoNotWaitForACheck) {
  Store store = open();
  carry_out(store, puts_of("w", 0, 10));
  EXPECT_EQ(store.stats().entries, 10U);
  std::future<CheckReport> check;
  {
    // The check takes its locks and then waits for this.
    const auto no_replay = detail::engine_of(store).forest().updater().hold();
    check = std::async(std::launch::async, [&] { return store.check(); });
    EXPECT_EQ(check.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
    EXPECT_EQ((store.index<Number, Number>("w").stats().entries), 10U);
  }
  EXPECT_TRUE(check.get().ok());
}

TEST_P(StoreThreads, ABulkLoadHoldsUpOnlyTheWritersOfItsIndex) {
  Store store = open_with_threads();
  Words loaded = store.index<Number, Number>("w_loaded");
  std::future<void> same_index;
  loaded.bulk_load(std::views::iota(Number{0}, Number{40'000}) | std::views::transform([&](Number key) {
                     if (key != 20'000) return std::pair(key, key);
                     same_index = std::async(std::launch::async, [&] { loaded.put(39'999, 7); });
                     std::async(std::launch::async, [&] { carry_out(store, puts_of("w_other", 0, 100)); }).get();
                     EXPECT_EQ(same_index.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
                     return std::pair(key, key);
                   }));
  same_index.get();
  EXPECT_EQ(loaded.get(39'999), 7U);
  EXPECT_EQ(store.stats().entries, 40'100U);
  EXPECT_TRUE(store.check().ok());
}

}  // namespace
}  // namespace pmtree::testing
