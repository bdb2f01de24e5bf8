#include "pmtree/detail/tree/bulk_merge.hpp"

#include <algorithm>
#include <list>
#include <utility>
#include <vector>

#include "pmtree/detail/data/node_checksum.hpp"
#include "pmtree/detail/data/node_records.hpp"
#include "pmtree/detail/data/slot_order.hpp"
#include "pmtree/detail/search/art_editor.hpp"
#include "pmtree/detail/tree/attach_chain.hpp"
#include "pmtree/detail/tree/forest.hpp"
#include "pmtree/detail/tree/locked_run.hpp"
#include "pmtree/detail/tree/page_cut.hpp"

namespace pmtree::detail {
namespace {

constexpr std::size_t kMostNodesAhead = 2048;
/// Writes in the order of their keys lie anywhere in the log.
constexpr std::size_t kWritesAhead = 8;
/// A long run is written while it is gathered, so that its records are still in the processor's cache. Enough are held
/// back that the last nodes can share them evenly.
constexpr std::size_t kMostRecordsInHand = 16 * kSlots;
constexpr std::size_t kLeastRecordsInHand = 3 * kSlots;

/// What the trees of one atomic update share.
struct MergeStep {
  AtomicUpdate& update;
  Participant& self;
  std::ptrdiff_t nodes_left;
  BlockWriter nodes{update.storage(), BlockWriter::kNodeRunBytes, BlockWriter::Sync::soon};
  BlockWriter values{update.storage(), BlockWriter::kValueRunBytes, BlockWriter::Sync::soon};
};

template <NodeLayout Layout>
class TreeMerge {
 public:
  using Key = typename Layout::Key;
  using Node = typename Layout::Node;
  using Record = typename Layout::Record;
  using Writes = std::span<const Write<Layout>>;
  using More = FunctionRef<Writes()>;

  TreeMerge(MergeStep& step, Tree<Layout>& tree)
      : step_(step),
        update_(step.update),
        tree_(tree),
        storage_(tree.storage()),
        count_(tree.entries().own()),
        locked_(tree, step.self, Role::sole_writer, step.update.scratch()) {}

  /// Returns the writes that are left. `more` gives those that follow when they run out. The caller is pinned.
  Writes merge(Writes writes, More more) {
    read_ahead(writes);
    while (!writes.empty() && step_.nodes_left > 0) {
      const Ref first = tree_.locate(step_.self, writes.front().key());
      start_run(node_at(first));
      finish_run(gather_run(first, writes, more));
    }
    return writes;
  }

  /// The new nodes can be read by now. Nobody else is changing the ART.
  void change_search_layer() {
    storage_.persistence().reached(Moment::replaying);
    ArtEditor art(update_, art_word(tree_.root_ref()));
    for (const auto& [anchor, ref] : created_) {
      if (!art.insert(Layout::spell(anchor), ref, Buckets{!Layout::kFixedSize}))
        node_at(ref).flags.store(tree_.owner() | DataNode::kUnindexed);
    }
    for (const Ref ref : dropped_) {
      art.remove(Layout::spell(Layout::anchor(node_at(ref))), ref);
      update_.free(ref, Layer::data);
    }
  }

  /// Sends the readers of the old nodes to the new ones.
  void mark_old_nodes_dead() {
    auto covering = created_.begin();
    for (const Ref ref : dropped_) {
      Node& node = node_at(ref);
      while (covering + 1 != created_.end() && covering[1].anchor <= Layout::anchor(node)) ++covering;
      update_.set(ref, node.bitmap, 0);
      update_.set(ref, node.prev, covering->ref);
      update_.set(ref, node.next, DataNode::kDead);
    }
  }
  /// Until `after_apply`. The caller is pinned.
  void lock_old_nodes() {
    for (const Ref ref : dropped_) locked_.lock(ref);
    locked_.take_deferred_locks();
  }

  void after_apply() noexcept {
    locked_.unlock_all();
    count_.add(entries_added_);
    const auto gained = static_cast<std::int64_t>(created_.size()) - static_cast<std::int64_t>(dropped_.size());
    (gained > 0 ? step_.self.splits : step_.self.merges).add(std::abs(gained));
  }

