#include "pmtree/detail/engine/rtree_viewpoint.hpp"

#include <map>
#include <string>

#include "pmtree/detail/engine/transaction_state.hpp"
#include "pmtree/detail/spatial/entry_key.hpp"

namespace pmtree::detail {

RTreeViewpoint::RTreeViewpoint(RTreeEngine& engine, std::shared_ptr<SnapshotState> snapshot) noexcept
    : table_(std::shared_ptr<Table>(), &engine), snapshot_(std::move(snapshot)) {}

RTreeViewpoint::RTreeViewpoint(const TableHandle& handle, const std::shared_ptr<SnapshotState>& snapshot)
    : table_(handle.share()), snapshot_(snapshot) {
  if (snapshot == nullptr) fail_closed();
  snapshot->require_of(table_->store());
}

RTreeViewpoint::RTreeViewpoint(const TableHandle& handle, const std::shared_ptr<TransactionState>& transaction)
    : RTreeViewpoint(handle, std::shared_ptr<SnapshotState>(transaction)) {
  part_ = reporting_memory("transaction", [&] { return &transaction->rtree_part_for(table_); });
}

RTreeEngine& RTreeViewpoint::engine() const {
  if (table_ == nullptr || !table_->is_open()) fail_closed();
  return static_cast<RTreeEngine&>(*table_);
}

auto RTreeViewpoint::search_snapshot(spatial::Relation relation, const std::uint64_t* box) const -> Records {
  RTreeEngine& own = engine();
  snapshot_->require_alive();
  Records records = own.search(relation, box);
  spatial::Recounts old(own.space());
  if (!snapshot_->history().clock().stands_at(*snapshot_)) {
    Storage& storage = own.tree().storage();
    const Epochs::Pin pin(storage.epochs(), storage.participants().self());
    for_each_changed(own, relation, box, snapshot_->time, [&](const UndoRecord& newest, const spatial::Record& record) {
      const UndoRecord* const version = newest.version_at(snapshot_->time);
      if (version != nullptr) old.add(record.data(), spatial::Recount::to(spatial::copies_in(version->value.bytes())));
      return true;
    });
  }
  snapshot_->require_alive();
  old.lay_over(records);
  return records;
}

auto RTreeViewpoint::search(spatial::Relation relation, const std::uint64_t* box) const -> Records {
  if (box != nullptr) engine().require_sound(box);
  return reporting_memory("query", [&] {
    Records records = search_snapshot(relation, box);
    if (part_ == nullptr) return records;
    part_->note_window(relation, box);
    spatial::Recounts own(engine().space());
    part_->gather_own_writes(relation, box, own);
    own.lay_over(records);
    return records;
  });
}

auto RTreeViewpoint::nearest(const std::uint64_t* point, std::size_t count) const -> Records {
  engine().require_sound(point);
  snapshot_->require_alive();
  return reporting_memory("query", [&] {
    return engine().nearest(point, count,
                            [&](const std::uint64_t* window) { return search(spatial::Relation::intersects, window); });
  });
}

void RTreeViewpoint::visit_nearest(const std::uint64_t* point, FunctionRef<bool(const std::uint64_t*)> visit) const {
  const RTreeViewpoint own = *this;  // The visitor may replace the view.
  static_cast<void>(engine());
  detail::visit_nearest(own.table_, point, [&](std::size_t count) { return own.nearest(point, count); }, visit);
}

RTreePart& RTreeViewpoint::running_part(const std::uint64_t* record) const {
  engine().tree().storage().require_write_access();
  engine().require_sound(record);
  part_->transaction().require_running();
  return *part_;
}

void RTreeViewpoint::insert(const std::uint64_t* record) const {
  RTreePart& part = running_part(record);
  const spatial::EntryKey key(engine().space(), record);
  reporting_memory("transaction", [&] { part.write(key.view(), part.own_write(key.view()).then_insert()); });
}

std::pair<bool, ReadOnDemand> RTreeViewpoint::erase(const std::uint64_t* record) const {
  RTreePart& part = running_part(record);
  const spatial::Space& space = engine().space();
  const spatial::EntryKey key(space, record);
  return reporting_memory("transaction", [&] {
    const spatial::Recount recount = part.own_write(key.view());
    bool is_present = recount.of(0) != 0;
    bool* is_asked = nullptr;
    if (!is_present) {
      const Records found = search_snapshot(spatial::Relation::covers, record);
      std::uint64_t copies = 0;
      for (std::size_t at = 0; at < found.size(); at += space.record_words()) {
        copies += spatial::EntryKey(space, &found[at]).view() == key.view() ? 1 : 0;
      }
      is_present = recount.of(copies) != 0;
      is_asked = &part.note_erase(key.view());
    }
    part.write(key.view(), recount.then_erase());
    return std::pair(is_present, ReadOnDemand({snapshot_, &part.transaction()}, is_asked));
  });
}

/// Each round starts afresh, and passes over what is nearer than the last entry visited. Of those that are just as
/// near, it remembers which it has visited.
void visit_nearest(const std::shared_ptr<Table>& table, const std::uint64_t* point,
                   FunctionRef<std::vector<std::uint64_t>(std::size_t)> nearest,
                   FunctionRef<bool(const std::uint64_t*)> visit) {
  const spatial::Space& space = static_cast<RTreeEngine&>(*table).space();
  const std::size_t words = space.record_words();
  spatial::Distance reached = 0;
  std::map<std::string, std::uint64_t, std::less<>> visited;
  for (std::size_t count = 16;; count *= 4) {
    const std::vector<std::uint64_t> records = nearest(count);
    std::map<std::string, std::uint64_t, std::less<>> met;
    for (const std::uint64_t* record = records.data(); record != records.data() + records.size(); record += words) {
      const spatial::Distance distance = space.distance_to(record, point);
      if (distance < reached) continue;
      if (std::exchange(reached, distance) != distance) {
        visited.clear();
        met.clear();
      }
      const bool is_new = reporting_memory("nearest", [&] {
        const std::string key(spatial::EntryKey(space, record).view());
        std::uint64_t& copies = visited[key];
        const std::uint64_t number = ++met[key];
        return number > std::exchange(copies, std::max(copies, number));
      });
      if (is_new && !visit(record)) return;
    }
    if (records.size() / words < count) return;
  }
}

}  // namespace pmtree::detail
