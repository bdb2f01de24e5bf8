// Checking and salvaging a damaged store of many indexes.
#include <gmock/gmock.h>

#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/salvage/salvage.hpp"
#include "store/fixture.hpp"

namespace pmtree::testing {
namespace {

using ::testing::Contains;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Problem = detail::SalvageReport::Problem;

template <class Key, class Value>
std::map<Key, Value> records_of(const Index<Key, Value>& index) {
  std::map<Key, Value> records;
  for (const auto [key, value] : index.all()) records.emplace(key, value);
  return records;
}

class StoreSalvage : public StoreTest {
 protected:
  StoreSalvage() {
    for (const char* const name : {"w_one", "w_two", "strings", "rtree", "w_gone"}) {
      carry_out(store_, model_, puts_of(name, 0, 500, 20));
    }
    carry_out(store_, model_, {creation_of("s_empty"), put_of("strings", 7, 1, 200'000)});
    drop(store_, model_, "w_gone");
  }

  [[nodiscard]] detail::Ref root_of(const std::string& name) {
    return detail::engine_of(store_).table(name, schema_for(name))->base().root_ref();
  }
  [[nodiscard]] detail::Ref head_of(detail::Ref root) {
    return detail::engine_of(store_).storage().at<detail::IndexRoot>(root).head.load();
  }

  /// Closes the store, and overwrites the start of each block.
  void damage(std::initializer_list<detail::Ref> blocks) {
    store_.close();
    for (const detail::Ref block : blocks) overwrite(dir_ / "pool-0000", block, std::string(128, '\x5a'));
    EXPECT_FALSE(open().check().ok());
  }

  [[nodiscard]] std::vector<Problem> salvage(const std::filesystem::path& from) {
    const Folder copy;
    const detail::SalvageReport report = detail::salvage(from, copy.path(), {.environment = small_environment()});
    const Store opened = detail::open_store(copy.path(), {}, small_environment());
    EXPECT_TRUE(opened.check().ok());
    salvaged_ = contents_of(opened);
    EXPECT_EQ(report.records + report.indexes.size(), salvaged_.size());
    return report.problems;
  }

  Store store_ = open();
  Contents salvaged_;
};
PMTREE_WITH_AND_WITHOUT_BUFFER(StoreSalvage);

TEST_P(StoreSalvage, CopiesEveryIndexOfAKilledOrClosedStore) {
  carry_out(store_, model_, {put_of("w_one", 1, 1), erase_of("w_two", 1), put_of("strings", 900, 1)});
  std::filesystem::copy(dir_, copy_);
  store_.close();
  for (const auto& dir : {copy_, dir_}) {
    EXPECT_THAT(salvage(dir), IsEmpty());
    EXPECT_TRUE(salvaged_ == model_);
  }
}

TEST_P(StoreSalvage, NeedsNoCatalogue) {
  damage({head_of(detail::kCatalogueRoot)});
  EXPECT_EQ(code_of([&] { return open().names(); }), Errc::corrupt);
  EXPECT_EQ(code_of([&] { return open().rtree<2>("rtree"); }), Errc::corrupt) << "it must not be made anew";
  EXPECT_THAT(salvage(dir_), Contains(Field(&Problem::text, HasSubstr("catalogue"))));
  EXPECT_TRUE(salvaged_ == model_);
}

TEST_P(StoreSalvage, NeedsNoRoots) {
  damage({root_of("w_one"), root_of("strings"), root_of("rtree")});
  EXPECT_EQ(code_of([&] { return open().rtree<2>("rtree"); }), Errc::corrupt);
  static_cast<void>(salvage(dir_));
  EXPECT_TRUE(salvaged_ == model_);
}

TEST_P(StoreSalvage, KeepsTheRecordsOfAnIndexThatHasLostBoth) {
  const auto words = records_of(store_.index<std::uint64_t, std::uint64_t>("w_one"));
  const auto strings = records_of(store_.index<std::string, std::string>("strings"));
  const std::array roots = {root_of("w_one"), root_of("strings"), root_of("rtree")};
  damage({head_of(detail::kCatalogueRoot), roots[0], roots[1], roots[2]});
  const auto problems = detail::salvage(dir_, copy_, {.environment = small_environment()}).problems;
  EXPECT_THAT(problems, Contains(Field(&Problem::text, HasSubstr("so it was copied as lost+found/"))).Times(2));
  EXPECT_THAT(problems, Contains(Field(&Problem::text, HasSubstr("and so are its records"))).Times(1));
  Store copy = detail::open_store(copy_, {.create_if_missing = false}, small_environment());
  EXPECT_EQ(records_of(copy.index<std::uint64_t, std::uint64_t>("lost+found/" + std::to_string(roots[0]))), words);
  EXPECT_TRUE(records_of(copy.index<std::string, std::string>("lost+found/" + std::to_string(roots[1]))) == strings);
}

TEST_P(StoreSalvage, NeedsNoHeader) {
  store_.close();
  for (const auto& file : std::filesystem::directory_iterator(dir_)) {
    if (file.file_size() != 0) overwrite(file.path(), detail::kArenaOffset, std::string(4096, '\0'));
  }
  EXPECT_THAT(salvage(dir_), ::testing::Each(Field(&Problem::text, HasSubstr("header"))));
  EXPECT_TRUE(salvaged_ == model_);
}

TEST_P(StoreSalvage, ReportsADamagedLinkToALogAndLosesNothing) {
  store_.sync();
  std::filesystem::copy(dir_, copy_);  // As after a kill, since a closed store's logs are not read.
  overwrite(copy_ / "pool-0000", detail::kRootOffset + offsetof(detail::Root, lane_groups), std::string(8, '\x5a'));
  EXPECT_THAT(salvage(copy_), Contains(Field(&Problem::text, HasSubstr("the link to a log"))));
  EXPECT_TRUE(salvaged_ == model_);
}

TEST_P(StoreSalvage, TrustsLinksOverADamagedOwnerAndAnOwnerOverADamagedRoot) {
  const detail::Ref one = root_of("w_one");
  const detail::Ref two = root_of("w_two");
  carry_out(store_, model_, {put_of("w_one", 0, 77), put_of("w_one", 40, 77), put_of("w_one", 70, 77)});
  ASSERT_TRUE(store_.check().ok());
  const detail::Ref first = head_of(one);
  const detail::Ref second = detail::engine_of(store_).storage().at<detail::DataNode>(first).next.load();
  store_.close();
  constexpr std::size_t kOwner = offsetof(detail::DataNode, flags);
  for (const auto& [word, value] :
       {std::pair(first + kOwner, two), {second + kOwner, two}, {second + kOwner, 0}, {two, first}}) {
    std::filesystem::remove_all(copy_);
    std::filesystem::copy(dir_, copy_);
    overwrite(copy_ / "pool-0000", word, std::string(reinterpret_cast<const char*>(&value), sizeof value));
    static_cast<void>(salvage(copy_));
    EXPECT_TRUE(salvaged_ == model_) << word;
  }
}

TEST(StoreSalvageOfTheUnnamed, PrefersItToADroppedOneThatHasLostItsMark) {
  using Words = Index<std::uint64_t, std::uint64_t>;
  const Folder folder;
  Words::open(folder.path() / "store").store().drop("");
  Words::open(folder.path() / "store").put(1, 2);
  overwrite(folder.path() / "store/pool-0000", detail::kBuiltInRoot, std::string(4096, '\0'));
  EXPECT_EQ(detail::salvage(folder.path() / "store", folder.path() / "copy").records, 1U);
  EXPECT_EQ(Words::open(folder.path() / "copy").get(1), 2U);
}

TEST_P(StoreSalvage, NamesTheIndexThatHasLostRecords) {
  damage({head_of(root_of("w_two"))});
  std::vector<std::string> losers;
  for (const Problem& problem : salvage(dir_)) {
    if (problem.text.ends_with("missing")) losers.push_back(problem.index.value());
  }
  EXPECT_THAT(losers, ::testing::ElementsAre("w_two"));
  EXPECT_LT(drop_of("w_two", salvaged_).size(), 501U);
  EXPECT_GE(salvaged_.size() + detail::kSlots, model_.size());
}

TEST_P(StoreSalvage, AFlippedBitDoesNotHideAnIndex) {
  const detail::Ref bitmap = head_of(detail::kCatalogueRoot) + offsetof(detail::DataNode, bitmap);
  store_.close();
  overwrite(dir_ / "pool-0000", bitmap, std::string(1, static_cast<char>(read_file(dir_ / "pool-0000")[bitmap] ^ 1)));
  EXPECT_EQ(code_of([&] { return open().index<std::uint64_t, std::uint64_t>("w_one"); }), Errc::corrupt);
  static_cast<void>(salvage(dir_));
  EXPECT_TRUE(salvaged_ == model_);
}

TEST_P(StoreSalvage, ADamagedIndexCanBeDroppedAndHoldsUpNoOther) {
  const detail::Ref head = head_of(root_of("w_two"));
  ASSERT_TRUE(store_.check().ok());
  std::filesystem::copy(dir_, copy_);
  overwrite(copy_ / "pool-0000", head + offsetof(detail::DataNode, next), std::string(8, '\x5a'));
  Store killed = detail::open_store(copy_, options(), small_environment());
  drop(killed, model_, "w_two");
  const std::uint64_t leaked = killed.check().leaked_bytes;
  EXPECT_NE(leaked, 0U);
  drop(killed, model_, "strings");
  killed.close();
  killed = detail::open_store(copy_, options(), small_environment());
  EXPECT_EQ(killed.check().leaked_bytes, leaked);
  EXPECT_TRUE(contents_of(killed) == model_);
}

// A run that has met a broken seal must close cleanly, or the store is refused. So no later run may meet this one.
TEST_P(StoreSalvage, ADamagedIndexThatWasDroppedDoesNotMakeKillsFatal) {
  carry_out(store_, model_, puts_of("w_wide", 0, 20'000));
  ASSERT_TRUE(store_.check().ok());
  detail::Ref middle = head_of(root_of("w_wide"));
  for (int steps = 0; steps < 150; ++steps)
    middle = detail::engine_of(store_).storage().at<detail::DataNode>(middle).next.load();
  store_.close();
  ASSERT_EQ(detail::pool_of(middle), 0U);
  overwrite(dir_ / "pool-0000", middle + offsetof(detail::DataNode, next), std::string(8, '\x5a'));
  store_ = open();
  drop(store_, model_, "w_wide");
  store_.close();

  store_ = open();
  drop(store_, model_, "strings");
  EXPECT_TRUE(contents_of(open_killed_copy()) == model_);
}

}  // namespace
}  // namespace pmtree::testing
