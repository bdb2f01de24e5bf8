// The steps by which a tree gives up space. Each is one atomic update of bounded size, and leaves every record as it
// was. Between steps nothing is held, and the place to go on from is a key.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

/// One walk along a tree's data nodes.
template <NodeLayout Layout>
class TreeCompaction {
 public:
  enum class Task : std::uint8_t {
    repack,    ///< Puts the records in fewer and smaller nodes.
    relocate,  ///< Moves nodes and overflow chains out of the chunks that the heap is vacating.
  };

  TreeCompaction(Tree<Layout>& tree, Role role, Task task) noexcept;

  /// Returns whether there is more to do. The caller is inside the write gate, and is not pinned.
  [[nodiscard]] bool step(Participant& self);
  /// Whether a node was passed over for lack of space.
  [[nodiscard]] bool fell_short() const noexcept { return fell_short_; }

 private:
  void skip_node(Participant& self);

  Tree<Layout>& tree_;
  const Role role_;
  const Task task_;
  const std::size_t most_nodes_;
  std::size_t nodes_ = most_nodes_;  // In the next step.
  std::optional<typename Layout::OwnedKey> next_{std::in_place};
  bool fell_short_ = false;
};

}  // namespace pmtree::detail
