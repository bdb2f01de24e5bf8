#include "pmtree/detail/buffer/range_table.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "pmtree/detail/concurrency/backoff.hpp"
#include "pmtree/detail/platform/cpu.hpp"

namespace pmtree::detail {
namespace {

constexpr unsigned kMostWays = 8;
/// A range that fills this many times faster than last time is in a burst, and this many times slower is cooling.
constexpr Sequence kBurstFactor = 2;

__extension__ using Leading = unsigned __int128;

Leading leading_bytes(std::string_view key) noexcept { return Leading{leading_word(key)} << 64 | leading_word(key, 8); }

void add(std::atomic<std::int64_t>& total, std::int64_t amount) noexcept {
  if (amount != 0) total.fetch_add(amount, std::memory_order_relaxed);
}

}  // namespace

RangeTable::Locked::Locked(Locked&& other) noexcept
    : table_(other.table_), range_(std::exchange(other.range_, nullptr)), before_(other.before_) {}

RangeTable::Locked::~Locked() {
  if (range_ == nullptr) return;
  // A write that is refused has made room for itself, and no drain visits an empty range to free that.
  if (range_->size() == 0 && range_->usage().memory_bytes != 0) range_->replace({});
  const BufferUsage after = range_->usage();
  add(table_.totals_.memory_bytes, after.memory_bytes - before_.memory_bytes);
  add(table_.totals_.node_bytes, after.node_bytes - before_.node_bytes);
  add(table_.totals_.record_bytes, after.record_bytes - before_.record_bytes);
  range_->unlock();
}

RangeTable::RangeTable(const Environment& environment, BufferTotals& totals)
    : most_entries_(environment.buffer_range_entries), multiple_split_(environment.multiple_split), totals_(totals) {
  ranges_.emplace_back().assign({}, {}, {});
  fences_.push_back({0, &ranges_.front()});
}

/// How many ranges start below `key`, or at it too.
std::size_t RangeTable::count_up_to(std::string_view key, bool inclusive) const noexcept {
  const Leading leading = leading_bytes(key);
  std::size_t last = 0;  // The first range starts at the empty key, so it always counts.
  for (std::size_t span = fences_.size(); span > 1;) {
    const std::size_t half = span / 2;
    const Fence& fence = fences_[last + half];
    // The step is taken without a branch, so the processor would not fetch either of the next fences by itself.
    prefetch(&fences_[last + half / 2]);
    prefetch(&fences_[last + half + half / 2]);
    bool counts = fence.leading < leading;
    if (fence.leading == leading) [[unlikely]] {
      counts = inclusive ? fence.range->low() <= key : fence.range->low() < key;
    }
    last += half & (0 - std::size_t{counts});
    span -= half;
  }
  return last + 1;
}

/// It only tries the lock, since the range that it found may since have been reused for lower keys.
template <class Find, class Fits>
RangeTable::Locked RangeTable::lock(const Find& find, const Fits& fits) {
  for (Backoff backoff;; backoff.wait()) {
    std::shared_lock reading(mutex_);
    RangeBuffer& range = *fences_[find() - 1].range;
    prefetch(&range, sizeof range + kLineBytes - 1);
    reading.unlock();
    if (!range.try_lock()) continue;
    if (Locked locked(*this, range); fits(range)) return locked;
  }
}

RangeTable::Locked RangeTable::lock_covering(std::string_view key) {
  return lock([&] { return count_up_to(key, true); }, [&](const RangeBuffer& range) { return range.covers(key); });
}

RangeTable::Locked RangeTable::lock_below(std::optional<std::string_view> key) {
  return lock([&] { return key ? count_up_to(*key, false) : fences_.size(); },
              [&](const RangeBuffer& range) { return range.covers_below(key); });
}

RangeTable::Locked RangeTable::lock_unused() {
  std::unique_lock writing(mutex_);
  RangeBuffer* range = nullptr;
  if (unused_.empty()) {
    range = &ranges_.emplace_back();
  } else {
    range = unused_.back();
    unused_.pop_back();
  }
  writing.unlock();
  for (Backoff backoff; !range->try_lock();) backoff.wait();
  return {*this, *range};
}

unsigned RangeTable::choose_ways(RangeBuffer& range, Sequence now) const noexcept {
  RangeBuffer::SplitHistory& history = range.history();
  const Sequence interval = now - history.last;
  // Filling from nearly every write is a burst too, however long it has lasted.
  if (multiple_split_ && (history.interval > kBurstFactor * interval || interval <= kBurstFactor * most_entries_)) {
    history.ways = std::min(history.ways + 1, kMostWays);
  } else if (interval > kBurstFactor * history.interval) {
    history.ways = std::max(history.ways - 1, 2U);
  }
  history.last = now;
  history.interval = interval;
  return history.ways;
}

void RangeTable::split_if_full(Locked& range, Sequence now) noexcept {
  if (range->size() < most_entries_) return;
  try {
    const std::size_t ways = std::max<std::size_t>(choose_ways(*range, now), 2 * range->size() / most_entries_);
    split(range, std::min(ways, range->size()));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }
}

void RangeTable::split(Locked& range, std::size_t ways) {
  const std::span<const RangeBuffer::Entry> entries = range->sorted();
  const auto start_of = [&](std::size_t part) { return entries.size() * part / ways; };
  const auto low_of = [&](std::size_t part) -> std::optional<std::string> {
    if (part == ways) return range->high();
    const std::string_view first = range->change(entries[start_of(part)]).key;
    return std::string(first.substr(0, common_prefix(range->change(entries[start_of(part) - 1]).key, first) + 1));
  };
  const auto contents_of = [&](std::size_t part) {
    return range->copy(entries.subspan(start_of(part), start_of(part + 1) - start_of(part)));
  };

  std::vector<Locked> parts;
  std::vector<Fence> fences;
  parts.reserve(ways);
  try {
    for (std::size_t part = 1; part < ways; ++part) {
      RangeBuffer& added = *parts.emplace_back(lock_unused());
      added.assign(*low_of(part), low_of(part + 1), contents_of(part));
      added.history() = range->history();
      fences.push_back({leading_bytes(added.low()), &added});
    }
    std::optional<std::string> high = low_of(1);
    RangeBuffer::Contents kept = contents_of(0);
    {
      const std::lock_guard writing(mutex_);
      fences_.insert(fences_.begin() + static_cast<std::ptrdiff_t>(count_up_to(range->low(), true)), fences.begin(),
                     fences.end());
    }
    range->set_high(std::move(high), std::move(kept));
  } catch (...) {
    for (const Locked& part : parts) part->retire();
    throw;
  }
  splits_.fetch_add(ways - 1, std::memory_order_relaxed);
}

void RangeTable::absorb_empty_successors(Locked& range) {
  while (range->size() == 0 && range->high()) {
    const Locked next = lock_covering(*range->high());
    if (next->size() != 0) return;
    std::optional<std::string> high = next->high();
    const std::lock_guard writing(mutex_);
    unused_.push_back(&*next);
    fences_.erase(fences_.begin() + static_cast<std::ptrdiff_t>(count_up_to(next->low(), true) - 1));
    next->retire();
    range->set_high(std::move(high), {});
  }
}

}  // namespace pmtree::detail
