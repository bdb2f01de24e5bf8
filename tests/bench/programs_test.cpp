// The built benchmark, as its users reach it.

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "scratch_dir.hpp"

namespace {

using testing::HasSubstr;
using testing::StartsWith;

class Ycsb : public testing::Test {
 protected:
  /// Runs a command in the test's folder, and returns its exit status.
  int shell(const std::string& command) {
    const int status = std::system(("cd '" + dir_.path().string() + "' && " + command + " >out 2>err").c_str());
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  /// Runs the program, by default on every engine that was built.
  int run(const std::string& flags, const std::string& engines = YCSB_ENGINES) {
    return shell("'" YCSB_PROGRAM "' --dir stores --engine " + engines + " " + flags);
  }

  static bool has_engine(std::string_view name) {
    return std::string_view(YCSB_ENGINES).find(name) != std::string_view::npos;
  }

  [[nodiscard]] std::string read(const std::string& name) const {
    std::ostringstream text;
    text << std::ifstream(dir_.path() / name).rdbuf();
    return text.str();
  }

  void write(const std::string& name, const std::string& text) const { std::ofstream(dir_.path() / name) << text; }

  [[nodiscard]] nlohmann::json json(const std::string& name = "out") const { return nlohmann::json::parse(read(name)); }

  bench::ScratchDir dir_;
  std::string small_ = " -p recordcount=1500 -p operationcount=600 ";
};

TEST_F(Ycsb, RunsEveryWorkloadWithEveryTypeOfKeyAndValue) {
  for (const char* shape : {"--keys int", "--keys string --threads 3", "--keys int -p fieldlength=100 --threads 2",
                            "--keys string -p fieldlength=12 -p zeropadding=80 -p insertorder=ordered"}) {
    ASSERT_EQ(run(shape + small_ + "--workload all,insert,get,get-many,get-dependent,scan --json -"), 0) << read("err");
    const nlohmann::json report = json();
    ASSERT_EQ(report["results"].size(), 12 * report["engines"].size());
    for (const nlohmann::json& result : report["results"]) {
      EXPECT_EQ(result["operations"].get<int>(), result["phase"] == "Load" ? 1500 : 600);
      EXPECT_GT(result["ops_per_second"].get<double>(), 0);
      EXPECT_GT(result["bytes_per_record"].get<double>(), 16);
    }
  }
}

TEST_F(Ycsb, SaysWhenPersistentMemoryIsEmulated) {
  ASSERT_EQ(run(small_ + "--workload a --durability adr --sample-every 1 --json report"), 0) << read("err");
  EXPECT_THAT(read("out"), HasSubstr("Persistent memory is emulated"));
  EXPECT_TRUE(json("report")["emulated_pmem"].get<bool>());
  EXPECT_EQ(json("report")["results"][0]["latency_ns"]["samples"].get<int>(), 1500);
}

TEST_F(Ycsb, WarnsExactlyWhenRocksdbHasAssertions) {
  if (!has_engine("rocksdb")) GTEST_SKIP() << "built without RocksDB";
  // Other evidence than the program's own: whether the library calls the C library's handler of failed assertions.
  const std::string table = std::string_view(ROCKSDB_LIBRARY).ends_with(".a") ? "" : " --dynamic";
  ASSERT_EQ(shell("'" NM_PROGRAM "' --undefined-only '" ROCKSDB_LIBRARY "'" + table), 0) << read("err");
  const bool asserts = read("out").find("__assert_fail") != std::string::npos;

  ASSERT_EQ(run(small_ + "--workload c --json report", "pmtree,rocksdb"), 0) << read("err");
  const std::string build = json("report")["builds"]["rocksdb"];
  EXPECT_THAT(build, testing::EndsWith(asserts ? ", debug build" : ", release build"));
  EXPECT_THAT(read("out"), HasSubstr(build));
  for (const std::string& text : {read("out"), read("err"), json("report")["warnings"].dump()}) {
    EXPECT_EQ(text.find("RocksDB is a debug build") != std::string::npos, asserts) << text;
  }
}

TEST_F(Ycsb, DoesNotWarnOfAnEngineThatDidNotRun) {
  ASSERT_EQ(run(small_ + "--workload c --json -", "pmtree"), 0) << read("err");
  EXPECT_EQ(read("err"), "");
  EXPECT_EQ(json()["warnings"].dump(), "[]");
}

TEST_F(Ycsb, LmdbFillsItsPagesWhenKeysAscend) {
  if (!has_engine("lmdb")) GTEST_SKIP() << "built without LMDB";
  // Three records fill a page. An append starts the next page, whereas an ordinary split leaves two behind.
  const long page = sysconf(_SC_PAGESIZE);
  const std::string load = small_ + "--workload c --json - -p insertorder=ordered -p zeropadding=19 -p fieldlength=" +
                           std::to_string(page * 3 / 10);
  for (const char* keys : {" --keys int", " --keys string"}) {
    ASSERT_EQ(run(load + keys, "lmdb"), 0) << read("err");
    EXPECT_NEAR(json()["results"][0]["used_bytes"].get<double>() / static_cast<double>(page), 1500.0 / 3, 15) << keys;
  }
}

TEST_F(Ycsb, LmdbKeepsKeysThatCannotBeAppended) {
  if (!has_engine("lmdb")) GTEST_SKIP() << "built without LMDB";
  // The program verifies every record. Threads overtake each other, and unpadded numbers do not sort as strings.
  for (const char* shape : {"--keys int --threads 4", "--keys string --threads 4 -p zeropadding=19", "--keys string"}) {
    ASSERT_EQ(run(shape + small_ + "--workload insert,a -p insertorder=ordered", "lmdb"), 0) << read("err");
  }
  // `deferred` reopens the store after the load, so an append is tried, and refused, for the first three of these.
  write("back.load", "INSERT 9\nINSERT 3\n");
  write("back.run", "UPDATE 3\nINSERT 5\nUPDATE 9\nINSERT 10\nINSERT 4\nSCAN 0 9\n");
  EXPECT_EQ(run("--trace-in back --keys int --durability deferred", "lmdb"), 0) << read("err");
}

TEST_F(Ycsb, ReportsTheBytesOnTheDisk) {
  for (const std::string mode : {"process", "deferred"}) {
    ASSERT_EQ(run(small_ + "--workload insert --keys int -p fieldlength=992 --json report --durability " + mode), 0)
        << read("err");
    const nlohmann::json report = json("report");
    for (const nlohmann::json& result : report["results"]) {
      SCOPED_TRACE(mode + result.dump());
      const auto data = result["data_bytes"].get<std::uint64_t>();
      const auto disk = result["disk_bytes"].get<std::uint64_t>();
      EXPECT_EQ(data, result["phase"] == "Load" ? 1'500'000U : 2'100'000U);
      if (result["engine"] == "absl") {
        EXPECT_EQ(disk, 0U);
        continue;
      }
      EXPECT_GT(disk, data);
      EXPECT_LT(disk, 1U << 30);  // LMDB's sparse file is longer than this.
      if (result["engine"] == "pmtree") {
        EXPECT_GT(disk, result["used_bytes"].get<std::uint64_t>());
      }
    }
    const double loaded = report["results"][0]["disk_bytes"];
    EXPECT_THAT(read("out"), HasSubstr(fmt::format(" {:.1f} ", loaded / 1500)));
    EXPECT_THAT(read("out"), HasSubstr(fmt::format(" {:.2f}x ", loaded / 1'500'000)));
  }
}

TEST_F(Ycsb, TimesTheFinalSyncAndCloseOfPhasesThatWrite) {
  ASSERT_EQ(run(small_ + "--workload a,c --durability sync --threads 2 --json -"), 0) << read("err");
  const nlohmann::json report = json();
  for (const nlohmann::json& result : report["results"]) {
    EXPECT_EQ(result["close_seconds"].get<double>() > 0, result["phase"] != "C" && result["engine"] != "absl");
  }
}

TEST_F(Ycsb, ReplaysItsOwnTrace) {
  write("mix", "recordcount=300\r\noperationcount=9\r\nscanproportion=.2\r\nreadmodifywriteproportion=.2\r\n");
  ASSERT_EQ(run("-P mix -p operationcount=400 -p insertproportion=.2 --trace-out first --json report"), 0)
      << read("err");
  EXPECT_EQ(json("report")["value_bytes"].get<int>(), 1000);
  const std::string load = read("first.load");
  EXPECT_THAT(load, StartsWith("INSERT user6284781860667377211\n"));
  EXPECT_EQ(std::ranges::count(load, '\n'), 300);

  ASSERT_EQ(run("--trace-in first --trace-out second --threads 2 --json -"), 0) << read("err");
  EXPECT_EQ(read("second.load"), load);
  EXPECT_EQ(read("second.run"), read("first.run"));
  EXPECT_EQ(json()["results"].back()["records"].get<int>(), json("report")["results"].back()["records"].get<int>());

  EXPECT_EQ(run("--trace-in first --trace-out ./first"), 2);
  EXPECT_EQ(read("first.load"), load);
}

TEST_F(Ycsb, ReplaysAbsentRepeatedAndExtremeKeys) {
  write("odd.load", "INSERT 5\nINSERT 0\nINSERT 5\n");
  write("odd.run",
        "READ 7\nSCAN 7 3\nUPDATE 7\nREAD 7\nSCAN 1 9\nSCAN 0 0\nINSERT 18446744073709551615\nSCAN 0 9\nREAD 0\n");
  for (const std::string keys : {"int", "string"}) {
    ASSERT_EQ(run("--trace-in odd --json - --keys " + keys), 0) << read("err");
    EXPECT_EQ(json()["results"].back()["records"].get<int>(), 4);
  }
}

TEST_F(Ycsb, LeavesItsFolderAsItFoundIt) {
  std::filesystem::create_directories(dir_.path() / "stores/pmtree");
  write("stores/pmtree/mine", "precious");
  ASSERT_EQ(run(small_ + "--workload a"), 0) << read("err");
  EXPECT_EQ(read("stores/pmtree/mine"), "precious");
  EXPECT_EQ(std::ranges::distance(std::filesystem::recursive_directory_iterator(dir_.path() / "stores")), 2);
}

TEST_F(Ycsb, RefusesBadRequestsWithStatusTwo) {
  write("cut.load", "INSERT a\nINSE");
  for (const auto& [flags, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "give --workload"},
           {"--workload g", "there is no workload \"g\""},
           {"--workload a --engine other", "no engine \"other\""},
           {"--workload a --threads 0", "--threads takes"},
           {"--workload a --json absent/report", "cannot write absent/report"},
           {"--workload a -p recordcount=4000000000 -p zeropadding=30000", "this machine's memory"},
           {"-P absent", "cannot read absent"},
           {"-P /dev/zero", "/dev/zero:1: a NUL byte"},
           {"--trace-in cut", "cut.load:2: expected INSERT"},
       }) {
    EXPECT_EQ(run(flags), 2) << flags;
    EXPECT_THAT(read("err"), HasSubstr(message));
  }
}

}  // namespace
