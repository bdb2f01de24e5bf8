#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>
#include <variant>

#include "pmtree/detail/buffer/range_table.hpp"
#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

/// One index's part of the write buffer: its ranges, and the tree that they drain into.
class IndexBuffer {
 public:
  using AnyTree = std::variant<Tree<WordLayout>*, Tree<PackedLayout>*>;

  template <NodeLayout Layout>
  IndexBuffer(Tree<Layout>& tree, BufferTotals& totals)
      : tree_(&tree),
        base_(tree),
        salt_(static_cast<std::uint32_t>(mix(tree.owner()))),
        ranges_(tree.storage().environment(), totals) {}

  [[nodiscard]] AnyTree tree() const noexcept { return tree_; }
  [[nodiscard]] TreeBase& base() const noexcept { return base_; }
  [[nodiscard]] RangeTable& ranges() noexcept { return ranges_; }

  /// All indexes share one filter, and often their keys too. So each XORs this into the hashes of its keys.
  [[nodiscard]] std::uint32_t salt() const noexcept { return salt_; }

  /// What the tree holds for a key that is not buffered.
  struct Stored {
    bool present;
    bool equal;              ///< To `expected`, if that was given.
    std::size_t node_bytes;  ///< Of the node that covers the key.
  };
  [[nodiscard]] Stored look_up(Participant& self, std::string_view key, std::optional<std::string_view> expected) const;

 private:
  AnyTree tree_;
  TreeBase& base_;
  std::uint32_t salt_;
  RangeTable ranges_;
};

/// The buffers of a store's open indexes, in the order of their roots.
class IndexBuffers {
 public:
  void add(IndexBuffer& index);
  /// It is empty, and no sweep is under way.
  void remove(const IndexBuffer& index) noexcept;
  /// The first whose root is at least `root`, or null.
  [[nodiscard]] IndexBuffer* first_from(Ref root) const;

 private:
  mutable std::mutex mutex_;
  std::map<Ref, IndexBuffer*> by_root_;
};

}  // namespace pmtree::detail
