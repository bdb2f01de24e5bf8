// The search layer alone, against std::map. It never follows a leaf, so any multiple of 64 will do for one.
#include "pmtree/detail/search/art.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "index/stores.hpp"
#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/search/art_editor.hpp"
#include "pmtree/detail/smo/tree_root.hpp"
#include "support/folder.hpp"

namespace pmtree::detail {
namespace {

using namespace std::string_literals;

class Ration final : public Probe {
 public:
  bool allocating(std::size_t /*bytes*/) override {
    if (blocks_left == 0) return false;
    if (blocks_left > 0) --blocks_left;
    return true;
  }
  int blocks_left = -1;  ///< Negative: no limit.
};

class ArtTest : public ::testing::Test {
 protected:
  ArtTest() {
    insert("");
    commit();
  }

  bool insert(const std::string& anchor) {
    last_leaf_ += kLineBytes;
    const bool inserted = ArtEditor(*update_, art_word(kBuiltInRoot)).insert(anchor, last_leaf_, buckets_);
    if (inserted) model_[anchor] = last_leaf_;
    return inserted;
  }
  void remove(const std::string& anchor) {
    ArtEditor(*update_, art_word(kBuiltInRoot)).remove(anchor, model_.at(anchor));
    model_.erase(anchor);
  }
  void commit() {
    update_->commit();
    update_.emplace(storage_);
  }

  void expect_floor(const std::string& key) const {
    ASSERT_EQ(art_.floor(key), std::prev(model_.upper_bound(key))->second) << ::testing::PrintToString(key);
    ASSERT_EQ(art_.floor(key, [](Ref /*tagged*/) {}), art_.floor(key));
    ASSERT_EQ(art_.floor_around_damage(key, [](Ref /*tagged*/) { return true; }), art_.floor(key));

    const std::uint64_t word = leading_word(key);
    ASSERT_EQ(art_.floor(word), std::prev(model_.upper_bound(std::string(WordBytes(word).first(8))))->second) << word;

    std::array<Ref, 3> nodes = {};
    const std::size_t count = art_.floor_and_following(key, nodes);
    auto next = std::prev(model_.upper_bound(key));
    ASSERT_EQ(nodes[0], next->second) << ::testing::PrintToString(key);
    for (const Ref node : std::span(nodes).first(count).subspan(1)) {
      next = std::find_if(++next, model_.end(), [&](const auto& entry) { return entry.second == node; });
      ASSERT_TRUE(next != model_.end()) << ::testing::PrintToString(key);
    }
  }

  /// At the anchor, and just above and below it in each way that a key can be.
  void expect_floors_around(std::string anchor) const {
    for (const std::string& tail : {""s, "\0"s, "\xff"s}) expect_floor(anchor + tail);
    ASSERT_EQ(art_.last(), model_.rbegin()->second);
    if (anchor.empty()) return;
    expect_floor(anchor.substr(0, anchor.size() - 1));
    expect_floor(anchor.substr(0, anchor.size() / 2) + '\xff');
    for (const int step : {1, -2}) {
      anchor.back() = static_cast<char>(anchor.back() + step);
      expect_floor(anchor);
      expect_floor(anchor + '\xff');
    }
  }

  void expect_every_floor() const {
    for (const auto& [anchor, leaf] : model_) expect_floors_around(anchor);
  }

  void expect_no_block_left_once_emptied() {
    while (model_.size() > 1) remove(std::string(model_.rbegin()->first));
    commit();
    expect_every_floor();
    EXPECT_EQ(storage_.stats().used_bytes, 0U);
  }

  [[nodiscard]] const ArtNode& node_at(Ref tagged) const { return storage_.at<ArtNode>(untagged(tagged)); }
  [[nodiscard]] const ArtNode& root() const { return node_at(tree_root(storage_).built_in.art.load()); }

  std::vector<char> shuffled_bytes() {
    std::vector<char> bytes(256);
    for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] = static_cast<char>(at);
    std::shuffle(bytes.begin(), bytes.end(), random_);
    return bytes;
  }

  /// Few letters in most places, and now and then a long run or any byte, so that every shape of node arises.
  std::string any_anchor() {
    std::string anchor;
    for (std::uint64_t parts = 1 + random_() % 4; parts > 0; --parts) {
      const std::uint64_t kind = random_() % 8;
      anchor.append(kind == 0 ? 1 + random_() % 9 : 1,
                    kind < 5 ? "\0a\xff"[random_() % 3] : static_cast<char>(random_()));
    }
    return anchor;
  }
  std::string any_present() {
    const auto found = model_.lower_bound(any_anchor());
    return found != model_.end() ? found->first : model_.rbegin()->first;
  }

