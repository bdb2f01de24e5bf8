#include "pmtree/detail/tree/compaction.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "pmtree/detail/storage/block_writer.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/storage/read_ahead.hpp"
#include "pmtree/detail/tree/forest.hpp"
#include "pmtree/detail/tree/page_cut.hpp"
#include "pmtree/detail/tree/restructure.hpp"

namespace pmtree::detail {
namespace {

/// On files a step's syncs are worth sharing among many nodes. With cheap fences its locks are kept short.
constexpr std::size_t kStepNodesOnFiles = 512;
constexpr std::size_t kStepNodesInCaches = 16;
/// A step copies this much of overflow chains for each node that it may take, and at least one chain.
constexpr std::size_t kChainBytesPerNode = std::size_t{16} << 10;
/// A step looks at this many nodes for each that it may move.
constexpr std::size_t kSeenPerMoved = 8;
/// A longer value would hold its node's writers up. It fills all of its chunks but one anyway.
constexpr std::size_t kMostMovedValueBytes = std::size_t{16} << 20;

/// A value that lies in one block is judged without reading it. Only the first block of an extent is smaller than such
/// a value, and only the last piece of a chain is smaller than a chunk.
bool chain_should_move(const Storage& storage, Ref first) {
  const Heap& heap = storage.heap();
  const std::size_t bytes = storage.block_bytes(first, Layer::overflow);
  if (bytes >= PackedLayout::kOverflows && bytes != kChunkBytes) return heap.is_vacating(first);
  if (storage.at<OverflowPiece>(first).value_bytes > kMostMovedValueBytes) return false;
  bool any = false;
  for_each_overflow_block(storage, first, [&](Ref block) { any = any || heap.is_vacating(block); });
  return any;
}

Ref copy_chain(AtomicUpdate& update, BlockWriter& writer, Ref first) {
  const auto& piece = trusted_chain(update.storage(), first);
  if (const Ref whole = piece.whole_value(first)) {
    return write_overflow(update, writer, piece.key(), {&update.storage().at<char>(whole), piece.value_bytes});
  }
  std::string value(piece.value_bytes, '\0');
  read_overflow(update.storage(), first, value.data());
  const Ref copy = write_overflow(update, writer, piece.key(), value);
  writer.finish();  // While `value` lasts.
  return copy;
}

/// It leaves a slot free, for an overwrite.
template <NodeLayout Layout>
PageCut tight_cut(typename Layout::Key anchor, std::span<const typename Layout::Record> records) noexcept {
  const auto own = records.first(next_cut<Layout>(records, true, false));
  const std::size_t prefix_bytes = Layout::prefix_for(anchor, own);
  return {own.size(), Layout::bytes_for(anchor, own, own.size() + 1, prefix_bytes), prefix_bytes};
}

/// It takes no lock, so that a node which stays is not written to. The caller is pinned.
template <NodeLayout Layout>
bool node_should_move(Tree<Layout>& tree, Ref ref) {
  if (tree.storage().heap().is_vacating(ref)) return true;
  const auto& node = tree.node_at(ref);
  std::array<Ref, kSlots> chains = {};
  for (bool valid = Layout::kFixedSize; !valid;) {
    const Version seen = tree.await_version(ref);
    const std::uint64_t bitmap = node.bitmap.load();
    for (unsigned slot = 0; slot < kSlots; ++slot)
      chains[slot] = (bitmap & bit(slot)) != 0 ? Layout::chain(node, slot) : 0;
    valid = node.lock.validate(seen);
  }
  return std::ranges::any_of(chains, [&](Ref chain) { return chain != 0 && chain_should_move(tree.storage(), chain); });
}

}  // namespace

template <NodeLayout Layout>
std::optional<typename Layout::OwnedKey> Restructure<Layout>::repack(Key from, std::size_t most_nodes) {
  using OwnedKey = typename Layout::OwnedKey;
  // The estimate needs no lock: it only decides whether to take any.
  std::size_t now = 0;
  std::size_t then = kLeastNodeBytes;
  ReadAhead ahead;
  Ref ref = tree_.locate(change_.self(), from);
  for (std::size_t seen = 0; ref != 0 && seen < most_nodes; ++seen) {
    const Node& node = node_at(ref);
    const Ref next = node.next.load();
    if (next == DataNode::kDead) return OwnedKey(from);
    ahead.note(storage_, ref, Layout::block_bytes(node));
    now += Layout::block_bytes(node);
    then += Layout::bytes_for(node, kTightFill + 1) * node.count() / kTightFill;
    ref = next;
  }
  if (then > now - now / 8) return ref != 0 ? std::optional(OwnedKey(Layout::anchor(node_at(ref)))) : std::nullopt;

  std::pmr::vector<Ref> old(update_.scratch());
  std::vector<Record> records;
  std::vector<std::vector<char>> keys;
  for (ref = held_.lock_covering(from, true);; held_.lock(ref)) {
    const Node& node = node_at(ref);
    old.push_back(ref);
    gather(node, node.bitmap.load(), {});
    records.insert(records.end(), contents_.records.begin(), contents_.records.end());
    keys.push_back(std::move(keys_));
    ref = node.next.load();
    if (ref == 0 || old.size() == most_nodes) break;
  }
  std::pmr::vector<Ref> packed(update_.scratch());
  pack(old, records, packed);
  if (ref == 0) return std::nullopt;
  // The last new node has what was left over, so the next step takes it again.
  return OwnedKey(Layout::anchor(node_at(old.size() > 2 ? packed.back() : ref)));
}

/// Replaces a run of held nodes, whose left neighbour is held too.
template <NodeLayout Layout>
void Restructure<Layout>::pack(std::span<const Ref> old, std::span<const Record> records,
                               std::pmr::vector<Ref>& packed) {
  const bool in_pages =
      change_.role() == Role::sole_writer && storage_.persistence().syncs_files();  // As a drain does.
  std::size_t bytes = record_bytes<Layout>(records);
  Ref left = node_at(old.front()).prev.load();
  for (std::size_t done = 0; packed.empty() || done < records.size();) {
    const std::span<const Record> rest = records.subspan(done);
    const Key anchor =
        done == 0 ? Layout::anchor(node_at(old.front())) : Layout::separator(records[done - 1].key, rest.front().key);
    const PageCut cut = in_pages ? page_cut(anchor, rest, bytes) : tight_cut<Layout>(anchor, rest);
    const std::span<const Record> own = rest.first(cut.count);
    bytes -= record_bytes<Layout>(own);
    packed.push_back(create(anchor, own, cut.block_bytes, cut.prefix_bytes));
    link(left, packed.back());
    left = packed.back();
    done += own.size();
  }
  link(left, node_at(old.back()).next.load());
  auto covering = packed.begin();
  for (const Ref ref : old) {
    while (covering + 1 != packed.end() && Layout::anchor(node_at(covering[1])) <= Layout::anchor(node_at(ref)))
      ++covering;
    drop(ref, *covering);
  }
  if (old.size() > packed.size()) merges_ += static_cast<std::int64_t>(old.size() - packed.size());
}

template <NodeLayout Layout>
std::optional<typename Layout::OwnedKey> Restructure<Layout>::relocate(Key from, std::size_t most_nodes) {
  std::size_t budget = most_nodes * kChainBytesPerNode;
  BlockWriter values(storage_, BlockWriter::kValueRunBytes);
  Ref ref = tree_.locate(change_.self(), from);
  for (std::size_t seen = 0, moved = 0; seen < kSeenPerMoved * most_nodes && moved < most_nodes && budget != 0;
       ++seen) {
    if (node_should_move(tree_, ref)) {
      ref = held_.lock_covering(Layout::anchor(node_at(ref)), true);
      const Node& node = node_at(ref);
      gather(node, node.bitmap.load(), {});
      const bool finished = move_chains(values, budget);
      replace(ref, Layout::block_bytes(node));
      ++moved;
      if (!finished) break;
    }
    const Ref next = node_at(ref).next.load();
    if (next == DataNode::kDead) break;
    ref = next;
    if (ref == 0) break;
  }
  values.finish();
  return ref != 0 ? std::optional(typename Layout::OwnedKey(Layout::anchor(node_at(ref)))) : std::nullopt;
}

/// Gives the gathered records new chains where the heap wants that, and returns whether `budget` sufficed.
template <NodeLayout Layout>
bool Restructure<Layout>::move_chains(BlockWriter& values, std::size_t& budget) {
  if constexpr (!Layout::kFixedSize) {
    for (Record& record : contents_.records) {
      if (record.overflow == 0 || !chain_should_move(storage_, record.overflow)) continue;
      if (budget == 0) return false;
      const auto& first = storage_.at<OverflowPiece>(record.overflow);
      budget -= std::min<std::size_t>(budget, first.key_bytes + first.value_bytes);
      free_overflow(update_, record.overflow);
      record.overflow = copy_chain(update_, values, record.overflow);
    }
  }
  return true;
}

template <NodeLayout Layout>
TreeCompaction<Layout>::TreeCompaction(Tree<Layout>& tree, Role role, Task task) noexcept
    : tree_(tree),
      role_(role),
      task_(task),
      most_nodes_(tree.storage().environment().compaction_nodes != 0 ? tree.storage().environment().compaction_nodes
                  : tree.storage().persistence().syncs_files()       ? kStepNodesOnFiles
                                                                     : kStepNodesInCaches) {}

template <NodeLayout Layout>
bool TreeCompaction<Layout>::step(Participant& self) {
  Forest& forest = tree_.forest();
  try {
    next_ = forest.attempt([&](AtomicUpdate& update) {
      TreeUpdate change(forest, self, update, 2 * nodes_, role_);
      Restructure<Layout> edit(change, tree_);
      auto next = task_ == Task::repack ? edit.repack(*next_, nodes_) : edit.relocate(*next_, nodes_);
      change.commit();
      return next;
    });
    nodes_ = std::min(2 * nodes_, most_nodes_);
  } catch (const Error& error) {
    if (error.code() != Errc::no_space) throw;
    // The copies of fewer nodes need less room, and an entry of the SMO log that names three needs no block.
    if (nodes_ == 1) skip_node(self);
    nodes_ = std::max<std::size_t>(1, nodes_ / 2);
  }
  return next_.has_value();
}

template <NodeLayout Layout>
void TreeCompaction<Layout>::skip_node(Participant& self) {
  fell_short_ = true;
  const Epochs::Pin pin(tree_.storage().epochs(), self);
  const Ref next = tree_.node_at(tree_.locate(self, *next_)).next.load();
  if (next == 0) next_.reset();
  if (next > DataNode::kDead) next_.emplace(Layout::anchor(tree_.node_at(next)));
}

}  // namespace pmtree::detail
