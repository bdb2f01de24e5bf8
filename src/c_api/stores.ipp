// Opening and closing stores, and their named indexes.
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "handles.ipp"
#include "options.ipp"
#include "pmtree.h"
#include "pmtree/store.hpp"

pmtree_status pmtree_open(const char* dir, const pmtree_options* options, pmtree_index** index) {
  return create(index, [&] { return StringIndex::open(required(dir, "dir"), options_of(options)); });
}

pmtree_status pmtree_close(pmtree_index* index) {
  const std::unique_ptr<pmtree_index> owned(index);
  if (index == nullptr || !std::holds_alternative<StringIndex>(index->target)) return PMTREE_OK;
  return guarded([&] { live(index).close(); });
}

pmtree_status pmtree_store_open(const char* dir, const pmtree_options* options, pmtree_store** store) {
  return create(store, [&] { return pmtree::Store::open(required(dir, "dir"), options_of(options)); });
}

pmtree_status pmtree_store_close(pmtree_store* store) {
  const std::unique_ptr<pmtree_store> owned(store);
  if (store == nullptr || !store->is_owner) return PMTREE_OK;
  return guarded([&] { store->store.close(); });
}

pmtree_status pmtree_index_store(const pmtree_index* index, pmtree_store** store) {
  // Moving from an index's `store()` leaves that as it is, and gives a Store whose destructor closes nothing.
  return create(store, [&] { return pmtree_store{.store = std::move(live(index).store()), .is_owner = false}; });
}

pmtree_status pmtree_store_index(pmtree_store* store, pmtree_bytes name, pmtree_index** index) {
  return create(index, [&] { return store_of(store).index<std::string, std::string>(view_of(name)); });
}

pmtree_status pmtree_store_names(const pmtree_store* store, pmtree_bytes** names, size_t* count) {
  return guarded([&] {
    *required(names, "names") = nullptr;
    *required(count, "count") = 0;
    const std::vector<std::string> all = store_of(store).names();
    *names = copy_all(std::vector<std::optional<std::string>>(all.begin(), all.end()));
    *count = all.size();
  });
}

pmtree_status pmtree_store_drop(pmtree_store* store, pmtree_bytes name) {
  return guarded([&] { return ok_or(PMTREE_KEY_ABSENT, store_of(store).drop(view_of(name))); });
}
