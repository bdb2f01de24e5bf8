// What a check, salvage and recovery say of the order of a node's keys.
#include <gmock/gmock.h>

#include <array>
#include <string>
#include <vector>

#include "pmtree/detail/data/node_validator.hpp"
#include "pmtree/detail/data/packed_layout.hpp"

namespace pmtree::detail {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

enum class Marked : std::uint8_t { unsorted, sorted };

/// Each letter is a key, in a node for those from "c" to before "x".
std::vector<std::string> problems_of(std::string_view letters, Marked marked) {
  struct Notes final : Inspector {
    std::span<const std::byte> overflow_block(Ref /*holder*/, Ref /*ref*/) override { return {}; }
    void damaged(Ref /*where*/, std::string_view what) override { problems.emplace_back(what); }
    std::vector<std::string> problems;
  } notes;
  std::vector<PackedLayout::Record> records;
  records.reserve(letters.size());
  for (const char& letter : letters) records.push_back({{&letter, 1}, "value"});

  alignas(kLineBytes) std::array<std::byte, kPageBytes> block = {};
  auto& node = *reinterpret_cast<PackedLayout::Node*>(block.data());
  PackedLayout::fill(node, block.size(), "c", records);
  if (marked == Marked::sorted) node.intent.store(SlotIntent::kSorted);
  const Schema schema = {"index", "bytes", "bytes"};
  NodeValidator<PackedLayout>(schema, notes).validate(0, node, node.bitmap.load(), "x");
  return notes.problems;
}

TEST(NodeValidator, OnlyANodeThatIsMarkedSoMustBeSorted) {
  for (const std::string_view letters : {"", "c", "cdw"}) EXPECT_THAT(problems_of(letters, Marked::sorted), IsEmpty());
  for (const std::string_view letters : {"dc", "cedf", "defc", "fcde"}) {
    SCOPED_TRACE(letters);
    EXPECT_THAT(problems_of(letters, Marked::unsorted), IsEmpty());
    EXPECT_THAT(problems_of(letters, Marked::sorted), ElementsAre("a sorted node's keys are out of order"));
  }
}

TEST(NodeValidator, FindsAKeyTwiceWhereverItLies) {
  for (const std::string_view letters : {"cc", "cdde", "cdec", "ecde", "ccde"})
    EXPECT_THAT(problems_of(letters, Marked::unsorted), ElementsAre("a key occurs twice")) << letters;
}

TEST(NodeValidator, FindsEachKeyOutsideTheNodesRange) {
  for (const std::string_view letters : {"b", "bcd", "cbd", "cdb", "dcb", "cdx", "xcd", "cxd"})
    EXPECT_THAT(problems_of(letters, Marked::unsorted), ElementsAre("a key is in the wrong node")) << letters;
  EXPECT_EQ(problems_of("abc", Marked::sorted).size(), 2U);
}

}  // namespace
}  // namespace pmtree::detail
