#include "pmtree/detail/buffer/merged_scanner.hpp"

#include <algorithm>

#include "pmtree/detail/buffer/write_buffer.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
auto MergedScanner<Layout>::seek(const Start<Layout>& start, std::size_t wanted) -> Page {
  direction_ = start.direction;
  inclusive_ = start.inclusive;
  from_.reset();
  if (start.key) from_ = KeyBytes(*start.key).view();
  page_.clear();
  while (merge_page(std::min<std::size_t>(wanted, kSlots)) && page_.empty()) {
  }
  return page_;
}

template <NodeLayout Layout>
bool MergedScanner<Layout>::is_current() const noexcept {
  return range_->version() == range_version_ && buffer_.bypasses() == bypasses_ && bypasses_ % 2 == 0;
}

template <NodeLayout Layout>
bool MergedScanner<Layout>::copy_buffered(RangeBuffer& range, std::size_t wanted, Sequence& newest) {
  const bool forward = direction_ == Direction::forward;
  const std::span<const RangeBuffer::Entry> entries = range.sorted();
  const auto is_left_of_start = [&](const RangeBuffer::Entry& entry) {
    if (!from_) return !forward;
    return forward == inclusive_ ? range.change(entry).key < *from_ : range.change(entry).key <= *from_;
  };
  const auto boundary = static_cast<std::size_t>(
      std::partition_point(entries.begin(), entries.end(), is_left_of_start) - entries.begin());
  const std::size_t available = forward ? entries.size() - boundary : boundary;
  buffered_.clear();
  for (std::size_t at = 0; at < std::min(wanted, available); ++at) {
    const RangeBuffer::Entry& entry = entries[forward ? boundary + at : boundary - 1 - at];
    buffered_.add(to_write<Layout>(range.change(entry)));
    newest = std::max(newest, entry.sequence);
  }
  return buffered_.size() == available;
}

template <NodeLayout Layout>
bool MergedScanner<Layout>::merge_page(std::size_t wanted) {
  using Key = typename Layout::Key;
  const bool forward = direction_ == Direction::forward;
  if (!forward && !inclusive_ && from_ && from_->empty()) return false;
  const auto precedes = [&](Key a, Key b) { return forward ? a < b : b < a; };

  Sequence newest = 0;
  bool all_buffered = false;
  Page stored;
  std::optional<std::string> edge;  // Where the range ends in the direction of travel, unless nothing lies beyond.
  {
    RangeTable& ranges = index_.ranges();
    const RangeTable::Locked range = forward || (from_ && inclusive_)
                                         ? ranges.lock_covering(from_ ? std::string_view(*from_) : "")
                                         : ranges.lock_below(from_);
    range_ = &*range;
    range_version_ = range->version();
    bypasses_ = buffer_.bypasses();
    all_buffered = copy_buffered(*range, wanted, newest);
    // A range's bound may be shorter than a word. Padded with zeros, it still parts the keys in the same place.
    stored = tree_.seek({direction_, from_ ? std::optional(Layout::key_from_bytes(*from_)) : std::nullopt, inclusive_},
                        wanted);
    if (forward) {
      edge = range->high();
    } else if (!range->low().empty()) {
      edge = range->low();
    }
  }
  buffer_.await_promise(newest);

  // Each source is complete only as far as its last key, unless it has run out.
  const auto in_range = [&](Key key) { return !edge || (key < Layout::key_from_bytes(*edge)) == forward; };
  const bool all_stored = stored.empty() || !in_range(stored.back().key);
  while (!stored.empty() && !in_range(stored.back().key)) stored = stored.first(stored.size() - 1);
  std::optional<Key> last;
  for (std::size_t at = 0; page_.size() < wanted;) {
    const bool has_buffered = at < buffered_.size();
    if ((!has_buffered && !all_buffered) || (stored.empty() && !all_stored)) break;
    if (!has_buffered && stored.empty()) {
      from_ = std::move(edge);
      inclusive_ = forward;
      return from_.has_value();
    }
    const bool takes_buffered = has_buffered && (stored.empty() || !precedes(stored.front().key, buffered_[at].key()));
    const Write<Layout> next = takes_buffered ? buffered_[at++] : Write<Layout>{stored.front()};
    if (!stored.empty() && stored.front().key == next.key()) stored = stored.subspan(1);
    if (!next.erase) page_.push_back(next.record);
    last = next.key();
  }
  from_ = KeyBytes(*last).view();
  inclusive_ = false;
  return true;
}

}  // namespace pmtree::detail
