#include "pmtree/detail/engine/rtree_write.hpp"

#include <algorithm>

#include "pmtree/detail/concurrency/backoff.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/spatial/entry_key.hpp"

namespace pmtree::detail {

Sequence RTreeWrite::begin(const Mutation::Attempt& attempt) {
  RTreeEngine& own = *engine_;
  changes_ = 0;
  entries_ = 0;
  lock_ = std::unique_lock(own.writing_, std::defer_lock);
  if (attempt.is_exclusive) {
    // The drain's lock is already held, against the order, so this one is only tried. With the writers paused, nobody
    // who has it waits for the drain.
    for (Backoff backoff; !lock_.try_lock();) backoff.wait();
  } else {
    lock_.lock();
  }
  own.forget_drained();
  const WriteBuffer* const buffer = own.store().write_path().buffer();
  Sequence newest = 0;
  for (Item& item : items_) {
    {
      const Epochs::Pin pin(own.tree_.storage().epochs(), attempt.self);
      const std::uint32_t hash = buffer != nullptr ? own.own_buffer_->hash_of(item.key) : 0;
      const std::optional<Logged> write =
          buffer != nullptr && buffer->filter().may_hold(hash) ? own.own_buffer_->find(item.key, hash) : std::nullopt;
      item.is_buffered = write.has_value();
      item.before = write ? copies_after(*write) : own.tree_.copies_of(spatial::record_in(item.key).data());
      if (write) newest = std::max(newest, write->record->sequence);
    }
    item.after = item.recount.of(item.before);
    if (item.after == item.before) continue;
    ++changes_;
    entries_ += static_cast<std::int64_t>(item.after - item.before);
    if (buffer != nullptr) own.buffered_->add({item.key, item.after, item.before == 0 && !item.is_buffered});
  }
  return newest;
}

void RTreeWrite::end(bool is_made) noexcept {
  if (!lock_) return;
  no_readers_ = {};
  if (engine_->buffered_) {
    engine_->buffered_->finish(is_made);
    if (is_made && engine_->entries_ != RTreeEngine::kUncounted) engine_->entries_ += entries_;
  }
  lock_ = {};
}

bool RTreeWrite::meets_buffered() const noexcept {
  return std::ranges::any_of(items_, [](const Item& item) { return item.is_buffered && item.after != item.before; });
}

void RTreeWrite::save_old_values(Recorder& recorder) const {
  for (const Item& item : items_) {
    if (item.after != item.before) engine_->save_old_value(recorder, item.key, item.before);
  }
}

void RTreeWrite::add_to(WritePlan& plan) const {
  for (const Item& item : items_) {
    const Write<PackedLayout> write = {{item.key, value_bytes(item.after)}, item.after == 0};
    if (item.after != item.before) plan.add(*engine_->own_buffer_, std::span(&write, 1));
  }
}

void RTreeWrite::join(AtomicUpdate& update) {
  if (changes_ == 0) return;
  std::vector<spatial::Tree::Copies> copies;
  copies.reserve(changes_);
  for (const Item& item : items_) {
    if (item.after != item.before) copies.push_back({item.key, item.after});
  }
  OwnCounter& count = engine_->tree_.entries().own();
  merged_ = engine_->tree_.merge(update, copies, SIZE_MAX);
  engine_->tree_.lock_anchor();
  count_ = &count;
}

void RTreeWrite::leave(Participant& self, bool committed) noexcept {
  OwnCounter* const count = std::exchange(count_, nullptr);
  if (count == nullptr) return;
  if (committed) {
    spatial::Tree::count_in(self, *count, merged_);
    note_direct();
  }
  engine_->tree_.unlock_anchor();
}

void RTreeWrite::note_direct() const noexcept {
  if (engine_->buffered_) engine_->buffered_->stamp(engine_->store().write_path().buffer()->completed(), false);
}

}  // namespace pmtree::detail
