#include "pmtree/detail/engine/viewpoint.hpp"

#include <utility>

#include "pmtree/detail/buffer/change.hpp"
#include "pmtree/detail/engine/transaction_state.hpp"
#include "pmtree/detail/engine/view_scanner.hpp"
#include "pmtree/detail/history/index_copy.hpp"

namespace pmtree::detail {
namespace {

constexpr std::atomic<Time> kNeverCopied = 0;

/// A pointer that keeps nothing alive, and so is free to copy.
template <class T>
std::shared_ptr<T> borrow(T* object) noexcept {
  return {std::shared_ptr<T>(), object};
}

template <class State>
std::shared_ptr<State> checked(const std::shared_ptr<State>& state, Table& table) {
  if (state == nullptr) fail_closed();
  state->require_of(table.store());
  return state;
}

}  // namespace

template <NodeLayout Layout>
Viewpoint<Layout>::Viewpoint(std::shared_ptr<Table> table, std::shared_ptr<SnapshotState> snapshot) noexcept
    : table_(std::move(table)),
      snapshot_(std::move(snapshot)),
      listed_(snapshot_.get()),
      copied_before_(listed_->wants_copies ? &static_cast<IndexEngine<Layout>&>(*table_).copies()->copied_before()
                                           : &kNeverCopied),
      clock_(&snapshot_->history().clock()),
      filter_(&snapshot_->history().filter()) {}

template <NodeLayout Layout>
Viewpoint<Layout>::Viewpoint(IndexEngine<Layout>& engine, const std::shared_ptr<SnapshotState>& snapshot) noexcept
    : Viewpoint(borrow<Table>(&engine), snapshot) {}

template <NodeLayout Layout>
Viewpoint<Layout>::Viewpoint(const IndexHandle<Layout>& handle, const std::shared_ptr<SnapshotState>& snapshot)
    : Viewpoint(handle.share(), checked(snapshot, *handle)) {}

template <NodeLayout Layout>
Viewpoint<Layout>::Viewpoint(const IndexHandle<Layout>& handle, const std::shared_ptr<TransactionState>& transaction)
    : Viewpoint(borrow<Table>(&*handle), checked(transaction, *handle)) {
  part_ = reporting_memory(handle->storage().path(), [&] { return &transaction->part_for(handle); });
}

template <NodeLayout Layout>
const IndexCopy<Layout>& Viewpoint<Layout>::copy(const IndexEngine<Layout>& engine) const {
  const AnyIndexCopy* const copy = engine.copies()->find(listed_->time);
  snapshot_->require_alive();
  if (copy == nullptr) fail_closed();  // The index has been dropped.
  return static_cast<const IndexCopy<Layout>&>(*copy);
}

template <NodeLayout Layout>
auto Viewpoint<Layout>::copied_word(Key key) const -> CopiedWord {
  const auto& index = static_cast<const IndexEngine<Layout>&>(*table_);
  Storage& storage = index.storage();
  const Epochs::Pin pin(storage.epochs(), storage.participants(), storage.participants().self());
  const std::optional<std::uint64_t> found = copy(index).find(key);
  return {found.value_or(0), found.has_value()};
}

template <NodeLayout Layout>
SharedValue Viewpoint<Layout>::copied_value(Key key) const {
  IndexEngine<Layout>& index = engine();
  index.require_within_limits(key);
  Storage& storage = index.storage();
  const Epochs::Pin pin(storage.epochs(), storage.participants(), storage.participants().self());
  const IndexCopy<Layout>& own = copy(index);
  const std::optional<std::uint64_t> found = own.find(key);
  if (!found) return {};
  if constexpr (Layout::kFixedSize) {
    SharedValue value;
    value.set_word(*found);
    return value;
  } else {
    if (const SharedValue* const large = own.large_value_at(*found)) return *large;
    return reporting_memory("get", [&] { return SharedValue(own.record_at(*found).value); });
  }
}

template <NodeLayout Layout>
std::optional<SharedValue> Viewpoint<Layout>::old_value(Key key) const {
  std::optional<SharedValue> value;
  if (IndexEngine<Layout>& index = engine(); !is_copied() && may_have_changed(index, key)) {
    index.storage().persistence().reached(Moment::before_history);
    reporting_memory("get", [&] { snapshot_->history().backlog().catch_up(index.undo_tree()); });
    const Epochs::Pin pin(index.storage().epochs(), index.storage().participants().self());
    const UndoRecord* const newest = index.undo_tree().find(KeyBytes(key).view());
    if (const UndoRecord* const record = newest != nullptr ? newest->version_at(listed_->time) : nullptr) {
      reporting_memory("get", [&] { value = record->value; });
    }
  }
  if (is_copied()) return copied_value(key);
  snapshot_->require_alive();
  if (value && value->is_lost()) snapshot_->expire();
  return value;
}

template <NodeLayout Layout>
std::optional<SharedValue> Viewpoint<Layout>::override_of(Key key) const {
  if (part_ != nullptr) {
    if (const SharedValue* const own = part_->own_write(key)) return *own;
    filter_->prefetch_for(engine().hash_of(key));  // A write to it is likely to follow.
    reporting_memory("transaction", [&] { part_->note_read(key); });
  }
  return old_value(key);
}

template <NodeLayout Layout>
void Viewpoint<Layout>::scan(Key from, std::size_t limit, VisitRun visit) const {
  // A true copy would write to counts that all of the snapshot's readers share.
  Viewpoint borrowed(borrow<Table>(&engine()), borrow(snapshot_.get()));
  borrowed.part_ = part_;
  ViewScanner<Layout> scanner(std::move(borrowed), Reading::records);
  for (bool valid = limit != 0 && scanner.seek({Direction::forward, from}, {}, limit); valid;
       valid = scanner.next(limit)) {
    const auto run = scanner.take_run(limit);
    limit -= run.size();
    if (!visit(run, scanner.live()) || limit == 0) break;
    if (table_ != scanner.viewpoint().table_ || snapshot_ != scanner.viewpoint().snapshot_)
      fail_closed();  // By `visit`.
  }
}

}  // namespace pmtree::detail
