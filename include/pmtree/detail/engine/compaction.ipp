// Store::compact.
//
//  1. Drain the write buffer, so that its erases count, and give back the free end of its log.
//  2. Repack each ordered tree, which frees blocks all over the store.
//  3. Move every block out of the emptiest chunks into the others, which takes no space.
//  4. Move every block out of the last pools into the chunks that this has freed, and release those pools.
//  5. Punch the chunks that are still free.
//
// Every step is an ordinary atomic update, made as any writer's is, so a crash needs nothing of its own.
#include "pmtree/detail/engine/index_engine.hpp"
#include "pmtree/detail/engine/rtree_engine.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/platform/at_exit.hpp"
#include "pmtree/detail/search/art_relocation.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/tree/compaction.hpp"

namespace pmtree::detail {

/// One round of those steps. The caller holds the maintenance lock alone, so no table is dropped or loaded.
class StoreEngine::Compaction {
 public:
  explicit Compaction(StoreEngine& store)
      : store_(store), storage_(store.storage_), self_(storage_.participants().self()) {}

  /// Returns false if it lacked the room for some of its work.
  bool run() {
    storage_.health().require_writable();
    if (WriteBuffer* const buffer = store_.write_path_.buffer()) {
      // In a full store only a drain that pauses the writers can get the erases ahead of the puts.
      fell_short_ = !buffer->drain() && WritePath::Exclusive(store_.write_path_).shortage() != nullptr;
      buffer->shrink_log();
    }
    {
      const std::lock_guard guard(store_.names_);
      store_.open_all();
      tables_ = store_.open_tables();
      has_catalogue_ = !store_.catalogue_.is_unused();
    }
    for_each_tree([&]<class Layout>(Tree<Layout>& tree) { walk(tree, TreeCompaction<Layout>::Task::repack); });
    settle();
    vacate(&Heap::vacate_chunks);
    vacate(&Heap::vacate_pools);
    storage_.heap().trim(true);
    return !fell_short_;
  }

 private:
  /// So many search nodes make a redo record that fits a full store.
  static constexpr std::size_t kMostSearchNodes = 1024;

  void vacate(bool (Heap::*start)()) {
    Heap& heap = storage_.heap();
    const AtExit stop([&] { heap.stop_vacating(); });
    if (!(heap.*start)()) return;
    // Writers that still need lanes make new ones elsewhere.
    store_.forest_.updater().remove_lane_groups();
    storage_.redo_log().remove_groups();
    for_each_tree([&]<class Layout>(Tree<Layout>& tree) {
      walk(tree, TreeCompaction<Layout>::Task::relocate);
      relocate_search_nodes(tree);
    });
    for (const auto& [name, table] : tables_) {
      if (!table->base().schema().is_index()) relocate(static_cast<RTreeEngine&>(*table));
    }
    settle();
    heap.release_pools();
  }

  template <class F>
  void for_each_tree(const F& visit) {
    for (const auto& [name, table] : tables_) {
      if (!table->base().schema().is_index()) continue;
      with_layout(table->base().schema(),
                  [&]<class Layout>(Layout) { visit(static_cast<IndexEngine<Layout>&>(*table).tree()); });
    }
    if (has_catalogue_) visit(store_.catalogue_.tree());
  }

  template <NodeLayout Layout>
  void walk(Tree<Layout>& tree, typename TreeCompaction<Layout>::Task task) {
    const bool is_catalogue = tree.root_ref() == kCatalogueRoot;
    WriteBuffer* const buffer = is_catalogue ? nullptr : store_.write_path_.buffer();
    TreeCompaction<Layout> compaction(tree, buffer != nullptr ? Role::sole_writer : Role::shared_writer, task);
    const auto step = [&] {
      const auto no_lookups = is_catalogue ? std::unique_lock(store_.names_) : std::unique_lock<std::mutex>();
      const WriteGate::Pass pass(storage_.gate(), self_);
      const auto no_drain = buffer != nullptr ? buffer->hold_drain() : std::unique_lock<std::mutex>();
      if (task == TreeCompaction<Layout>::Task::relocate && buffer != nullptr && !buffer->let_values_move()) {
        fell_short_ = true;
        return false;
      }
      return compaction.step(self_);
    };
    // Replay frees the nodes that a step has replaced, for the next to use.
    while (step()) replay();
    replay();
    fell_short_ = fell_short_ || compaction.fell_short();
  }

  void relocate_search_nodes(TreeBase& tree) {
    for (std::optional<std::string> next = ""; next;) {
      try {
        const auto no_replay = store_.forest_.updater().hold();
        AtomicUpdate update(storage_);
        next = relocate_art(update, art_word(tree.root_ref()), *next, kMostSearchNodes);
        update.commit();
      } catch (const Error& error) {
        if (error.code() != Errc::no_space) throw;
        fell_short_ = true;
        return;
      }
    }
  }

  void relocate(RTreeEngine& tree) {
    spatial::Tree::Cursor cursor = {};
    for (bool more = true; more;) {
      const WriteGate::Pass pass(storage_.gate(), self_);
      more = tree.relocate_next(self_, cursor);
    }
  }

  void replay() { store_.forest_.updater().catch_up(); }
  /// Has the heap take back all that has been freed.
  void settle() {
    replay();
    storage_.reclaim();
  }

  StoreEngine& store_;
  Storage& storage_;
  Participant& self_;
  Tables tables_;
  bool has_catalogue_ = false;
  bool fell_short_ = false;
};

void StoreEngine::compact() {
  storage_.require_write_access();
  reporting_memory(storage_.path(), [&] {
    const std::lock_guard alone(maintenance_);
    // What the first round frees may be the room that it lacked.
    if (!Compaction(*this).run()) Compaction(*this).run();
  });
}

}  // namespace pmtree::detail
