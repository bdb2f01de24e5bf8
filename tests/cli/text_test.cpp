// The tool's text formats, without a store.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <random>

#include "cli/records.hpp"
#include "pmtree/key_codec.hpp"
#include "text/escape.hpp"

namespace pmtree::cli::test {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

void expect_records(const std::string& text, const Records& expected) {
  const Reading reading = read_records(text, strings());
  EXPECT_EQ(reading.error, "") << escape(text);
  EXPECT_EQ(reading.records, expected) << escape(text);
}

void expect_refusal(const std::string& text, int line, const std::string& cause, std::size_t records_before = 0,
                    const RecordType& type = strings()) {
  SCOPED_TRACE(quote(text));
  const Reading reading = read_records(text, type);
  EXPECT_THAT(reading.error, StartsWith(std::to_string(line) + ": "));
  EXPECT_THAT(reading.error, HasSubstr(cause));
  EXPECT_EQ(reading.records.size(), records_before);
}

// Three lines, so the data starts on line 4.
std::string dump_of(const std::string& data, const std::string& format = "bytevalue") {
  return "VERSION=3\nformat=" + format + "\nHEADER=END\n" + data;
}

TEST(Escape, LeavesOnlyPrintableUtf8) {
  EXPECT_EQ(escape("a b\t\n\r\\\x1b[0m\x7f\0"s), R"(a b\t\n\r\\\x1b[0m\x7f\x00)");
  EXPECT_EQ(escape("é日🌲"), "é日🌲");
  EXPECT_EQ(escape("\xc2\x9b"), R"(\xc2\x9b)");                                  // A C1 control.
  EXPECT_EQ(escape("\xef\xbb\xbf"), R"(\xef\xbb\xbf)");                          // A reader would drop it.
  EXPECT_EQ(escape("\xe0\x82\xa9\xed\xa0\x80"), R"(\xe0\x82\xa9\xed\xa0\x80)");  // Overlong, and a surrogate.
  EXPECT_EQ(escape("\xe6\x97"), R"(\xe6\x97)");                                  // Cut short.
}

TEST(Formats, CarryAnyBytes) {
  std::mt19937 random(1);
  const auto bytes = [&] {
    std::string text(random() % 40, '\0');
    for (char& byte : text) byte = static_cast<char>(random());
    return text;
  };
  Records records = {{"VERSION=3", ""}, {"", ""}, {" ", " "}, {std::string(65535, '\0'), "longest"}};
  while (records.size() < 3000) records.emplace_back(bytes(), bytes());
  for (const std::string& text : {as_tab_lines(records, strings()), as_dump(records)}) {
    const Reading reading = read_records(text, strings());
    EXPECT_EQ(reading.error, "");
    EXPECT_TRUE(reading.records == records);
  }
}

TEST(Formats, AFirstRecordThatStartsLikeADumpIsARecord) {
  for (const Records& records :
       {Records{{"", "VERSION=3"}}, Records{{" ", " VERSION=3"}}, Records{{" ", " "}, {"", "VERSION="}}}) {
    EXPECT_EQ(read_records(as_tab_lines(records, strings()), strings()).records, records);
  }
}

TEST(Formats, ReadFilesAsPeopleSaveThem) {
  const Records records = {{"j", "\xfa z "}, {"k", ""}, {"l", "\\"}};
  for (const std::string& clean :
       {"j\t\\xfa z \nk\t\nl\t\\\\\n"s, dump_of(" 6a\n fa207a20\n 6b\n \n 6c\n 5c\nDATA=END\n"),
        dump_of(" j\n \\fa z \n k\n \n l\n \\\\\nDATA=END\n", "print")}) {
    expect_records(clean, records);
    expect_records("\xef\xbb\xbf" + clean, records);
    expect_records("\n\n" + clean + "\n  \n", records);
    expect_records(clean.substr(0, clean.size() - 1), records);
    expect_records(replaced(clean, "fa", "FA"), records);
    for (const char* ending : {"\r\n", "\r", "\n\n", "\r\n\r\n"})
      expect_records(replaced(clean, "\n", ending), records);
  }
  expect_records(replaced(as_dump(records), "\n", " \t\n"), records);
  expect_records("\t\nk\tv\t\t\n\t\t\n", {{"k", "v"}});
  expect_records("", {});
}

TEST(Formats, CountLinesAcrossEveryBufferBoundary) {
  std::string text;
  for (int line = 0; line < 80'000; ++line) text += "k\tv\r\n";  // Five bytes, so some buffer ends after a CR.
  expect_refusal(text + "oops\r\n", 80'001, "no tab", 80'000);
}

TEST(TabLines, RefuseWhatIsMalformed) {
  expect_refusal("a\t1\n\nb 2\n", 3, R"(no tab between key and value in "b 2")", 1);
  expect_refusal("a\t1\t2\n", 1, "third column");
  expect_refusal("a\tC:\\dir\n", 1, "backslash");
  expect_refusal("a\t1\\\nb\t2\n", 1, "backslash");
  expect_refusal("a\t\\x\nb\t2\n", 1, "hex digit is missing");
  expect_refusal("a\t\\x4", 1, "hex digit is missing");
  expect_refusal("a\t\\xg0\n", 1, R"("g" is not a hex digit)");
  expect_refusal("a\0b\t1\n"s, 1, "zero byte");
  expect_refusal("\xff\xfek\0\t\0v\0"s, 1, "UTF-16");
  expect_refusal(std::string(65536, 'k') + "\t1\n", 1, "at most 65535 bytes");
}

TEST(Hex, SpellsEveryByteAtEveryLength) {
  std::string bytes;
  std::string expected = "before ";
  for (unsigned count = 0; count <= 256; ++count) {
    std::string text = "before ";
    append_hex(text, bytes);
    EXPECT_EQ(text, expected);
    const unsigned byte = count * 37 % 256;
    bytes += static_cast<char>(byte);
    expected += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
  }
}

TEST(TabLines, NameTheFlagForWhatASpreadsheetWrote) {
  for (const std::string text : {"Key\tValue\n", "k\tC:\\temp\\new\n", R"(k	"says ""hi"", ok")", "\"k\"\tv\n"}) {
    const Reading reading = read_records(text, strings());
    EXPECT_EQ(reading.records.size(), 1) << text;
    EXPECT_THAT(reading.warnings, AllOf(StartsWith("line 1: "), HasSubstr("--csv"))) << text;
  }
  expect_refusal("k\tv\tmore\n", 1, "--csv");
  const Records own = {{"name", "Ada"}, {"key", "value"}, {"path", "C:\\temp"}, {"note:\n", R"("a" or "b")"}};
  EXPECT_EQ(read_records(as_tab_lines(own, strings()), strings()).warnings, "");
}

TEST(LmdbDump, CarriesAnyNameAndTheTypes) {
  const std::vector<std::string> names = {"", "a", "a ", " a=b\\", "a\0\r\n\xff"s};
  std::string text;
  for (std::size_t left = names.size(); const std::string& name : names) {
    text += lmdb_header_text(name, {"acme Date ", "raw<3>", 4}, left--, 0) + "DATA=END\n";
  }
  for (const std::string& saved : {text, replaced(text, " \n", "\n"), replaced(text, "\n", " \r\n")}) {
    const Reading reading = read_records(saved, strings());
    EXPECT_EQ(reading.error, "");
    ASSERT_EQ(reading.sections.size(), names.size());
    for (std::size_t at = 0; at < names.size(); ++at) {
      const TypeNames types = reading.sections[at].types.value_or(TypeNames());
      EXPECT_EQ(std::tie(reading.sections[at].name, types.key, types.value, types.key_bytes),
                std::tuple(names[at], "acme Date ", "raw<3>", 4U));
    }
  }
  for (std::size_t size = 1; size + 1 < text.size(); ++size) {
    EXPECT_NE(read_records(text.substr(0, size), strings()).error, "") << size;
  }
}

TEST(LmdbDump, RefusesWhatIsMalformed) {
  expect_refusal("VERSION=2\n", 1, "version 3");
  expect_refusal(dump_of("", "base64"), 2, "only bytevalue and print");
  expect_refusal("VERSION=3\ntype=hash\n", 2, "only btree");
  expect_refusal("VERSION=3\nduplicates=1\n", 2, "one value for each key");
  expect_refusal("VERSION=3\n 61\n", 2, "HEADER=END");
  expect_refusal(dump_of(" 61\n 62\n 616\n 62\nDATA=END\n"), 6, "hex digit is missing", 1);
  expect_refusal(dump_of(" 61\n 6z\nDATA=END\n"), 5, "not a hex digit");
  expect_refusal(dump_of(" 61 62\n 63\nDATA=END\n"), 4, "blank among");
  expect_refusal("VERSION=3 \nformat=print \nHEADER=END \n k \n v \nDATA=END \n", 3, "gained blanks");
  expect_refusal(dump_of("61\n"), 4, "expected a space");
  expect_refusal(dump_of(" 61\nDATA=END\n"), 5, "last key's value");
  expect_refusal(dump_of(" a\\z\n b\nDATA=END\n", "print"), 4, "without -p");
  expect_refusal(dump_of(" 61\n 62\nDATA=END\nVERSION=3\n"), 7, "cut short", 1);
  expect_refusal(dump_of(" 61\n 62\nDATA=END\n 63\n"), 7, "expected VERSION=3", 1);
  expect_refusal("VERSION=3\nreversekey=1\nHEADER=END\nDATA=END\n", 3, "reversekey");
  expect_refusal("VERSION=3\npmtree_key_bytes=65536\n", 2, "does not give a count");
  expect_refusal(dump_of(" " + std::string(2 * 65536, '6') + "\n \nDATA=END\n"), 4, "at most 65535 bytes");
}

TEST(LmdbDump, DoesNotPairKeysWhoseEmptyValuesWereTrimmed) {
  expect_refusal(dump_of(" 61\n\n 62\n\nDATA=END\n"), 5, "blank line where a value belongs");
}

TEST(LmdbDump, GivesNoPartOfARecordWhereverItIsCut) {
  const Records records = {{"first", "one"}, {"second", "two"}};
  const std::string whole = as_dump(records);
  for (std::size_t size = 1; size + 1 < whole.size(); ++size) {
    const Reading reading = read_records(whole.substr(0, size), strings());
    EXPECT_NE(reading.error, "") << size;
    EXPECT_EQ(reading.records, Records(records.begin(), records.begin() + std::ssize(reading.records))) << size;
  }
}

TEST(Formats, StopAtTheLimitInAnEndlessLine) {
  const RecordType numbers = {FieldType::key("bytes"), FieldType::value("u64")};
  for (const std::string& start : {"k"s, "k\t"s, "VERSION=3\n"s, dump_of(" "), dump_of(" 61\n ")}) {
    Endless endless(start);
    std::istream stream(&endless);
    EXPECT_THAT(read_records(stream, numbers).error, HasSubstr("too long")) << start;
  }
}

template <class Key>
void expect_key_text(const Key& key, const std::string& text) {
  std::string bytes;
  KeyCodec<Key>::encode(key, bytes);
  const FieldType type = FieldType::key(KeyCodec<Key>::name());
  std::string printed;
  type.append_escaped_text(printed, bytes);
  EXPECT_EQ(printed, text);
  EXPECT_EQ(type.parse(unescape(text)), bytes);
  EXPECT_NO_THROW(type.validate(bytes));
}

TEST(FieldTypes, AgreeWithTheKeyCodecs) {
  using std::tuple;
  expect_key_text(UINT64_MAX, "18446744073709551615");
  expect_key_text(INT64_MIN, "-9223372036854775808");
  expect_key_text(std::int8_t{-7}, "-7");
  expect_key_text(0.1F, "0.1");
  expect_key_text(-2.5e-300, "-2.5e-300");
  expect_key_text(tuple{"a\0,\"b"s, -1, ""s}, R"("a\x00,""b",-1,)");
  expect_key_text(tuple{tuple{"x\0"s, "y"s}, tuple{std::uint16_t{1}, 0.5}, "z\0"s}, R"(x\x00,y,1,0.5,z\x00)");
}

TEST(FieldTypes, StartOfATupleIsAPrefixOfItsKeys) {
  const FieldType type = FieldType::key("tuple(tuple(bytes,bytes),u8)");
  const std::string key = type.parse("ab,c,1");
  for (const char* start : {"ab", "ab,c", "ab,c,1"}) EXPECT_THAT(key, StartsWith(type.parse_start(start)));
  for (const char* other : {"a", "ab,", "ab,c,2"}) EXPECT_FALSE(key.starts_with(type.parse_start(other))) << other;
}

TEST(FieldTypes, RefuseWhatDoesNotFit) {
  const RecordType type = {FieldType::key("tuple(u8,f32)"), FieldType::value("raw<2>")};
  EXPECT_EQ(read_records("+7, 1.50\t0XaB01\n", type).records, (Records{{"\x07\xbf\xc0\0\0"s, "\xab\x01"}}));
  for (const char* key : {"256,1", "-1,1", "1.0,1", "0x1,1", ",1"})
    expect_refusal(key + "\t0000"s, 1, "fits u8", 0, type);
  expect_refusal("1,1e39\t0000", 1, "fits f32", 0, type);
  expect_refusal("1,nan\t0000", 1, "NaN", 0, type);
  expect_refusal("1\t0000", 1, "expected 2 elements", 0, type);
  expect_refusal("1,2,3\t0000", 1, "expected 2 elements", 0, type);
  expect_refusal("1,\"2\t0000", 1, "not closed", 0, type);
  expect_refusal("1,2\t00", 1, "value is too short", 0, type);
  expect_refusal("1,2\t000000", 1, "value is too long", 0, type);
  expect_refusal(dump_of(" 01\n 0000\nDATA=END\n"), 4, "key is too short", 0, type);
  expect_refusal(dump_of(" 01ffc00000\n 0000\nDATA=END\n"), 4, "NaN", 0, type);
  expect_refusal(dump_of(" 017fffffff\n 0000\nDATA=END\n"), 4, "not the encoding", 0, type);  // A negative zero.
}

}  // namespace
}  // namespace pmtree::cli::test
