// Decides which records of a data node can be trusted. `check`, salvage and whatever `open` reads all ask here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmtree/detail/data/node_checksum.hpp"
#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {

/// The node's bitmap without a torn last write.
template <NodeLayout Layout>
[[nodiscard]] std::uint64_t settled_bitmap(const typename Layout::Node& node, Ref ref,
                                           std::uint64_t store_id) noexcept {
  const SlotIntent intent(node.intent.load());  // First, since whoever settles the node changes it last.
  if (intent.has_node_checksum()) {
    const ChecksumIntent own(intent.bits());
    const std::uint64_t bitmap = node.bitmap.load();
    const bool is_whole = intent.bits() == checksum_word<Layout>(node, ref, {own.done(bitmap), node.high.load(), own});
    return is_whole ? own.done(bitmap) : own.can_tear() ? own.undone(bitmap) : bitmap;
  }
  return intent.settle(node.bitmap.load(), [&](unsigned slot) { return Layout::checksum(node, slot, store_id); });
}

/// The slots in use in a node that nobody is writing. Only under a lock that was left held can a write be torn.
template <NodeLayout Layout>
[[nodiscard]] std::uint64_t slots_in_use(const typename Layout::Node& node, Ref ref, std::uint64_t store_id) noexcept {
  return node.lock.peek().locked() ? settled_bitmap<Layout>(node, ref, store_id) : node.bitmap.load();
}

/// The node at `ref`, whatever `ref` is, once it is certain that it is `owner`'s and that its anchor can be read.
template <NodeLayout Layout>
[[nodiscard]] typename Layout::Node& sound_node(const Storage& storage, Ref ref, Owner owner) {
  const std::size_t bytes = storage.block_bytes(ref, Layer::data);
  if (bytes == 0 || !Layout::anchor_is_sound(storage.at<typename Layout::Node>(ref), bytes) ||
      storage.at<DataNode>(ref).owner() != owner) {
    storage.fail_at(ref, "a data node is damaged");
  }
  return storage.at<typename Layout::Node>(ref);
}

/// Where a validator finds overflow blocks, and reports damage.
class Inspector {
 public:
  /// The bytes of the overflow block at `ref`, to which `holder` points, or none if there is no such block. They need
  /// last only until the next call.
  [[nodiscard]] virtual std::span<const std::byte> overflow_block(Ref holder, Ref ref) = 0;
  /// The same for a block of an extent, of which so many bytes are wanted.
  [[nodiscard]] virtual std::span<const std::byte> extent_block(Ref holder, Ref ref, std::size_t /*bytes*/) {
    return overflow_block(holder, ref);
  }
  /// A record is unreadable, for a reason that lies in the block at `where`. This may throw.
  virtual void damaged(Ref where, std::string_view what) = 0;

 protected:
  ~Inspector() = default;
};

/// Reads an open store, and throws `corrupt` at the first damage.
class StrictInspector final : public Inspector {
 public:
  explicit StrictInspector(const Storage& storage) noexcept : storage_(storage) {}

  [[nodiscard]] std::span<const std::byte> overflow_block(Ref holder, Ref ref) override;
  void damaged(Ref where, std::string_view what) override { storage_.fail_at(where, what); }

 private:
  const Storage& storage_;
};

template <NodeLayout Layout>
class NodeValidator {
 public:
  using Key = typename Layout::Key;
  using Node = typename Layout::Node;
  /// The record lasts until it returns.
  using Visitor = std::function<void(const typename Layout::Record&)>;

  NodeValidator(const Schema& schema, Inspector& inspector) : schema_(schema), inspector_(inspector) {}

  /// Goes through the records in `slots`. The node's anchor must be sound; it may be a copy of the one at `ref`.
  /// `next_anchor` is the next node's, if that is known. `visit`, if there is one, gets each sound record whole.
  void validate(Ref ref, const Node& node, std::uint64_t slots, std::optional<Key> next_anchor,
                const Visitor& visit = {});

 private:
  struct Stored {
    typename Layout::Record record;
    std::size_t value_bytes;
  };

  [[nodiscard]] std::optional<Stored> read(Ref ref, const Node& node, unsigned slot, bool with_value);
  [[nodiscard]] std::optional<std::size_t> read_chain(Ref holder, Ref ref, bool holds_key, bool with_value);
  [[nodiscard]] bool read_extent(Ref holder, Ref extent, std::size_t value_bytes, bool with_value);

  const Schema& schema_;
  Inspector& inspector_;
  std::vector<Key> keys_;
  std::deque<std::string> long_keys_;  // Of the node in hand.
  std::vector<char> joined_keys_;      // The others, by slot, if it has a prefix.
  std::string long_value_;             // Of the record in hand.
};

}  // namespace pmtree::detail