 private:
  struct alignas(kLineBytes) Line {
    std::array<std::byte, kLineBytes> bytes;
  };
  struct Created {
    Key anchor;
    Ref ref;
  };

  struct Run {
    Ref left = 0;                        ///< The node before it.
    std::size_t first = 0;               ///< Its first node's place in `created_`.
    Key anchor = {};                     ///< Of its next node.
    Block last = {0, {Layer::data, 0}};  ///< Its latest node, which has yet to be written, if it has one.
  };

  [[nodiscard]] Node& node_at(Ref ref) const { return tree_.node_at(ref); }

  /// The ART tells where the nodes are without touching them. A chunk is read whole if its seal is yet to be verified,
  /// and such chunks are looked for twice as far ahead.
  void read_ahead(Writes writes) const {
    if (tree_.has_locator()) return;  // The ART may be damaged.
    const PoolSet& pools = storage_.pools();
    constexpr std::size_t kNodesInChunk = kChunkBytes / kPageBytes;
    const std::size_t most_nodes = 2 * std::min(static_cast<std::size_t>(step_.nodes_left), kMostNodesAhead);
    const auto node_for = [&](std::size_t at) { return tree_.floor(writes[at].key()); };
    std::vector<Ref> sealed;
    for (std::size_t at = 0, nodes = 0; at < writes.size() && nodes < (sealed.empty() ? 1 : 2) * most_nodes;) {
      const Ref ref = node_for(at);
      // Steps that double find about how many writes go to this chunk.
      std::size_t own = 1;
      for (std::size_t step = 1;
           at + own + step <= writes.size() && node_for(at + own + step - 1) / kChunkBytes == ref / kChunkBytes;
           step *= 2) {
        own += step;
      }
      const Pool& pool = pools[pool_of(ref)];
      const std::size_t chunk = pool.chunk_at(offset_of(ref));
      if (pool.is_sparse() && !pool.touched(chunk)) sealed.push_back(ref);
      if (nodes < most_nodes) {
        pool.read_ahead(own > 1 || !pool.touched(chunk)
                            ? pool.geometry().chunks(chunk, 1)
                            : ByteRange{offset_of(ref) - kPageBytes, offset_of(ref) + 2 * kPageBytes});
      }
      at += own;
      nodes += std::min(own, kNodesInChunk / 4);
    }
    if (!sealed.empty()) storage_.prepare_to_change(std::move(sealed));
  }

  /// Takes nodes from `ref` on, with their writes, and returns the first that it leaves. A run goes on over a gap of
  /// two nodes, since copying those costs no more than changing their links would.
  Ref gather_run(Ref ref, Writes& writes, More more) {
    for (Ref target = ref;;) {
      const Ref next = node_at(ref).next.load();
      if (next != 0) prefetch(&storage_.at<Node>(next), Layout::kFixedSize ? sizeof(Node) : kPageBytes);
      gather_node(ref, writes, more);
      if (records_.size() >= kMostRecordsInHand) write_nodes(kLeastRecordsInHand);
      --step_.nodes_left;
      if (next == 0) return 0;
      if (ref == target) target = writes.empty() ? 0 : tree_.locate(step_.self, writes.front().key());
      const Ref before_target = target != 0 ? node_at(target).prev.load() : 0;
      const bool is_near =
          target != 0 && (target == next || before_target == next || before_target == node_at(next).next.load());
      const bool is_sparse =
          records_.size() < Tree<Layout>::kSparse && record_bytes<Layout>(records_) < kLeastNodeBytes;
      // A sparse run takes in its neighbour, even if that is one node more than the step may.
      if (!(is_sparse && step_.nodes_left >= 0) && !(is_near && step_.nodes_left > 0)) return next;
      ref = next == target || !tree_.has_locator() ? next : tree_.locate(step_.self, Layout::anchor(node_at(next)));
    }
  }

  void advance(const Node& in_hand, Writes& writes, More more) const {
    writes = writes.subspan(1);
    if (!writes.empty()) return;
    writes = more();
    if (!writes.empty() && !Layout::covers(storage_, in_hand, writes.back().key())) read_ahead(writes);
  }

