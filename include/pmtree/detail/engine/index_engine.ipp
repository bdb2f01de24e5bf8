#include "pmtree/detail/engine/index_engine.hpp"

#include "pmtree/detail/concurrency/shared_loop.hpp"
#include "pmtree/detail/data/view_sink.hpp"
#include "pmtree/detail/engine/batch.hpp"
#include "pmtree/detail/engine/load_lock.hpp"
#include "pmtree/detail/engine/range_erase.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/engine/view_scanner.hpp"
#include "pmtree/detail/follower/followed_index.hpp"
#include "pmtree/detail/tree/bulk_merge.hpp"
#include "pmtree/detail/tree/tree_audit.hpp"

namespace pmtree::detail {
namespace {

constexpr unsigned kDetoursNotedAtOnce = 32;

template <NodeLayout Layout>
class SingleWrite final : public Mutation {
 public:
  SingleWrite(IndexEngine<Layout>& index, const Write<Layout>& write, const Condition<Layout>& condition) noexcept
      : index_(index), write_(write), condition_(condition) {
    is_single = index.own_buffer() == nullptr;
  }

  [[nodiscard]] bool written() const noexcept { return written_; }

 private:
  void save_old_values(Recorder& recorder) override { index_.save_old_values(recorder, std::span(&write_, 1)); }

  bool try_with(WriteBuffer& buffer, Attempt& attempt) override {
    WritePlan plan(buffer.filter(), 1);
    plan.add(*index_.own_buffer(), std::span(&write_, 1));
    const auto kind = static_cast<WriteBuffer::ByteCondition::Kind>(condition_.kind);
    const std::optional<bool> written =
        buffer.write(attempt.self, plan, {kind, value_bytes(condition_.expected), attempt.recorder});
    written_ = written.value_or(false);
    attempt.note_outcome(plan);
    return written.has_value();
  }

  void apply(Attempt& attempt) override {
    written_ = index_.tree().write(attempt.self, write_, {condition_.kind, condition_.expected, attempt.recorder});
  }

  void apply_in_full_store(Attempt& attempt, const WriteBuffer::Bypass& bypass) override {
    const KeyBytes key(write_.key());
    const std::optional<Logged> buffered = index_.own_buffer()->find(key.view());
    if (!buffered) return apply(attempt);
    if (condition_.rules_out(!buffered->erase)) return;
    if (!write_.erase) bypass.fail();
    written_ = bypass.revoke(*index_.own_buffer(), key.view(), attempt.recorder,
                             [&] { index_.tree().write(attempt.self, write_, {Condition<Layout>::present}); });
  }

