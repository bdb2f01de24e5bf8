#include "pmtree/detail/engine/view_scanner.hpp"

#include <algorithm>
#include <bit>
#include <iterator>
#include <ranges>
#include <utility>

#include "pmtree/detail/buffer/change.hpp"
#include "pmtree/detail/engine/transaction_state.hpp"
#include "pmtree/detail/history/index_copy.hpp"

namespace pmtree::detail {
namespace {

/// A transaction that writes as it scans reads its page again at each step, so it takes short ones.
constexpr std::size_t kRecordsBetweenEdits = 4;
/// Copying a shorter value costs less than sharing it.
constexpr std::size_t kLeastSharedBytes = 256;

/// As `partition_point` finds it, but with no branch on the comparisons, which cannot be predicted.
template <class Record, class F>
std::ptrdiff_t count_leading(std::span<const Record> records, const F& holds) noexcept {
  if (records.empty()) return 0;
  std::size_t last = 0;
  for (std::size_t rest = records.size(); rest > 1; rest -= rest / 2) {
    last += rest / 2 & (0 - std::size_t{holds(records[last + rest / 2 - 1])});
  }
  return static_cast<std::ptrdiff_t>(last) + (holds(records[last]) ? 1 : 0);
}

}  // namespace

template <NodeLayout Layout>
ViewScanner<Layout>::ViewScanner(Viewpoint<Layout> viewpoint, Reading reading)
    : viewpoint_(std::move(viewpoint)), live_(viewpoint_.engine(), reading, viewpoint_.listed()) {}

template <NodeLayout Layout>
bool ViewScanner<Layout>::seek(const Start<Layout>& start, std::optional<Key> until, std::size_t wanted) {
  return reporting_memory("scan", [&] {
    viewpoint_.snapshot().require_alive();
    from_ = start.key;  // First, since it may lie in the page.
    rest_ = {};
    forward_ = start.direction == Direction::forward;
    inclusive_ = start.inclusive;
    until_ = until;
    follows_live_ = is_over_ = false;
    rank_in_copy_.reset();
    if (viewpoint_.part() == nullptr) return load(wanted);
    read_ = &viewpoint_.part()->note_scan(keys_ahead());
    const bool found = viewpoint_.part()->writes().empty() ? load(wanted) : load_past_gap(wanted);
    note_progress();
    return found;
  });
}

template <NodeLayout Layout>
bool ViewScanner<Layout>::load_past_gap(std::size_t wanted) {
  std::optional<typename TransactionPart<Layout>::Gap>& known = viewpoint_.part()->gap(forward_);
  typename TransactionPart<Layout>::Gap gap = {from_, inclusive_, {}};
  if (known && known->from == from_ && known->inclusive == inclusive_) {
    from_ = known->end;
    inclusive_ = true;
  }
  if (!load(wanted)) return false;
  gap.end = rest_.front().key;
  known = std::move(gap);
  return true;
}

template <NodeLayout Layout>
bool ViewScanner<Layout>::next_in_general(std::size_t wanted) {
  return reporting_memory("scan", [&] {
    const TransactionPart<Layout>* const part = viewpoint_.part();
    if (part == nullptr) return load(wanted);
    viewpoint_.snapshot().require_alive();
    if (part->edits() != edits_) {
      from_ = rest_.front().key;
      inclusive_ = follows_live_ = is_over_ = false;
      rest_ = {};
      wanted = kRecordsBetweenEdits;
    } else {
      rest_ = rest_.subspan(1);
    }
    const bool found = !rest_.empty() || load(wanted);
    note_progress();
    return found;
  });
}

template <NodeLayout Layout>
void ViewScanner<Layout>::note_progress() {
  const std::optional<Key> last = rest_.empty() ? std::optional<Key>(until_) : rest_.front().key;
  const KeyBytes bytes(last.value_or(Key()));
  if (!forward_) {
    read_->low = last ? bytes.view() : std::string_view();
  } else if (!last) {
    read_->high.reset();
  } else {
    if (!read_->high) read_->high.emplace();
    rest_.empty() ? static_cast<void>(*read_->high = bytes.view()) : KeyInterval::set_above(*read_->high, bytes.view());
  }
}

template <NodeLayout Layout>
KeyInterval ViewScanner<Layout>::keys_ahead() const {
  const auto set = [](std::string& bound, Key key, bool above) {
    const KeyBytes bytes(key);
    above ? KeyInterval::set_above(bound, bytes.view()) : static_cast<void>(bound = bytes.view());
  };
  KeyInterval keys;
  if (const auto& low = forward_ ? from_ : until_) set(keys.low, *low, forward_ && !inclusive_);
  if (const auto& high = forward_ ? until_ : from_) set(keys.high.emplace(), *high, !forward_ && inclusive_);
  return keys;
}

template <NodeLayout Layout>
bool ViewScanner<Layout>::load(std::size_t wanted) {
  static_cast<void>(viewpoint_.engine());  // A visitor may have closed the store.
  const Direction direction = forward_ ? Direction::forward : Direction::backward;
  if (viewpoint_.part() != nullptr) edits_ = viewpoint_.part()->edits();
  for (rest_ = {}; rest_.empty() && !is_over_; wanted = std::max<std::size_t>(wanted, kSlots)) {
    if (viewpoint_.is_copied()) return load_from_copy(wanted);
    Page live;
    if (std::exchange(follows_live_, false)) {
      live = live_.more(wanted);
    } else {
      history_epoch_ = 0;
      live = seek_live({direction, from_, inclusive_}, wanted);
    }
    // The last key of the stretch that this page answers for. None: all the rest.
    std::optional<Key> last;
    if (!live.empty() && !is_past_until(live.back().key)) last = live.back().key;
    if constexpr (!Layout::kFixedSize) {
      if (!overrides_.empty()) copies_.memory.release();
      copies_.large_values.clear();
    }
    overrides_.clear();
    gather_old_values(last);
    gather_own_writes(last);
    if (viewpoint_.is_copied()) return load_from_copy(wanted);
    viewpoint_.snapshot().require_alive();

    const std::size_t size = live.size();
    while (!live.empty() && !is_within(live.back().key, last)) live = live.first(live.size() - 1);
    const Page page = overrides_.empty() ? live : merge(live);
    from_ = last;
    inclusive_ = false;
    is_over_ = !last;
    follows_live_ = last && size != 0 && live.size() == size && live.back().key == *last;
    rest_ = page;
  }
  return !rest_.empty();
}

template <NodeLayout Layout>
bool ViewScanner<Layout>::load_from_copy(std::size_t wanted) {
  IndexEngine<Layout>& engine = viewpoint_.engine();
  Storage& storage = engine.storage();
  const Epochs::Pin pin(storage.epochs(), storage.participants().self());
  const IndexCopy<Layout>& copy = viewpoint_.copy(engine);
  if (!rank_in_copy_) rank_in_copy_ = from_ ? copy.rank(*from_, forward_ != inclusive_) : forward_ ? 0 : copy.size();
  const std::size_t count = std::min({std::max<std::size_t>(wanted, 1), std::size_t{kSlots},
                                      forward_ ? copy.size() - *rank_in_copy_ : *rank_in_copy_});
  const std::size_t first = forward_ ? *rank_in_copy_ : *rank_in_copy_ - count;
  std::span<Record> page(room_for(count), count);
  if constexpr (Layout::kFixedSize) {
    for (std::size_t at = 0; at < count; ++at) page[at] = copy.record_at(first + at);
  } else {
    copies_.memory.release();
    copies_.large_values.clear();
    const std::string_view text = copy.text_of(first, first + count);
    auto* const own_text = static_cast<char*>(copies_.memory.allocate(text.size() + 1, 1));
    append_bytes(own_text, text);
    const auto moved = [&](std::string_view bytes) {
      return std::string_view(own_text + (bytes.data() - text.data()), bytes.size());
    };
    for (std::size_t at = 0; at < count; ++at) {
      const Record record = copy.record_at(first + at);
      const SharedValue* const large = copy.large_value_at(first + at);
      page[at] = {moved(record.key),
                  large != nullptr ? copies_.large_values.emplace_back(*large).bytes() : moved(record.value)};
    }
  }
  if (!forward_) std::ranges::reverse(page);
  rank_in_copy_ = forward_ ? first + count : first;
  while (!page.empty() && is_past_until(page.back().key)) page = page.first(page.size() - 1);
  is_over_ = page.size() < count || count == 0;
  rest_ = page;
  return !rest_.empty();
}

/// The history's leaf arrives while the ART is searched, and its records while the data node does.
template <NodeLayout Layout>
auto ViewScanner<Layout>::seek_live(const Start<Layout>& start, std::size_t wanted) -> Page {
  if (!may_have_old_values()) return live_.seek(start, wanted);
  if (!Layout::kFixedSize && start.key) {  // The search for a word is too short to gain by it.
    Storage& storage = viewpoint_.engine().storage();
    const Epochs::Pin pin(storage.epochs(), storage.participants().self());
    static_cast<void>(viewpoint_.engine().undo_tree().prefetch_for(KeyBytes(*start.key).view(), false));
  }
  const auto seek = [this](const Epochs::Pin& pin) { seek_old_values(pin); };
  const typename IndexScanner<Layout>::Meanwhile meanwhile = seek;
  return live_.seek(start, wanted, &meanwhile);
}

template <NodeLayout Layout>
bool ViewScanner<Layout>::may_have_old_values() const {
  const SnapshotState& snapshot = viewpoint_.snapshot();
  if (snapshot.history().clock().stands_at(snapshot)) return false;
  const UndoTree& tree = viewpoint_.engine().undo_tree();
  snapshot.history().backlog().catch_up(tree);
  return !tree.is_empty();
}

template <NodeLayout Layout>
void ViewScanner<Layout>::seek_old_values(const Epochs::Pin& pin) {
  const KeyBytes from(from_ ? Key(*from_) : Key());
  history_.seek(viewpoint_.engine().undo_tree(), viewpoint_.snapshot().time,
                {forward_, from_ ? std::optional(from.view()) : std::nullopt, inclusive_});
  history_epoch_ = pin.epoch();
}

template <NodeLayout Layout>
[[gnu::always_inline]] inline void ViewScanner<Layout>::add_override(Key key, const SharedValue& value) {
  if (overrides_.capacity() == 0) overrides_.reserve(kSlots);
  Override& added = overrides_.emplace_back();
  added.is_present = value.is_present();
  added.is_lost = value.is_lost();
  if constexpr (Layout::kFixedSize) {
    added.record.key = key;
    added.record.value = value.word();
  } else {
    const bool is_shared = value.bytes().size() >= kLeastSharedBytes;
    const std::string_view copied = value.bytes().substr(0, unbounded(is_shared ? 0 : kLeastSharedBytes));
    auto* const copy = static_cast<char*>(copies_.memory.allocate(key.size() + copied.size() + 1, 1));
    append_bytes(append_short(copy, key), copied);
    added.record.key = {copy, key.size()};
    added.record.value = {copy + key.size(), copied.size()};
    if (is_shared) added.record.value = copies_.large_values.emplace_back(value).bytes();
  }
}

template <NodeLayout Layout>
void ViewScanner<Layout>::gather_old_values(std::optional<Key>& last) {
  if (!may_have_old_values()) {
    history_epoch_ = 0;
    return;
  }
  Storage& storage = viewpoint_.engine().storage();
  storage.persistence().reached(Moment::before_history);
  const Epochs::Pin pin(storage.epochs(), storage.participants().self());
  if (storage.epochs().current() != history_epoch_ || !history_.is_current()) seek_old_values(pin);

  const Time time = viewpoint_.snapshot().time;
  const auto is_in_stretch = [&](std::string_view key) { return is_within(Layout::key_from_bytes(key), last); };
  std::array<const UndoRecord*, kSlots> records;
  std::size_t count = 0;
  bool is_whole = true;
  while (const UndoRecord* const newest = history_.next(is_in_stretch)) {
    const UndoRecord* const record = newest->version_at(time);
    if (record == nullptr) continue;
    is_whole = count != records.size();
    if (!is_whole) break;
    records[count++] = record;
    if constexpr (!Layout::kFixedSize) record->value.prefetch_start();
  }
  if constexpr (!Layout::kFixedSize) history_.prefetch_next_value();
  for (const UndoRecord* const record : std::span(records).first(count)) {
    add_override(Layout::key_from_bytes(record->key()), record->value);
  }
  if (is_whole) return;
  last = overrides_.back().key();
  history_epoch_ = 0;
}

template <NodeLayout Layout>
void ViewScanner<Layout>::gather_own_writes(std::optional<Key>& last) {
  if (viewpoint_.part() == nullptr || viewpoint_.part()->writes().empty()) return;
  history_epoch_ = 0;  // The stretch may get shorter.
  old_values_.swap(overrides_);
  overrides_.clear();
  auto old = old_values_.begin();
  const auto take = [&](const auto& writes) {
    for (std::size_t count = 0; const auto& [key, value] : writes) {
      if (!is_within(key, last)) return;
      for (; old != old_values_.end() && !precedes(key, old->key()); ++old) {
        if (old->key() != key) overrides_.push_back(*old);
      }
      add_override(key, value);
      if (++count == kSlots) last = overrides_.back().key();
    }
  };
  const auto& writes = viewpoint_.part()->writes();
  auto start = forward_ ? writes.begin() : writes.end();
  if (from_) start = forward_ == inclusive_ ? writes.lower_bound(*from_) : writes.upper_bound(*from_);
  forward_ ? take(std::ranges::subrange(start, writes.end()))
           : take(std::ranges::subrange(std::make_reverse_iterator(start), writes.rend()));
  for (; old != old_values_.end() && is_within(old->key(), last); ++old) overrides_.push_back(*old);
}

template <NodeLayout Layout>
auto ViewScanner<Layout>::room_for(std::size_t records) -> Record* {
  if (records > merged_.size()) {
    const std::size_t size = std::max<std::size_t>(std::bit_ceil(records), 2 * kSlots);
    merged_ = {std::pmr::polymorphic_allocator<Record>(&memory_).allocate(size), size};
  }
  return merged_.data();
}

template <NodeLayout Layout>
auto ViewScanner<Layout>::merge(Page live) -> Page {
  Record* out = room_for(live.size() + overrides_.size());
  auto next = live.begin();
  for (const Override& other : overrides_) {
    const auto is_replaced = [&] { return next != live.end() && next->key == other.key(); };
    if (is_replaced()) {
      ++next;
    } else {
      const auto is_before = [&](const Record& record) { return precedes(record.key, other.key()); };
      const auto first = std::exchange(next, next + count_leading(Page(next, live.end()), is_before));
      out = std::copy(first, next, out);
      if (is_replaced()) ++next;
    }
    if (other.is_lost) viewpoint_.snapshot().expire();
    if (other.is_present) *out++ = other.record;
  }
  return {merged_.data(), std::copy(next, live.end(), out)};
}

}  // namespace pmtree::detail
