#include "pmtree/detail/engine/rtree_engine.hpp"

#include "pmtree/detail/engine/load_lock.hpp"
#include "pmtree/detail/engine/store_engine.hpp"

namespace pmtree::detail {

RTreeEngine::RTreeEngine(StoreEngine& store, const IndexInfo& info)
    : Table(store), tree_(store.storage(), info.root, spatial::shape_of(info.schema, store.storage().path())) {
  if (Follower* const follower = store.follower()) followed_.emplace(*follower, info, tree_.space());
}

void RTreeEngine::insert(const std::uint64_t* record) {
  store().write_path().run(std::array<Table*, 1>{this}, WritePath::Size::small,
                           [&](Participant& self) { tree_.insert(self, record); });
}

bool RTreeEngine::erase(const std::uint64_t* record) {
  bool erased = false;
  store().write_path().run(std::array<Table*, 1>{this}, WritePath::Size::small,
                           [&](Participant& self) { erased = tree_.erase(self, record); });
  return erased;
}

void RTreeEngine::bulk_load(std::span<const std::uint64_t> records) {
  const LoadLock lock(*this);
  store().write_path().run({}, WritePath::Size::any, [&](Participant&) { tree_.bulk_load(records); });
}

}  // namespace pmtree::detail
