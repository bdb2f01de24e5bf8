#include "pmtree/detail/engine/rtree_engine.hpp"

#include <algorithm>
#include <string>

#include "pmtree/detail/engine/load_lock.hpp"
#include "pmtree/detail/engine/rtree_viewpoint.hpp"
#include "pmtree/detail/engine/rtree_write.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/spatial/entry_key.hpp"

namespace pmtree::detail {
namespace {

/// An insert or an erase.
class SingleChange final : public Mutation {
 public:
  SingleChange(RTreeEngine& engine, const std::uint64_t* record, bool is_insert) noexcept
      : engine_(engine),
        record_(record),
        is_insert_(is_insert),
        key_(engine.space(), record),
        write_(engine, {&item_, 1}) {
    item_ = {key_.view(), is_insert ? spatial::Recount().then_insert() : spatial::Recount().then_erase()};
    changes_rtrees = true;
  }

  [[nodiscard]] bool is_made() const noexcept { return is_made_; }

 private:
  void begin(Attempt& attempt) override { attempt.depends_on = write_.begin(attempt); }
  void end() noexcept override { write_.end(is_made_); }

  void save_old_copies(Recorder& recorder) override { write_.save_old_values(recorder); }

  bool try_with(WriteBuffer& buffer, Attempt& attempt) override {
    if (write_.changes() == 0) {
      engine_.tree().storage().health().require_writable();
      return true;
    }
    WritePlan plan(buffer.filter(), 1);
    write_.add_to(plan);
    StampingPoint point(attempt.recorder, {&write_, 1});
    is_made_ = buffer.write(attempt.self, plan, {.point = &point}).value_or(false);
    attempt.note_outcome(plan);
    return is_made_;
  }

  void apply(Attempt& attempt) override {
    if (is_insert_) engine_.tree().insert(attempt.self, record_, attempt.recorder);
    is_made_ = is_insert_ || engine_.tree().erase(attempt.self, record_, attempt.recorder);
    write_.note_direct();
  }

  void apply_in_full_store(Attempt& attempt, const WriteBuffer::Bypass& bypass) override {
    if (write_.changes() == 0) return;
    write_.exclude_readers();
    if (!item_.is_buffered) return apply(attempt);
    if (item_.after != 0) bypass.fail();
    is_made_ = bypass.revoke(*engine_.own_buffer(), item_.key, attempt.recorder, [&] {
      while (engine_.tree().erase(attempt.self, record_)) {
      }
    });
    write_.note_direct();
  }

  RTreeEngine& engine_;
  const std::uint64_t* record_;
  bool is_insert_;
  bool is_made_ = false;
  spatial::EntryKey key_;
  RTreeWrite::Item item_;
  RTreeWrite write_;
};

}  // namespace

class RTreeEngine::Load final : public Mutation {
 public:
  Load(RTreeEngine& engine, std::span<const std::uint64_t> records) noexcept : engine_(engine), records_(records) {}

 private:
  void save_old_values(Recorder& recorder) override {
    std::vector<std::string> keys;
    for (std::size_t at = 0; at < records_.size(); at += engine_.space().record_words()) {
      keys.emplace_back(spatial::EntryKey(engine_.space(), &records_[at]).view());
    }
    std::ranges::sort(keys);
    keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
    for (const std::string& key : keys) engine_.save_old_value(recorder, key, 0);
  }

  void apply(Attempt& attempt) override {
    engine_.forget_drained();
    engine_.tree_.bulk_load(records_, attempt.recorder);
    engine_.entries_ = kUncounted;
  }

  void apply_in_full_store(Attempt& attempt, const WriteBuffer::Bypass& bypass) override {
    if (!engine_.own_buffer_->is_empty()) bypass.fail();
    apply(attempt);
  }

