#include "pmtree/detail/tree/tree_audit.hpp"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "pmtree/detail/search/art_audit.hpp"
#include "pmtree/detail/smo/updater.hpp"
#include "pmtree/error.hpp"

namespace pmtree::detail {
namespace {

template <NodeLayout Layout>
class TreeAudit {
 public:
  explicit TreeAudit(Storage& storage) : storage_(storage), audit_(storage) {}

  CheckReport run(std::uint64_t lag) {
    if (lag != 0) audit_.problem(Storage::kClientRoot, "the log of structural changes cannot be replayed");
    if (audit_list()) {
      if (const auto counted = storage_.entries(); counted && *counted != entries_) {
        audit_.problem(Storage::kClientRoot, "the store counts " + std::to_string(*counted) + " entries, and holds " +
                                                 std::to_string(entries_));
      }
    }
    audit_search_layer();
    return audit_.finish();
  }

 private:
  using Node = typename Layout::Node;

  [[nodiscard]] const Node& node_at(Ref ref) const noexcept { return storage_.at<Node>(ref); }

  /// Returns whether the whole list could be followed.
  bool audit_list() {
    Ref previous = 0;
    for (Ref ref = tree_root(storage_).head.load(); ref != 0 || previous == 0;
         previous = std::exchange(ref, node_at(ref).next.load())) {
      const std::size_t bytes =
          audit_.claim(previous != 0 ? previous : Storage::kClientRoot, ref, Layer::data, kLeastNodeBytes);
      if (bytes == 0) return false;
      const Node& node = node_at(ref);
      if (!Layout::anchor_is_sound(node, bytes)) {
        audit_.problem(ref, "a data node's header is damaged");
        return false;
      }
      if (node.prev.load() != previous) audit_.problem(ref, "a data node's back link is wrong");
      if (node.lock.peek().generation() > storage_.generation()) audit_.problem(ref, "a data node's lock is damaged");
      if (previous == 0 ? Layout::anchor(node) != typename Layout::Key()
                        : Layout::anchor(node) <= Layout::anchor(node_at(previous))) {
        audit_.problem(ref, "a data node's anchor is out of order");
      }
      if (previous != 0) audit_node(previous, &node);
      nodes_.push_back(ref);
    }
    audit_node(previous, nullptr);
    return true;
  }

  void audit_node(Ref ref, const Node* next) {
    const Node& node = node_at(ref);
    if (node.high.load() != Layout::bound(node, next)) audit_.problem(ref, "a data node's upper bound is wrong");
    // An intent is checked wherever it stands, since the node's next crash would act on it.
    const bool abandoned = node.lock.peek().locked();
    const std::uint64_t bitmap = Tree<Layout>::settled_bitmap(node, storage_.id());
    if (!abandoned && bitmap != node.bitmap.load()) audit_.problem(ref, "a record does not match its checksum");
    entries_ += count_bits(bitmap);
    if (!Layout::slots_are_sound(node, bitmap)) return audit_.problem(ref, "a data node's records overlap or overrun");

    keys_.clear();
    for (std::uint64_t rest = bitmap; rest != 0; rest &= rest - 1) {
      const unsigned slot = lowest_bit(rest);
      if (!audit_lengths(ref, slot)) continue;
      const auto key = Layout::record(storage_.addresses(), node, slot).key;
      if (key < Layout::anchor(node) || (next != nullptr && key >= Layout::anchor(*next)))
        audit_.problem(ref, "a key is in the wrong node");
      if (typename Layout::LookupKey(key).fingerprint() != node.fingerprints[slot])
        audit_.problem(ref, "a key does not match its fingerprint");
      keys_.push_back(key);
    }
    std::sort(keys_.begin(), keys_.end());
    if (std::adjacent_find(keys_.begin(), keys_.end()) != keys_.end()) audit_.problem(ref, "a key occurs twice");
  }

  /// Claims the record's chain, and returns whether the record can be read.
  bool audit_lengths([[maybe_unused]] Ref ref, [[maybe_unused]] unsigned slot) {
    if constexpr (!Layout::kFixedSize) {
      const PackedLayout::Stored stored(node_at(ref), slot);
      std::size_t key_bytes = stored.key().size();
      std::size_t value_bytes = stored.value().size();
      if (stored.overflows()) {
        if (!audit_chain(ref, stored.overflow())) return false;
        const auto& first = storage_.at<OverflowPiece>(stored.overflow());
        key_bytes += first.key_bytes;
        value_bytes = first.value_bytes;
      }
      const Schema& schema = storage_.schema();
      if (stored.key_overflows() != (key_bytes >= Layout::kOverflows) ||
          (schema.key_bytes != 0 && key_bytes != schema.key_bytes) ||
          (schema.value_bytes != 0 && value_bytes != schema.value_bytes)) {
        audit_.problem(ref, "a record has the wrong length");
        return false;
      }
    }
    return true;
  }

  bool audit_chain(Ref from, Ref ref) {
    for (std::optional<std::size_t> remaining; remaining != 0;) {
      const std::size_t bytes = audit_.claim(from, ref, Layer::overflow, sizeof(OverflowPiece));
      if (bytes == 0) return false;
      const auto& piece = storage_.at<OverflowPiece>(ref);
      if (!piece_is_sound(piece, bytes, remaining)) {
        audit_.problem(ref, "an overflow record is damaged");
        return false;
      }
      remaining = piece.value_bytes - piece.value().size();
      from = std::exchange(ref, piece.next);
    }
    return true;
  }

  /// The ART must hold exactly the list's anchors, in the same order, but for those that are marked as left out.
  void audit_search_layer() {
    auto expected = nodes_.begin();
    bool in_step = !audit_.has_problems();
    const auto skip_unindexed = [&](Ref until) {
      while (expected != nodes_.end() && *expected != until && node_at(*expected).flags.load() == DataNode::kUnindexed)
        ++expected;
    };
    audit_art(audit_, storage_, kArtRoot, [&](Ref holder, std::string_view anchor, Ref leaf) {
      if (!in_step) return;
      skip_unindexed(leaf);
      in_step = expected != nodes_.end() && *expected == leaf && anchor == Layout::spell(Layout::anchor(node_at(leaf)));
      if (!in_step) return audit_.problem(holder, "the search layer does not agree with the data layer");
      ++expected;
    });
    skip_unindexed(0);
    if (in_step && expected != nodes_.end()) audit_.problem(*expected, "a data node is missing from the search layer");
  }

  Storage& storage_;
  Audit audit_;
  std::vector<Ref> nodes_;
  std::vector<typename Layout::Key> keys_;
  std::uint64_t entries_ = 0;
};

}  // namespace

template <NodeLayout Layout>
CheckReport audit_tree(Tree<Layout>& tree) {
  std::unique_lock<std::mutex> no_replay;
  try {
    no_replay = tree.updater().catch_up();
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt && !tree.storage().health().failed()) throw;
  }
  return TreeAudit<Layout>(tree.storage()).run(tree.updater_lag());
}

}  // namespace pmtree::detail