  testing::Folder folder_;
  Ration ration_;
  Storage storage_{
      folder_.path() / "store", {"art", "bytes", "bytes"}, testing::unbuffered(), testing::lagging(&ration_)};
  Art art_{storage_.addresses(), tree_root(storage_).built_in};
  std::optional<AtomicUpdate> update_{storage_};
  std::map<std::string, Ref> model_;
  Buckets buckets_ = Buckets::no;
  Ref last_leaf_ = make_ref(kMaxPools - 1, kMaxPoolBytes / 2);
  std::mt19937_64 random_{1};
};

class EitherArt : public ArtTest, public ::testing::WithParamInterface<Buckets> {
 protected:
  EitherArt() { buckets_ = GetParam(); }
};
INSTANTIATE_TEST_SUITE_P(Art, EitherArt, ::testing::Values(Buckets::no, Buckets::yes),
                         [](const auto& own) { return own.param == Buckets::yes ? "buckets" : "plain"; });

// As large nodes over small ones, with gaps, which is what the shortcut for words expects.
TEST_F(ArtTest, RandomWordsFindTheirNeighbourOnTheLeft) {
  while (model_.size() < 16'000) {
    const std::string anchor(WordBytes(random_()).first(2 + random_() % 2));
    if (anchor[0] % 2 == 0 && !model_.contains(anchor)) insert(anchor);
    if (model_.size() % 500 == 0) commit();
  }
  for (int tries = 0; tries < 20'000; ++tries) expect_floor(std::string(WordBytes(random_()).first(8)));
}

TEST_F(ArtTest, ANodeGrowsAndShrinksThroughEverySize) {
  const auto expect_floor_at_every_byte = [&] {
    for (unsigned byte = 0; byte < 256; ++byte) expect_floor({static_cast<char>(byte), 'x'});
  };
  const auto size_for = [&](std::size_t most4, std::size_t most16, std::size_t most48) {
    const std::size_t children = model_.size() - 1;
    return children <= most4    ? ArtSize::node4
           : children <= most16 ? ArtSize::node16
           : children <= most48 ? ArtSize::node48
                                : ArtSize::node256;
  };
  for (const char byte : shuffled_bytes()) {
    insert({byte});
    commit();
    ASSERT_EQ(root().size, size_for(4, 16, 48));
    expect_floor_at_every_byte();
  }
  for (const char byte : shuffled_bytes()) {
    ASSERT_EQ(root().size, size_for(3, 12, 36));
    remove({byte});
    commit();
    expect_floor_at_every_byte();
  }
  EXPECT_EQ(storage_.stats().used_bytes, 0U);
}

TEST_F(ArtTest, ABucketTakesThreeLevelsUntilItBursts) {
  buckets_ = Buckets::yes;
  const auto levels_to = [&](const std::string& key) {
    unsigned levels = 0;
    static_cast<void>(art_.floor(key, [&](Ref /*tagged*/) { ++levels; }));
    return levels;
  };
  for (std::size_t number = 1; number <= ArtBucket::kMostEntries; ++number) {
    ASSERT_EQ(levels_to("555"), number == 1 ? 0U : 1U);
    insert(std::to_string(number * 13));
    commit();
    expect_every_floor();
  }
  EXPECT_EQ(levels_to("555"), 2U);
  std::array<Ref, 3> nodes = {};
  ASSERT_EQ(art_.floor_and_following("521", nodes), 3U);
  EXPECT_EQ(nodes, (std::array{model_.at("520"), model_.at("533"), model_.at("546")}));
  expect_no_block_left_once_emptied();
}

TEST_F(ArtTest, ABucketThatNobodyCanReachYetIsCopiedOnlyToGrow) {
  buckets_ = Buckets::yes;
  ration_.blocks_left = 4;  // One of each size.
  for (std::size_t number = 1; number < ArtBucket::kMostEntries; ++number) {
    ASSERT_TRUE(insert(std::to_string(number * 13)));
  }
  commit();
  expect_every_floor();
  EXPECT_FALSE(insert("1")) << "a reader may be in it now";
}

TEST_F(ArtTest, AnAnchorThatIsTooLongForItsBucketBurstsIt) {
  buckets_ = Buckets::yes;
  for (const std::string& anchor : {"abc"s, "ab"s, "ab\0"s, "\xff\xff\xff"s, "abcdefg"s, "\xff\xff\xff\xff\xff"s}) {
    insert(anchor);
    commit();
    expect_every_floor();
  }
  expect_no_block_left_once_emptied();
}

TEST_F(ArtTest, ANode48ThatHasUsedEverySlotIsRebuilt) {
  const std::vector<char> bytes = shuffled_bytes();
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    insert({bytes[at]});
    if (at >= 30) remove({bytes[at - 30]});
    commit();
    expect_every_floor();
  }
  EXPECT_EQ(root().size, ArtSize::node48);
}

TEST_F(ArtTest, APrefixIsSplitAtEveryLengthAndJoinedAgain) {
  const std::string stem = "abcdefghijkl";
  insert(stem + "1");
  insert(stem + "2");
  commit();
  const std::uint64_t compressed = storage_.stats().used_bytes;
  for (std::size_t length = 1; length <= stem.size(); ++length) {
    for (const std::string tail : {"", "!", "~longer"}) {
      insert(stem.substr(0, length) + tail);
      commit();
      expect_every_floor();
      remove(stem.substr(0, length) + tail);
      commit();
      expect_floors_around(stem.substr(0, length) + tail);
      ASSERT_EQ(storage_.stats().used_bytes, compressed);
    }
  }
}

TEST_P(EitherArt, AnchorsMayBeAsLongAsKeys) {
  for (const std::size_t size : {65535U, 65534U, 300U, 40000U}) insert(std::string(size, 'a'));
  insert(std::string(65534, 'a') + 'b');
  commit();
  expect_every_floor();
  expect_no_block_left_once_emptied();
}

TEST_P(EitherArt, RemovalLeavesAnAnchorThatHasANewerLeaf) {
  insert("ab");
  const Ref older = last_leaf_;
  insert("ab");
  ArtEditor editor(*update_, art_word(kBuiltInRoot));
  editor.remove("ab", older);
  for (const char* other : {"a", "abc", "ac", "b"}) editor.remove(other, last_leaf_);
  commit();
  expect_every_floor();
}

// The old root gets a child, and then both are replaced. A reader in the old root can still reach that child.
TEST_F(ArtTest, ANodeThatLivedOnlyWithinAnUpdateOutlastsItsReaders) {
  insert("a");
  commit();
  const Epochs::Pin pin(storage_.epochs(), storage_.participants().self());
  const IndexRoot inside = tree_root(storage_).built_in;
  for (const char* anchor : {"a1", "b", "a2"}) insert(anchor);
  commit();
  const Art stale(storage_.addresses(), inside);
  ASSERT_EQ(stale.floor("a1"), model_.at("a1"));
  for (const char* anchor : {"c1", "c2", "d1", "d2"}) insert(anchor);
  commit();
  EXPECT_EQ(stale.floor("a1"), model_.at("a1"));
}

TEST_F(ArtTest, ASearchNamesTheDataNodesThatFollowInItsLastNode) {
  for (const char* anchor : {"a", "c", "e", "g1", "g2"}) insert(anchor);
  commit();
  std::array<Ref, 4> nodes = {};
  ASSERT_EQ(art_.floor_and_following("b", nodes), 3U);
  EXPECT_EQ(nodes[2], model_.at("e"));
  EXPECT_EQ(art_.floor_and_following("b", std::span(nodes).first(2)), 2U);
}

TEST_P(EitherArt, RandomChangesAloneOrSharingAnUpdate) {
  for (unsigned step = 0; step < 24000 && !HasFailure(); ++step) {
    const bool growing = step / 4000 % 2 == 0;
    const bool inserting = model_.size() == 1 || random_() % 10 < (growing ? 8U : 1U);
    const std::string anchor = inserting ? any_anchor() : any_present();
    inserting ? void(insert(anchor)) : remove(anchor);
    if (step % 200 > 150 && step % 200 != 199) continue;
    commit();
    expect_floors_around(anchor);
    if (step % 2000 == 0) expect_every_floor();
  }
  expect_no_block_left_once_emptied();
}

TEST_P(EitherArt, WithoutSpaceAnInsertChangesNothingAndARemovalStillWorks) {
  unsigned refusals = 0;
  for (unsigned step = 0; step < 8000 && !HasFailure(); ++step) {
    ration_.blocks_left = static_cast<int>(random_() % 4);
    const bool inserting = model_.size() == 1 || random_() % 10 < (step / 2000 % 2 == 0 ? 9U : 2U);
    const std::string anchor = inserting ? any_anchor() : any_present();
    inserting ? void(refusals += insert(anchor) ? 0U : 1U) : remove(anchor);
    commit();
    expect_floors_around(anchor);
  }
  EXPECT_GT(refusals, 100U);
  expect_every_floor();
  ration_.blocks_left = -1;
  insert("any");
  expect_no_block_left_once_emptied();
}

}  // namespace
}  // namespace pmtree::detail
