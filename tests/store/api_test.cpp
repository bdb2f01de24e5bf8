// What a Store promises to one thread.
#include <sys/wait.h>
#include <unistd.h>

#include <gmock/gmock.h>

#include <random>
#include <ranges>

#include "pmtree/detail/engine/batch.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "store/fixture.hpp"

namespace pmtree::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Number = std::uint64_t;

class Stores : public StoreTest {};
PMTREE_WITH_AND_WITHOUT_BUFFER(Stores);

TEST_P(Stores, KeepIndexesApartAndRememberTheirTypes) {
  Store store = open();
  EXPECT_THAT(store.names(), IsEmpty());
  store.index<Number, Number>("b").put(1, 10);
  store.index<Number, Number>("a").put(1, 20);
  store.index<std::string, std::string>("\xff").put("1", "30");
  store.rtree<2>("map").insert({{0, 0}, {1, 1}}, 40);
  for (int opens = 0; opens < 2; ++opens) {
    EXPECT_THAT(store.names(), ElementsAre("a", "b", "map", "\xff"));
    EXPECT_EQ((store.index<Number, Number>("b").get(1)), 10U);
    EXPECT_EQ((store.index<Number, Number>("a").get(1)), 20U);
    EXPECT_EQ((store.index<std::string, std::string>("\xff").get("1")), "30");
    EXPECT_EQ(store.rtree<2>("map").nearest({5, 5}, 1).at(0).id, 40U);
    EXPECT_EQ(store.stats().entries, 4U);
    EXPECT_EQ((store.index<Number, Number>("a").stats().entries), 1U);
    store.close();
    store = open();
    EXPECT_TRUE(fails(Errc::type_mismatch, "\"a\" is an index of u64 to u64", [&] { return store.rtree<2>("a"); }));
    EXPECT_TRUE(fails(Errc::type_mismatch, "rtree", [&] { return store.index<Number, Number>("map"); }));
    EXPECT_TRUE(store.check().ok());
    EXPECT_TRUE(
        fails(Errc::type_mismatch, "not an index of u64 to f64", [&] { return store.index<Number, double>("a"); }));
  }
}

TEST_P(Stores, TakeAnyNameOfUpTo255Bytes) {
  Store store = open();
  const std::vector<std::string> names = {"", std::string(1, '\0'), "../up", std::string(254, 'n'),
                                          std::string(255, 'n')};
  for (const std::string& name : names) store.index<std::string, std::string>(name).put("name", name);
  const std::string too_long(256, 'n');
  EXPECT_TRUE(fails(Errc::too_large, "255", [&] { return store.index<Number, Number>(too_long); }));
  EXPECT_TRUE(fails(Errc::too_large, "255", [&] { return store.drop(too_long); }));
  store.close();
  store = open();
  EXPECT_EQ(store.names(), names);
  for (const std::string& name : names) {
    EXPECT_EQ((store.index<std::string, std::string>(name).get("name")), name);
    EXPECT_TRUE(store.drop(name));
  }
  EXPECT_TRUE(holds(store, {}));
}

TEST_P(Stores, CreateNothingUnlessAllowed) {
  Options existing = options();
  existing.create_if_missing = false;
  EXPECT_EQ(code_of([&] { return open(existing); }), Errc::not_found);
  static_cast<void>(open().rtree<2>("there"));
  EXPECT_TRUE(fails(Errc::not_found, "\"\" does not exist", [&] { return open_small<Words>(dir_, existing); }));
  Store store = open(existing);
  EXPECT_TRUE(detail::engine_of(store).storage().sealed());
  EXPECT_TRUE(fails(Errc::not_found, "\"absent\"", [&] { return store.index<Number, Number>("absent"); }));
  EXPECT_EQ(store.rtree<2>("there").size(), 0U);
  EXPECT_FALSE(store.drop("absent"));
  EXPECT_THAT(store.names(), ElementsAre("there"));
}