  IndexEngine<Layout>& index_;
  const Write<Layout>& write_;
  const Condition<Layout>& condition_;
  bool written_ = false;
};

}  // namespace

template <NodeLayout Layout>
IndexEngine<Layout>::IndexEngine(StoreEngine& store, const IndexInfo& info)
    : Table(store),
      salt_(salt_for(owner_for(info.root))),
      history_(*store.history()),
      recording_(store.history()->snapshots().recording()),
      tree_(store.forest(), info.root, info.schema),
      undo_tree_(std::make_shared<UndoTree>(std::make_shared<CopyList>())) {
  if (WriteBuffer* const shared = buffer()) {
    own_buffer_ = std::make_unique<IndexBuffer>(tree_, undo_tree_);
    filter_ = &shared->filter();
    tree_.mark_overlaid();
  }
  if (Follower* const follower = store.follower()) followed_ = std::make_unique<FollowedIndex<Layout>>(*follower, info);
}

template <NodeLayout Layout>
IndexEngine<Layout>::~IndexEngine() = default;

template <NodeLayout Layout>
WriteBuffer* IndexEngine<Layout>::buffer() const noexcept {
  return store().write_path().buffer();
}

template <NodeLayout Layout>
CopyList* IndexEngine<Layout>::copies() const noexcept {
  return undo_tree_->copies().get();
}

template <NodeLayout Layout>
void IndexEngine<Layout>::leave_store() noexcept {
  tree_.forest().forget_filled(tree_);
  history_.copies().note_drop(*copies());
}

template <NodeLayout Layout>
bool IndexEngine<Layout>::read_through_buffer(Key key, Sequence last,
                                              FunctionRef<void(const typename Layout::Record&)> take,
                                              FunctionRef<bool(Participant&, const LookupKey&)> from_tree) {
  const LookupKey lookup(key);
  Participant& self = storage().participants().self();
  const TreeBase::Pin pin(tree_, self);
  const std::uint32_t hash = lookup.hash() ^ salt_;
  std::optional<Logged> write = own_buffer_->find(lookup.bytes(), hash);
  if (const WriteBuffer& shared = *buffer(); write && last == kVisible) {
    if (write->record->sequence > shared.visible().load(std::memory_order_acquire))
      write = shared.find_visible(own_buffer_->memtables(), lookup.bytes(), hash);
  } else if (write && write->record->sequence > last) {
    write = IndexBuffer::find_as_of(own_buffer_->memtables(), lookup.bytes(), hash, shared.read_point(last));
    if (++self.detours % kDetoursNotedAtOnce == 0)
      history_.copies().note_detours(*copies(), last, shared.completed(), kDetoursNotedAtOnce);
  }
  if (!write) return from_tree(self, lookup);
  if (!write->erase) take(to_write<Layout>(write->change()).record);
  return !write->erase;
}

template <NodeLayout Layout>
bool IndexEngine<Layout>::get_owned(Key key, OwnedSink<Layout>& sink, Sequence last) {
  return get_into(key, sink, last);
}

template <NodeLayout Layout>
template <class Sink>
bool IndexEngine<Layout>::get_latest(Key key, Sink& sink) {
  return may_be_buffered(LookupKey(key)) ? get_into(key, sink, kLatest) : get(key, sink);
}

template <NodeLayout Layout>
bool IndexEngine<Layout>::write_in_general(Key key, typename Layout::Value value, bool erase,
                                           typename Condition<Layout>::Kind kind, typename Layout::Value expected) {
  if (tree_.state() == 0 && recording_.load(std::memory_order_acquire) && !is_exempt()) {
    // With so few instructions, the processor starts the next write's cache misses while it waits for this one's.
    bool written = false;
    const auto run = [&]() __attribute__((always_inline)) {
      const LookupKey lookup(key);
      Participant& self = storage().participants().self();
      const Trail trail = prefetch_old_value(self, lookup);
      return store().write_path().try_to_run_single(this, self, [&](Recorder& recorder) __attribute__((always_inline)) {
        history_.clock().prefetch_to_tick();
        save_old_value(self, recorder, lookup, trail);
        if constexpr (Layout::kFixedSize) {
          written = tree_.write_plainly(self, {{key, value}, erase}, {kind, expected, &recorder});
        } else {
          written = tree_.write(self, {{key, value}, erase}, {kind, expected, &recorder}, trail.index);
        }
      });
    };
    if (reporting_memory(storage().path(), run)) return written;
  }
  const Write<Layout> write = {{key, value}, erase};
  const Condition<Layout> condition = {kind, expected};
  SingleWrite<Layout> mutation(*this, write, condition);
  store().write_path().run(std::array<Table*, 1>{this}, mutation);
  if (own_buffer_ != nullptr) buffer()->nap_if_crowded(storage().participants().self());
  return mutation.written();
}

/// A try that fails has lost to another writer, and does not wait for that one's sync.
template <NodeLayout Layout>
std::uint64_t IndexEngine<Layout>::update_word(Key key, std::size_t bytes,
                                               FunctionRef<std::uint64_t(std::uint64_t)> change) {
  require_within_limits(key);
  const auto as_value = [&](const std::uint64_t& word) {
    return Layout::value_from_bytes(value_bytes(word).substr(0, Layout::kFixedSize ? sizeof word : bytes));
  };
  for (;;) {
    OwnedSink<Layout> sink;
    const bool present = get_latest(key, sink);
    const typename Layout::OwnedValue found = sink.result();
    if (present && !Layout::kFixedSize && value_bytes(found).size() != bytes) fail_value_size();
    std::uint64_t old = 0;
    if (present) append_bytes(reinterpret_cast<char*>(&old), value_bytes(found));
    const std::uint64_t changed = change(old);
    const Write<Layout> put = {{key, as_value(changed)}};
    const Condition<Layout> unchanged = {present ? Condition<Layout>::equal : Condition<Layout>::absent, as_value(old)};
    if (own_buffer_ == nullptr) {
      if (write(put, unchanged)) return old;
      continue;
    }
    SingleWrite<Layout> mutation(*this, put, unchanged);
    const Sequence sequence = store().write_path().submit(std::array<Table*, 1>{this}, mutation);
    if (!mutation.written()) continue;
    store().write_path().await_promise(sequence);
    return old;
  }
}

template <NodeLayout Layout>
void IndexEngine<Layout>::apply(const WriteList<Layout>& batch) {
  apply_batch(std::array<AnyBatchPart, 1>{BatchPart<Layout>{this, &batch}});
}

template <NodeLayout Layout>
std::size_t IndexEngine<Layout>::erase_range(Key from, Key to) {
  require_within_limits(from);
  require_within_limits(to);
  if (from >= to) return 0;
  return reporting_memory(storage().path(), [&] { return RangeErase<Layout>(*this, from, to).run(); });
}

template <NodeLayout Layout>
std::uint64_t IndexEngine<Layout>::known_size() {
  return own_buffer_ != nullptr ? buffer()->count(*own_buffer_) : Table::known_size();
}

template <NodeLayout Layout>
std::uint64_t IndexEngine<Layout>::count_entries() {
  return tree_.count_entries(storage().participants().self());
}

template <NodeLayout Layout>
bool IndexEngine<Layout>::copy_followed(Key key, CopyTarget target) {
  return followed_->get(key, target);
}

template <NodeLayout Layout>
Glimpse IndexEngine<Layout>::glimpse_followed(std::uint64_t key) const noexcept {
  return followed_->glimpse(key);
}

template <NodeLayout Layout>
bool IndexEngine<Layout>::contains_followed(Key key) {
  return followed_->contains(key);
}

template <NodeLayout Layout>
std::uint64_t IndexEngine<Layout>::count_followed() {
  std::uint64_t count = 0;
  FollowedScanner<Layout> scanner(*followed_, Reading::keys);
  for (auto page = scanner.seek({}, kSlots); !page.empty(); page = scanner.more(kSlots)) count += page.size();
  return count;
}

template <NodeLayout Layout>
void IndexEngine<Layout>::audit(Audit& audit) {
  audit_tree(audit, tree_);
}

template <NodeLayout Layout>
void IndexEngine<Layout>::save_old_value(Participant& self, Recorder& recorder, const LookupKey& lookup,
                                         const Trail& trail) {
  recorder.hold(undo_tree_, lookup.bytes(), lookup.hash() ^ salt_, trail);
  const auto read = [&](auto& sink) __attribute__((always_inline)) {
    {
      const Epochs::Pin pin(storage().epochs(), self);
      if (tree_.state() == 0 && trail.index.epoch == storage().epochs().current())
        return get_from(self, lookup, trail.index.node, sink);
    }
    return get_latest(lookup.key(), sink);
  };
  if constexpr (Layout::kFixedSize) {
    if (OwnedSink<Layout> sink; read(sink)) recorder.save(sink.result());
  } else {
    if (ViewSink sink(storage()); read(sink)) recorder.save(sink.result());
  }
}

template <NodeLayout Layout>
void IndexEngine<Layout>::save_old_value(Recorder& recorder, Key key) {
  save_old_value(storage().participants().self(), recorder, LookupKey(key), {});
}

template <NodeLayout Layout>
void IndexEngine<Layout>::save_old_values(Recorder& recorder, std::span<const Write<Layout>> writes) {
  constexpr std::size_t kAtOnce = 16;
  std::array<LookupKey, kAtOnce> lookups;
  std::array<Art::Search, kAtOnce> searches;
  std::array<Trail, kAtOnce> trails;
  Participant& self = storage().participants().self();
  for (std::size_t count = 0; !writes.empty(); writes = writes.subspan(count)) {
    count = std::min(writes.size(), kAtOnce);
    for (std::size_t at = 0; at < count; ++at) {
      lookups[at] = LookupKey(writes[at].key());
      history_.filter().prefetch_to_add(lookups[at].hash() ^ salt_);
    }
    {
      const TreeBase::Pin pin(tree_, self);
      tree_.hint_all(self, std::span(lookups).first(count), searches);
      for (std::size_t at = 0; at < count; ++at) {
        if constexpr (Layout::kFixedSize)
          Layout::prefetch_record(storage().template at<Node>(searches[at].here), lookups[at], 3);
        trails[at] = {{pin.epoch(), searches[at].here}, undo_tree_->prefetch_for(lookups[at].bytes())};
      }
    }
    for (std::size_t at = 0; at < count; ++at) save_old_value(self, recorder, lookups[at], trails[at]);
  }
}

template <NodeLayout Layout>
Trail IndexEngine<Layout>::prefetch_old_value(Participant& self, const LookupKey& lookup) {
  history_.filter().prefetch_to_add(lookup.hash() ^ salt_);
  const TreeBase::Pin pin(tree_, self);
  Trail trail = {{pin.epoch(), tree_.hint_to_write(self, lookup, 0)}};
  if (!history_.backlog().is_open()) trail.undo = undo_tree_->prefetch_for(lookup.bytes());
  Layout::prefetch_record(storage().template at<Node>(trail.index.node), lookup, 3);
  return trail;
}

template <NodeLayout Layout>
void IndexEngine<Layout>::copy_to(Table& copy, const std::shared_ptr<SnapshotState>& snapshot) {
  Loader loader(static_cast<IndexEngine&>(copy));
  ViewScanner<Layout> scanner(Viewpoint<Layout>(*this, snapshot), Reading::records);
  typename Layout::Record record = {};
  bool has_begun = false;
  loader.add_all([&]() -> const typename Layout::Record* {
    if (!(std::exchange(has_begun, true) ? scanner.next(kSlots) : scanner.seek({}, {}, kSlots))) return nullptr;
    record = scanner.record();
    return &record;
  });
  loader.finish();
}

/// Adds the pending records.
template <NodeLayout Layout>
class IndexEngine<Layout>::Loader::Step final : public Mutation {
 public:
  Step(IndexEngine& engine, std::span<const Write<Layout>> writes) noexcept : engine_(engine), writes_(writes) {}

