// The built tool, from a shell, beside the library and LMDB's own mdb_dump and mdb_load.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "pmtree/pmtree.hpp"
#include "support/folder.hpp"

namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::StartsWith;

class Tool : public testing::Test {
 protected:
  struct Result {
    int status;
    std::string out;
    std::string err;
  };

  [[nodiscard]] std::filesystem::path path(const std::string& name) const { return folder_.path() / name; }

  void write(const std::string& name, const std::string& text) const { std::ofstream(path(name)) << text; }

  [[nodiscard]] std::string read(const std::string& name) const { return pmtree::testing::read_file(path(name)); }

  [[nodiscard]] Result run(const std::string& script) const {
    write("script", "PATH='" TOOL_FOLDER "':$PATH\nset -e -o pipefail\n" + script);
    const int status = std::system(("cd '" + path("").string() + "' && bash script </dev/null >out 2>err").c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read("out"), read("err")};
  }

  /// The script succeeds with nothing on standard error. Returns its output.
  std::string ok(const std::string& script) {
    const Result result = run(script);
    EXPECT_EQ(result.status, 0) << script;
    EXPECT_EQ(result.err, "") << script;
    return result.out;
  }

  /// The script exits with 2. Returns its standard error.
  std::string fails(const std::string& script) {
    const Result result = run(script);
    EXPECT_EQ(result.status, 2) << script;
    return result.err;
  }

  /// The first field of each line that scan prints, with spaces between.
  std::string keys(const std::string& arguments) {
    return ok("pmtree scan " + arguments + " | cut -f1 | paste -sd' ' | tr -d '\\n'");
  }

  /// Fills store `s`, and the file `lines`, with the records key00001 and so on.
  void load_numbered(int count) {
    EXPECT_EQ(ok("seq -f %06g " + std::to_string(count) + " | sed 's/.*/key&\\tvalue&/' >lines; pmtree load s lines"),
              "stored " + std::to_string(count) + " records\n");
  }

  /// Overwrites the page of store `s` that holds `text`.
  void damage_page_with(const std::string& text) {
    ok("file=$(grep -l " + text + " s/pool-*); at=$(grep -abo -m1 " + text + " $file | sed -n '1s/:.*//p')\n" +
       "head -c 4096 /dev/zero | tr '\\0' x | dd of=$file bs=4096 seek=$((at / 4096)) conv=notrunc status=none");
  }

 private:
  pmtree::testing::Folder folder_;
};

TEST_F(Tool, ClosedStandardStreamsHarmNoStore) {
  load_numbered(1000);
  // Each has something to print, and nowhere to print it.
  ok("pmtree scan s <&- >&- 2>err.txt || true; pmtree get s missing <&- >&- 2>&- || true; pmtree stat s >&- 2>&- || "
     "true");
  EXPECT_EQ(ok("pmtree check s >/dev/null; pmtree scan s"), read("lines"));
}

TEST_F(Tool, PutsGetsAndErases) {
  EXPECT_EQ(ok("pmtree put s k 1; pmtree put s k 2; pmtree get s k; pmtree erase s k"), "2\n");
  EXPECT_EQ(run("pmtree get s k").status, 1);
  EXPECT_EQ(run("pmtree erase s k").status, 1);
}

TEST_F(Tool, TakesArgumentsAsTheyAre) {
  for (const std::string text : {"''", "get", "-5", "'[a,b]'", "'{}'", "'\"q\"'", "' a=b '"}) {
    std::string command = "pmtree put s " + text;
    command.append(" ").append(text).append("; pmtree get s ").append(text);
    EXPECT_EQ(ok(command), ok("printf '%s\\n' " + text));
  }
  EXPECT_EQ(ok("pmtree put s -- --help ++; pmtree get s -- --help"), "++\n");
  EXPECT_EQ(ok(R"(pmtree put s 'a\n' 'C:\t'; pmtree get s -e 'a\\n')"), "C:\\\\t\n");
  EXPECT_EQ(ok(R"(pmtree put s -e '\x00' '\x1b\n'; pmtree get s -e '\x00'; pmtree get s -e --raw '\x00')"),
            "\\x1b\\n\n\x1b\n");
}

