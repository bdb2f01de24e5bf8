#include "pmtree/detail/buffer/log_replay.hpp"

#include "pmtree/detail/buffer/drainer.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/tree/checked_locator.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
void replay_write_log(Tree<Layout>& tree) {
  Storage& storage = tree.storage();
  if (!LogFile::is_recorded(storage)) return LogFile::remove_leftover(storage);
  LogFile file(storage);
  storage.pools().set_aside(file.bytes().size());
  const LogContents contents = read_log(file.bytes(), file.salt(), storage.at<LogRoot>(kLogRoot).drained.load());
  if (contents.damaged) fail_corrupt(file.path(), "a record in the middle of the log is damaged");

  std::vector<Write<Layout>> writes;
  writes.reserve(contents.changes.size());
  for (const Change& change : contents.changes) writes.push_back(to_write<Layout>(change));
  keep_last_writes(writes);
  const CheckedLocator<Layout> locator(tree);
  for (std::span<const Write<Layout>> rest = writes; !rest.empty();) rest = rest.subspan(drain_some(tree, rest));
  file.discard();
}

}  // namespace pmtree::detail
