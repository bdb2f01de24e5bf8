#include "pmtree/detail/engine/write_path.hpp"

namespace pmtree::detail {

Table* WritePath::admit(std::span<Table* const> tables) const {
  for (Table* const table : tables) {
    if (table->is_undisturbed()) continue;
    if (!table->is_open()) fail_closed();
    if (table->loader_ == std::this_thread::get_id()) {
      fail(Errc::invalid_argument, storage_.path(), "bulk_load's range writes to the index that it is loading",
           "write after the load");
    }
    if (table->loader_ != std::thread::id()) return table;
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
  mutation.apply(self);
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
