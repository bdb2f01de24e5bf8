// pmtree-disk's records, and the checks that keep a wrong engine from winning.

#include <gtest/gtest.h>

#include "disk/records.hpp"
#include "engines/store.hpp"

namespace disk {
namespace {

TEST(DiskRecords, KeysAreYcsbsOrSortAsTheirNumbers) {
  EXPECT_EQ(Key::hashed(0).view(), "user6284781860667377211");
  EXPECT_LT(Key::ordered(9).view(), Key::ordered(10).view());
}

TEST(DiskRecords, TheCheckerRefusesWrongEndsAndSizes) {
  const Values values(100, 0);
  const std::string right(values.of("key"));
  Checker checker(values, Checker::Depth::ends);
  checker.see("key", right);
  for (const std::size_t at : {0U, 99U}) {
    std::string wrong = right;
    wrong[at] ^= 1;
    EXPECT_THROW(checker.see("key", wrong), ycsb::WrongResult);
  }
  EXPECT_THROW(checker.see("key", ""), ycsb::WrongResult);
  EXPECT_THROW(checker.see("key", values.of("other key")), ycsb::WrongResult);
  EXPECT_THROW(checker.see("key", Values(100, 1).of("key")), ycsb::WrongResult);
  checker.expect_seen(1);
  EXPECT_THROW(checker.expect_seen(2), ycsb::WrongResult);
}

TEST(DiskRecords, AWholeCheckRefusesAWrongMiddleAndAWrongOrder) {
  const Values values(100, 0);
  Checker checker(values, Checker::Depth::whole);
  std::string wrong(values.of("b"));
  wrong[50] ^= 1;
  EXPECT_THROW(checker.see("b", wrong), ycsb::WrongResult);
  checker.see("b", values.of("b"));
  EXPECT_THROW(checker.see("b", values.of("b")), ycsb::WrongResult);
  EXPECT_THROW(checker.see("a", values.of("a")), ycsb::WrongResult);
}

}  // namespace
}  // namespace disk
