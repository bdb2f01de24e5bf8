#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pmtree/detail/salvage/damaged_store.hpp"
#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

/// Reads data nodes and their records out of a damaged store, trusting no pointer or length.
template <NodeLayout Layout>
class NodeReader {
 public:
  using Node = typename Layout::Node;

  struct Record {
    typename Layout::OwnedKey key = {};
    typename Layout::OwnedValue value = {};
    Ref doubtful = 0;  ///< A block of it that lies in a damaged chunk.
    Ref damaged = 0;   ///< The block that makes it unreadable.
  };

  NodeReader(DamagedStore& source, const Schema& schema)
      : source_(source), schema_(schema), lines_(kChunkBytes / kLineBytes) {}

  /// The node at `ref`, which lasts until the next call, or null if its header makes no sense.
  [[nodiscard]] const Node* load(Ref ref) {
    ref_ = ref;
    const std::span bytes = std::as_writable_bytes(std::span(lines_));
    source_.read(ref, bytes.first(sizeof(Node)));
    const Ref next = node().next.load();
    const auto may_be_link = [](Ref link) { return link == 0 || DamagedStore::room_at(link) != 0; };
    if (!Layout::anchor_is_sound(node(), DamagedStore::room_at(ref)) || node().flags.load() > DataNode::kUnindexed ||
        !(node().dead() || may_be_link(next)) || !may_be_link(node().prev.load()) ||
        (next | node().low.load() | node().high.load()) == 0) {
      return nullptr;
    }
    if constexpr (!Layout::kFixedSize) {
      source_.read(ref + sizeof(Node), bytes.subspan(sizeof(Node), node().anchor_bytes() + node().heap_bytes()));
    }
    return &node();
  }

  /// The slots of the loaded node that are in use. A write that a crash tore never happened.
  [[nodiscard]] std::uint64_t slots() const noexcept {
    return node().lock.peek().locked() ? Tree<Layout>::settled_bitmap(node(), source_.store_id().value_or(0))
                                       : node().bitmap.load();
  }

  [[nodiscard]] Record record(unsigned slot) {
    Record record = {.doubtful = source_.is_doubtful(ref_) ? ref_ : 0};
    if (!Layout::slots_are_sound(node(), bit(slot))) return {.damaged = ref_};
    if constexpr (Layout::kFixedSize) {
      record.key = node().slots[slot].key.load();
      record.value = node().slots[slot].value.load();
    } else {
      const PackedLayout::Stored stored(node(), slot);
      record.key = stored.key();
      if (stored.overflows()) {
        read_chain(stored.overflow(), stored.key_overflows(), record);
      } else {
        record.value = stored.value();
      }
    }
    if (record.damaged == 0 && (typename Layout::LookupKey(record.key).fingerprint() != node().fingerprints[slot] ||
                                record.key < Layout::anchor(node()) || !fits(record))) {
      record.damaged = ref_;
    }
    return record;
  }

 private:
  struct alignas(kLineBytes) Line {
    std::array<std::byte, kLineBytes> bytes;
  };

  [[nodiscard]] const Node& node() const noexcept { return *reinterpret_cast<const Node*>(lines_.data()); }

  /// Whether the record has the schema's sizes, and its key lies below what the node knows of the next anchor.
  [[nodiscard]] bool fits(const Record& record) const noexcept {
    const std::uint64_t high = node().high.load();
    if constexpr (Layout::kFixedSize) {
      return record.key <= high && (schema_.key_bytes == 8 || record.key << 8 * schema_.key_bytes == 0);
    } else {
      const std::size_t shared = high >> 48;
      return (schema_.key_bytes == 0 || record.key.size() == schema_.key_bytes) &&
             (schema_.value_bytes == 0 || record.value.size() == schema_.value_bytes) &&
             (node().next.load() == 0 || (record.key.starts_with(Layout::anchor(node()).substr(0, shared)) &&
                                          leading_word(record.key, shared) >> 16 <= (high & (bit(48) - 1))));
    }
  }

  /// Each piece must leave less of the value to come, so no chain is endless.
  void read_chain(Ref ref, bool holds_key, Record& record) {
    const auto append = [&](Ref from, std::size_t count, std::string& to) {
      to.resize(to.size() + count);
      source_.read(from, std::as_writable_bytes(std::span(to).last(count)));
    };
    Ref holder = ref_;
    for (std::optional<std::size_t> remaining; remaining != 0;) {
      const auto piece = source_.read<OverflowPiece>(ref);
      const bool starts_well = holds_key ? piece.key_bytes >= Layout::kOverflows
                                         : piece.key_bytes == 0 && piece.value_bytes >= Layout::kOverflows;
      if (!(remaining || starts_well) || !piece_is_sound(piece, DamagedStore::room_at(ref), remaining)) {
        record.damaged = DamagedStore::room_at(ref) != 0 ? ref : holder;
        return;
      }
      const std::size_t part = std::min<std::size_t>(piece.value_bytes, OverflowPiece::kMostPayload - piece.key_bytes);
      append(ref + sizeof piece, piece.key_bytes, record.key);
      append(ref + sizeof piece + piece.key_bytes, part, record.value);
      if (source_.is_doubtful(ref)) record.doubtful = ref;
      remaining = piece.value_bytes - part;
      holder = std::exchange(ref, piece.next);
    }
  }

  DamagedStore& source_;
  const Schema& schema_;
  std::vector<Line> lines_;
  Ref ref_ = 0;
};

}  // namespace pmtree::detail
