#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "pmtree/detail/spatial/tree.hpp"

namespace pmtree::detail::spatial {

/// A window query, in batches of growing size, with no pin between them.
///
/// If the epoch has moved meanwhile, the nodes still to be read may have been reused. An R-tree has no key to resume
/// from, so the query then runs again, whole, and leaves out what it has returned. That is why it keeps its results.
class WindowSearch {
 public:
  /// A null `box` matches every entry.
  WindowSearch(Relation relation, const std::uint64_t* box) noexcept : relation_(relation), box_(box) {}
  WindowSearch(const WindowSearch&) = delete;
  WindowSearch& operator=(const WindowSearch&) = delete;

  /// More records, which last until the next call.
  [[nodiscard]] std::span<const std::uint64_t> next(Tree& tree);
  [[nodiscard]] bool finished() const noexcept { return pending_count_ == 0; }

 private:
  void start(Tree& tree);
  void read_next_node(Tree& tree);
  void make_room(std::size_t words);
  void drop_repeats(std::size_t returned, std::size_t record_words);

  Relation relation_;
  const std::uint64_t* box_;
  Epoch epoch_ = 0;

  std::array<Ref, kLevels * kSlots> pending_;  // Each with its level in the low bits.
  std::size_t pending_count_ = 0;

  std::array<std::uint64_t, 1536> first_words_;
  std::unique_ptr<std::uint64_t[]> more_words_;
  std::span<std::uint64_t> words_ = first_words_;
  std::size_t used_ = 0;
};

/// The records of the `count` nearest entries, nearest first.
[[nodiscard]] std::vector<std::uint64_t> find_nearest(Tree& tree, const void* point, std::size_t count);

}  // namespace pmtree::detail::spatial
