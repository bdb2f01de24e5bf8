// Reading a memtable without a lock, as it is or as it was.
#include <bit>

#include "pmtree/detail/buffer/memtable_range.hpp"
#include "pmtree/detail/concurrency/backoff.hpp"
#include "pmtree/detail/platform/simd.hpp"

namespace pmtree::detail {
namespace {

/// Those that some keys of one range can have.
struct SortWords {
  std::uint64_t least;
  std::uint64_t greatest;

  /// It may also say yes if there are none.
  [[nodiscard]] bool include(std::uint64_t word) const noexcept { return word - least <= greatest - least; }
};

/// Of the keys from `least` to `greatest` in the range from `low` up to `high`.
SortWords sort_words(std::string_view low, std::optional<std::string_view> high, std::size_t skipped,
                     std::string_view least, std::optional<std::string_view> greatest) noexcept {
  // Only a key within the range has a sort word that means anything there.
  const auto word_of = [&](std::string_view key) -> std::uint64_t {
    if (key <= low) return key == low ? leading_word(key, skipped) : 0;
    return high && key >= *high ? UINT64_MAX : leading_word(key, skipped);
  };
  return {word_of(least), greatest ? word_of(*greatest) : UINT64_MAX};
}

}  // namespace

auto Memtable::kept_behind(const Range& range, std::size_t slot, Sequence last, std::uint64_t version) const noexcept
    -> const Kept* {
  const KeptList* const lists = range.kept.load(std::memory_order_acquire);
  const Kept* kept = lists != nullptr ? lists[slot].load(std::memory_order_acquire) : nullptr;
  if (!validate(version)) return nullptr;
  while (kept != nullptr && kept->sequence > last) kept = kept->older;
  return kept;
}

template <class F>
[[gnu::always_inline]] inline void Memtable::find_slot(const Range& range, std::uint32_t hash, const F& visit) const {
  for (std::uint32_t end = range.size.load(std::memory_order_acquire); end != 0;) {
    const std::uint32_t first = (end - 1) / 64 * 64;
    std::uint64_t matches = match_bytes(prints_of(range) + first, print_of(hash)) & (slot_bit(end - first) - 1);
    for (unsigned match = 0; matches != 0; matches ^= bit(match)) {
      match = 63 - static_cast<unsigned>(std::countl_zero(matches));
      if (visit(first + match)) return;
    }
    end = first;
  }
}

[[gnu::always_inline]] inline std::optional<Logged> Memtable::look_up(std::string_view key, std::uint32_t hash,
                                                                      std::optional<Sequence> last) const noexcept {
  for (Backoff backoff;; backoff.wait()) {
    const Sequence visible = last ? *last : shared_.completed.load(std::memory_order_acquire);
    const std::uint64_t version = await_version();
    const Range* const range = search(key, false, version);
    if (range == nullptr) continue;
    prefetch(range, sizeof(Range) + shared_.range_entries);
    // A write that is not complete may have taken the place of the one that is wanted.
    if (!last && range->rearranged.load(std::memory_order_relaxed) > visible) continue;
    const std::uint64_t word = leading_word(key, racy_load<Range::Shape>(&range->shape).skipped);
    std::optional<Logged> found;
    find_slot(*range, hash, [&](std::size_t slot) __attribute__((always_inline)) {
      const auto entry = racy_load<Entry>(entries_of(*range) + slot);
      if (entry.sort_word != word || !validate(version)) return false;
      const Logged write = write_of(entry);
      if (write.record->key() != key) return false;
      if (write.record->sequence <= visible) {
        found = write;
      } else if (const Kept* const kept = last ? kept_behind(*range, slot, visible, version) : nullptr) {
        found = write_at(kept->place, kept->erase);
      }
      return found.has_value();
    });
    if (found || validate(version)) return found;
  }
}

void Memtable::append_writes_to(std::string_view key, std::uint32_t hash, std::vector<Logged>& writes) const {
  const std::uint64_t version = version_.load();
  const Range& range = *search(key, false, version);
  find_slot(range, hash, [&](std::size_t slot) {
    if (key_of(entries_of(range)[slot]) != key) return false;
    writes.push_back(write_of(entries_of(range)[slot]));
    for (const Kept* kept = kept_behind(range, slot, UINT64_MAX, version); kept != nullptr; kept = kept->older)
      writes.push_back(write_at(kept->place, kept->erase));
    return false;
  });
}

std::optional<Logged> Memtable::find(std::string_view key, std::uint32_t hash) const noexcept {
  return look_up(key, hash, std::nullopt);
}

std::optional<Logged> Memtable::find_as_of(std::string_view key, std::uint32_t hash, Sequence last) const noexcept {
  return look_up(key, hash, last);
}

bool Memtable::has_write_after(Sequence last, const KeyInterval& keys) const noexcept {
  for (std::string_view from = keys.low;;) {
    const std::uint64_t version = await_version();
    const Range* const range = search(from, false, version);
    if (range == nullptr) continue;
    const auto shape = racy_load<Range::Shape>(&range->shape);
    const bool is_in_order = range->rearranged.load(std::memory_order_relaxed) <= last;  // As far as they are after it.
    std::uint32_t rest = range->size.load(std::memory_order_acquire);
    if (!validate(version)) continue;
    const SortWords wanted = sort_words(range->low, shape.high_key(), shape.skipped, from, keys.high);
    for (; rest != 0; --rest) {
      const auto entry = racy_load<Entry>(entries_of(*range) + rest - 1);
      if (!wanted.include(entry.sort_word)) continue;
      if (!validate(version)) break;
      const LogRecord& record = *write_of(entry).record;
      if (record.sequence <= last && is_in_order) break;
      if (record.sequence > last && record.key() >= from && (!keys.high || record.key() < *keys.high)) return true;
    }
    if (!validate(version)) continue;
    if (!shape.high_key() || (keys.high && shape.high_key() >= *keys.high)) return false;
    from = *shape.high_key();
  }
}

bool Memtable::read(const Request& request, Sequence visible, Slice& slice) const {
  std::vector<Entry>& entries = slice.entries;
  entries.reserve(2 * shared_.range_entries);
  const std::uint64_t version = await_version();
  const Range* const range = search(request.key, request.below, version);
  if (range == nullptr) return false;
  const auto shape = racy_load<Range::Shape>(&range->shape);
  entries.resize(range->size.load(std::memory_order_acquire));
  const std::size_t sorted = range->sorted.load(std::memory_order_relaxed);
  racy_copy(entries.data(), entries_of(*range), entries.size() * sizeof(Entry));
  slice.rearranged = range->rearranged.load(std::memory_order_relaxed);
  if (!validate(version) || (slice.rearranged > visible && !request.is_kept)) return false;

  const auto is_hidden = [&](const Entry& entry) { return write_of(entry).record->sequence > visible; };
  while (!request.is_kept && !entries.empty() && is_hidden(entries.back())) entries.pop_back();
  const bool hides = request.is_kept && (slice.rearranged > visible || (!entries.empty() && is_hidden(entries.back())));
  slice.range = range;
  slice.size = static_cast<std::uint32_t>(entries.size());
  slice.low = range->low;
  slice.high = shape.high_key();

  const SortWords wanted = sort_words(slice.low, slice.high, shape.skipped, request.least, request.greatest);
  const std::span<Entry> all = entries;
  for (const Entry& entry : hides ? all : all.first(0)) {
    if (wanted.include(entry.sort_word)) prefetch(write_of(entry).record, 2 * kLineBytes);
  }
  std::size_t taken = 0;
  std::size_t taken_sorted = 0;
  for (std::size_t at = 0; at < all.size() && wanted.least <= wanted.greatest; ++at) {
    if (!wanted.include(all[at].sort_word)) continue;  // As most are not.
    if (hides && is_hidden(all[at])) {
      const Kept* const kept = kept_behind(*range, at, visible, version);
      if (kept == nullptr) continue;
      all[at].place = kept->place;
      all[at].erase = kept->erase;
    }
    all[taken++] = all[at];
    if (at < sorted) taken_sorted = taken;
  }
  if (hides && !validate(version)) return false;
  entries.resize(taken);
  sort(entries, taken_sorted);
  return true;
}

bool Memtable::is_current(const Slice& slice) noexcept {
  return slice.range->size.load(std::memory_order_acquire) == slice.size &&
         slice.range->rearranged.load(std::memory_order_relaxed) == slice.rearranged;
}

}  // namespace pmtree::detail
