#include "pmtree/detail/engine/raw_cursor.hpp"

#include <utility>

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
RawCursor<Layout>::RawCursor(RawCursor&& other) noexcept = default;

template <NodeLayout Layout>
RawCursor<Layout>& RawCursor<Layout>::operator=(RawCursor&& other) noexcept = default;

template <NodeLayout Layout>
RawCursor<Layout>::~RawCursor() = default;

template <NodeLayout Layout>
RawCursor<Layout> RawCursor<Layout>::another(Reading reading) const {
  require_open();
  return RawCursor(table_, reading);
}

template <NodeLayout Layout>
void RawCursor<Layout>::seek(const Start<Layout>& start) {
  require_open();
  direction_ = start.direction;
  page_ = {};
  arrive(scanner_->seek(start, kSlots));
}

}  // namespace pmtree::detail
