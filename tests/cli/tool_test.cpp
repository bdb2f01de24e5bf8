// The built tool, from a shell, beside the library.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <csignal>
#include <cstdint>

#include "cli/tool.hpp"
#include "pmtree/pmtree.hpp"

namespace {

using pmtree::cli::test::Tool;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::StartsWith;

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
  EXPECT_THAT(fails("pmtree load other /dev/null --key-type int"), StartsWith("pmtree: \"int\" is not a key type"));
}

TEST_F(Tool, WorksOnNamedIndexes) {
  pmtree::Store::open(path("s")).rtree<2>("map").insert({{0, 0}, {1, 1}}, 7);
  ok(R"(pmtree put s pear 3 --index stock --value-type i64; pmtree put s pear green -e --index 'a\tb')");
  EXPECT_EQ(ok("pmtree list s"), "a\\tb\nmap\nstock\n");
  EXPECT_EQ(ok("pmtree list s --long | tail -n 2"), "map\trtree\tbox(2,f64)\tu64\t1\nstock\tindex\tbytes\ti64\t1\n");
  EXPECT_EQ(ok("pmtree get s pear --index stock; pmtree scan s --index map"), "3\n0 0 1 1 7\n");
  EXPECT_THAT(ok("pmtree stat s --index stock"),
              AllOf(ContainsRegex("value_type +i64\n"), ContainsRegex("entries +1\n")));
  EXPECT_THAT(ok("pmtree stat s"), AllOf(ContainsRegex("kind +store\n"), ContainsRegex("entries +3\n")));
  for (const std::string command : {"get s pear", "scan s", "erase s pear --index no", "dump s --index no",
                                    "stat s --index no", "check s --index no"}) {
    EXPECT_THAT(fails("pmtree " + command), HasSubstr("pmtree list")) << command;
  }
  EXPECT_EQ(ok(R"(pmtree drop s map; pmtree drop s -e 'a\tb'; pmtree list s; pmtree check s --index stock)"),
            "stock\nok\n");
  EXPECT_EQ(run("pmtree drop s map").status, 1);
  EXPECT_EQ((pmtree::Store::open(path("s")).index<std::string, std::int64_t>("stock").get("pear")), 3);
}

TEST_F(Tool, ErasesRangesAndPrefixes) {
  write("lines", "\\&\t\na\t\nb\t\nba\t\nb\\xff\t\nc\t\nd\t\n\\xff\t\n\\xff\\xff\t\n");
  ok("pmtree load s lines");
  for (const std::string command : {"", "a --prefix a", "--stdin --from a", "--prefix ''", "--from ''"}) {
    EXPECT_THAT(fails("pmtree erase s " + command), StartsWith("pmtree: ")) << command;
  }
  EXPECT_EQ(ok("pmtree erase s --from d --to c; pmtree erase s --prefix x"), "erased 0 records\nerased 0 records\n");
  EXPECT_EQ(ok(R"(pmtree erase s --prefix b; pmtree erase s -e --prefix '\xff')"),
            "erased 3 records\nerased 2 records\n");
  EXPECT_EQ(ok("pmtree erase s --to a; pmtree erase s --from d"), "erased 1 record\nerased 1 record\n");
  EXPECT_EQ(keys("s"), "a c");

  ok(R"(printf '%s\t0\n' 1,1 2,0 2,255 3,0 255,255 | pmtree load pairs - --key-type 'tuple(u8,u8)' --value-type u8)");
  EXPECT_EQ(ok("pmtree erase pairs --prefix 2; pmtree erase pairs --from 4"), "erased 2 records\nerased 1 record\n");
  EXPECT_EQ(keys("pairs"), "1,1 3,0");
}