TEST_P(Stores, HaveAnyNumberOfHandlesToAnIndex) {
  Store store = open();
  Words first = store.index<Number, Number>("w");
  const Words second = store.index<Number, Number>("w");
  first.put(1, 2);
  auto cursor = first.cursor();
  Store& view = first.store();
  first.close();
  EXPECT_EQ(code_of([&] { return first.get(1); }), Errc::closed);
  EXPECT_EQ(code_of([&] { return first.store().names(); }), Errc::closed);
  EXPECT_EQ(second.get(1), 2U);
  cursor.seek_first();
  EXPECT_EQ(cursor.value(), 2U);
  Number sum = 0;
  for (const auto [key, value] : store.index<Number, Number>("w").all()) sum += key + value;
  EXPECT_EQ(sum, 3U);

  const Store moved = std::move(store);
  EXPECT_THAT(view.names(), ElementsAre("w"));
  // Taking the handles' view must neither empty it nor give away the store.
  EXPECT_TRUE(Store(std::move(view)).is_open());
  EXPECT_THAT(second.store().names(), ElementsAre("w"));
  EXPECT_TRUE(moved.is_open());
}

TEST_P(Stores, CloseAllThatCameFromThem) {
  std::optional<Store> store = open();
  Words index = store->index<Number, Number>("w");
  Plane tree = store->rtree<2>("r");
  index.put(1, 2);
  auto cursor = index.cursor();
  const Store& view = index.store();
  store.reset();
  EXPECT_FALSE(index.is_open() || tree.is_open() || view.is_open());
  EXPECT_EQ(code_of([&] { index.put(1, 3); }), Errc::closed);
  EXPECT_EQ(code_of([&] { return index.size(); }), Errc::closed);
  EXPECT_EQ(code_of([&] { cursor.seek_first(); }), Errc::closed);
  EXPECT_EQ(code_of([&] { return tree.nearest({0, 0}, 1); }), Errc::closed);
  EXPECT_EQ(code_of([&] { return view.names(); }), Errc::closed);
  EXPECT_EQ((open().index<Number, Number>("w").get(1)), 2U);
}

TEST_P(Stores, AreClosedToAChildOfFork) {
  Store store = open();
  Words index = store.index<Number, Number>("w");
  in_child([&] {
    EXPECT_EQ(code_of([&] { return store.drop("w"); }), Errc::closed);
    EXPECT_EQ(code_of([&] { index.put(1, 1); }), Errc::closed);
    store.close();
  });
  index.put(1, 2);
  EXPECT_EQ((open_killed_copy().index<Number, Number>("w").get(1)), 2U);
}

