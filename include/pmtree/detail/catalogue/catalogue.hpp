// Which indexes a store has. The catalogue is an ordinary packed tree from names to IndexInfos, so opening a store
// reads none of it, and one atomic update makes an index's root, its first node and its entry here.
//
// Dropping has two stages. One atomic update takes the name away, marks the root and puts it on a list. What hangs from
// the root is then freed in steps, which the next open resumes after a crash. The built-in index is in neither the tree
// nor the list: the mark alone drops it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "pmtree/detail/tree/forest.hpp"

namespace pmtree::detail {

class Audit;

/// A `Storage::VerifyNode`. A node names its index, whose root has its types.
void verify_any_node(const Storage& storage, Ref ref, Layer layer);

/// One thread at a time, but that `free_dropped` may run beside any call other than `mark_dropped`. It reads with
/// checks, so damage is `corrupt`.
class Catalogue {
 public:
  explicit Catalogue(Forest& forest);
  /// In a new store.
  void create_fixed_roots();

  [[nodiscard]] std::optional<IndexInfo> find(std::string_view name);
  /// Whether the store has never had an index but the built-in one.
  [[nodiscard]] bool is_unused() const noexcept;
  /// By name.
  [[nodiscard]] std::vector<IndexInfo> list();

  // The caller has looked the name up, and is inside the write gate or has paused it.

  [[nodiscard]] IndexInfo create(Participant& self, std::string_view name, const Schema& schema);
  /// No log holds anything for the index. It needs no space.
  void mark_dropped(Participant& self, const IndexInfo& info);

  /// Frees every index that is marked, which nobody is reading. What lies beyond damage is given up as a leak, so
  /// that no later run meets it. A lack of memory or space leaves the rest for the next call. Only a failed sync is
  /// thrown.
  void free_dropped();

  /// Throws `corrupt` unless the index's root is sound. It returns the number of entries, if the last close knew it.
  [[nodiscard]] std::optional<std::uint64_t> open_root(const IndexInfo& info);
  [[nodiscard]] std::optional<std::uint64_t> recorded_entries(Ref root) const noexcept;
  /// For the store's close, which makes it durable. The root has been opened.
  void record_entries(Ref root, std::uint64_t count) noexcept;

  /// Covers the catalogue's own tree, and the blocks of these indexes' roots.
  void audit(Audit& audit, std::span<const IndexInfo> indexes);

  /// For a compaction. The catalogue is not unused.
  [[nodiscard]] Tree<PackedLayout>& tree() noexcept { return tree_; }

  [[nodiscard]] std::optional<IndexInfo> built_in() const;

 private:
  /// Appends the entries of the node that covers `name`, and returns the next node's anchor.
  std::optional<std::string> read_node(std::string_view name, std::vector<IndexInfo>& found);
  void free_index(Ref root);
  void give_up(Ref root);

  Forest& forest_;
  Storage& storage_;
  TreeRoot& root_;
  Tree<PackedLayout> tree_;
  std::uint32_t births_ = 0;
};

}  // namespace pmtree::detail
