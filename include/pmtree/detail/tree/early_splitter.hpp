// Splits full nodes on the updater's thread, so that the next insert into one finds room. A split costs as much as ten
// inserts, and one insert in 45 would otherwise pay for it. Nothing depends on it: a writer that comes first splits the
// node itself.
#pragma once

#include <mutex>
#include <stop_token>
#include <vector>

#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
class EarlySplitter {
 public:
  explicit EarlySplitter(Tree<Layout>& tree) noexcept : tree_(tree) {}

  /// Inserting `key` has filled its node.
  void note(typename Layout::Key key) noexcept;

  /// Splits the noted nodes that are still full, and returns whether any was noted. One thread at a time.
  bool split_noted(const std::stop_token& stop = {}) noexcept;

 private:
  struct Note {
    typename Layout::OwnedKey key;  // Not the node, which may be freed while it waits.
    unsigned numa_node;             // The writer's.
  };

  void split(Participant& self, const Note& note);

  Tree<Layout>& tree_;
  std::mutex mutex_;
  std::vector<Note> noted_;
  std::vector<Note> taken_;
};

}  // namespace pmtree::detail
