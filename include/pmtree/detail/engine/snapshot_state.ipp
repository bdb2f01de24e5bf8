// Taking snapshots.
#include "pmtree/detail/engine/snapshot_state.hpp"

#include <algorithm>
#include <string>

#include "pmtree/detail/engine/read_only_store.hpp"
#include "pmtree/detail/engine/store_engine.hpp"

namespace pmtree::detail {

void StoreEngine::take_snapshot(ListedSnapshot& snapshot) {
  if (read_only_ == nullptr) return list_snapshot(snapshot);
  // A writer's coming expires the snapshots that are listed, so it must not come between.
  while (!read_only_->follower().hold(read_only_->require_no_writer("a snapshot or a transaction"),
                                      [&] { list_snapshot(snapshot); })) {
    history_->release(snapshot);
  }
}

void StoreEngine::list_snapshot(ListedSnapshot& snapshot) {
  while (!history_->snapshots().try_add(snapshot)) {
    const WriteGate::Pause pause(storage_.gate());
    start_recording();
    if (history_->snapshots().try_add(snapshot)) return;
  }
}

void StoreEngine::start_recording() {
  copier_.end_exemptions();
  if (history_->snapshots().recording()) return;
  history_->filter().allocate(history_->budget());
  history_->restart_filter(history_->clock().now());
  try {
    if (const WriteBuffer* const buffer = write_path_.buffer();
        buffer != nullptr && buffer->visible() < buffer->completed()) {
      for (const auto& [name, table] : open_tables()) table->record_unsynced_writes();
    }
  } catch (...) {
    history_->stop_recording();
    throw;
  }
  history_->snapshots().start_recording();
}

SnapshotState::SnapshotState(StoreEngine& store, bool own_wants_copies) : history_(store.history()) {
  wants_copies = own_wants_copies;
  store.take_snapshot(*this);
}

void SnapshotState::require_of(StoreEngine& store) const {
  if (history_ == store.history()) return;
  if (!history_->is_open()) fail_closed();
  fail(Errc::invalid_argument, store.storage().path(), "the snapshot or transaction belongs to another store",
       "use one of this index's store");
}

void SnapshotState::expire() {
  history_->snapshots().remove(*this, Status::expired);
  history_->copies().note_ending(time);
  fail_dead();
}

void SnapshotState::fail_dead() const {
  if (status == Status::unlisted) throw Error(Errc::closed, "pmtree: the transaction has ended; begin another");
  throw Error(Errc::expired,
              "pmtree: the old values that this snapshot or transaction needs have outgrown history_bytes, "
              "or the store is read_only and has had a writer since; take a new one, or raise that option");
}

}  // namespace pmtree::detail
