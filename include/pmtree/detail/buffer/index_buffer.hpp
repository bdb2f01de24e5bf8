#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>

#include "pmtree/detail/buffer/memtable.hpp"
#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

class UndoTree;

namespace spatial {
class Tree;
}

/// All indexes share one filter, and often their keys too. So each XORs this into the hashes of its keys.
[[nodiscard]] constexpr std::uint32_t salt_for(Owner owner) noexcept { return static_cast<std::uint32_t>(mix(owner)); }

/// For a write to an R-tree.
[[nodiscard]] inline std::uint64_t copies_after(const Logged& write) noexcept {
  return write.erase ? 0 : WordLayout::value_from_bytes(write.record->value());
}

/// One index's part of the write buffer: up to two memtables, and the tree that they drain into.
class IndexBuffer {
 public:
  using AnyTree = std::variant<Tree<WordLayout>*, Tree<PackedLayout>*, spatial::Tree*>;

  /// An R-tree's keys are byte strings (spatial/entry_key.hpp). Its writes have no conditions, and are not counted
  /// here. It has no `undo_tree`, since the drain records nothing for it.
  template <std::derived_from<TreeBase> OwnTree>
  explicit IndexBuffer(OwnTree& tree, std::shared_ptr<UndoTree> undo_tree = nullptr)
      : tree_(&tree), base_(tree), salt_(salt_for(tree.owner())), undo_tree_(std::move(undo_tree)) {}

  [[nodiscard]] AnyTree tree() const noexcept { return tree_; }
  [[nodiscard]] TreeBase& base() const noexcept { return base_; }
  /// Calls `visit` with a pointer to the tree, which is no R-tree.
  template <class F>
  auto visit_ordered(const F& visit) const {
    const auto* const words = std::get_if<Tree<WordLayout>*>(&tree_);
    return words != nullptr ? visit(*words) : visit(std::get<Tree<PackedLayout>*>(tree_));
  }
  [[nodiscard]] const std::shared_ptr<UndoTree>& undo_tree() const noexcept { return undo_tree_; }

  [[nodiscard]] std::uint32_t salt() const noexcept { return salt_; }
  [[nodiscard]] std::uint32_t hash_of(std::string_view key) const;

  [[nodiscard]] bool is_empty() const noexcept { return slots_[0].load() == nullptr && slots_[1].load() == nullptr; }
  /// The number of the last write to it. It is set before that write is complete.
  [[nodiscard]] Sequence newest() const noexcept { return newest_.load(std::memory_order_acquire); }

  // What these return lasts while the caller stays pinned, or holds either of the write buffer's locks.

  /// The newer first. Either may be null.
  using Memtables = std::array<Memtable*, 2>;
  [[nodiscard]] Memtables memtables() const noexcept;
  [[nodiscard]] std::optional<Logged> find(std::string_view key, std::uint32_t hash) const noexcept;
  [[nodiscard]] std::optional<Logged> find(std::string_view key) const { return find(key, hash_of(key)); }
  /// As Memtable's.
  [[nodiscard]] static std::optional<Logged> find_as_of(Memtables memtables, std::string_view key, std::uint32_t hash,
                                                        Sequence last) noexcept;
  [[nodiscard]] bool has_write_after(Sequence last, const KeyInterval& keys) const noexcept;

  /// Whether the tree holds the key, and with the `expected` value if that is given. The caller is pinned.
  [[nodiscard]] bool tree_holds(Participant& self, std::string_view key,
                                std::optional<std::string_view> expected = {}) const;
  /// How many entries the tree would gain from these writes. Of those to one key, the last counts.
  [[nodiscard]] std::int64_t entries_gained(Participant& self, std::span<const Logged> writes) const;

 private:
  friend class MemtableSet;
  friend class WriteBuffer;

  /// Puts do not ask whether their key is present until someone wants to know the number of entries.
  enum class Counting : std::uint8_t { off, settling, exact };

  AnyTree tree_;
  TreeBase& base_;
  std::uint32_t salt_;
  std::shared_ptr<UndoTree> undo_tree_;
  std::array<std::atomic<Memtable*>, 2> slots_ = {};  // By the side of their sets.
  std::atomic<Counting> counting_ = Counting::off;
  // Writes change these, and lookups read only the rest.
  alignas(kLineBytes) std::atomic<Sequence> newest_ = 0;
  std::atomic<std::int64_t> entries_ = 0;  // With the buffered writes, while that is exact.
};

}  // namespace pmtree::detail
