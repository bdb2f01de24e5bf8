#include "pmtree/detail/engine/view_scanner.hpp"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

#include "pmtree/detail/buffer/change.hpp"
#include "pmtree/detail/engine/transaction_state.hpp"

namespace pmtree::detail {
namespace {

/// A transaction that writes as it scans reads its page again at each step, so it takes short ones.
constexpr std::size_t kRecordsBetweenEdits = 4;

}  // namespace

template <NodeLayout Layout>
ViewScanner<Layout>::ViewScanner(Viewpoint<Layout> viewpoint, Reading reading)
    : viewpoint_(std::move(viewpoint)), live_(viewpoint_.engine(), reading) {}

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
    if (viewpoint_.part() == nullptr) return load(wanted);
    KeyInterval keys;
    set_stretch(keys, std::nullopt);
    read_ = &viewpoint_.part()->note_scan(std::move(keys));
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
void ViewScanner<Layout>::set_stretch(KeyInterval& keys, std::optional<Key> last) const {
  const auto set = [](std::string& bound, Key key, bool above) {
    const KeyBytes bytes(key);
    above ? KeyInterval::set_above(bound, bytes.view()) : static_cast<void>(bound = bytes.view());
  };
  const std::optional<Key> end = last ? last : std::optional<Key>(until_);
  const std::optional<Key> low = forward_ ? std::optional<Key>(from_) : end;
  const std::optional<Key> high = forward_ ? end : std::optional<Key>(from_);
  low ? set(keys.low, *low, forward_ && !inclusive_) : keys.low.clear();
  if (!high) return keys.high.reset();
  set(keys.high ? *keys.high : keys.high.emplace(), *high, forward_ ? last.has_value() : inclusive_);
}

template <NodeLayout Layout>
bool ViewScanner<Layout>::load(std::size_t wanted) {
  static_cast<void>(viewpoint_.engine());  // A visitor may have closed the store.
  const Direction direction = forward_ ? Direction::forward : Direction::backward;
  if (viewpoint_.part() != nullptr) edits_ = viewpoint_.part()->edits();
  for (rest_ = {}; rest_.empty() && !is_over_; wanted = std::max<std::size_t>(wanted, kSlots)) {
    Page live =
        std::exchange(follows_live_, false) ? live_.more(wanted) : live_.seek({direction, from_, inclusive_}, wanted);
    // The last key of the stretch that this page answers for. None: all the rest.
    std::optional<Key> last;
    if (!live.empty() && !is_past_until(live.back().key)) last = live.back().key;
    overrides_.clear();
    gather_old_values(last);
    gather_own_writes(last);
    viewpoint_.snapshot().require_alive();

    const std::size_t size = live.size();
    while (!live.empty() && (last ? precedes(*last, live.back().key) : is_past_until(live.back().key))) {
      live = live.first(live.size() - 1);
    }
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
void ViewScanner<Layout>::gather_old_values(std::optional<Key>& last) {
  const SnapshotState& snapshot = viewpoint_.snapshot();
  IndexEngine<Layout>& engine = viewpoint_.engine();
  if (snapshot.history().clock().stands_at(snapshot.time) || engine.undo_tree().is_empty()) return;
  set_stretch(stretch_, last);
  const Epochs::Pin pin(engine.storage().epochs(), engine.storage().participants().self());
  const bool is_whole = engine.undo_tree().for_each(stretch_, forward_, snapshot.time, [&](const UndoRecord& newest) {
    const UndoRecord* const record = newest.version_at(snapshot.time);
    if (record == nullptr) return true;
    if (overrides_.size() == kSlots) return false;
    overrides_.push_back({typename Layout::OwnedKey(Layout::key_from_bytes(newest.key())), record->value});
    return true;
  });
  if (!is_whole) last = overrides_.back().key;
}

template <NodeLayout Layout>
void ViewScanner<Layout>::gather_own_writes(std::optional<Key>& last) {
  if (viewpoint_.part() == nullptr || viewpoint_.part()->writes().empty()) return;
  old_values_.swap(overrides_);  // They stay as they are, since `last` may point into one.
  overrides_.clear();
  auto old = old_values_.begin();
  const auto take = [&](const auto& writes) {
    for (std::size_t count = 0; const auto& [key, value] : writes) {
      if (last ? precedes(*last, key) : is_past_until(key)) return;
      for (; old != old_values_.end() && !precedes(key, old->key); ++old) {
        if (old->key != key) overrides_.push_back(*old);
      }
      overrides_.push_back({key, value});
      if (++count == kSlots) last = key;
    }
  };
  const auto& writes = viewpoint_.part()->writes();
  auto start = forward_ ? writes.begin() : writes.end();
  if (from_) start = forward_ == inclusive_ ? writes.lower_bound(*from_) : writes.upper_bound(*from_);
  forward_ ? take(std::ranges::subrange(start, writes.end()))
           : take(std::ranges::subrange(std::make_reverse_iterator(start), writes.rend()));
  for (; old != old_values_.end() && !(last && precedes(*last, old->key)); ++old) overrides_.push_back(*old);
}

template <NodeLayout Layout>
auto ViewScanner<Layout>::merge(Page live) -> Page {
  merged_.clear();
  merged_.reserve(live.size() + overrides_.size());
  auto next = live.begin();
  for (const auto& [key, value] : overrides_) {
    for (; next != live.end() && precedes(next->key, key); ++next) merged_.push_back(*next);
    if (next != live.end() && next->key == key) ++next;
    if (value.is_lost()) viewpoint_.snapshot().expire();
    if (value.is_present()) merged_.push_back({key, Layout::value_from_bytes(value.bytes())});
  }
  merged_.insert(merged_.end(), next, live.end());
  return merged_;
}

}  // namespace pmtree::detail
