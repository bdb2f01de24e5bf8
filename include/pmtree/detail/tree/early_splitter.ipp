#include "pmtree/detail/tree/early_splitter.hpp"

#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/tree/restructure.hpp"

namespace pmtree::detail {
namespace {

/// Bounds the memory, and how long the updater's own work waits.
constexpr std::size_t kMostNoted = 256;

}  // namespace

template <NodeLayout Layout>
void EarlySplitter<Layout>::note(typename Layout::Key key) noexcept {
  const unsigned numa_node = tree_.storage().environment().topology->current_node();
  try {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && noted_.size() < kMostNoted) noted_.push_back({typename Layout::OwnedKey(key), numa_node});
  } catch (const std::bad_alloc&) {
    return;
  }
  tree_.updater().wake();
}

template <NodeLayout Layout>
bool EarlySplitter<Layout>::split_noted(const std::stop_token& stop) noexcept {
  taken_.clear();
  {
    const std::lock_guard guard(mutex_);
    noted_.swap(taken_);
  }
  try {
    for (const Note& note : taken_) {
      // A split that nobody needs yet must not hold its locks while a pool is built.
      if (stop.stop_requested() || !tree_.storage().heap().has_room()) break;
      Participant& self = tree_.storage().participants().self();
      // Whoever has paused the writers may be waiting for this thread, or for the ART.
      tree_.storage().gate().pass_if_open(self, [&] { split(self, note); });
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): the writer that needs the split meets the same failure.
  }
  return !taken_.empty();
}

template <NodeLayout Layout>
void EarlySplitter<Layout>::split(Participant& self, const Note& note) {
  {
    // Ascending inserts split their own nodes at once, and should not have them locked for nothing.
    const Epochs::Pin pin(tree_.storage().epochs(), self);
    const auto& node = tree_.node_at(tree_.locate(self, note.key));
    if (!Layout::is_full(node, node.bitmap.load())) return;
  }
  AtomicUpdate update(tree_.storage(), note.numa_node);
  Restructure<Layout> change(tree_, self, update, 1);
  if (change.split_if_full(note.key)) change.commit();
}

}  // namespace pmtree::detail