  void gather_node(Ref ref, Writes& writes, More more) {
    (void)tree_.await_version(ref);  // It settles a write that a crash has torn.
    const Node& node = node_at(ref);
    dropped_.push_back(ref);
    const std::uint64_t bitmap = node.bitmap.load();
    old_.read(storage_, node, bitmap);
    if (Layout::prefix_bytes(node) != 0) old_keys_.push_back(old_.release_keys());
    SlotOrder order;
    node.is_sorted() ? order_as_stored(bitmap, order) : sort_slots<Layout>(old_.by_slot(), bitmap, order);

    std::array<Ref, kSlots> replaced;  // Chains, which are freed once their headers have arrived.
    std::size_t replaced_count = 0;
    std::span<const std::uint8_t> slots(order.slots.data(), count_bits(bitmap));
    for (; !writes.empty() && Layout::covers(storage_, node, writes.front().key()); advance(node, writes, more)) {
      const Write<Layout>& write = writes.front();
      if constexpr (!Layout::kFixedSize) {
        if (writes.size() > kWritesAhead) prefetch(writes[kWritesAhead].key().data(), 3 * kLineBytes);
        if (writes.size() > 1 && writes[1].record.overflow == 0)
          prefetch(writes[1].record.value.data(), std::min(writes[1].record.value.size(), kPageBytes / 2));
      }
      const auto lower =
          std::ranges::partition_point(slots, [&](unsigned slot) { return old_[slot].key < write.key(); });
      for (; slots.begin() != lower; slots = slots.subspan(1)) records_.push_back(old_[slots.front()]);
      if (!slots.empty() && old_[slots.front()].key == write.key()) {
        if (const Ref chain = Layout::chain(node, slots.front())) {
          prefetch(&storage_.at<char>(chain));
          replaced[replaced_count++] = chain;
        }
        slots = slots.subspan(1);
        --entries_added_;
      }
      if (write.erase) continue;
      attach_chain(update_, step_.values, records_.emplace_back(write.record));
      ++entries_added_;
      if (records_.size() >= kMostRecordsInHand) write_nodes(kLeastRecordsInHand);
    }
    for (const unsigned slot : slots) records_.push_back(old_[slot]);
    for (const Ref chain : std::span(replaced).first(replaced_count)) free_overflow(update_, chain);
  }

  /// The run keeps its first anchor, so its left neighbour keeps its bound.
  void start_run(const Node& first) { run_ = {first.prev.load(), created_.size(), Layout::anchor(first)}; }

  /// Cuts nodes off the records in hand, until at most `kept` are left. A node is written once the next is known.
  void write_nodes(std::size_t kept) {
    std::span<const Record> rest = records_;
    std::size_t bytes = record_bytes<Layout>(rest);
    do {
      const PageCut cut = page_cut(run_.anchor, rest, bytes);
      const std::size_t count = cut.count;
      const Block own = update_.allocate(Layer::data, cut.block_bytes, 1);
      build(images_[1], own, run_.anchor, rest.first(count), run_.last.ref != 0 ? run_.last.ref : run_.left);
      if (run_.last.ref != 0) write_node(run_.last, own.ref, &image(1));
      std::swap(images_[0], images_[1]);
      created_.push_back({run_.anchor, own.ref});
      run_.last = own;
      bytes -= record_bytes<Layout>(rest.first(count));
      if (count < rest.size()) run_.anchor = Layout::separator(rest[count - 1].key, rest[count].key);
      rest = rest.subspan(count);
    } while (rest.size() > kept);
    records_.erase(records_.begin(), records_.end() - std::ssize(rest));
  }

  /// Each link is one word, and needs no lock.
  void finish_run(Ref after) {
    write_nodes(0);
    write_node(run_.last, after, after != 0 ? &node_at(after) : nullptr);
    if (run_.left != 0) {
      update_.set(run_.left, node_at(run_.left).next, created_[run_.first].ref);
    } else {
      set_root_word(update_, tree_.root_ref(), created_[run_.first].ref);
    }
    if (after != 0) update_.set(after, node_at(after).prev, run_.last.ref);
  }

  [[nodiscard]] Node& image(std::size_t at) noexcept { return *reinterpret_cast<Node*>(images_[at].data()); }

