#include "pmtree/detail/engine/write_path.hpp"

#include "pmtree/detail/engine/store_engine.hpp"

namespace pmtree::detail {

Table* WritePath::admit(std::span<Table* const> tables) const {
  for (Table* const table : tables) {
    if (table->is_undisturbed()) continue;
    if (!table->is_open()) fail_closed();
    if (!table->is_loading_) continue;
    // A load that waited would wait for itself, or perhaps for one that waits for it.
    if (table->store().maintenance().is_shared_by_caller()) {
      fail(Errc::invalid_argument, storage_.path(), "bulk_load's range writes to an index that is being loaded",
           "write after the load");
    }
    return table;
  }
  return nullptr;
}

Table* WritePath::try_to_run(std::span<Table* const> tables, Mutation& mutation) {
  Participant& self = storage_.participants().self();
  {
    const WriteGate::Pass pass(storage_.gate(), self);
    if (Table* const busy = admit(tables)) return busy;
    mutation.save_old_values();
    if (buffer_ == nullptr) {
      mutation.apply(self);
      return nullptr;
    }
    if (mutation.try_with(*buffer_, self)) return nullptr;
  }
  const Exclusive exclusive(*this);
  if (Table* const busy = admit(tables)) return busy;
  mutation.save_old_values();
  if (const WriteBuffer::Bypass* const bypass = exclusive.shortage()) {
    mutation.apply_in_full_store(self, *bypass);
  } else {
    mutation.apply(self);
  }
  return nullptr;
}

void WritePath::run(std::span<Table* const> tables, Mutation& mutation) {
  reporting_memory(storage_.path(), [&] {
    while (Table* const busy = try_to_run(tables, mutation)) {
      const std::lock_guard until_loaded(busy->loading_);
    }
  });
}

}  // namespace pmtree::detail
