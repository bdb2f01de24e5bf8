#include "pmtree/detail/history/recorder.hpp"

namespace pmtree::detail {

/// An atomic update after the change's last fence would wait for the media, so this comes at the commit point too.
void Recorder::count() noexcept {
  if (bytes_ != counted_) history_.count(bytes_ - counted_);
  counted_ = bytes_;
}

/// After one failure every snapshot that could expire has done so, and trying again would only take time.
bool Recorder::make_room(std::uint64_t bytes) { return has_room_ = has_room_ && history_.make_room(bytes_ + bytes); }

void Recorder::hold(const std::shared_ptr<UndoTree>& tree, std::string_view key, std::uint32_t hash,
                    const Trail& trail) {
  history_.filter().prefetch_to_add(hash);
  if (held_ == few_.size()) many_.assign(few_.begin(), few_.end());
  if (held_ >= few_.size()) many_.resize(held_ + 1);
  UndoRecord::Owned record = UndoRecord::make(history_.heap(), key, holder_);
  const std::size_t bytes = record->own_bytes();
  static_cast<void>(make_room(bytes));  // The key must be held all the same.
  UndoRecord* const held = record.get();
  if (Backlog& backlog = history_.backlog(); backlog.is_open()) {
    PMTREE_ASSERT(held_ == 0, "a change of several keys has closed the backlog");
    key_lock_ = &backlog.add(tree, std::move(record), hash);
  } else {
    has_older_ |= history_.push(tree, *held, self_, trail) == UndoTree::Push::on_top;
    [[maybe_unused]] const UndoRecord* const owned_by_tree = record.release();
    // Either a transaction that saves nothing finds this record, or the read of the old value finds its node's lock.
    thread_fence<std::memory_order_seq_cst>();
  }
  ++held_;
  keys().back() = {held, hash};
  bytes_ += bytes;
}

void Recorder::save(std::string_view value) {
  SharedValue& kept = keys().back().record->value;
  kept = SharedValue::if_room(value, history_.heap(), [&](std::size_t bytes) { return make_room(bytes); });
  bytes_ += kept.heap_bytes();
  ++saved_;
}

bool Recorder::stamp(Time before, Time time) noexcept {
  count();
  stamped_ = false;
  if (reads_ != nullptr) {
    std::optional<Epochs::Pin> pin;
    if (!self_.is_pinned()) pin.emplace(history_.epochs(), self_);
    const ListedSnapshot& snapshot = reads_->snapshot();
    if (!snapshot.is_alive() || (before != snapshot.time && !reads_->is_unchanged(holder_))) return false;
    if (saves_nothing_) {
      thread_fence<std::memory_order_seq_cst>();
      // A snapshot that is taken from here on has this change's time or a later one.
      if (!history_.snapshots().has_only(snapshot) || reads_->has_rival()) return false;
    }
  }
  for (const Held& key : keys()) {
    key.record->stamp.store(time, std::memory_order_release);
    history_.filter().add(key.hash, time);
  }
  return stamped_ = true;
}

/// After a failed sync the change may have been made. If it was not, a record of the unchanged value does no harm.
bool Recorder::reached_under_locks() noexcept {
  // Another transaction could have read this one's keys, and commit and end before the check in `stamp`. One that
  // begins from here on waits for the locks.
  if (saves_nothing_ && !history_.snapshots().has_only(reads_->snapshot())) return stamped_ = false;
  const Time time = history_.clock().tick();
  lasts_ = true;
  return stamp(time - 1, time);
}

/// If the batch then fails to be logged, another gets these times. So the stamps are undone unless `finish` follows.
bool Recorder::reached_in_log(std::uint64_t before, std::uint64_t last) noexcept {
  return stamp(history_.clock().time_of_logged(before), history_.clock().time_of_logged(last));
}

}  // namespace pmtree::detail
