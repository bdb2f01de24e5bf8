#include <gtest/gtest.h>

#include <fstream>
#include <iterator>

#include "compatibility/archive.hpp"
#include "pmtree/detail/salvage/salvage.hpp"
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
    // The second open reads what this build's recovery and close have written.
    for (const char* const name : {"store", "store", "salvaged"}) {
      const Findings findings = inspect(folder.path() / name);
      EXPECT_EQ(findings.problems, std::vector<std::string>());
      EXPECT_TRUE(listing_of(findings.records) == expected);
    }
    ++archives;
  }
  EXPECT_GE(archives, 8 + 11) << "of formats 1 and 2";
}

}  // namespace
}  // namespace pmtree::testing
