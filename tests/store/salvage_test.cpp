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

TEST_P(StoreSalvage, SaysSoIfBothAreLost) {
  damage({head_of(detail::kCatalogueRoot), root_of("w_one")});
  EXPECT_THAT(salvage(dir_), Contains(Field(&Problem::text, HasSubstr("name and types are lost"))));
  for (const Change& change : drop_of("w_one", model_)) model_.erase(change.key);
  EXPECT_TRUE(salvaged_ == model_);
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

}  // namespace
}  // namespace pmtree::testing
