// The LevelDB replacement on DAX.
#include <leveldb/db.h>

#include "dax/guest.hpp"

namespace pmtree::testing {
namespace {

using Platform = OnDax;

TEST_F(Platform, DecidesTheLevelDbReplacementsModeToo) {
  const char* const expected = std::getenv("expected_mode");
  ASSERT_NE(expected, nullptr);
  leveldb::Options options;
  options.create_if_missing = true;
  for (const fs::path& folder : on_) {
    leveldb::DB* opened = nullptr;
    ASSERT_EQ(leveldb::DB::Open(options, folder / "db", &opened).ToString(), "OK");
    const std::unique_ptr<leveldb::DB> db(opened);
    std::string text;
    EXPECT_TRUE(db->GetProperty("pmtree.durability", &text));
    EXPECT_EQ(text, expected);
    EXPECT_TRUE(db->Put({}, "key", "value").ok() && db->Get({}, "key", &text).ok() && text == "value");
  }
}

}  // namespace
}  // namespace pmtree::testing