 private:
  void save_old_values(Recorder& recorder) override {
    for (const Write<Layout>& write : writes_)
      recorder.hold(engine_.undo_tree_, KeyBytes(write.key()).view(), engine_.hash_of(write.key()));
  }

  void apply(Attempt& attempt) override {
    Forest& forest = engine_.tree_.forest();
    AnyTreeWrites part = TreeWrites<Layout>{&engine_.tree_, writes_};
    try {
      // A merge locks no node, and so has no commit point.
      if (engine_.storage().writes_in_bulk() && attempt.recorder == nullptr) {
        static_cast<void>(merge_first(
            forest, attempt.self, {&part, 1}, PTRDIFF_MAX, MergeOf::new_writes, [] { return std::size_t{0}; },
            [](AtomicUpdate&, bool) {}));
        return;
      }
    } catch (const Error& error) {
      if (error.code() != Errc::no_space) throw;  // The other way also waits for the room that readers hold up.
    }
    forest.apply(attempt.self, {&part, 1}, Role::shared_writer, attempt.recorder);
  }

  IndexEngine& engine_;
  std::span<const Write<Layout>> writes_;
};

template <NodeLayout Layout>
IndexEngine<Layout>::Loader::Loader(IndexEngine& engine)
    : engine_(engine),
      lock_(reporting_memory(engine.storage().path(), [&] { return std::make_unique<LoadLock>(engine); })),
      step_bytes_(engine.storage().environment().bulk_step_bytes * (engine.storage().writes_in_bulk() ? 32 : 1)) {
  engine.tree_.forest().forget_filled(engine.tree_);  // The load is the tree's sole writer.
  engine.store().write_path().run({}, WritePath::Size::any, [&](Participant&) {
    if (!IndexScanner<Layout>(engine, Reading::keys).seek({}, 1).empty()) {
      fail(Errc::invalid_argument, engine.storage().path(), "bulk_load needs an empty index",
           "use a Batch, or a new index");
    }
    if (engine.own_buffer_ != nullptr && !engine.own_buffer_->is_empty()) {
      fail(Errc::no_space, engine.storage().path(), "the store is full", "erase entries, or give it more room");
    }
    engine.tree_.entries().set(0);
  });
}

template <NodeLayout Layout>
IndexEngine<Layout>::Loader::~Loader() {
  if (!engine_.is_open()) {  // The caller's range has forked, and this is the child.
    [[maybe_unused]] const LoadLock* const leaked = lock_.release();
    return;
  }
  if (finished_ || loaded_ == 0) return;
  try {
    RangeErase<Layout>::undo_load(engine_);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a sorted prefix remains, as after a crash.
  }
}

template <NodeLayout Layout>
void IndexEngine<Layout>::Loader::add_all(FunctionRef<const typename Layout::Record*()> next) {
  // Where steps are short, one would be over before a thread had started.
  const unsigned threads = engine_.storage().writes_in_bulk() ? engine_.storage().pools().pass_threads() : 1;
  WriteList<Layout> gathered;
  std::optional<typename Layout::OwnedKey> last_key;  // Before those.
  const auto gather = [&] {
    while (gathered.memory_bytes() < step_bytes_) {
      const typename Layout::Record* const record = next();
      if (record == nullptr) return false;
      require_next(*record, gathered);
      if (gathered.size() == 0 && last_key && record->key <= *last_key) fail_unsorted();
      gathered.add({*record});
    }
    return true;
  };
  for (bool has_more = true; has_more;) {
    if (pending_.size() != 0) last_key = pending_[pending_.size() - 1].key();
    if (pending_.memory_bytes() > 2 * step_bytes_) {  // So that only one huge value is held at a time.
      flush();
      std::swap(pending_, gathered);
    }
    if (pending_.size() == 0) {
      has_more = gather();
    } else {
      run_in_parallel(threads, 2, [&](std::size_t task) {
        if (task == 0) return write_pending();
        has_more = gather();
      });
    }
    pending_.clear();
    std::swap(pending_, gathered);
  }
}

template <NodeLayout Layout>
void IndexEngine<Layout>::Loader::write_pending() {
  if (!engine_.is_open()) fail_closed();
  Step step(engine_, pending_.view(scratch_));
  engine_.store().write_path().run({}, step);
  loaded_ += pending_.size();
}

template <NodeLayout Layout>
void IndexEngine<Layout>::Loader::flush() {
  write_pending();
  pending_.clear();
}

template <NodeLayout Layout>
void IndexEngine<Layout>::Loader::finish() {
  if (pending_.size() != 0) flush();
  finished_ = true;
}

template <NodeLayout Layout>
void IndexEngine<Layout>::Loader::fail_unsorted() const {
  fail(Errc::invalid_argument, engine_.storage().path(),
       "bulk_load's key at position " + std::to_string(loaded_ + pending_.size()) +
           " is not greater than the one before",
       "sort the input and remove repeated keys");
}

}  // namespace pmtree::detail
