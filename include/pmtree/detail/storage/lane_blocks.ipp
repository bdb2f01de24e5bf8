#include "pmtree/detail/storage/lane_blocks.hpp"

#include <algorithm>
#include <cstring>

#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/storage/audit.hpp"
#include "pmtree/detail/storage/heap.hpp"

namespace pmtree::detail {

LaneBlocks::LaneBlocks(Storage& storage, Ref links, std::size_t block_bytes) noexcept
    : storage_(storage),
      links_(links),
      block_bytes_(block_bytes),
      groups_per_node_(std::max<std::size_t>(1, kLaneGroups / storage.environment().topology->node_count())) {}

std::optional<std::size_t> LaneBlocks::find_group(std::uint32_t thread) const noexcept {
  const unsigned node = storage_.heap().own_node();
  const bool is_near_root = node == storage_.pools()[0].numa_node();
  if (storage_.writes_in_bulk() || (is_near_root && thread < storage_.environment().root_lane_threads)) {
    return std::nullopt;
  }
  return (node * groups_per_node_ + thread / kLanes % groups_per_node_) % kLaneGroups;
}

Ref LaneBlocks::block_of(std::size_t group) const {
  LaneLink link = {};  // A copy, since a writer in another process may change it.
  link.raw.store(storage_.at<Word>(link_of(group)).load());
  if (link.raw.load() == 0) return 0;
  if (link.guard(link_of(group)) != Checksum::right || storage_.room_at(link.load()) < block_bytes_) {
    storage_.fail_at(link_of(group), "the link to a log is damaged");
  }
  return link.load();
}

bool LaneBlocks::can_spare_one() const { return storage_.heap().has_spare_chunks(); }

Ref LaneBlocks::prepare(std::size_t group) {
  if (const Ref found = block_of(group); found != 0) {
    storage_.pools().touch(found);
    return found;
  }
  AtomicUpdate update(storage_);
  const Ref block = update.allocate(Layer::log, block_bytes_).ref;
  std::memset(&storage_.at<char>(block), 0, block_bytes_);
  update.set(link_of(group), storage_.at<LaneLink>(link_of(group)), block);
  update.commit();
  return block;
}

void LaneBlocks::remove(std::size_t group) {
  AtomicUpdate update(storage_);
  update.free(block_of(group), Layer::log);
  update.set(link_of(group), storage_.at<Word>(link_of(group)), 0);
  update.commit();
}

void LaneBlocks::audit(Audit& audit) const {
  for (std::size_t group = 0; group < kLaneGroups; ++group) {
    try {
      if (const Ref block = block_of(group); block != 0)
        static_cast<void>(audit.claim(link_of(group), block, Layer::log, block_bytes_));
    } catch (const Error& error) {
      audit.problem(error);
    }
  }
}

}  // namespace pmtree::detail
