// Splits full nodes for one NUMA node's writers, on its thread of the updater, so that the next insert into one finds
// room. A split costs as much as ten inserts, and one insert in 45 would otherwise pay for it. Nothing depends on it: a
// writer that comes first splits the node itself.
#pragma once

#include <atomic>
#include <mutex>
#include <stop_token>
#include <vector>

#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
class EarlySplitter {
 public:
  /// Inserting `key` has filled its node. Returns false if the note is dropped.
  [[nodiscard]] bool note(Tree<Layout>& tree, typename Layout::Key key) noexcept;
  /// After this the tree is not used. It gets no more notes.
  void forget(const Tree<Layout>& tree) noexcept;

  /// Splits the noted nodes that are still full, into blocks on `numa_node`, and returns whether any was noted.
  bool split_noted(unsigned numa_node, const std::stop_token& stop) noexcept;

 private:
  struct Note {
    Tree<Layout>* tree;
    typename Layout::OwnedKey key;  // Not the node, which may be freed while it waits.
  };

  void split_taken(unsigned numa_node, const std::stop_token& stop) noexcept;
  static void split(Participant& self, const Note& note, unsigned numa_node);

  /// One writer's.
  struct alignas(2 * kLineBytes) Notes {
    std::mutex mutex;
    std::vector<Note> notes;
    std::atomic<bool> any = false;  // Spares the others' mutexes.
  };

  PerThread<Notes, 8> noted_;
  std::mutex splitting_;
  std::vector<Note> taken_;
};

}  // namespace pmtree::detail
