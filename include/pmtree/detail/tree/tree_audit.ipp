#include "pmtree/detail/tree/tree_audit.hpp"

#include <atomic>
#include <string>
#include <utility>
#include <vector>

#include "pmtree/detail/data/node_checksum.hpp"
#include "pmtree/detail/data/node_validator.hpp"
#include "pmtree/detail/search/art_audit.hpp"
#include "pmtree/detail/smo/tree_root.hpp"
#include "pmtree/detail/storage/read_ahead.hpp"

namespace pmtree::detail {
namespace {

/// What each data node holds. Several of these work on one tree at once.
template <NodeLayout Layout>
class NodeAudit final : Inspector {
 public:
  using Node = typename Layout::Node;

  NodeAudit(Audit& audit, Tree<Layout>& tree)
      : storage_(tree.storage()), audit_(audit), validator_(tree.schema(), *this) {}

  /// The node has been claimed.
  void audit_checksum(Ref ref) {
    const std::size_t bytes = storage_.block_bytes(ref, Layer::data);
    if (bytes == 0) return;  // Another process has freed it.
    audit_.judge(ref, node_checksum<Layout>(storage_.at<Node>(ref), ref, bytes),
                 "a data node does not match its checksum");
  }

  /// Returns the number of its entries. Its header is sound, and so is that of the next node, if there is one.
  unsigned audit(Ref ref, Ref next_ref) {
    const Node& node = storage_.at<Node>(ref);
    const Node* const next = next_ref != 0 ? &storage_.at<Node>(next_ref) : nullptr;
    if (next != nullptr) prefetch(next, std::min<std::size_t>(Layout::block_bytes(node), 2 * kPageBytes));
    audit_checksum(ref);
    if (node.high.load() != Layout::bound(node, next)) audit_.problem(ref, "a data node's upper bound is wrong");
    // An intent is checked wherever it stands, since the node's next crash would act on it.
    const bool abandoned = node.lock.peek().locked();
    const std::uint64_t bitmap = settled_bitmap<Layout>(node, ref, storage_.id());
    if (!abandoned && bitmap != node.bitmap.load()) audit_.problem(ref, "a record does not match its checksum");
    const bool has_chains = ask_for_chains(node, bitmap);
    validator_.validate(ref, node, bitmap, next != nullptr ? std::optional(Layout::anchor(*next)) : std::nullopt);
    if constexpr (!Layout::kFixedSize) {
      if (has_chains) audit_chains(node, bitmap);
    }
    return count_bits(bitmap);
  }

 private:
  std::span<const std::byte> overflow_block(Ref holder, Ref ref) override {
    const std::size_t bytes = audit_.claim(holder, ref, Layer::overflow, sizeof(OverflowPiece));
    return {bytes != 0 ? &storage_.at<std::byte>(ref) : nullptr, bytes};
  }
  void damaged(Ref where, std::string_view what) override { audit_.problem(where, what); }

  /// Returns whether the node has any, in slots that are sound.
  bool ask_for_chains([[maybe_unused]] const Node& node, [[maybe_unused]] std::uint64_t slots) noexcept {
    bool any = false;
    if constexpr (!Layout::kFixedSize) {
      if (!PackedLayout::slots_are_sound(node, slots)) return false;
      for (; slots != 0; slots &= slots - 1) {
        const Ref first = PackedLayout::Stored(node, lowest_bit(slots)).overflow();
        if (first != 0) read_value_early(storage_, first, values_);
        any = any || first != 0;
      }
    }
    return any;
  }

  void audit_chains(const PackedLayout::Node& node, std::uint64_t slots) {
    for (; slots != 0; slots &= slots - 1) {
      const PackedLayout::Stored stored(node, lowest_bit(slots));
      const Ref first = stored.overflow();
      if (storage_.block_bytes(first, Layer::overflow) == 0) continue;  // It has none, or the validator has said so.
      if (stored.key_overflows()) audit_.judge(first, key_checksum(storage_, stored.link()), "a long key is damaged");
      audit_.judge(first, value_checksum(storage_, first), "a long value is damaged");
    }
  }

  Storage& storage_;
  Audit& audit_;
  NodeValidator<Layout> validator_;
  ReadAround values_;
};

template <NodeLayout Layout>
class TreeAudit {
 public:
  TreeAudit(Audit& audit, Tree<Layout>& tree) : tree_(tree), storage_(tree.storage()), audit_(audit) {}

  void run() {
    const std::optional<std::uint64_t> counted = tree_.entries().read();
    const bool is_whole = audit_list();
    if (is_whole) {
      audit_nodes(nodes_.size());
    } else if (!nodes_.empty()) {
      audit_nodes(nodes_.size() - 1);
      NodeAudit<Layout>(audit_, tree_).audit_checksum(nodes_.back());  // Nothing tells where its keys should end.
    }
    if (is_whole && counted && *counted != entries_) {
      audit_.problem(tree_.root_ref(), "the index counts " + std::to_string(*counted) + " entries, and holds " +
                                           std::to_string(entries_));
    }
    audit_search_layer();
  }

