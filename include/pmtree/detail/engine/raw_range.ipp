#include "pmtree/detail/engine/raw_range.hpp"

#include <string>
#include <utility>

namespace pmtree::detail {

template <NodeLayout Layout>
RawRange<Layout>::RawRange(RawCursor<Layout> cursor, Bound from, Bound to)
    : cursor_(std::move(cursor)), from_(from), to_(to) {}

template <NodeLayout Layout>
RawRange<Layout>::RawRange(RawCursor<Layout> cursor, std::string_view prefix)
    : cursor_(std::move(cursor)), from_(Layout::key_from_bytes(prefix)) {
  if (const auto end = end_of_prefix(std::string(prefix))) to_ = Layout::key_from_bytes(*end);
}

template <NodeLayout Layout>
RawRange<Layout>::RawRange(const RawRange& other, Reading reading)
    : cursor_(other.cursor_.another(reading)), from_(other.from_), to_(other.to_), direction_(other.direction_) {}

template <NodeLayout Layout>
RawRange<Layout>::RawRange(RawRange&& other) noexcept = default;

template <NodeLayout Layout>
RawRange<Layout>& RawRange<Layout>::operator=(RawRange&& other) noexcept = default;

template <NodeLayout Layout>
RawRange<Layout>::~RawRange() = default;

template <NodeLayout Layout>
void RawRange<Layout>::restart() {
  const bool forward = direction_ == Direction::forward;
  cursor_.seek({direction_, forward ? from_ : to_, forward}, forward ? to_ : from_);
}

}  // namespace pmtree::detail
