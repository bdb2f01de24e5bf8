#include "pmtree/detail/buffer/log_replay.hpp"

#include <list>
#include <map>

#include "pmtree/detail/buffer/drainer.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/tree/checked_locator.hpp"

namespace pmtree::detail {
namespace {

/// One tree, opened for as long as the replay takes, and the log's last write to each of its keys.
template <NodeLayout Layout>
struct Replayed {
  Replayed(Forest& forest, const IndexInfo& info, std::span<const Change* const> changes)
      : tree(forest, info.root, info.schema), locator(tree) {
    writes.reserve(changes.size());
    for (const Change* const change : changes) writes.push_back(to_write<Layout>(*change));
    keep_last_writes(writes);
  }

  Tree<Layout> tree;
  CheckedLocator<Layout> locator;
  std::vector<Write<Layout>> writes;
};

void replay_changes(Forest& forest, std::span<const Change> changes) {
  Storage& storage = forest.storage();
  std::map<Ref, std::vector<const Change*>> by_root;
  for (const Change& change : changes) by_root[root_of(change.owner)].push_back(&change);

  std::tuple<std::list<Replayed<WordLayout>>, std::list<Replayed<PackedLayout>>> trees;
  std::vector<AnyTreeWrites> parts;
  for (const auto& own : by_root) {
    const IndexInfo info = read_index_info(storage, own.first);
    // The log is drained before an index is dropped.
    if (!info.schema.is_index() || storage.at<IndexRoot>(info.root).state.load() != 0) {
      storage.fail_at(info.root, "the write log has records for an index that does not exist");
    }
    with_layout(info.schema, [&]<class Layout>(Layout) {
      auto& replayed = std::get<std::list<Replayed<Layout>>>(trees).emplace_back(forest, info, own.second);
      parts.emplace_back(TreeWrites<Layout>{&replayed.tree, replayed.writes});
    });
  }
  forest.updater().stop();  // For the checked locators.
  for (std::span<AnyTreeWrites> rest = parts; !rest.empty();) rest = drain_some(forest, rest);
  forest.updater().resume();
}

}  // namespace

void replay_write_log(Forest& forest) {
  Storage& storage = forest.storage();
  if (!LogFile::is_recorded(storage)) return LogFile::remove_leftover(storage);
  LogFile file(storage);
  storage.pools().set_aside(file.bytes().size());
  const LogContents contents = read_log(file.bytes(), file.salt(), storage.at<LogRoot>(kLogRoot).drained.load());
  if (contents.damaged) fail_corrupt(file.path(), "a record in the middle of the log is damaged");
  replay_changes(forest, contents.changes);
  file.discard();
}

}  // namespace pmtree::detail
