#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "input/line_reader.hpp"
#include "input/trace.hpp"
#include "input/workload.hpp"

namespace ycsb {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Case = std::pair<std::string, std::string>;

Properties properties_of(const std::string& text) {
  std::istringstream in(text);
  Properties properties;
  read_properties(in, "file", properties);
  return properties;
}

Workload workload_of(const std::string& text) {
  return parse_workload("file", properties_of("recordcount=10\noperationcount=10\n" + text));
}

std::string rewritten(const std::string& text, KeyType keys = KeyType::integer, TracePart part = TracePart::run) {
  std::istringstream in(text);
  std::ostringstream out;
  read_trace(in, "trace", part, keys, [&](const Request& request) { write_trace_line(out, request); });
  return out.str();
}

/// The same lines, as editors and other systems save them.
std::vector<std::string> saved_forms(const std::vector<std::string>& lines) {
  std::vector<std::string> forms;
  for (const std::string_view end : {"\n", "\r\n", "\r", "\r\r\n", " \t\n", "\n\n  \n\t"}) {
    std::string text;
    for (const std::string& line : lines) text.append(line).append(end);
    forms.insert(forms.end(), {text, "\xef\xbb\xbf" + text, text.substr(0, text.size() - end.size())});
  }
  return forms;
}

TEST(Properties, ReadsEverySavedFormAlike) {
  for (const std::string& text : saved_forms({"a=1", "# b=0", "! c=0\\", "b : 2", "c 3"})) {
    const Properties properties = properties_of(text);
    ASSERT_EQ(properties.size(), 3U) << text;
    EXPECT_EQ(properties.at("a").value + properties.at("b").value + properties.at("c").value, "123") << text;
  }
}

TEST(Properties, FollowsJavaOnEscapesContinuationsAndRepeats) {
  const Properties properties = properties_of("a\\=b=\\u0041\\u00e9\\u20ac\\t\\\\\nc=1\\\r\n   #2\nd=old\nd==new\ne");
  EXPECT_EQ(properties.at("a=b").value, "A\xc3\xa9\xe2\x82\xac\t\\");
  EXPECT_EQ(properties.at("c").value, "1#2");
  EXPECT_EQ(properties.at("d").value, "=new");
  EXPECT_EQ(properties.at("d").origin, "file:5");
  EXPECT_EQ(properties.at("e").value, "");
}

TEST(Workload, HasTheDefaultsOfYcsb) {
  const Workload workload = workload_of("");
  EXPECT_THAT(workload.proportions, ElementsAre(0.95, 0.05, 0, 0, 0));
  EXPECT_EQ(workload.distribution, Distribution::uniform);
  EXPECT_EQ(workload.max_scan, 1000U);
  EXPECT_EQ(workload.value_bytes, 1000U);
}

TEST(Workload, TreatsProportionsAsWeights) {
  EXPECT_THAT(workload_of("readproportion=3\nupdateproportion=1").proportions, ElementsAre(0.75, 0.25, 0, 0, 0));
}

TEST(Workload, WarnsOfAnUnknownPropertyInAFileButRefusesOneOnTheCommandLine) {
  EXPECT_THAT(workload_of("readallfields=true\nredis.host=x").warnings, ElementsAre(HasSubstr("file:4: unknown")));
  Properties properties = built_in_workload("a");
  assign_property("recordcont=5", properties);
  EXPECT_THAT([&] { parse_workload("A", properties); }, ThrowsMessage<InputError>(HasSubstr("\"recordcont\"")));
}

TEST(Workload, RefusalsNameTheLineAndTheCause) {
  for (const Case& refusal : std::vector<Case>{
           {"recordcount=1,000", "file:3: recordcount must be a whole number"},
           {"recordcount=-1", "file:3: recordcount must be"},
           {"recordcount=99999999999999999999", "file:3: recordcount must be"},
           {"recordcount=", "file:3: recordcount must be"},
           {"recordcount=0", "file:3: recordcount is 0"},
           {"readproportion=nan", "file:3: readproportion must be"},
           {"readproportion=0\nupdateproportion=0", "file:3: every proportion is 0"},
           {"requestdistribution=zipf", "file:3: requestdistribution must be uniform or zipfian"},
           {"zipfianconstant=1", "file:3: zipfianconstant must be"},
           {"minscanlength=1001", "file:3: minscanlength 1001 is above"},
           {"fieldlength=1073741824", "file:3: fieldcount * fieldlength is 10737418240"},
           {"keyprefix=a b", "file:3: keyprefix"},
           {"readbatch=2\nreaddependent=true", "file:4: dependent reads cannot be batched"},
           {"seed=\033[2J", "not \"\\x1b[2J\""},
           {"seed=1\\", "file:3: the file ends after a backslash"},
           {"seed=\\u12", "file:3: \\u needs four hex digits"},
           {"=1", "file:3: a value without a name"},
           {"s\0e\0"s, "file:3: a NUL byte"},
           {std::string(70'000, 'x'), "file:3: the line is longer"},
           {std::string(2 << 20, '\n'), "at most 1 MiB"},
       }) {
    EXPECT_THAT([&] { workload_of(refusal.first); }, ThrowsMessage<InputError>(HasSubstr(refusal.second)));
  }
  EXPECT_THAT([] { parse_workload("file", {}); }, ThrowsMessage<InputError>(HasSubstr("recordcount is not set")));
}

TEST(Trace, ReadsEverySavedFormAlike) {
  for (const std::string& text : saved_forms({"INSERT 18446744073709551615", "READ\t0", "UPDATE  7", "SCAN 7 100"})) {
    for (const KeyType keys : {KeyType::integer, KeyType::string}) {
      EXPECT_EQ(rewritten(text, keys), "INSERT 18446744073709551615\nREAD 0\nUPDATE 7\nSCAN 7 100\n") << text;
    }
  }
}

TEST(Trace, RefusalsNameTheLineAndTheCause) {
  for (const Case& refusal : std::vector<Case>{
           {"REA", "expected INSERT, READ, UPDATE or SCAN"},
           {"READ", "the key is missing"},
           {"READ user1", "the key \"user1\" is not an unsigned 64-bit integer"},
           {"READ 18446744073709551616", "the key \"18446744073709551616\" is not"},
           {"READ 1 2", "unexpected \"2\""},
           {"SCAN 1", "SCAN needs a count"},
           {"SCAN 1 -5", "SCAN needs a count"},
       }) {
    EXPECT_THAT([&] { rewritten("READ 1\r\n\r\n" + refusal.first); },
                ThrowsMessage<InputError>(HasSubstr("trace:3: " + refusal.second)));
  }
  EXPECT_THAT([] { rewritten("READ 1", KeyType::integer, TracePart::load); },
              ThrowsMessage<InputError>(HasSubstr("trace:1: a load file holds only INSERT")));
}

TEST(Trace, TakesKeysUpToTheLimit) {
  const std::string line = "READ " + std::string(kMaxKeyBytes, 'k');
  EXPECT_EQ(rewritten(line, KeyType::string), line + '\n');
  EXPECT_THAT([&] { rewritten(line + 'k', KeyType::string); }, ThrowsMessage<InputError>(HasSubstr("longer than")));
}

}  // namespace
}  // namespace ycsb
