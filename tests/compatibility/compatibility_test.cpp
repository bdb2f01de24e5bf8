#include <gtest/gtest.h>

#include <fstream>
#include <iterator>
#include <random>

#include "compatibility/archive.hpp"
#include "pmtree/detail/salvage/salvage.hpp"
#include "pmtree/detail/storage/format.hpp"
#include "store/any_store.hpp"
#include "support/errors.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {
namespace {

TEST(Compatibility, EveryArchivedStoreOpensWhole) {
  int archives = 0;
  for (const auto& archive : std::filesystem::directory_iterator(PMTREE_STORES)) {
    SCOPED_TRACE(archive.path());
    const Folder folder;
    ASSERT_TRUE(run_tar(folder.path(), "xf '" + archive.path().string() + "'"));
    std::ifstream file(folder.path() / "records");
    const std::string expected(std::istreambuf_iterator<char>(file), {});
    EXPECT_TRUE(detail::salvage(folder.path() / "store", folder.path() / "salvaged").problems.empty());
    const Store reader = Store::open(folder.path() / "store", {.read_only = true});
    EXPECT_EQ(reader.check().problems, std::vector<std::string>());
    EXPECT_TRUE(listing_of(contents_of(reader)) == expected);
    // The second open reads what this build's recovery and close have written.
    for (const char* const name : {"store", "store", "salvaged"}) {
      const Findings findings = inspect(folder.path() / name);
      EXPECT_EQ(findings.problems, std::vector<std::string>());
      EXPECT_TRUE(listing_of(findings.records) == expected);
    }
    EXPECT_TRUE(listing_of(contents_of(reader)) == expected) << "after the upgrade";
    ++archives;
  }
  EXPECT_GE(archives, 8 + 11) << "of formats 1 and 2";
}

TEST(Compatibility, AFlippedBitInAClosedStoreOfFormat1GivesNoWrongAnswer) {
  std::mt19937_64 random(1);
  for (const std::string name : {"words", "strings", "rtree"}) {
    const Folder folder;
    ASSERT_TRUE(run_tar(folder.path(), "xf '" PMTREE_STORES "/format1_" + name + ".tar.xz'"));
    const std::string expected = read_file(folder.path() / "records");
    const std::filesystem::path pool = folder.path() / "store/pool-0000";
    const std::string bytes = read_file(pool);
    unsigned noticed = 0;
    for (unsigned trial = 0; trial < 20;) {
      const std::size_t offset = detail::kArenaOffset + random() % (bytes.size() - detail::kArenaOffset);
      if (bytes[offset] == '\0') continue;
      overwrite(pool, offset, std::string(1, static_cast<char>(bytes[offset] ^ 1 << random() % 8)));
      const std::optional<Errc> code = code_of([&] {
        EXPECT_TRUE(listing_of(contents_of(Store::open(folder.path() / "store", {.read_only = trial++ % 2 == 0}))) ==
                    expected);
      });
      EXPECT_EQ(code.value_or(Errc::corrupt), Errc::corrupt);
      noticed += code ? 1 : 0;
      overwrite(pool, 0, bytes);
    }
    EXPECT_GT(noticed, 0U) << name;
  }
}

}  // namespace
}  // namespace pmtree::testing