  void build(std::vector<Line>& lines, Block block, Key anchor, std::span<const Record> records, Ref previous) {
    lines.assign(block.kind.block_bytes / kLineBytes, {});
    auto& node = *reinterpret_cast<Node*>(lines.data());
    if constexpr (!Layout::kFixedSize) node.intent.store(SlotIntent::kSorted);  // A word goes near its home slot.
    node.lock.start_locked(storage_.generation());  // The cache of orders takes version 0 for an empty entry.
    node.lock.unlock();
    node.set_prev(block.ref, previous);
    node.flags.store(tree_.owner());
    Layout::fill(node, block.kind.block_bytes, anchor,
                 records);  // No prefix, so the next merge need not copy the keys.
    tree_.orders().forget(block.ref);
  }

  void write_node(Block block, Ref next, const Node* next_node) {
    Node& node = image(0);
    node.set_next(block.ref, next);
    node.high.store(Layout::bound(node, next_node));
    give_checksum<Layout>(node, block.ref);
    step_.nodes.write(block.ref, block.kind.block_bytes,
                      {{reinterpret_cast<const char*>(&node), block.kind.block_bytes}});
  }

  MergeStep& step_;
  AtomicUpdate& update_;
  Tree<Layout>& tree_;
  Storage& storage_;
  OwnCounter& count_;
  LockedRun<Layout> locked_;
  NodeRecords<Layout> old_;  // Of the node in hand.
  std::vector<std::vector<char>> old_keys_;
  Run run_;
  std::vector<Record> records_;              // Of the run, and not yet in a node.
  std::array<std::vector<Line>, 2> images_;  // Of the last new node, and of the one after it.
  std::vector<Created> created_;
  std::vector<Ref> dropped_;
  std::int64_t entries_added_ = 0;
};

}  // namespace

Merged merge_first(Forest& forest, Participant& self, std::span<AnyTreeWrites> parts, std::size_t most_nodes,
                   MergeOf what, FunctionRef<std::size_t()> lengthen,
                   FunctionRef<void(AtomicUpdate&, bool)> before_commit) {
  Storage& storage = forest.storage();
  return reporting_memory(storage.path(), [&] {
    AtomicUpdate update(storage);
    MergeStep step = {update, self, static_cast<std::ptrdiff_t>(most_nodes)};
    std::list<std::variant<TreeMerge<WordLayout>, TreeMerge<PackedLayout>>> merges;
    std::size_t whole = 0;  // Parts that are taken whole.
    std::size_t left = 0;   // Writes that are left of the next.
    const auto take = [&]<class Layout>(const TreeWrites<Layout>& part) {
      auto& any = merges.emplace_back(std::in_place_type<TreeMerge<Layout>>, step, *part.tree);
      const Epochs::Pin pin(storage.epochs(), self);
      const auto more = [&] {
        const std::size_t added = whole + 1 == parts.size() ? lengthen() : 0;
        return part.writes.last(added);
      };
      left = std::get<TreeMerge<Layout>>(any).merge(part.writes, more).size();
      return left == 0;
    };
    while (whole < parts.size() && step.nodes_left > 0 && std::visit(take, parts[whole])) ++whole;
    step.nodes.finish();
    step.values.finish();

    // A pending entry of the SMO logs may name a node that is about to be freed.
    const std::unique_lock no_replay = forest.updater().catch_up();
    const auto for_each_tree = [&](const auto& visit) {
      for (auto& any : merges) std::visit(visit, any);
    };
    for_each_tree([](auto& merge) { merge.change_search_layer(); });
    if (what == MergeOf::new_writes) for_each_tree([](auto& merge) { merge.mark_old_nodes_dead(); });
    before_commit(update, whole == parts.size());
    update.prepare();
    // Readers of the old nodes wait from here, since nothing but a sync may fail once the update is staged.
    if (what == MergeOf::new_writes) {
      const Epochs::Pin pin(storage.epochs(), self);
      for_each_tree([](auto& merge) { merge.lock_old_nodes(); });
    }
    update.stage();
    if (what == MergeOf::new_writes) update.commit_unseen();
    update.apply();
    for_each_tree([](auto& merge) { merge.after_apply(); });
    update.finish();
    if (left != 0) std::visit([&](auto& part) { part.writes = part.writes.last(left); }, parts[whole]);
    return Merged{parts.subspan(whole), most_nodes - static_cast<std::size_t>(step.nodes_left)};
  });
}

}  // namespace pmtree::detail
