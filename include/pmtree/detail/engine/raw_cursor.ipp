#include "pmtree/detail/engine/raw_cursor.hpp"

#include <utility>

#include "pmtree/detail/engine/snapshot_state.hpp"
#include "pmtree/detail/engine/view_scanner.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
RawCursor<Layout>::RawCursor(const IndexHandle<Layout>& handle) : RawCursor(handle.share(), Reading::records) {}

template <NodeLayout Layout>
RawCursor<Layout>::RawCursor(std::shared_ptr<Table> table, Reading reading) : table_(std::move(table)) {
  auto& engine = static_cast<IndexEngine<Layout>&>(*table_);
  scanner_ = reporting_memory(engine.storage().path(),
                              [&] { return std::make_unique<IndexScanner<Layout>>(engine, reading); });
}

template <NodeLayout Layout>
RawCursor<Layout>::RawCursor(const Viewpoint<Layout>& viewpoint, Reading reading)
    : table_(viewpoint.table()),
      view_(reporting_memory("cursor", [&] { return std::make_unique<ViewScanner<Layout>>(viewpoint, reading); })) {}

template <NodeLayout Layout>
RawCursor<Layout>::RawCursor(RawCursor&& other) noexcept = default;

template <NodeLayout Layout>
RawCursor<Layout>& RawCursor<Layout>::operator=(RawCursor&& other) noexcept = default;

template <NodeLayout Layout>
RawCursor<Layout>::~RawCursor() = default;

template <NodeLayout Layout>
RawCursor<Layout> RawCursor<Layout>::another(Reading reading) const {
  require_open();
  return view_ != nullptr ? RawCursor(view_->viewpoint(), reading) : RawCursor(table_, reading);
}

template <NodeLayout Layout>
void RawCursor<Layout>::seek(const Start<Layout>& start, std::optional<typename Layout::Key> until) {
  require_open();
  direction_ = start.direction;
  page_ = {};
  valid_ = false;
  view_ != nullptr ? arrive_in_view(view_->seek(start, until, kSlots)) : arrive(scanner_->seek(start, kSlots));
}

template <NodeLayout Layout>
void RawCursor<Layout>::move_in_view(Direction direction) {
  if (!valid_) return;
  if (direction != direction_) return seek({direction, record_.key, false});
  valid_ = false;
  view_->viewpoint().snapshot().require_alive();
  arrive_in_view(view_->next(kSlots));
}

template <NodeLayout Layout>
void RawCursor<Layout>::arrive_in_view(bool found) {
  if (found) record_ = view_->record();
  valid_ = found;
}

}  // namespace pmtree::detail