TEST_F(Tool, ScansRangesInBothDirections) {
  write("lines", "a\t\nb\t\nba\t\nb\\xff\t\nc\t\n\\xff\t\n\\xff\\xff\t\n");
  ok("pmtree load s lines");
  EXPECT_EQ(keys("s --from b --to c"), "b ba b\\xff");
  EXPECT_EQ(keys("s --from b --to c --reverse"), "b\\xff ba b");
  EXPECT_EQ(keys("s --prefix b --reverse --limit 2"), "b\\xff ba");
  EXPECT_EQ(keys("s --prefix b --from b0 --to bb"), "ba");
  EXPECT_EQ(keys("s -e --prefix 'b\\xff'"), "b\\xff");
  EXPECT_EQ(keys("s -e --prefix '\\xff' --reverse"), "\\xff\\xff \\xff");
  for (const std::string nothing : {"--limit 0", "--from c --to b", "--to ''", "--to a --reverse", "--prefix d"}) {
    EXPECT_EQ(ok("pmtree scan s " + nothing), "") << nothing;
  }
}

TEST_F(Tool, ReadsAndWritesNumbersAndTuples) {
  using Key = std::tuple<std::int32_t, std::string>;
  using Index = pmtree::Index<Key, double>;
  Index::open(path("s")).put({-3, "a,b"}, 0.1);
  ok("pmtree put s 10,x 1e100; pmtree put s 9,y -2; pmtree put s 9,z 3");
  EXPECT_EQ(ok("pmtree scan s"), "-3,\"a,b\"\t0.1\n9,y\t-2\n9,z\t3\n10,x\t1e+100\n");
  EXPECT_EQ(keys("s --prefix 9 --reverse"), "9,z 9,y");
  EXPECT_EQ(keys("s --from -3 --to 9"), "-3,\"a,b\"");
  EXPECT_THAT(fails("pmtree put s nine,y 1"), HasSubstr("\"nine\" is not a decimal number"));

  ok("pmtree dump s | pmtree load copy - --key-type 'tuple(i32,bytes)' --value-type f64");
  EXPECT_EQ(Index::open(path("copy")).get({9, "y"}), -2.0);
  EXPECT_THAT(fails("pmtree load copy /dev/null --key-type u8"), HasSubstr("tuple(i32,bytes)"));
  EXPECT_THAT(fails("pmtree load other /dev/null --key-type int"), HasSubstr("not a key type"));
}

TEST_F(Tool, ShowsOtherTypesInHex) {
  using Index = pmtree::Index<std::uint16_t, std::array<std::uint8_t, 3>>;
  Index::open(path("s")).put(258, {1, 2, 255});
  EXPECT_EQ(ok("pmtree scan s | tee lines; pmtree erase s 258; pmtree load s lines"),
            "258\t0x0102ff\nstored 1 record\n");
  EXPECT_EQ(Index::open(path("s")).get(258), (std::array<std::uint8_t, 3>{1, 2, 255}));
}

TEST_F(Tool, ExchangesDumpsWithLmdb) {
  load_numbered(3000);
  // More than LMDB's default map holds, the longest key that it takes, awkward bytes and an empty value.
  ok(R"(printf '%0511d\t%03000000d\n\\x00\\n\\xff\t\n' 1 2 | pmtree load s -; pmtree scan s >expected)");
  ok("mkdir lmdb; pmtree dump s >ours; mdb_load -f ours lmdb");
  ok("diff <(mdb_dump lmdb | sed '1,/HEADER=END/d') <(sed '1,/HEADER=END/d' ours)");
  ok("mdb_dump lmdb | pmtree load hex -; pmtree scan hex | cmp - expected");
  ok("mdb_dump -p lmdb | pmtree load printed -; pmtree scan printed | cmp - expected");
}

