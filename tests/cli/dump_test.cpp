// The built tool's dump and load, beside the library and LMDB's own mdb_dump and mdb_load.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdint>

#include "cli/tool.hpp"
#include "pmtree/pmtree.hpp"

namespace {
struct Day {
  std::uint16_t number;
};
}  // namespace

template <>
struct pmtree::KeyCodec<Day> {
  static std::string name() { return "acme.Day"; }
  static constexpr std::size_t size = 2;
  static void encode(const Day& day, std::string& out) { out += encode_key(day.number); }
  static Day decode(std::string_view bytes) { return {decode_key<std::uint16_t>(bytes)}; }
};

namespace {

using pmtree::Store;
using pmtree::cli::test::Tool;
using testing::AllOf;
using testing::HasSubstr;
using namespace std::string_literals;

/// A database as mdb_load reads it.
std::string database(const std::string& header, const std::string& records) {
  return "VERSION=3\nformat=bytevalue\ntype=btree\nmapsize=100000000\n" + header + "HEADER=END\n" + records +
         "DATA=END\n";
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

TEST_F(Tool, DumpCarriesAWholeStore) {
  using Bytes3 = std::array<char, 3>;
  const std::string odd_name = "a\0\n "s;
  {
    Store store = Store::open(path("s"));
    store.index<std::uint64_t, std::uint64_t>("").put(1, 2);
    store.index<Day, Bytes3>("days").put({258}, {'a', 'b', 'c'});
    store.index<std::string, std::string>(odd_name).put("k", "v");
    static_cast<void>(store.index<std::tuple<float, std::string>, std::int8_t>("empty"));
    auto map = store.rtree<3, std::int16_t>("map");
    for (int at = 0; at < 2000; ++at) {
      const auto x = static_cast<std::int16_t>(at / 2 - 500);
      map.insert({{x, -32768, 0}, {x, 32767, 1}}, 7);
    }
  }
  EXPECT_EQ(ok("pmtree dump s 2>notes >dump; pmtree load copy dump; pmtree check copy"), "stored 2003 records\nok\n");
  EXPECT_THAT(read("notes"), HasSubstr("with its escapes"));
  EXPECT_EQ(ok("pmtree list copy -l; pmtree scan copy --index map | sort"),
            ok("pmtree list s -l; pmtree scan s --index map | sort"));
  {
    Store copy = Store::open(path("copy"), {.create_if_missing = false});
    EXPECT_EQ((copy.index<Day, Bytes3>("days").get({258})), (Bytes3{'a', 'b', 'c'}));
    EXPECT_EQ((copy.index<std::string, std::string>(odd_name).get("k")), "v");
  }
  EXPECT_EQ((pmtree::Index<std::uint64_t, std::uint64_t>::open(path("copy")).get(1)), 2U);

  EXPECT_THAT(fails("sed /DATA=END/q dump | pmtree load cut -"), HasSubstr("lacks 4 of its databases"));
  EXPECT_THAT(fails("pmtree load one dump --value-type u64"), HasSubstr("dump it alone"));
  std::filesystem::remove_all(path("one"));
  EXPECT_THAT(fails("pmtree load one dump --index x"), AllOf(HasSubstr("--index takes one"), HasSubstr("stored 0")));
  EXPECT_EQ(
      ok("pmtree dump s --index days | pmtree load one -; pmtree dump s --index days | pmtree load one - --index x\n"
         "pmtree list one"),
      "stored 1 record\nstored 1 record\ndays\nx\n");
}

TEST_F(Tool, DumpCarriesAStoreWithoutIndexes) {
  Store::open(path("s")).close();
  EXPECT_EQ(ok("pmtree dump s | pmtree load copy -; pmtree list copy; mkdir lmdb; pmtree dump s | mdb_load lmdb 2>&-"),
            "stored 0 records\n");
}

TEST_F(Tool, LoadGivesADumpsBytesNoOtherMeaningUnasked) {
  ok("pmtree put s 1 2 --key-type u8 --value-type u8; pmtree dump s >dump; pmtree put signed 0 0 --key-type i8 "
     "--value-type u8");
  EXPECT_THAT(fails("pmtree load signed dump"), HasSubstr("--key-type 'i8'"));
  EXPECT_EQ(ok("pmtree load signed dump --key-type i8; pmtree get signed -127"), "stored 1 record\n2\n");
  EXPECT_EQ(ok("pmtree load strings /dev/null; pmtree load strings dump; pmtree scan strings"),
            "stored 0 records\nstored 1 record\n\\x01\t\\x02\n");
}

TEST_F(Tool, LoadRefusesEntriesThatAnRTreeCannotHold) {
  const auto load = [&](const std::string& corners) {
    write("dump", database("", " 0000000000000000\n 01000000020000000700000000000000\n 0000000000000001\n " + corners +
                                   "0800000000000000\n"));
    return fails("rm -rf s; pmtree load s dump --key-type 'box(1,u8)'");
  };
  EXPECT_THAT(load("0200000001000000"), AllOf(HasSubstr("line 9: the box is inverted"), HasSubstr("stored 1 record")));
  EXPECT_THAT(load("0000000000010000"), HasSubstr("line 9: a coordinate does not fit"));
  EXPECT_THAT(load("00"), HasSubstr("line 9: the value is too short"));
  EXPECT_EQ(ok("pmtree scan s"), "1 2 7\n");
}

TEST_F(Tool, ExchangesNamedDatabasesWithLmdb) {
  load_numbered(5000);  // So that the first database is longer than any buffer.
  ok("pmtree load named lines --index big; pmtree put named k v --index 'é \\ '; pmtree load named /dev/null --index "
     "empty");
  ok("mkdir lmdb; pmtree dump named | mdb_load lmdb 2>remarks; mdb_dump -a lmdb >dump; pmtree dump named >expected");
  for (const std::string load :
       {"pmtree load copy dump", "cat dump | pmtree load copy -", "pmtree load copy - <dump"}) {
    EXPECT_EQ(ok("rm -rf copy; " + load + "; pmtree dump copy | cmp - expected"), "stored 5001 records\n") << load;
  }
  EXPECT_THAT(fails("cat dump | TMPDIR=missing pmtree load other -"), HasSubstr("TMPDIR"));

  const Result one = run("mdb_dump -s big lmdb | pmtree load one -; pmtree scan one | cmp - lines; pmtree list one");
  EXPECT_EQ(one.out, "stored 5000 records\n\n");
  EXPECT_THAT(one.err, HasSubstr("--index"));
  EXPECT_EQ(ok("mdb_dump -s big lmdb | pmtree load two - --index big; pmtree list two"), "stored 5000 records\nbig\n");
  EXPECT_EQ(ok("mdb_dump -s big lmdb | pmtree load two -; pmtree list two"), "stored 5000 records\nbig\n");
}

TEST_F(Tool, LoadTakesNoListOfLmdbsDatabasesForRecords) {
  load_numbered(5000);
  ok("mkdir lmdb; pmtree dump s | mdb_load -s deep lmdb");
  write("more", database("database=empty\n", "") + database("database=small\n", " 61\n 62\n"));
  ok("mdb_load -f more lmdb");
  EXPECT_THAT(fails("mdb_dump lmdb | pmtree load copy -"),
              AllOf(HasSubstr("mdb_dump -a"), HasSubstr("stored 0 records")));
  EXPECT_FALSE(std::filesystem::exists(path("copy")));

  write("own", database("", " 7a\n " + std::string(96, '0') + '\n'));
  EXPECT_THAT(fails("mdb_load -f own lmdb; mdb_dump lmdb | pmtree load copy -"), HasSubstr("stored 1 record"));
  EXPECT_EQ(keys("copy"), "z");
}

TEST_F(Tool, LoadHonoursOrRefusesLmdbsOwnOrders) {
  write("wide", database("integerkey=1\n", " 0100000000000000\n 61\n 0001000000000000\n 62\n"));
  write("narrow", database("integerkey=1\n", " 01000000\n 61\n 00010000\n 62\n"));
  for (const std::string load : {"wide --key-type u64", "wide --key-type i64", "wide", "narrow"}) {
    EXPECT_EQ(ok("rm -rf s; pmtree load s " + load + "; pmtree scan s"), "stored 2 records\n1\ta\n256\tb\n") << load;
  }
  EXPECT_EQ(ok("pmtree list s -l | cut -f3"), "u32\n");
  EXPECT_THAT(fails("pmtree load s wide"), HasSubstr("64 bits"));
  EXPECT_THAT(fails("pmtree load t wide --key-type f64"), HasSubstr("integerkey"));
  EXPECT_EQ(ok("pmtree load t narrow --key-type bytes; pmtree get t -e '\\x01\\x00\\x00\\x00'"),
            "stored 2 records\na\n");

  write("reversed", database("reversekey=1\n", " 6162\n 63\n"));
  EXPECT_THAT(fails("pmtree load r reversed"), HasSubstr("--key-type bytes"));
  EXPECT_EQ(ok("pmtree load r reversed --key-type bytes; pmtree scan r"), "stored 1 record\nab\tc\n");
}

}  // namespace