  RTreeEngine& engine_;
  std::span<const std::uint64_t> records_;
};

RTreeEngine::RTreeEngine(StoreEngine& store, const IndexInfo& info)
    : Table(store),
      recording_(store.history()->snapshots().recording()),
      tree_(store.storage(), info.root, spatial::shape_of(info.schema, store.storage().path())),
      undo_tree_(std::make_shared<UndoTree>()) {
  if (const WriteBuffer* const buffer = store.write_path().buffer()) {
    own_buffer_ = std::make_unique<IndexBuffer>(tree_);
    buffered_.emplace(tree_.space(), *buffer);
  }
  if (Follower* const follower = store.follower()) followed_.emplace(*follower, info, tree_.space());
}

RTreeEngine::~RTreeEngine() = default;

void RTreeEngine::require_sound(const std::uint64_t* box) const {
  if (space().sound(box)) [[likely]] {
    return;
  }
  reporting_memory(tree_.storage().path(), [&] {
    fail(Errc::invalid_argument, tree_.storage().path(),
         "the box (" + space().to_text(box) + ") is inverted or has a NaN",
         "give numbers with min <= max on every axis");
  });
}

/// The first branch is the write path where none of its steps applies. It must make few stores: they all queue behind
/// the last write's fence, and once the queue is full the search for a leaf no longer overlaps that wait.
template <class F>
[[gnu::always_inline]] inline bool RTreeEngine::change(const std::uint64_t* record, bool is_insert,
                                                       const F& write_plainly) {
  if (Storage& storage = tree_.storage(); own_buffer_ == nullptr && !storage.is_read_only()) {
    const std::optional<bool> is_made = reporting_memory(storage.path(), [&] {
      Participant& self = storage.participants().self();
      const WriteGate::Pass pass(storage.gate(), self);
      const bool is_plain = is_undisturbed() && !recording_.load(std::memory_order_relaxed);
      return is_plain ? std::optional(write_plainly(self)) : std::nullopt;
    });
    if (is_made) return *is_made;
  }
  return change_in_general(record, is_insert);
}

bool RTreeEngine::change_in_general(const std::uint64_t* record, bool is_insert) {
  SingleChange change(*this, record, is_insert);
  store().write_path().run(std::array<Table*, 1>{this}, change);
  return change.is_made();
}

void RTreeEngine::insert(const std::uint64_t* record) {
  change(record, true, [&](Participant& self) {
    tree_.insert(self, record);
    return true;
  });
}

bool RTreeEngine::erase(const std::uint64_t* record) {
  return change(record, false, [&](Participant& self) { return tree_.erase(self, record); });
}

void RTreeEngine::bulk_load(std::span<const std::uint64_t> records) {
  const LoadLock lock(*this);
  Load load(*this, records);
  store().write_path().run({}, load);
}

bool RTreeEngine::relocate_next(Participant& self, spatial::Tree::Cursor& cursor) {
  WriteBuffer* const buffer = store().write_path().buffer();
  const auto no_merge = buffer != nullptr ? buffer->hold_drain() : std::unique_lock(writing_);
  return tree_.relocate_next(self, cursor);
}

void RTreeEngine::save_old_value(Recorder& recorder, std::string_view key, std::uint64_t copies) {
  recorder.hold(undo_tree_, key, PackedLayout::LookupKey(key).hash() ^ salt_for(tree_.owner()));
  if (copies != 0) recorder.save(value_bytes(copies));
}

/// They will show later than the snapshot, which would otherwise have to wait for their sync. One that becomes durable
/// meanwhile may get a wrong old value, but it is then older than every snapshot.
void RTreeEngine::record_unsynced_writes() {
  if (!buffered_) return;
  Participant& self = tree_.storage().participants().self();
  for (const auto& [record, sequence] : buffered_->unsynced()) {
    const spatial::EntryKey key(space(), record.data());
    std::uint64_t copies = 0;
    {
      const Epochs::Pin pin(tree_.storage().epochs(), self);
      const std::optional<Logged> write =
          IndexBuffer::find_as_of(own_buffer_->memtables(), key.view(), own_buffer_->hash_of(key.view()), sequence - 1);
      copies = write ? copies_after(*write) : tree_.copies_of(record.data());
    }
    Recorder recorder(*store().history(), self, nullptr);
    save_old_value(recorder, key.view(), copies);
    if (recorder.reached_in_log(sequence - 1, sequence)) recorder.finish();
  }
}

void RTreeEngine::forget_drained() noexcept {
  if (own_buffer_ == nullptr || !own_buffer_->is_empty()) return;
  buffered_->clear();
  if (entries_ != kUncounted) return;
  if (const std::optional<std::uint64_t> count = tree_.entries().read()) entries_ = static_cast<std::int64_t>(*count);
}

std::vector<Logged> RTreeEngine::buffered_writes() const {
  std::vector<Logged> writes;
  for (const Memtable* const memtable : own_buffer_->memtables()) {
    if (memtable != nullptr) memtable->append_all(writes);
  }
  std::erase_if(writes,
                [&](const Logged& write) { return own_buffer_->find(write.record->key())->record != write.record; });
  return writes;
}

void RTreeEngine::take_in_log() {
  for (const Logged& write : buffered_writes()) {
    static_cast<void>(tree_.checked_record(write.record->key()));
    buffered_->add({write.record->key(), copies_after(write), !write.erase});
    buffered_->stamp(store().write_path().buffer()->completed(), true);
    buffered_->finish(true);
  }
}

std::uint64_t RTreeEngine::known_size() {
  if (own_buffer_ == nullptr || own_buffer_->is_empty()) return Table::known_size();
  if (const std::int64_t entries = entries_; entries != kUncounted) return static_cast<std::uint64_t>(entries);
  const WriteGate::Pause pause(tree_.storage().gate());
  if (!is_open()) fail_closed();
  const std::unique_lock no_drain = store().write_path().buffer()->hold_drain();
  std::uint64_t entries = Table::known_size();
  for (const Logged& write : buffered_writes()) {
    entries += copies_after(write) - tree_.copies_of(spatial::record_in(write.record->key()).data());
  }
  entries_ = static_cast<std::int64_t>(entries);
  return entries;
}

void RTreeEngine::copy_to(Table& copy, const std::shared_ptr<SnapshotState>& snapshot) {
  const Records records = RTreeViewpoint(*this, snapshot).search(spatial::Relation::intersects, nullptr);
  for (std::size_t at = 0; at < records.size(); at += space().record_words()) {
    if (!space().sound(&records[at])) tree_.storage().fail_at(tree_.root_ref(), "a box is inverted or not a number");
  }
  static_cast<RTreeEngine&>(copy).bulk_load(records);
}

}  // namespace pmtree::detail
