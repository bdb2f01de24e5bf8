// Writing a memtable. memtable_reads.ipp has the readers' side.
#include "pmtree/detail/buffer/memtable.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <new>
#include <utility>

#include "pmtree/detail/buffer/memtable_range.hpp"
#include "pmtree/detail/buffer/read_points.hpp"
#include "pmtree/detail/concurrency/backoff.hpp"

namespace pmtree::detail {
namespace {

constexpr unsigned kMostWays = Fences::kMostAdded + 1;
/// A range that fills this many times faster than last time is in a burst, and this many times slower is cooling.
constexpr Sequence kBurstFactor = 2;
/// Sort words are made anew, which reads every record, only when they would gain this many bytes.
constexpr std::size_t kWorthSkipping = 3;
/// Kept writes are taken from the arena eight at a time.
constexpr std::size_t kKeptBlockBytes = 3 * kLineBytes;

}  // namespace

Memtable::Shared::Shared(std::uint64_t own_number, const std::byte* own_log, const std::atomic<Sequence>& own_completed,
                         const Environment& environment)
    : number(own_number),
      log(own_log),
      completed(own_completed),
      range_entries(environment.buffer_range_entries),
      multiple_split(environment.multiple_split) {
  sorting.reserve(2 * range_entries);
  kept.reserve(range_entries);
}

Memtable::Memtable(Shared& shared) : shared_(shared), fences_(shared.arena, first_range(), shared.range_entries / 2) {}

auto Memtable::first_range() -> Range& {
  shared_.arena.reserve(range_bytes());
  return *new (shared_.arena.take(range_bytes())) Range;
}

std::size_t Memtable::range_bytes() const noexcept {
  static_assert(sizeof(Range) == kLineBytes);
  return sizeof(Range) + round_up(shared_.range_entries, kLineBytes) +
         round_up(shared_.range_entries * sizeof(Entry), kLineBytes);
}

std::size_t Memtable::lists_bytes() const noexcept {
  return round_up(shared_.range_entries * sizeof(KeptList), kLineBytes);
}

std::uint8_t* Memtable::prints_of(const Range& range) const noexcept {
  return reinterpret_cast<std::uint8_t*>(const_cast<Range*>(&range + 1));
}

auto Memtable::entries_of(const Range& range) const noexcept -> Entry* {
  return reinterpret_cast<Entry*>(prints_of(range) + round_up(shared_.range_entries, kLineBytes));
}

std::uint64_t Memtable::await_version() const noexcept {
  for (Backoff backoff;; backoff.wait()) {
    if (const std::uint64_t version = version_.load(std::memory_order_acquire); version % 2 == 0) return version;
  }
}

bool Memtable::validate(std::uint64_t version) const noexcept {
  thread_fence<std::memory_order_acquire>();
  return version_.load(std::memory_order_acquire) == version;
}

auto Memtable::search(std::optional<std::string_view> key, bool below, std::uint64_t version) const noexcept -> Range* {
  return static_cast<Range*>(fences_.find(key, below, [&] { return validate(version); }));
}

template <class F>
[[gnu::always_inline]] inline auto Memtable::search_to_add(std::string_view key, const F& is_unchanged) const noexcept
    -> Range* {
  if (wrote_last_range_.load(std::memory_order_relaxed)) {
    Fences::Range* const last = fences_.find(std::nullopt, false, is_unchanged);
    if (last != nullptr && last->low <= key) return static_cast<Range*>(last);
  }
  return static_cast<Range*>(fences_.find(key, false, is_unchanged));
}

auto Memtable::hint_for(std::string_view key) const -> Hint {
  const std::uint64_t version = version_.load(std::memory_order_acquire);
  Range* const range = version % 2 == 0 ? search_to_add(key, [&] { return validate(version); }) : nullptr;
  if (range == nullptr) return {};
  prefetch_to_write(range);
  Hint hint = {number(), range, range->rearranged.load(std::memory_order_relaxed)};
  const std::size_t size = range->size.load(std::memory_order_acquire);
  const std::size_t sorted = range->sorted.load(std::memory_order_relaxed);
  if (size < shared_.range_entries) {
    prefetch_to_write(prints_of(*range) + size);
    prefetch_to_write(entries_of(*range) + size);
  } else if (sorted < size) {
    hint.sorted.reserve(2 * size);
    hint.sorted.resize(size);
    racy_copy(hint.sorted.data(), entries_of(*range), size * sizeof(Entry));
  }
  if (!validate(version)) return {};
  sort(hint.sorted, sorted);
  return hint;
}

/// A range that has split is half empty, or else full with an empty one after it.
std::size_t Memtable::make_room(std::size_t writes, bool keeps) {
  const std::size_t added =
      writes == 1 ? kMostWays - 1 : std::min(writes, ranges() + 4 * writes / shared_.range_entries + 1);
  // Each rearrangement may keep all but one of its entries, and give lists to the range and to those that it adds.
  const std::size_t rearrangements = !keeps ? 0 : writes == 1 ? 1 : added;
  const std::size_t kept_bytes = round_up(shared_.range_entries * sizeof(Kept), kKeptBlockBytes);
  static_assert(kKeptBlockBytes % sizeof(Kept) == 0);
  return added * (range_bytes() + (keeps ? lists_bytes() : 0)) + rearrangements * (lists_bytes() + kept_bytes) +
         fences_.make_room(added);
}

bool Memtable::add(const Logged& write, std::uint32_t hash, bool alone, Hint* hint, ReadPoints* readers) noexcept {
  const std::string_view key = write.record->key();
  const bool is_hinted = hint != nullptr && hint->range != nullptr && hint->number == number() &&
                         hint->range->rearranged.load(std::memory_order_relaxed) == hint->rearranged;
  Range* range = is_hinted ? hint->range : search_to_add(key, [] { return true; });
  // Readers share its line, so it is stored only when it changes.
  if (const bool is_last = range->shape.high == nullptr; is_last != wrote_last_range_.load(std::memory_order_relaxed))
    wrote_last_range_.store(is_last, std::memory_order_relaxed);
  if (range->size.load(std::memory_order_relaxed) == shared_.range_entries) {
    rearrange(*range, is_hinted ? hint->sorted : std::span<Entry>(), key, write.record->sequence, alone, readers);
    range = search(key, false, version_.load(std::memory_order_relaxed));
  }
  const std::uint32_t size = range->size.load(std::memory_order_relaxed);
  const auto place = static_cast<std::uint32_t>((reinterpret_cast<const std::byte*>(write.record) - shared_.log) / 8);
  Entry* const entry = entries_of(*range) + size;
  *entry = {leading_word(key, range->shape.skipped), place, 0, print_of(hash), write.erase};
  prints_of(*range)[size] = entry->print;
  const bool is_sorted = range->sorted.load(std::memory_order_relaxed) == size &&
                         (size == 0 || (entry[-1].sort_word != entry->sort_word ? entry[-1].sort_word < entry->sort_word
                                                                                : key_of(entry[-1]) < key));
  if (is_sorted) range->sorted.store(size + 1, std::memory_order_relaxed);
  range->size.store(size + 1, std::memory_order_release);
  return is_sorted && range->shape.high == nullptr;
}

void Memtable::sort_all(std::vector<Entry>& entries, std::size_t sorted) const noexcept {
  for (std::size_t at = 0; at < entries.size(); ++at) entries[at].age = static_cast<std::uint16_t>(at);
  const auto less = [&](const Entry& a, const Entry& b) {
    if (a.sort_word != b.sort_word) return a.sort_word < b.sort_word;
    const auto order = key_of(a) <=> key_of(b);
    return order != 0 ? order < 0 : a.age > b.age;
  };
  const std::size_t size = entries.size();
  entries.resize(2 * size - sorted);  // Within what the caller has reserved.
  Entry* const first = entries.data();
  std::sort(first + size, std::copy(first + sorted, first + size, first + size), less);
  // From the back, so that the sorted front need not be copied first.
  for (Entry *to = first + size, *old = first + sorted, *added = first + entries.size(); added != first + size;) {
    *--to = old != first && less(added[-1], old[-1]) ? *--old : *--added;
  }
  entries.resize(size);
}

void Memtable::sort(std::vector<Entry>& entries, std::size_t sorted) const noexcept {
  if (sorted >= entries.size()) return;
  sort_all(entries, sorted);
  const auto same = [&](const Entry& a, const Entry& b) { return have_same_key(a, b); };
  entries.erase(std::unique(entries.begin(), entries.end(), same), entries.end());
}

/// Only the front of a list is pruned, so a write that was kept briefly stays only behind one that is kept long.
void Memtable::sort_and_keep(const Range& range, ReadPoints& readers, Sequence now) noexcept {
  std::vector<Entry>& entries = shared_.sorting;
  entries.assign(entries_of(range), entries_of(range) + shared_.range_entries);
  sort_all(entries, range.sorted);
  const KeptList* const lists = range.kept.load(std::memory_order_relaxed);
  const auto sequence_at = [&](std::size_t at) { return write_of(entries[at]).record->sequence; };
  std::span<Kept> room;
  for (std::size_t first = 0, end = 0; first < entries.size(); first = end) {
    for (end = first + 1; end < entries.size() && have_same_key(entries[first], entries[end]);) ++end;
    const Kept* list =
        lists != nullptr ? lists[entries[end - 1].age].load() : nullptr;  // Only the oldest can have one.
    if (end - first > 1) {
      if (shared_.kept.size() == first) readers.refresh(now);  // This is the first key to lose an entry.
      for (Sequence later = sequence_at(end - 1); list != nullptr && !readers.any_within(list->sequence, later);)
        later = std::exchange(list, list->older)->sequence;
    }
    for (std::size_t at = end - 1; at > first; --at) {
      if (!readers.any_within(sequence_at(at), sequence_at(at - 1))) continue;
      if (room.empty())
        room = {reinterpret_cast<Kept*>(shared_.arena.take(kKeptBlockBytes)), kKeptBlockBytes / sizeof(Kept)};
      list = new (room.data()) Kept{list, sequence_at(at), entries[at].place, entries[at].erase};
      room = room.subspan(1);
    }
    entries[shared_.kept.size()] = entries[first];
    shared_.kept.push_back(list);
  }
  entries.resize(shared_.kept.size());
}

unsigned Memtable::choose_ways(Range& range, Sequence now) const noexcept {
  const Sequence interval = std::min<Sequence>(now - range.rearranged.load(std::memory_order_relaxed), UINT32_MAX);
  // Filling from nearly every write is a burst too, however long it has lasted.
  if (range.interval > kBurstFactor * interval || interval <= kBurstFactor * shared_.range_entries) {
    range.ways = std::min(range.ways + 1, kMostWays);
  } else if (interval > kBurstFactor * range.interval) {
    range.ways = std::max(range.ways - 1, 2U);
  }
  range.interval = static_cast<std::uint32_t>(interval);
  return range.ways;
}

/// The entries' sort words are those of the range's present shape.
void Memtable::fill(Range& range, std::span<Entry> entries, std::span<const Kept* const> kept,
                    std::optional<std::string_view> high, Sequence now) noexcept {
  range.shape.high = high ? high->data() : nullptr;
  range.shape.high_bytes = static_cast<std::uint16_t>(high ? high->size() : 0);
  if (const std::size_t shared = high ? common_prefix(range.low, *high) : 0;
      shared >= range.shape.skipped + kWorthSkipping) {
    range.shape.skipped = static_cast<std::uint16_t>(shared);
    for (const Entry& entry : entries) prefetch(write_of(entry).record + 1);
    for (Entry& entry : entries) entry.sort_word = leading_word(key_of(entry), shared);
  }
  std::ranges::copy(entries, entries_of(range));
  std::ranges::transform(entries, prints_of(range), &Entry::print);
  KeptList* lists = range.kept.load(std::memory_order_relaxed);
  if (lists == nullptr && std::ranges::any_of(kept, std::identity())) {
    lists = new (shared_.arena.take(lists_bytes())) KeptList[shared_.range_entries];
    range.kept.store(lists, std::memory_order_release);
  }
  for (std::size_t at = 0; lists != nullptr && at < shared_.range_entries; ++at)
    lists[at].store(at < kept.size() ? kept[at] : nullptr, std::memory_order_release);
  range.rearranged.store(now, std::memory_order_relaxed);
  range.sorted.store(static_cast<std::uint32_t>(entries.size()), std::memory_order_relaxed);
  range.size.store(static_cast<std::uint32_t>(entries.size()), std::memory_order_release);
}

/// Makes room in a full range for `next_key`. `entries` are the range's, sorted, or else none.
void Memtable::rearrange(Range& range, std::span<Entry> entries, std::string_view next_key, Sequence now, bool alone,
                         ReadPoints* readers) noexcept {
  const std::span stored(entries_of(range), shared_.range_entries);
  const bool appending = range.sorted == stored.size() && key_of(stored.back()) < next_key;
  shared_.kept.clear();
  const bool may_lose_any = range.sorted != stored.size() && entries.size() != stored.size();
  if (readers != nullptr && (may_lose_any || range.kept.load(std::memory_order_relaxed) != nullptr)) {
    sort_and_keep(range, *readers, now);
    entries = shared_.sorting;
  } else if (entries.empty()) {
    shared_.sorting.assign(stored.begin(), stored.end());
    sort(shared_.sorting, range.sorted);
    entries = shared_.sorting;
  }
  std::size_t ways = appending || entries.size() > shared_.range_entries / 2 ? 2 : 1;
  if (ways == 2 && !appending && alone && shared_.multiple_split) ways = choose_ways(range, now);
  ways = std::min(ways, entries.size());

  const auto kept_for = [&](std::span<const Entry> part) {
    const std::span<const Kept* const> all = shared_.kept;
    return all.empty() ? all : all.subspan(static_cast<std::size_t>(part.data() - entries.data()), part.size());
  };
  std::optional<std::string_view> high = range.shape.high_key();
  std::span<Entry> rest = entries;
  std::array<Fences::Range*, kMostWays - 1> added;
  for (std::size_t part = ways - 1; part > 0; --part) {
    const std::span<Entry> own = rest.subspan(appending ? rest.size() : entries.size() * part / ways);
    Range& right = *new (shared_.arena.take(range_bytes())) Range;
    right.low = appending ? next_key : key_of(own.front());
    right.shape = range.shape;
    right.interval = range.interval;
    right.ways = range.ways;
    fill(right, own, kept_for(own), high, now);
    added[part - 1] = &right;
    high = right.low;
    rest = rest.first(rest.size() - own.size());
  }

  version_.fetch_add(1, std::memory_order_acq_rel);
  thread_fence<std::memory_order_release>();
  fill(range, rest, kept_for(rest), high, now);
  if (ways > 1) fences_.insert(std::span(added).first(ways - 1));
  version_.fetch_add(1, std::memory_order_release);
}

void Memtable::revoke(std::string_view key, CommitPoint* point) noexcept {
  const Range& range = *search(key, false, version_.load());
  Entry* entry = entries_of(range) + range.size.load() - 1;
  while (key_of(*entry) != key) --entry;
  version_.fetch_add(1);
  thread_fence<std::memory_order_release>();
  if (point != nullptr) static_cast<void>(point->reached_under_locks());
  entry->erase = true;
  version_.fetch_add(1, std::memory_order_release);
}

void Memtable::append_all(std::vector<Logged>& writes) const {
  fences_.for_each([&](const Fences::Range& each) {
    const auto& range = static_cast<const Range&>(each);
    for (const Entry& entry : std::span(entries_of(range), range.size.load())) writes.push_back(write_of(entry));
  });
}

}  // namespace pmtree::detail
