#include "pmtree/detail/engine/index_engine.hpp"

#include "pmtree/detail/engine/backup_scan.hpp"
#include "pmtree/detail/engine/batch.hpp"
#include "pmtree/detail/engine/load_lock.hpp"
#include "pmtree/detail/engine/range_erase.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/tree/bulk_merge.hpp"
#include "pmtree/detail/tree/tree_audit.hpp"

namespace pmtree::detail {
namespace {

template <NodeLayout Layout>
class SingleWrite final : public Mutation {
 public:
  SingleWrite(IndexEngine<Layout>& index, const Write<Layout>& write, const Condition<Layout>& condition) noexcept
      : index_(index), write_(write), condition_(condition) {}

  [[nodiscard]] bool written() const noexcept { return written_; }

 private:
  void save_old_values() override { index_.save_old_value(write_.key()); }

  bool try_with(WriteBuffer& buffer, Participant& self) override {
    WritePlan plan(buffer.filter(), 1);
    plan.add(*index_.own_buffer(), std::span(&write_, 1));
    const auto kind = static_cast<WriteBuffer::ByteCondition::Kind>(condition_.kind);
    const std::optional<bool> written = buffer.write(self, plan, {kind, value_bytes(condition_.expected)});
    written_ = written.value_or(false);
    return written.has_value();
  }

  void apply(Participant& self) override { written_ = index_.tree().write(self, write_, condition_); }

  void apply_in_full_store(Participant& self, const WriteBuffer::Bypass& bypass) override {
    const KeyBytes key(write_.key());
    const std::optional<Logged> buffered = index_.own_buffer()->find(key.view());
    if (!buffered) return apply(self);
    if (condition_.rules_out(!buffered->erase)) return;
    if (!write_.erase) bypass.fail();
    written_ = bypass.revoke(*index_.own_buffer(), key.view(),
                             [&] { index_.tree().write(self, write_, {Condition<Layout>::present}); });
  }

  IndexEngine<Layout>& index_;
  const Write<Layout>& write_;
  const Condition<Layout>& condition_;
  bool written_ = false;
};

}  // namespace

template <NodeLayout Layout>
IndexEngine<Layout>::IndexEngine(StoreEngine& store, const IndexInfo& info)
    : Table(store), tree_(store.forest(), info.root, info.schema) {
  if (WriteBuffer* const shared = buffer()) {
    own_buffer_ = std::make_unique<IndexBuffer>(tree_);
    filter_ = &shared->filter();
    salt_ = own_buffer_->salt();
    tree_.mark_overlaid();
  }
}

template <NodeLayout Layout>
IndexEngine<Layout>::~IndexEngine() = default;

template <NodeLayout Layout>
WriteBuffer* IndexEngine<Layout>::buffer() const noexcept {
  return store().write_path().buffer();
}

template <NodeLayout Layout>
void IndexEngine<Layout>::leave_store() noexcept {
  tree_.forest().template splitter<Layout>().forget(tree_);
}

template <NodeLayout Layout>
bool IndexEngine<Layout>::read_through_buffer(Key key, FunctionRef<void(const typename Layout::Record&)> take,
                                              FunctionRef<bool(Participant&, const LookupKey&)> from_tree) {
  const LookupKey lookup(key);
  Participant& self = storage().participants().self();
  std::optional<TreeBase::Pin> pin(std::in_place, tree_, self);
  const std::optional<Logged> write = own_buffer_->find(lookup.bytes(), lookup.hash() ^ salt_);
  if (!write) return from_tree(self, lookup);
  if (!write->erase) take(to_write<Layout>(write->change()).record);
  const Sequence sequence = write->record->sequence;
  pin.reset();
  reporting_memory(storage().path(), [&] { buffer()->await_promise(sequence); });
  return !write->erase;
}

template <NodeLayout Layout>
bool IndexEngine<Layout>::write_in_general(Write<Layout> write, Condition<Layout> condition) {
  SingleWrite<Layout> mutation(*this, write, condition);
  store().write_path().run(std::array<Table*, 1>{this}, mutation);
  return mutation.written();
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
  return reporting_memory(storage().path(), [&] {
    RangeErase<Layout> mutation(*this, from, to);
    while (!mutation.is_done()) store().write_path().run(std::array<Table*, 1>{this}, mutation);
    return mutation.erased();
  });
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
void IndexEngine<Layout>::audit(Audit& audit) {
  audit_tree(audit, tree_);
}

template <NodeLayout Layout>
void IndexEngine<Layout>::save_old_value(Key key) {
  if (backup_scan_ != nullptr) backup_scan_->preserve(key);
}

template <NodeLayout Layout>
void IndexEngine<Layout>::start_backup() {
  backup_scan_ = std::make_unique<BackupScan<Layout>>(*this);
}

template <NodeLayout Layout>
void IndexEngine<Layout>::stop_backup() noexcept {
  backup_scan_.reset();
}

template <NodeLayout Layout>
void IndexEngine<Layout>::copy_to(Table& copy) {
  Loader loader(static_cast<IndexEngine&>(copy));
  backup_scan_->for_each([&](const auto& record) { loader.add(record); });
  loader.finish();
}

template <NodeLayout Layout>
IndexEngine<Layout>::Loader::Loader(IndexEngine& engine)
    : engine_(engine),
      lock_(reporting_memory(engine.storage().path(), [&] { return std::make_unique<LoadLock>(engine); })),
      step_bytes_(engine.storage().environment().bulk_step_bytes * (engine.storage().writes_in_bulk() ? 32 : 1)) {
  engine.tree_.forest().template splitter<Layout>().forget(engine.tree_);  // The load is the tree's sole writer.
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
    engine_.store().write_path().run({}, WritePath::Size::any,
                                     [&](Participant& self) { engine_.tree_.erase_range(self, Key(), std::nullopt); });
  } catch (...) {  // NOLINT(bugprone-empty-catch): a sorted prefix remains, as after a crash.
  }
}

template <NodeLayout Layout>
void IndexEngine<Layout>::Loader::flush() {
  if (!engine_.is_open()) fail_closed();
  engine_.store().write_path().run({}, WritePath::Size::any, [&](Participant& self) {
    AnyTreeWrites part = TreeWrites<Layout>{&engine_.tree_, pending_.view(scratch_)};
    try {
      if (engine_.storage().writes_in_bulk()) {
        static_cast<void>(merge_first(engine_.tree_.forest(), self, {&part, 1}, PTRDIFF_MAX, MergeOf::new_writes));
        return;
      }
    } catch (const Error& error) {
      if (error.code() != Errc::no_space) throw;  // The other way also waits for the room that readers hold up.
    }
    engine_.tree_.forest().apply(self, {&part, 1});
  });
  loaded_ += pending_.size();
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
