// What `load --csv` reads, without a store.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "cli/records.hpp"
#include "text/escape.hpp"

namespace pmtree::cli::test {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

CsvOptions columns(const std::string& key, const std::string& value) {
  return {.key_column = key, .value_column = value};
}

void expect_rows(const std::string& text, const Records& expected, const CsvOptions& options = {}) {
  const Reading reading = read_records(text, strings(), options);
  EXPECT_EQ(reading.error + reading.warnings, "") << escape(text);
  EXPECT_EQ(reading.records, expected) << escape(text);
}

void expect_bad_row(const std::string& text, int line, const std::string& cause, const CsvOptions& options = {}) {
  EXPECT_THAT(read_records(text, strings(), options).error,
              AllOf(StartsWith(std::to_string(line) + ": "), HasSubstr(cause)))
      << quote(text);
}

TEST(Csv, CarriesAnyText) {
  std::mt19937 random(1);
  const auto text = [&] {
    std::string cell = "x";
    for (auto size = random() % 30; size != 0; --size)
      cell.insert(random() % 2, 1, "a ,;\t\"\r\n\\\xff"[random() % 10]);
    return cell;
  };
  Records records = {{"long", std::string(200'000, '\n')}};
  while (records.size() < 5000) records.emplace_back(text(), text());
  for (const char delimiter : {',', ';', '\t'}) {
    const Reading reading =
        read_records(as_csv(records, delimiter), strings(), CsvOptions{.dialect = {delimiter, true}});
    EXPECT_EQ(reading.error, "");
    EXPECT_TRUE(reading.records == records);
  }
}

TEST(Csv, ReadsFilesAsPeopleSaveThem) {
  const Records records = {{"a", " C:\\new "}, {"b", "says \"hi\", ok"}, {"c", ""}, {"d", "5\" disk"}};
  for (const std::string delimiter : {",", ";", "\t", "|"}) {
    const std::string clean =
        replaced("k#v\na# C:\\new \nb#\"says \"\"hi\"\", ok\"\nc#\n\"d\" #5\" disk\n", "#", delimiter);
    for (const std::string& saved :
         {clean, "\xef\xbb\xbf" + clean, clean.substr(0, clean.size() - 1), "\n \n" + clean + "\n\n",
          replaced(clean, "\n", "\r\n"), replaced(clean, "\n", "\r"), replaced(clean, "\n", delimiter + '\n'),
          replaced(clean, "\n", '\n' + delimiter + "\n\n")}) {
      expect_rows(saved, records, {.has_header = true});
    }
  }
  expect_rows("", {}, {.has_header = true});
  expect_rows("k,v", {}, {.has_header = true});
  expect_rows("\"Prices, 2026\r\n\r\na;1\r\n", {{"a", "1"}}, {.skipped_lines = 1});
}

TEST(Csv, FindsTheDelimiterOrAsksForIt) {
  expect_rows("a;1,5\nb;2\n", {{"a", "1,5"}, {"b", "2"}});
  expect_rows("a\t1,5\nb\t2,5\n", {{"a", "1,5"}, {"b", "2,5"}});
  expect_rows("\"a;b\",\"c;d\"\n", {{"a;b", "c;d"}});
  expect_bad_row("a;1,5\nb;2,5\n", 1, "--delimiter");
  expect_bad_row("a;1,5;x\nb;2,5\n", 1, "--delimiter");
  expect_rows("a,\"x\ty\"\n", {{"a", "x\ty"}});
  expect_rows("Doe,J\t1\nRoe,A\t2\t\n", {{"Doe,J", "1"}, {"Roe,A", "2"}});
  expect_rows("sep=;\r\na,b;1\r\n", {{"a,b", "1"}});
  const std::string long_cell = replaced(std::string(30'000, '\n'), "\n", "a\tb\n");
  expect_rows("k,\"" + long_cell + "\"\n", {{"k", long_cell}});
  expect_bad_row("a:1\n", 1, "--delimiter");
  expect_rows("a:1,5\n", {{"a", "1,5"}}, {.dialect = {':', {}}});
}

TEST(Csv, ChoosesColumnsByNameOrNumber) {
  const std::string text = "id, name ,2026,2,x,x\n1,pear,30,two,,\n";
  expect_rows(text, {{"pear", "30"}}, columns("name", "2026"));
  expect_rows(text, {{"pear", "pear"}}, columns("name", "name"));
  expect_rows(text, {{"30", "1"}}, columns("3", "id"));
  expect_rows("ID,Name,name\n1,2,3\n", {{"1", "3"}}, columns("id", "name"));
  EXPECT_THAT(read_records("a, b\n", strings(), CsvOptions()).warnings, HasSubstr("spaces"));
  EXPECT_THAT(read_records("\nArtikel,Preis\na,1\nb,2.5\n", strings(), CsvOptions()).warnings,
              StartsWith("line 2: this was"));
  expect_rows("a,b,c\n", {{"c", "a"}}, columns("3", "1"));
  expect_rows("a,b\n", {{"b", "a"}}, {.key_column = "2"});
  expect_bad_row(text, 1, "could mean column 2 or column 4", columns("id", "2"));
  expect_bad_row(text, 1, "could mean column 5 or column 6", columns("id", "x"));
  expect_bad_row(text, 1, R"(no column "price" among "id", )", columns("id", "price"));
  expect_bad_row(text, 1, "numbered from 1", columns("0", "1"));
  expect_bad_row(text, 1, "no column 7", columns("1", "7"));
  EXPECT_THAT(read_records(text, strings(), CsvOptions{.has_header = true}).warnings, HasSubstr("--value-column"));
  EXPECT_THAT(read_records("key,value\n", strings(), CsvOptions()).warnings, HasSubstr("--header"));
  EXPECT_THAT(read_records("Title,\nk,v\n", strings(), CsvOptions{.has_header = true}).warnings,
              HasSubstr("--skip-lines"));
}

TEST(Csv, TakesAStrayQuoteBetweenTabsAsText) {
  expect_rows("a\t\"x\nb\ty\"z\nc\t\"Al\" Y\nd\t\"", {{"a", "\"x"}, {"b", "y\"z"}, {"c", "\"Al\" Y"}, {"d", "\""}});
  expect_rows("a\t\"one\ntwo\"\nb\t\"x\ty\"\n", {{"a", "one\ntwo"}, {"b", "x\ty"}});
  expect_bad_row("k\tv\tw\na\t\"x\t5\"\n", 2, "--no-quotes", columns("v", "w"));
  expect_bad_row("1\t\"Big\tx\n \n2\tmid\n3\t6\"\tz\n", 1, "--no-quotes");
  expect_rows("k\tv\tw\na\t\"x\ty\nb\tz\t5\"\n", {{"\"x", "y"}, {"z", "5\""}}, columns("v", "w"));
  EXPECT_THAT(read_records("a\t\"x\"\nb\t\"y\n", strings(), CsvOptions()).warnings, HasSubstr("--no-quotes"));

  const std::string either = "k\tv\na\t\"x\nb\t5\"\n";
  expect_bad_row(either, 2, "--quotes or --no-quotes");
  expect_rows(either, {{"a", "x\nb\t5"}}, {.dialect = {{}, true}, .has_header = true});
  expect_rows(either, {{"a", "\"x"}, {"b", "5\""}}, {.dialect = {{}, false}, .has_header = true});
}

TEST(Csv, NamesTheLineOfARowThatItRefuses) {
  const std::string start = "a,\"1\r\n2\n3\"\r\n\r\n";
  expect_bad_row(start + "b,\"open\nc,3\n", 5, "does not close");
  expect_bad_row(start + "b,\"x\"y\n", 5, "does not close");
  expect_bad_row(start + "b,Lima, Peru\n", 5, "3 cells");
  expect_bad_row(start + "b\n", 5, "no column 2");
  expect_bad_row(start + "b,\0\n"s, 5, "zero byte");
  expect_bad_row(start + std::string(65536, 'k') + ",1\n", 5, "at most 65535 bytes");
  expect_bad_row("\xff\xfek\0,\0v\0"s, 1, "UTF-16");
  std::string many;
  for (int line = 0; line < 80'000; ++line) many += "k,v\r\n";  // Five bytes, so some buffer ends after a CR.
  expect_bad_row(many + "oops\r\n", 80'001, "no column 2");
}

TEST(Csv, StopsAtTheLimitInAnEndlessRow) {
  for (const auto& [start, filler, cause] :
       {std::tuple("k,", '6', "too long"), {"k,\"", '6', "too long"}, {"k", ',', "cells"}}) {
    Endless endless(start, filler);
    std::istream stream(&endless);
    EXPECT_THAT(read_records(stream, strings(), CsvOptions()).error, HasSubstr(cause)) << start;
  }
}

}  // namespace
}  // namespace pmtree::cli::test
