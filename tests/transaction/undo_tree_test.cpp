#include "pmtree/detail/history/undo_tree.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace pmtree::detail {
namespace {

/// Keys that are prefixes of each other, end in zeros, and share more than a node's prefix holds.
std::string awkward_key(std::mt19937_64& random) {
  std::string key(std::array<std::size_t, 4>{0, 7, 20, 70}[random() % 4], 'p');
  for (std::uint64_t bytes = random() % 12; bytes != 0; --bytes) key.push_back("\0a\xff"[random() % 3]);
  return key;
}

TEST(UndoTree, KeepsExactlyWhatIsNeededAndAccountsForAll) {
  std::mt19937_64 random(1);
  SlabHeap heap(UINT64_MAX);
  UndoTree tree;
  Horizon horizon;
  std::map<Time, std::map<std::string, Time>> expected;  // For each snapshot, each key's first write since.
  std::size_t bytes = 0;
  const auto change = [&](const auto& work) {
    UndoTree::Sweep sweep = {heap, horizon};
    work(sweep);
    bytes += sweep.allocated_bytes - sweep.freed_bytes;
  };
  const auto write = [&](const std::string& key, const UndoTree::Hint* hint = nullptr) {
    UndoRecord& record = *UndoRecord::make(heap, key, 0).release();
    while (tree.push(record, hint) == UndoTree::Push::crowded) {
      change([&](UndoTree::Sweep& sweep) { tree.make_room(key, sweep); });
    }
    bytes += record.memory_bytes();
    record.stamp = ++horizon.now;
    for (auto& [time, firsts] : expected) firsts.emplace(key, horizon.now);
  };
  const auto sweep_all = [&] {
    change([&](UndoTree::Sweep& sweep) {
      for (std::string key; tree.sweep_leaf(key, sweep);) {
      }
    });
  };

  for (unsigned round = 0; round < 12; ++round) {
    horizon.snapshots.push_back(horizon.now);
    expected[horizon.now];
    for (unsigned runs = round % 3 == 0 ? 120 : 3; runs != 0; --runs) {
      // The splits that the first writes make leave some of the later hints stale.
      std::array<std::pair<std::string, UndoTree::Hint>, 100> writes;
      for (auto& [key, hint] : writes) hint = tree.prefetch_for(key = awkward_key(random));
      for (const auto& [key, hint] : writes) write(key, &hint);
    }
    if (round % 2 == 1) {
      const auto ended = horizon.snapshots.begin() + static_cast<int>(random() % horizon.snapshots.size());
      expected.erase(*ended);
      horizon.snapshots.erase(ended);
      sweep_all();
    }
    for (const auto& [time, firsts] : expected) {
      const auto [low, high] = std::minmax({awkward_key(random), awkward_key(random)});
      for (const bool forward : {true, false}) {
        std::vector<std::pair<std::string, Time>> found;
        tree.for_each({low, high}, forward, time, [&, at = time](const UndoRecord& newest) {
          EXPECT_EQ(tree.find(newest.key()), &newest);
          if (const UndoRecord* const record = newest.version_at(at)) found.emplace_back(record->key(), record->stamp);
          return true;
        });
        if (!forward) std::ranges::reverse(found);
        ASSERT_EQ(found, decltype(found)(firsts.lower_bound(low), firsts.lower_bound(high)));
      }
    }
  }

  // One key at a time, among leaves that readers have learnt to skip.
  for (unsigned writes = 0; writes < 300; ++writes) {
    const std::string key = awkward_key(random);
    write(key);
    std::vector<std::string> found;
    tree.for_each({}, writes % 2 == 0, horizon.now - 1, [&](const UndoRecord& newest) {
      found.emplace_back(newest.key());
      return true;
    });
    ASSERT_EQ(found, std::vector{key});
  }

  horizon.snapshots.clear();
  sweep_all();
  EXPECT_TRUE(tree.is_empty());
  EXPECT_EQ(bytes, 0U);
}

}  // namespace
}  // namespace pmtree::detail