TEST_F(Tool, ErasesTheKeysOnStandardInput) {
  load_numbered(20'000);
  ok(R"(for key in '' ' ' 'a\tb'; do pmtree put s -e "$key" v; done)");
  EXPECT_EQ(ok("pmtree scan s --keys-only --limit 4"), "\\&\n \\&\na\\tb\nkey000001\n");
  EXPECT_EQ(ok("pmtree scan s --keys-only --to key019997 | pmtree erase s --stdin"), "erased 19999 records\n");
  EXPECT_EQ(ok(R"(printf '\xef\xbb\xbfkey019997\r\n\r\nabsent\r\nkey019997' | pmtree erase s --stdin)"),
            "erased 1 record for 3 keys\n");
  EXPECT_THAT(fails(R"(printf 'key019998\nkey019999\tvalue\nkey020000\n' | pmtree erase s --stdin)"),
              AllOf(HasSubstr("line 2: a second column"), HasSubstr("erased 1 record before that")));
  EXPECT_EQ(keys("s"), "key019999 key020000");
}

TEST_F(Tool, TakesAValueFromAFile) {
  write("value", "\xef\xbb\xbf" + std::string(200'000, '\0') + "\\n\r\n");
  ok("pmtree put s a --value-file value; pmtree get s a --raw | pmtree put s b --value-file -");
  ok("pmtree get s b --raw | cmp - value");
  EXPECT_THAT(fails("truncate -s 2G huge; pmtree put s c --value-file huge"), HasSubstr("too long"));
  EXPECT_THAT(fails("echo 123 | pmtree put n k --value-type u32 --value-file -"), HasSubstr("numbers"));
  EXPECT_THAT(fails("echo 123 | pmtree put n k --value-type 'raw<3>' --value-file -"), HasSubstr("too long"));
}

TEST_F(Tool, ScansAsJsonLines) {
  ok(R"(pmtree put s -e 'é"\n' '\xff\x00'; pmtree put s 12 ''
        pmtree put s --index t --key-type 'tuple(u64,bytes)' --value-type f64 18446744073709551615,a 1e100
        pmtree put s --index t 1,b inf; pmtree put s --index r --value-type 'raw<1>' k 41)");
  pmtree::Store::open(path("s")).rtree<2>("map").insert({{-1, 0.5}, {2, HUGE_VAL}}, 7);
  EXPECT_EQ(ok(R"(for name in '' t r map; do pmtree scan s --json --index "$name"; done
                  pmtree scan s --json --keys-only --limit 1)"),
            R"({"key":"12","value":""}
{"key":"é\"\n","value":{"hex":"ff00"}}
{"key":[1,"b"],"value":"inf"}
{"key":[18446744073709551615,"a"],"value":1e+100}
{"key":"k","value":{"hex":"41"}}
{"min":[-1,0.5],"max":[2,"inf"],"id":7}
{"key":"12"}
)");
}

TEST_F(Tool, OpensInTheModeThatItIsGiven) {
  // A load has its store open until its input ends, and only the modes with a write buffer keep a log.
  const auto files_in = [&](const std::string& mode) {
    return ok(
        "rm -rf s; { seq -f 'k%g\tv' 130000; for _ in $(seq 3000); do pmtree get s k1 >&2 && break; sleep 0.01; done "
        "2>tries; ls s >files; } |"
        "pmtree load s - --durability " +
        mode + " >/dev/null; pmtree get s k130000; cat files");
  };
  EXPECT_THAT(files_in("deferred"), AllOf(StartsWith("v\n"), HasSubstr("log")));
  EXPECT_THAT(files_in("process"), AllOf(StartsWith("v\n"), testing::Not(HasSubstr("log"))));
  EXPECT_THAT(fails("env -u PMEM_IS_PMEM_FORCE pmtree put s k v --durability adr"), HasSubstr("DAX"));
}

TEST_F(Tool, ShowsOtherTypesInHex) {
  using Index = pmtree::Index<std::uint16_t, std::array<std::uint8_t, 3>>;
  Index::open(path("s")).put(258, {1, 2, 255});
  EXPECT_EQ(ok("pmtree scan s | tee lines; pmtree erase s 258; pmtree load s lines"),
            "258\t0x0102ff\nstored 1 record\n");
  EXPECT_EQ(Index::open(path("s")).get(258), (std::array<std::uint8_t, 3>{1, 2, 255}));
}

TEST_F(Tool, LoadKeepsTheRecordsBeforeABadLine) {
  load_numbered(100'001);  // Past the end of a batch.
  EXPECT_THAT(fails("(cat lines; echo oops; printf 'after\\t1\\n') >bad; pmtree load partial bad"),
              AllOf(HasSubstr("bad: line 100002: no tab"), HasSubstr("stored 100001 records")));
  ok("pmtree scan partial | cmp - lines");
}

TEST_F(Tool, LoadsASpreadsheet) {
  write("sheet", "name\tpath\r\na\tC:\\temp\\new\r\nb\t\"says \"\"hi\"\", ok\"\r\n");
  EXPECT_EQ(ok("pmtree load s sheet --csv --header; pmtree get s a --raw; pmtree get s b"),
            "stored 2 records\nC:\\temp\\newsays \"hi\", ok\n");
  const Result plain = run("pmtree load plain sheet");
  EXPECT_EQ(plain.out, "stored 3 records\n");
  EXPECT_THAT(plain.err, AllOf(HasSubstr("warning: sheet: line 1"), HasSubstr("--csv")));
  EXPECT_THAT(run(R"(printf 'a,1\nb,2\na,3\n' | pmtree load twice - --csv)").err, HasSubstr("1 row repeated a key"));
  EXPECT_THAT(fails(R"(printf 'x\n1;"a\nb"\nc;2\n' | pmtree load n - --csv --skip-lines 1 --key-type u8 --quotes)"),
              AllOf(HasSubstr("line 4: the key is not a valid u8"), HasSubstr("stored 1 record before")));
}

// GeoNames' cities, from Debian's libtimezonemap-data. In column 4 some cells start with a quote, and others hold one.
TEST_F(Tool, LoadsARealExport) {
  ok("cities=/usr/share/libtimezonemap/ui/cities15000.txt\n"
     "for delimiter in '' --delimiter=tab --no-quotes; do\n"
     "  rm -rf s; pmtree load s $cities --csv $delimiter --key-column 1 --value-column 4 --key-type u32\n"
     R"(  pmtree scan s | while IFS= read -r line; do printf '%b\n' "$line"; done | cmp - <(cut -f1,4 $cities | sort -n))"
     "\ndone");
}

TEST_F(Tool, FailuresCreateNoStore) {
  for (const std::string command : {"get s k",
                                    "erase s k",
                                    "scan s",
                                    "dump s",
                                    "stat s",
                                    "check s",
                                    "compact s",
                                    "backup s new",
                                    "salvage s new",
                                    "load s missing",
                                    "load s .",
                                    "load s /dev/zero",
                                    "put s k",
                                    "put s $(printf %065536d 0) v",
                                    "scan s --limit -1",
                                    "nonsense",
                                    "list s",
                                    "drop s a",
                                    "erase s --stdin",
                                    "erase s --prefix a",
                                    "put s k v --durability fast",
                                    "put s k v --key-type u8",
                                    "put s k --value-file missing",
                                    "put s k --value-file .",
                                    "put s k v --value-file /dev/null",
                                    "load s /dev/null --header",
                                    "load s /dev/zero --csv",
                                    "load s /dev/null --csv --delimiter ab",
                                    "put s k v --index $(printf %0256d 0)"}) {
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

TEST_F(Tool, DumpsAStoreOfManyMegabytesInOrder) {
  load_numbered(300'000);
  ok("head -c 3000000 /dev/zero | tr '\\0' v >huge; for key in key0 key150000 key150001 key9; do\n"
     "pmtree put s $key --value-file huge; done; pmtree scan s >lines");
  ok("pmtree dump s >dump; grep '^ 6b6579' dump | LC_ALL=C sort -cu; pmtree load t dump; pmtree scan t | cmp - lines");
}

TEST_F(Tool, NoticesWhenOutputIsLost) {
  load_numbered(20'000);
  EXPECT_THAT(fails("pmtree dump s >/dev/full"), HasSubstr("No space left"));
}

TEST_F(Tool, EndsAsOtherFiltersDoWhenItsReaderHasHadEnough) {
  load_numbered(20'000);
  for (const std::string command : {"seq 1000000", "pmtree scan s", "pmtree dump s"}) {
    const Result result = run("env --default-signal=PIPE " + command + " | head -n 1");
    EXPECT_EQ(result.status, 128 + SIGPIPE) << command;
    EXPECT_EQ(result.err, "") << command;
  }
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
      ok("mkdir lmdb; pmtree dump s | mdb_load lmdb 2>remarks; mdb_dump lmdb"),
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