 private:
  using Node = typename Layout::Node;

  /// The list is followed so far ahead of the nodes' audits, which find their pages still cached.
  static constexpr std::size_t kNodesInARound = 16384;
  static constexpr std::size_t kNodesInATask = 128;

  [[nodiscard]] static std::uint32_t hash_of(std::string_view anchor) noexcept {
    return static_cast<std::uint32_t>(hash_bytes(anchor.data(), anchor.size()));
  }
  [[nodiscard]] const Node& node_at(Ref ref) const noexcept { return storage_.at<Node>(ref); }

  /// Returns whether the whole list could be followed.
  bool audit_list() {
    Ref previous = 0;
    for (Ref ref = tree_.index_root().head.load(); ref != 0 || previous == 0;
         previous = std::exchange(ref, node_at(ref).next.load())) {
      const std::size_t bytes =
          audit_.claim(previous != 0 ? previous : tree_.root_ref(), ref, Layer::data, kLeastNodeBytes);
      if (bytes == 0) return false;
      read_ahead(ref, bytes);
      const Node& node = node_at(ref);
      if (!Layout::anchor_is_sound(node, bytes) || node.owner() != tree_.owner()) {
        audit_.problem(ref, "a data node's header is damaged");
        return false;
      }
      if (const Ref next = node.next.load(); storage_.pools().contains(next, bytes))
        prefetch(&storage_.at<char>(next), sizeof(Node) + kLineBytes);
      if (node.prev.load() != previous) audit_.problem(ref, "a data node's back link is wrong");
      if (!node.lock.peek().is_possible(storage_.generation())) audit_.problem(ref, "a data node's lock is damaged");
      if (previous == 0 ? Layout::anchor(node) != typename Layout::Key()
                        : Layout::anchor(node) <= Layout::anchor(node_at(previous))) {
        audit_.problem(ref, "a data node's anchor is out of order");
      }
      nodes_.push_back(ref);
      anchors_.push_back(hash_of(Layout::spell(Layout::anchor(node))));
      if (nodes_.size() - audited_ > kNodesInARound) audit_nodes(nodes_.size() - 1);
    }
    return true;
  }

  /// Reading the seals brings nodes in, unless they have none, the walk is ahead, or the page cache is too small.
  void read_ahead(Ref ref, std::size_t bytes) {
    if (!is_cold_ && nodes_.size() % kNodesInATask == 0)
      is_cold_ = !storage_.pools()[pool_of(ref)].is_cached({offset_of(ref), offset_of(ref) + 1});
    if (is_cold_) ahead_.note(storage_, ref, bytes);
  }

  /// Those of `nodes_` before `end` that are still to do.
  void audit_nodes(std::size_t end) {
    const std::size_t begin = std::exchange(audited_, end);
    audit_.in_parallel(round_up(end - begin, kNodesInATask) / kNodesInATask, [&](Audit& own, std::size_t task) {
      NodeAudit<Layout> nodes(own, tree_);
      const std::size_t first = begin + task * kNodesInATask;
      std::uint64_t entries = 0;
      for (std::size_t at = first; at < std::min(first + kNodesInATask, end); ++at)
        entries += nodes.audit(nodes_[at], at + 1 < nodes_.size() ? nodes_[at + 1] : 0);
      entries_ += entries;
    });
  }

  /// The ART must hold exactly the list's anchors, in the same order, but for those that are marked as left out.
  void audit_search_layer() {
    auto expected = nodes_.begin();
    bool in_step = !audit_.has_problems();
    const auto skip_unindexed = [&](Ref until) {
      while (expected != nodes_.end() && *expected != until &&
             (node_at(*expected).unindexed() || audit_.is_excused(*expected)))
        ++expected;
    };
    audit_art(audit_, storage_, art_word(tree_.root_ref()), [&](Ref holder, std::string_view anchor, Ref leaf) {
      if (!in_step || (audit_.is_excused(leaf) && node_at(leaf).dead())) return;
      skip_unindexed(leaf);
      in_step = expected != nodes_.end() && *expected == leaf &&
                hash_of(anchor) == anchors_[static_cast<std::size_t>(expected - nodes_.begin())];
      if (!in_step) return audit_.problem(holder, "the search layer does not agree with the data layer");
      ++expected;
    });
    skip_unindexed(0);
    if (in_step && expected != nodes_.end()) audit_.problem(*expected, "a data node is missing from the search layer");
  }

  Tree<Layout>& tree_;
  Storage& storage_;
  Audit& audit_;
  std::vector<Ref> nodes_;
  std::vector<std::uint32_t> anchors_;  // Their hashes. By the time of the ART's audit the nodes may be cold again.
  ReadAhead ahead_;
  bool is_cold_ = false;
  std::size_t audited_ = 0;
  std::atomic<std::uint64_t> entries_ = 0;
};

}  // namespace

template <NodeLayout Layout>
void audit_tree(Audit& audit, Tree<Layout>& tree) {
  TreeAudit<Layout>(audit, tree).run();
}

}  // namespace pmtree::detail
