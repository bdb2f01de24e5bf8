// The replacement against the real LevelDB, which runs in programs of its own.
#include <sys/wait.h>

#include <algorithm>

#include "fixture.hpp"

namespace pmtree::testing {
namespace {

class BothLevelDbs : public InLevelDb {
 protected:
  /// Runs in the temporary folder, and returns what the program printed.
  std::string run(const std::string& program, const std::string& arguments, int expected_status = 0) {
    const std::string line = "cd '" + root_.string() + "' && '" + program + "' " + arguments + " >out 2>err";
    const int status = std::system(line.c_str());  // NOLINT(bugprone-command-processor)
    errors_ = text_of(root_ / "err");
    EXPECT_EQ(status, W_EXITCODE(expected_status, 0)) << line << '\n' << errors_;
    return text_of(root_ / "out");
  }

  static Model files_in(const fs::path& dir) {
    Model files;
    for (const fs::directory_entry& entry : fs::directory_iterator(dir)) files[entry.path()] = text_of(entry);
    return files;
  }

  std::string errors_;
};

TEST_F(BothLevelDbs, GiveTheSameAnswers) {
  for (const std::string seed : {"1", "2", "3"}) {
    for (const char* const name : {"real", "ours"}) fs::remove_all(root_ / name);
    std::istringstream real(run(REAL_ANSWERS, "real " + seed + " 20000"));
    std::istringstream ours(run(OUR_ANSWERS, "ours " + seed + " 20000"));
    EXPECT_TRUE(fs::exists(root_ / "ours/pmtree"));
    unsigned lines = 0;
    std::string found;
    for (std::string expected; std::getline(real, expected); ++lines) {
      ASSERT_TRUE(std::getline(ours, found));
      ASSERT_EQ(found, expected) << "seed " << seed << ", answer " << lines;
    }
    EXPECT_GT(lines, 20'000U);
    EXPECT_FALSE(std::getline(ours, found));
  }
}

TEST_F(BothLevelDbs, RefuseEachOthersFolders) {
  run(REAL_ANSWERS, "db 1 1000");
  for (const bool has_current : {true, false}) {
    if (!has_current) fs::remove(dir_ / "CURRENT");
    const Model before = files_in(dir_);
    for (const leveldb::Status& status : {open(), leveldb::RepairDB(dir_, {}), leveldb::DestroyDB(dir_, {})}) {
      EXPECT_TRUE(status.IsNotSupportedError());
      EXPECT_THAT(status.ToString(), HasSubstr("pmtree-leveldb import"));
    }
    EXPECT_TRUE(files_in(dir_) == before);
  }

  run(OUR_ANSWERS, "ours 1 1000");
  const std::string listing = run(OUR_ANSWERS, "ours 0 0");
  run(REAL_ANSWERS, "ours 1 1000", 1);
  EXPECT_THAT(errors_, ::testing::MatchesRegex("IO error: .*pmtree-leveldb export.*"));
  EXPECT_TRUE(run(OUR_ANSWERS, "ours 0 0") == listing);

  fs::remove(root_ / "ours/CURRENT");
  run(REAL_ANSWERS, "ours 1 10");
  run(OUR_ANSWERS, "ours 0 0", 1);
  EXPECT_THAT(errors_, HasSubstr("holds both"));
  run(CONVERTER, "import ours new", 2);
  EXPECT_THAT(errors_, HasSubstr("holds both"));
}

TEST_F(BothLevelDbs, ConvertBothWays) {
  run(REAL_ANSWERS, "real 2 5000");
  const std::string listing = run(REAL_ANSWERS, "real 0 0");
  const auto records = std::ranges::count(listing, '\n') - 2;
  ASSERT_GT(records, 100);
  EXPECT_EQ(run(CONVERTER, "import real ours/"), "records copied: " + std::to_string(records) + "\n");
  EXPECT_TRUE(run(OUR_ANSWERS, "ours 0 0") == listing);
  run(CONVERTER, "export ours back");
  EXPECT_TRUE(run(REAL_ANSWERS, "back 0 0") == listing);
  EXPECT_TRUE(run(REAL_ANSWERS, "real 0 0") == listing);
}

TEST_F(BothLevelDbs, AFailedConversionLeavesNothing) {
  run(REAL_ANSWERS, "real 2 5000");
  run(REAL_ANSWERS, "real 0 0");  // Which turns its log into a table.
  for (const fs::directory_entry& entry : fs::directory_iterator(root_ / "real")) {
    if (entry.path().extension() == ".ldb") std::fstream(entry.path()).seekp(20) << "damage";
  }
  ASSERT_OK(open());
  for (const auto& [arguments, message] : Model{{"import real new", "Corruption"},
                                                {"import real db", "exists"},
                                                {"import db new", "no LevelDB"},
                                                {"import missing new", "No such file"},
                                                {"export real new", "already"},
                                                {"export db new", "open"},
                                                {"export db", "Usage"}}) {
    run(CONVERTER, arguments, 2);
    EXPECT_THAT(errors_, HasSubstr(message)) << arguments;
    EXPECT_EQ(std::distance(fs::directory_iterator(root_), {}), 4) << arguments;
  }
}

}  // namespace
}  // namespace pmtree::testing
