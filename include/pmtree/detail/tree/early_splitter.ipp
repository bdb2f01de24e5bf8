#include "pmtree/detail/tree/early_splitter.hpp"

#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/tree/forest.hpp"
#include "pmtree/detail/tree/restructure.hpp"

namespace pmtree::detail {
namespace {

/// For each writer. It bounds the memory, and how long the updater's own work waits.
constexpr std::size_t kMostNoted = 256;

}  // namespace

template <NodeLayout Layout>
bool EarlySplitter<Layout>::note(Tree<Layout>& tree, typename Layout::Key key) noexcept {
  try {
    Notes& own = noted_.own();
    const std::unique_lock lock(own.mutex, std::try_to_lock);
    if (!lock || own.notes.size() == kMostNoted) return false;
    own.notes.push_back({&tree, typename Layout::OwnedKey(key)});
    own.any.store(true, std::memory_order_relaxed);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

template <NodeLayout Layout>
void EarlySplitter<Layout>::forget(const Tree<Layout>& tree) noexcept {
  const std::lock_guard not_splitting(splitting_);
  noted_.for_each([&](Notes& writer) {
    const std::lock_guard guard(writer.mutex);
    std::erase_if(writer.notes, [&](const Note& note) { return note.tree == &tree; });
  });
}

template <NodeLayout Layout>
bool EarlySplitter<Layout>::split_noted(unsigned numa_node, const std::stop_token& stop) noexcept {
  const std::lock_guard splitting(splitting_);
  bool any = false;
  noted_.for_each([&](Notes& writer) {
    if (!writer.any.load(std::memory_order_relaxed)) return;
    taken_.clear();
    {
      const std::lock_guard guard(writer.mutex);
      writer.notes.swap(taken_);
      writer.any.store(false, std::memory_order_relaxed);
    }
    any = any || !taken_.empty();
    split_taken(numa_node, stop);
  });
  return any;
}

template <NodeLayout Layout>
void EarlySplitter<Layout>::split_taken(unsigned numa_node, const std::stop_token& stop) noexcept {
  try {
    for (const Note& note : taken_) {
      Storage& storage = note.tree->storage();
      // A split that nobody needs yet must not hold its locks while a pool is built.
      if (stop.stop_requested() || !storage.heap().has_room()) break;
      const DivisibleWork divisible(storage.environment());
      Participant& self = storage.participants().self();
      // Whoever has paused the writers may be waiting for this thread, or for the ART.
      storage.gate().pass_if_open(self, [&] { split(self, note, numa_node); });
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): the writer that needs the split meets the same failure.
  }
}

template <NodeLayout Layout>
void EarlySplitter<Layout>::split(Participant& self, const Note& note, unsigned numa_node) {
  Tree<Layout>& tree = *note.tree;
  {
    // Ascending inserts split their own nodes at once, and should not have them locked for nothing.
    const Epochs::Pin pin(tree.storage().epochs(), self);
    const auto& node = tree.node_at(tree.locate(self, note.key));
    if (!Layout::is_full(node, node.bitmap.load())) return;
  }
  AtomicUpdate update(tree.storage(), numa_node);
  TreeUpdate change(tree.forest(), self, update, 1);
  Restructure<Layout> edit(change, tree);
  if (edit.split_if_full(note.key)) change.commit();
}

}  // namespace pmtree::detail
