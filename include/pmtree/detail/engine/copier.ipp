#include "pmtree/detail/engine/copier.hpp"

#include <utility>

#include "pmtree/detail/engine/snapshot_state.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/engine/view_scanner.hpp"
#include "pmtree/detail/history/index_copy.hpp"
#include "pmtree/detail/platform/at_exit.hpp"

namespace pmtree::detail {
namespace {

/// After each so much the copier asks whether to go on. The first step's records predict the whole copy's size.
constexpr std::uint64_t kCopyStepBytes = 64 << 10;

}  // namespace

Copier::Copier(StoreEngine& store) : store_(store), job_(store.storage().environment().background, [this] { run(); }) {
  store.history()->copies().start([this] { job_.request(); });
}

void Copier::stop() noexcept {
  is_stopping_ = true;
  job_.stop();
}

void Copier::run() {
  History& history = *store_.history();
  history.copies().free_retired();
  const auto is_due = [](const Table& table) { return table.copies() != nullptr && table.copies()->is_due(); };
  for (const std::shared_ptr<Table>& table : store_.open_tables_if(is_due)) {
    if (is_stopping_) return;
    try {
      with_layout(table->base().schema(), [&]<class Layout>(Layout) {
        auto& index = static_cast<IndexEngine<Layout>&>(*table);
        const Time copied_before = index.copies()->copied_before();
        if (const auto order = history.copies().take_order(*index.copies())) make_copy(index, *order);
        if (try_to_exempt(table) || index.copies()->copied_before() != copied_before) history.sweep(index.undo_tree());
      });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the undo records still serve its readers.
    }
  }
}

template <NodeLayout Layout>
void Copier::make_copy(IndexEngine<Layout>& index, const Copies::Order& order) {
  History& history = *store_.history();
  Copies& copies = history.copies();
  // It keeps nothing alive, so what it reads counts only if a real snapshot of that time is alive afterwards.
  const auto stand_in = std::make_shared<SnapshotState>(store_.history());
  stand_in->time = order.time;
  stand_in->logged = history.snapshots().logged_at(order.time).value_or(0);
  stand_in->status = ListedSnapshot::Status::stand_in;

  auto copy = std::make_unique<IndexCopy<Layout>>(order.time, order.most_bytes, store_.storage().id(),
                                                  store_.storage().environment().huge_pages);
  const AtExit uncount([&] { copies.set_unfinished(0); });
  std::uint64_t counted = 0;
  std::uint64_t likely_bytes = 0;
  const auto goes_on = [&] {
    if (counted == 0 && copy->size() != 0) {
      likely_bytes = copy->bytes() / copy->size() * index.base().entries().read().value_or(0);
    }
    counted = copy->bytes();
    copies.free_retired();
    return copies.set_unfinished(counted) && likely_bytes <= order.most_bytes && !is_stopping_ &&
           !history.is_pressed() && history.snapshots().has_any_at(order.time);
  };
  const auto add_all = [&] {
    ViewScanner<Layout> scanner(Viewpoint<Layout>(index, stand_in), Reading::records);
    for (bool valid = scanner.seek({}, {}, kSlots); valid; valid = scanner.next(kSlots)) {
      for (const typename Layout::Record& record : scanner.take_run(SIZE_MAX)) {
        if (!copy->add(scanner.live().whole(record))) return false;
      }
      if (copy->bytes() - counted >= kCopyStepBytes && !goes_on()) return false;
    }
    return true;
  };

  const bool is_whole = add_all();
  if (!history.snapshots().has_any_at(order.time)) return;
  if (!is_whole) return copies.put_off(*index.copies(), likely_bytes + likely_bytes / 8);
  copy->finish();
  copies.publish(index.undo_tree().copies(), std::move(copy));
}

bool Copier::try_to_exempt(const std::shared_ptr<Table>& table) {
  SnapshotList& snapshots = store_.history()->snapshots();
  const Time copied_before = table->copies()->copied_before();
  if (table->is_exempt() || !snapshots.are_all_before(copied_before)) return false;
  const WriteGate::Pause pause(store_.storage().gate());
  if (!snapshots.try_to_exempt(copied_before)) return false;
  exempt_.emplace_back(table);
  table->is_exempt_ = true;
  return true;
}

void Copier::end_exemptions() noexcept {
  for (const std::weak_ptr<Table>& exempt : exempt_) {
    if (const std::shared_ptr<Table> table = exempt.lock()) table->is_exempt_ = false;
  }
  exempt_.clear();
  store_.history()->snapshots().end_exemptions();
}

}  // namespace pmtree::detail
