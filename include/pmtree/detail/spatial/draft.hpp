#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pmtree/detail/platform/arena.hpp"
#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/spatial/space.hpp"

namespace pmtree::detail::spatial {

class Tree;

/// An R-tree in DRAM, for one writer and meanwhile no reader. It may start as a stored tree, of which it then copies
/// each node when it first changes it. It is sound after any failure.
class Draft {
 public:
  explicit Draft(const Space& space) noexcept : space_(space), words_(space.record_words()) {}
  /// Nobody else changes `base` while this exists.
  explicit Draft(Tree& base);

  void insert(const std::uint64_t* record);
  bool erase(const std::uint64_t* record);
  [[nodiscard]] std::size_t nodes() const noexcept { return nodes_; }

  // For one without a base.

  /// Gets the matches in one leaf.
  using Visit = FunctionRef<void(std::span<const std::uint64_t>)>;
  /// A null `box` matches every entry.
  void search(Relation relation, const std::uint64_t* box, Visit visit) const;
  /// The distance within which the `count` nearest entries lie.
  [[nodiscard]] Distance reach_of(const void* point, std::size_t count) const;

  // For one with a base.

  /// Writes a node with these records, and in `entry` the record for its parent.
  using Build = FunctionRef<void(unsigned level, std::span<const std::uint64_t> records, std::uint64_t* entry)>;
  /// Builds the nodes that differ from the base's, and returns the link to the root, or 0. Nothing may follow it.
  [[nodiscard]] Link store(Build build);
  /// The base's nodes that those replace.
  [[nodiscard]] std::span<const Ref> copied() const noexcept { return copied_; }

 private:
  /// A child is a Link to a node of the base, or else the address of one of the draft's own, or 0 for none.
  using Child = std::uint64_t;
  using Way = std::array<unsigned, kLevels>;  // By level, the slot that leads on.

  [[nodiscard]] static bool is_stored(Child child) noexcept { return child >= bit(63); }
  [[nodiscard]] static Node& node_of(Child own) noexcept { return *std::bit_cast<Node*>(own); }
  [[nodiscard]] const Node& look_at(Child child, unsigned level) const;
  [[nodiscard]] Child make_node(unsigned level);
  [[nodiscard]] Child copy_of(Child child, unsigned level);
  [[nodiscard]] Node& own_child(Node& parent, unsigned slot);
  [[nodiscard]] Node& own_root();

  void add(Node& node, const std::uint64_t* record) const noexcept;
  void add_child(Node& parent, Child child) const noexcept;
  void split(Node& parent, unsigned slot);
  [[nodiscard]] bool try_insert(const std::uint64_t* record);
  [[nodiscard]] bool find(Child child, unsigned level, const std::uint64_t* record, Way& way) const;
  void search_below(const Node& node, Relation relation, const std::uint64_t* box, Visit visit) const;
  void prune(Node& node, std::vector<std::uint64_t>* orphans);
  void store_node(const Node& node, Build build, std::uint64_t* entry) const;

  const Space& space_;
  const unsigned words_;
  Tree* base_ = nullptr;
  Child root_ = 0;
  unsigned top_ = 0;  // The root's level.
  Arena arena_;
  std::size_t nodes_ = 0;
  std::vector<Ref> copied_;
};

}  // namespace pmtree::detail::spatial