TEST_P(Stores, AreClosedToAChildThatABulkLoadForks) {
  Store store = open();
  Words index = store.index<Number, Number>("w");
  pid_t child = -1;
  const auto fork_half_way = [&](Number key) {
    if (key == 20'000) child = fork();
    return std::pair(key, key);
  };
  const auto code = code_of(
      [&] { index.bulk_load(std::views::iota(Number{0}, Number{40'000}) | std::views::transform(fork_half_way)); });
  if (child == 0) _exit(code == Errc::closed ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(index.size(), 40'000U);
  EXPECT_TRUE(store.check().ok());
}

TEST_P(Stores, StayWithTheirHandlesWhateverIsAssigned) {
  Store store = open();
  const Words index = store.index<Number, Number>("w");
  index.store() = detail::open_store(copy_, options(), small_environment());
  EXPECT_EQ(index.store().names(), std::vector<std::string>{"w"});
}

TEST_P(Stores, RefuseWhatWouldWaitForTheCallersOwnBulkLoad) {
  Store store = open();
  Words index = store.index<Number, Number>("w");
  index.bulk_load(std::views::single(Number{1}) | std::views::transform([&](Number key) {
                    EXPECT_EQ(code_of([&] { return store.drop("w"); }), Errc::invalid_argument);
                    EXPECT_EQ(code_of([&] { return store.check(); }), Errc::invalid_argument);
                    EXPECT_EQ(code_of([&] { store.backup(copy_); }), Errc::invalid_argument);
                    EXPECT_EQ(code_of([&] { store.rtree<2>("r").bulk_load(std::vector<Plane::Entry>(1)); }),
                              Errc::invalid_argument);
                    return std::pair(key, key);
                  }));
  EXPECT_EQ(index.get(1), 1U);
  EXPECT_TRUE(store.drop("w"));
}

TEST_P(Stores, AreOwnedByAnIndexThatWasOpenedByItsFolder) {
  Words owner = open_small<Words>(dir_, options());
  owner.put(1, 2);
  Strings other = owner.store().index<std::string, std::string>("other");
  other.put("k", "v");
  EXPECT_EQ((owner.store().index<Number, Number>("").get(1)), 2U);
  EXPECT_EQ(code_of([&] { return open(); }), Errc::locked);
  owner.close();
  EXPECT_FALSE(other.is_open());
  EXPECT_THAT(open().names(), ElementsAre("", "other"));
}

TEST_P(Stores, LetTheUnnamedIndexComeBackWithOtherTypes) {
  Words owner = open_small<Words>(dir_, options());
  ModelOf<Words> numbers;
  fill(owner, numbers, 0, 5000);
  EXPECT_TRUE(owner.store().drop(""));
  EXPECT_EQ(code_of([&] { return owner.get(1); }), Errc::closed);
  EXPECT_EQ(owner.store().stats().used_bytes, 0U);
  owner.close();

  open_small<Strings>(dir_, options()).put("k", "v");
  EXPECT_EQ(detail::read_schema(dir_), schema_for(""));
  EXPECT_EQ(code_of([&] { return open_small<Words>(dir_); }), Errc::type_mismatch);
  open().backup(copy_);
  for (const auto& dir : {dir_, copy_}) EXPECT_TRUE(is_whole(open_small<Strings>(dir), {{"k", "v"}}));
}

TEST_P(Stores, GiveBackAllThatADroppedIndexHeld) {
  Store store = open();
  carry_out(store, model_, puts_of("stays", 0, 300));
  ASSERT_TRUE(store.check().ok());
  const std::uint64_t before = store.stats().used_bytes;
  carry_out(store, model_, puts_of("words", 0, 20'000));
  carry_out(store, model_, puts_of("strings", 0, 3000, 20));
  carry_out(store, model_, puts_of("strings", 3000, 3010, 300'000));
  carry_out(store, model_, puts_of("rtree", 0, 3000));
  for (const char* const name : {"words", "strings", "rtree", "words"}) drop(store, model_, name);
  EXPECT_TRUE(holds(store, model_));
  EXPECT_EQ(store.stats().used_bytes, before);
}

TEST_P(Stores, KeepOldHandlesClosedWhenANameIsUsedAgain) {
  Store store = open();
  Words old = store.index<Number, Number>("t");
  Plane old_tree = store.rtree<2>("u");
  old.put(1, 2);
  auto cursor = old.cursor();
  cursor.seek_first();
  EXPECT_TRUE(store.drop("t") && store.drop("u"));
  Words fresh = store.index<Number, Number>("t");
  EXPECT_EQ(fresh.size(), 0U);
  EXPECT_EQ(fresh.get(1), std::nullopt);
  EXPECT_FALSE(old.is_open());
  EXPECT_TRUE(fails(Errc::closed, "dropped", [&] { old.put(1, 3); }));
  EXPECT_EQ(code_of([&] { cursor.next(); }), Errc::closed);
  EXPECT_EQ(code_of([&] { old_tree.insert({}, 1); }), Errc::closed);
  EXPECT_EQ((store.index<std::string, std::string>("u").size()), 0U);
}

TEST_P(Stores, EndAScanWhoseVisitorDropsItsIndex) {
  Store store = open();
  carry_out(store, puts_of("w", 0, 1000));
  carry_out(store, puts_of("r", 0, 3000));
  const Words index = store.index<Number, Number>("w");
  EXPECT_EQ(code_of([&] { return index.scan(0, 1000, [&](Number, Number) { store.drop("w"); }); }), Errc::closed);
  const Plane tree = store.rtree<2>("r");
  EXPECT_EQ(code_of([&] { return tree.intersecting({{0, 0}, {1000, 1000}}, [&](const auto&) { store.drop("r"); }); }),
            Errc::closed);
  EXPECT_TRUE(holds(store, {}));
}

TEST_P(Stores, RememberEachSizeAcrossACloseAndCountItAfterAKill) {
  Store store = open();
  for (const char* const name : {"w", "s", "r", "w_idle"}) carry_out(store, model_, puts_of(name, 0, 100));
  store.close();
  const auto is_counted = [](Store& opened, const std::string& name) {
    return detail::engine_of(opened).table(name, schema_for(name))->base().entries().read().has_value();
  };
  store = open();
  for (const char* const name : {"w", "s", "r"}) {
    EXPECT_TRUE(is_counted(store, name));
    carry_out(store, model_, puts_of(name, 100, 150));
  }
  Store killed = open_killed_copy();
  EXPECT_EQ((killed.index<Number, Number>("w").size()), 150U);
  killed.close();
  // The others' counts are from before the kill, and this close must not have made them good again.
  killed = detail::open_store(copy_, options(), small_environment());
  EXPECT_TRUE(is_counted(killed, "w"));
  EXPECT_FALSE(is_counted(killed, "s") || is_counted(killed, "r"));
  EXPECT_TRUE(holds(killed, model_));
}

TEST_P(Stores, LoadOneIndexFromAnother) {
  Store store = open();
  carry_out(store, puts_of("w_source", 0, 40'000));
  const Words source = store.index<Number, Number>("w_source");
  Words target = store.index<Number, Number>("w_target");
  target.bulk_load(source.all() | std::views::transform([&](std::pair<Number, Number> entry) {
                     if (entry.first % 10'000 == 0) store.index<Number, Number>("w_progress").put(entry.first, 0);
                     return entry;
                   }));
  EXPECT_EQ(contents(target), contents(source));
  EXPECT_EQ(store.stats().entries, 80'004U);

  Words third = store.index<Number, Number>("w_third");
  EXPECT_TRUE(fails(Errc::invalid_argument, "that is being loaded", [&] {
    third.bulk_load(source.all() | std::views::transform([&](std::pair<Number, Number> entry) {
                      if (entry.first == 30'000) third.put(0, 0);
                      return entry;
                    }));
  }));
  EXPECT_TRUE(is_whole(third, {}));
}

TEST_P(Stores, RefuseABatchThatReachesIntoAnother) {
  Store store = open();
  Store other = detail::open_store(copy_, options(), small_environment());
  const Words own = store.index<Number, Number>("w");
  const Words foreign = other.index<Number, Number>("w");
  detail::WriteList<detail::WordLayout> writes;
  writes.add({{1, 2}});
  for (const Words* const second : {&own, &foreign}) {
    using Part = detail::BatchPart<detail::WordLayout>;
    const std::array<detail::AnyBatchPart, 2> parts = {Part{&detail::engine_of(own), &writes},
                                                       Part{&detail::engine_of(*second), &writes}};
    EXPECT_EQ(code_of([&] { detail::apply_batch(parts); }), Errc::invalid_argument);
  }
  EXPECT_EQ(own.size() + foreign.size(), 0U);
}

TEST_P(Stores, FollowAModelThroughBatchesDropsKillsAndBackups) {
  const std::array<std::string, 7> names = {"w0", "w1", "w2", "s0", "s1", "r0", std::string(255, 's')};
  std::mt19937_64 random(13);
  Store store = open();
  for (std::uint64_t serial = 1; serial <= 400; ++serial) {
    std::vector<Change> batch;
    for (std::uint64_t parts = 1 + random() % 3; parts != 0; --parts) {
      const std::string& name = names[random() % names.size()];
      const bool erases = random() % 4 == 0;
      for (std::uint64_t number = random() % 1500, end = number + random() % 200; number < end; ++number) {
        const Change change =
            erases ? erase_of(name, number) : put_of(name, number, serial, number % 97 == 0 ? 900 : 5);
        const auto is_same = [&](const Change& earlier) { return earlier.key == change.key; };
        // An R-tree would take an entry twice.
        if (name == "r0" && (model_.contains(change.key) != erases || std::ranges::any_of(batch, is_same))) continue;
        batch.push_back(change);
      }
    }
    carry_out(store, model_, batch);
    if (random() % 15 == 0) drop(store, model_, names[random() % names.size()]);
    if (serial % 50 != 0) continue;
    ASSERT_TRUE(holds(open_killed_copy(), model_)) << serial;
    std::filesystem::remove_all(copy_);
    store.backup(copy_);
    ASSERT_TRUE(holds(detail::open_store(copy_, {}, small_environment()), model_)) << serial;
    ASSERT_TRUE(holds(store, model_)) << serial;
    store.close();
    store = open();
  }
}

}  // namespace
}  // namespace pmtree::testing