TEST_F(Tool, DumpSaysWhichKeysLmdbWillRefuse) {
  const Result result = run("pmtree put s '' 1; pmtree dump s | pmtree load copy -; pmtree get copy ''");
  EXPECT_EQ(result.out, "stored 1 record\n1\n");
  EXPECT_THAT(result.err, HasSubstr("rules out 1 key"));
}

TEST_F(Tool, LoadKeepsTheRecordsBeforeABadLine) {
  load_numbered(100'001);  // Past the end of a batch.
  EXPECT_THAT(fails("(cat lines; echo oops; printf 'after\\t1\\n') >bad; pmtree load partial bad"),
              AllOf(HasSubstr("bad: line 100002: no tab"), HasSubstr("stored 100001 records")));
  ok("pmtree scan partial | cmp - lines");
}

TEST_F(Tool, FailuresCreateNoStore) {
  for (const std::string command : {"get s k", "erase s k", "scan s", "dump s", "stat s", "check s", "compact s",
                                    "backup s new", "salvage s new", "load s missing", "load s .", "load s /dev/zero",
                                    "put s k", "put s $(printf %065536d 0) v", "scan s --limit -1", "nonsense"}) {
    EXPECT_THAT(fails("pmtree " + command), StartsWith("pmtree: ")) << command;
    EXPECT_FALSE(std::filesystem::exists(path("s")) || std::filesystem::exists(path("new"))) << command;
  }
}

TEST_F(Tool, RefusesAStoreThatIsInUse) {
  const auto index = pmtree::Index<std::string, std::string>::open(path("s"));
  EXPECT_THAT(fails("pmtree check s"), HasSubstr(path("s").string()));
  EXPECT_THAT(fails("printf 'k\\tv' | pmtree load s -"), HasSubstr("stored 0 records"));
}

TEST_F(Tool, ReadsAStoreThatIsInUseFromManyProcesses) {
  auto index = pmtree::Index<std::string, std::string>::open(path("s"), {.durability = pmtree::Durability::deferred});
  index.put("k", "v");
  EXPECT_EQ(ok("seq 40 | xargs -P4 -I{} pmtree get s k | tr -d '\\n'"), std::string(40, 'v'));
  ok("pmtree stat s; pmtree dump s; pmtree backup s copy");
  EXPECT_EQ(keys("s"), "k");
  EXPECT_EQ(keys("copy"), "k");
}

TEST_F(Tool, NoticesWhenOutputIsLost) {
  load_numbered(20'000);
  EXPECT_THAT(fails("pmtree dump s >/dev/full"), HasSubstr("No space left"));
  EXPECT_EQ(fails("pmtree scan s | head -n 1"), "");
}

TEST_F(Tool, ShowsProgressOnlyOnATerminal) {
  // The input stays open until the progress line has been seen.
  write("slow", "for _ in $(seq 300); do grep -q Loading seen && break; sleep 0.1; done | pmtree load s -");
  EXPECT_THAT(ok("script -qefc 'bash slow' seen"), ContainsRegex("Loading: [0-9]+ s.*stored 0 records"));
  EXPECT_EQ(ok("sleep 0.7 | pmtree load s -"), "stored 0 records\n");
}

TEST_F(Tool, DescribesChecksAndCopiesAStore) {
  load_numbered(500);
  EXPECT_THAT(ok("pmtree stat s"), AllOf(ContainsRegex("key_type +bytes\n"), ContainsRegex("entries +500\n")));
  EXPECT_THAT(ok("pmtree stat s --json"), AllOf(StartsWith("{"), HasSubstr("\"entries\": 500,")));
  EXPECT_EQ(ok("pmtree backup s copy; pmtree check copy; pmtree scan copy | cmp - lines"), "ok\n");
  EXPECT_THAT(fails("pmtree backup s copy"), HasSubstr("copy"));
  EXPECT_EQ(ok("pmtree compact s; pmtree check s; pmtree scan s | cmp - lines"), "ok\n");
}

TEST_F(Tool, ReadsAnRTree) {
  {
    auto tree = pmtree::RTree<2, float>::open(path("s"));
    for (const std::uint64_t id : {7U, 7U, 8U}) tree.insert({{-1, 0.5}, {2, 3}}, id);
  }
  const std::string entries = "-1 0.5 2 3 7\n-1 0.5 2 3 7\n-1 0.5 2 3 8\n";
  EXPECT_EQ(ok("pmtree scan s | sort"), entries);
  EXPECT_EQ(ok("pmtree scan s --limit 2 | wc -l"), "2\n");
  EXPECT_THAT(ok("pmtree stat s"), AllOf(ContainsRegex("kind +rtree\n"), ContainsRegex("entries +3\n")));
  EXPECT_EQ(ok("pmtree backup s copy; pmtree check copy; pmtree scan copy | sort"), "ok\n" + entries);
  EXPECT_EQ(ok("pmtree salvage s saved; pmtree scan saved | sort"), "copied 3 records\n" + entries);
  EXPECT_THAT(
      ok("mkdir lmdb; pmtree dump s | mdb_load lmdb; mdb_dump lmdb"),
      AllOf(HasSubstr(" 0000000000000002\n"), HasSubstr(" 000080bf0000003f00000040000040400800000000000000\n")));
  for (const std::string command : {"scan s --reverse", "get s k", "put s k v", "load s /dev/null"}) {
    EXPECT_THAT(fails("pmtree " + command), ContainsRegex("R-tree|rtree")) << command;
  }
}

TEST_F(Tool, OpensAStoreWithNumaFolders) {
  std::filesystem::create_directory(path("node0"));
  pmtree::Index<std::string, std::string>::open(path("s"), {.numa_dirs = {path("node0")}})
      .put("k", std::string(20 << 20, 'v'));
  EXPECT_EQ(ok("pmtree get --numa-dir node0 s k --raw | wc -c"), std::to_string(20 << 20) + "\n");
}

TEST_F(Tool, CheckReportsDamage) {
  load_numbered(5000);
  damage_page_with("value002500");
  for (const std::string worse : {"", "truncate -s 100 s/pool-0000; "}) {
    const Result result = run(worse + "pmtree check s");
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.out, HasSubstr("pool-000"));
  }
}

TEST_F(Tool, SalvageCopiesWhatIsReadableAndNamesTheRest) {
  load_numbered(5000);
  EXPECT_EQ(ok("pmtree salvage s whole; pmtree scan whole | cmp - lines"), "copied 5000 records\n");

  damage_page_with("value002500");
  const Result result = run("pmtree salvage s saved");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.out, ContainsRegex("pool-000.* between .*key00.*\ncopied 4[0-9]{3} records"));
  EXPECT_EQ(ok("pmtree check saved; pmtree get saved key000001; pmtree get saved key005000"),
            "ok\nvalue000001\nvalue005000\n");
}

// The log holds writes to any key of any index, so the span is open at both ends and names no index.
TEST_F(Tool, SalvageSaysThatALostLogMayConcernAnyKey) {
  const pmtree::Options options = {.write_buffer = true};
  auto index = pmtree::Index<std::uint64_t, std::uint64_t>::open(path("unnamed"), options);
  index.put(1, 2);
  auto store = pmtree::Store::open(path("named"), options);
  store.index<std::string, std::string>("fruit").put("pear", "3");
  for (const std::string name : {"unnamed", "named"}) {
    const Result result =
        run("rm -rf killed saved; cp -r " + name + " killed; rm killed/log; pmtree salvage killed saved");
    EXPECT_EQ(result.status, 1) << name;
    EXPECT_THAT(
        result.out,
        HasSubstr(
            "killed/log: the file is missing, so recent writes are missing between the start and the end\ncopied "))
        << name;
  }
}

}  // namespace
