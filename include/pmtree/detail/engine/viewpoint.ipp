#include "pmtree/detail/engine/viewpoint.hpp"

#include <utility>

#include "pmtree/detail/buffer/change.hpp"
#include "pmtree/detail/engine/transaction_state.hpp"
#include "pmtree/detail/engine/view_scanner.hpp"

namespace pmtree::detail {
namespace {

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
std::optional<SharedValue> Viewpoint<Layout>::old_value(Key key) const {
  std::optional<SharedValue> value;
  if (IndexEngine<Layout>& index = engine(); may_have_changed(index, key)) {
    reporting_memory("get", [&] { snapshot_->history().backlog().catch_up(index.undo_tree()); });
    const Epochs::Pin pin(index.storage().epochs(), index.storage().participants().self());
    const UndoRecord* const newest = index.undo_tree().find(KeyBytes(key).view());
    if (const UndoRecord* const record = newest != nullptr ? newest->version_at(listed_->time) : nullptr) {
      reporting_memory("get", [&] { value = record->value; });
    }
  }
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
