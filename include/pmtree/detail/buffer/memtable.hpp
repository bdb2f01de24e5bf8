// One index's buffered writes, in key order. It holds no keys or values: each entry points to a record of the log.
//
// The keys are divided into ranges, each with a small array to which a write is appended without a search. A range that
// fills is sorted, loses its superseded entries, and is split if it is still more than half full. Nothing is ever
// removed or freed until the whole memtable is.
//
// A superseded write that a reader can still see, because its snapshot is older or the later write is not yet durable,
// is *kept* instead: it goes on a list behind the entry that survives.
//
// One thread at a time writes. Readers take no lock: appending changes nothing that they have read, and they validate a
// version that covers the rest. They pass over writes that are not yet complete, so a batch appears all at once.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "pmtree/detail/buffer/fences.hpp"
#include "pmtree/detail/buffer/log_format.hpp"
#include "pmtree/detail/platform/arena.hpp"
#include "pmtree/detail/platform/key_interval.hpp"

namespace pmtree::detail {

class ReadPoints;

class Memtable {
  struct Range;
  struct Kept;
  using KeptList = std::atomic<const Kept*>;

 public:
  struct Entry {
    std::uint64_t sort_word;  ///< Eight bytes of the key, after some that its whole range shares.
    std::uint32_t place;      ///< Of the record in the log, in words.
    std::uint16_t age;        ///< During a sort, where it lay in its range. That orders the writes to one key.
    std::uint8_t print;       ///< A byte of the key's hash.
    bool erase;
  };

  /// What the memtables of one MemtableSet have in common.
  struct Shared {
    Shared(std::uint64_t own_number, const std::byte* own_log, const std::atomic<Sequence>& own_completed,
           const Environment& environment);

    const std::uint64_t number;
    const std::byte* const log;
    const std::atomic<Sequence>& completed;
    const std::size_t range_entries;
    const bool multiple_split;
    Arena arena;
    // The writer's scratch.
    std::vector<Entry> sorting;
    std::vector<const Kept*> kept;  // For each of those.
  };

  explicit Memtable(Shared& shared);

  /// Its set's. A later set has a higher one.
  [[nodiscard]] std::uint64_t number() const noexcept { return shared_.number; }

  /// What a writer has done towards an `add` before its turn. It holds until the range is rearranged.
  struct Hint {
    std::uint64_t number = 0;  ///< Of the memtable, which may have been freed since.
    Range* range = nullptr;
    Sequence rearranged = 0;
    std::vector<Entry> sorted = {};  ///< The range's entries, if it was full and out of order.
  };
  /// Finds the key's range, starts fetching what an `add` will change, and sorts a copy if it is full. The caller is a
  /// reader, and nothing is revoked before its `add`.
  [[nodiscard]] Hint hint_for(std::string_view key) const;

  // For the writer.

  /// Prepares for that many writes, and returns how many bytes the arena must then have reserved for them.
  /// `keeps`: they will be added with `readers`.
  [[nodiscard]] std::size_t make_room(std::size_t writes, bool keeps = false);
  /// `alone`: room was made for this write only. `hint` may be null, or out of date. Without `readers` nothing is kept.
  /// Returns true if the key is greater than any before it, provided that those ascended too.
  bool add(const Logged& write, std::uint32_t hash, bool alone, Hint* hint = nullptr,
           ReadPoints* readers = nullptr) noexcept;
  /// Turns the latest write to the key, which is there, into an erase. `point` may be null, and must not refuse.
  void revoke(std::string_view key, CommitPoint* point) noexcept;
  /// Appends every write. Those to one key are in the order in which they were made.
  void append_all(std::vector<Logged>& writes) const;
  /// Appends those to one key, and those that are kept, newest first.
  void append_writes_to(std::string_view key, std::uint32_t hash, std::vector<Logged>& writes) const;
  [[nodiscard]] std::size_t ranges() const noexcept { return fences_.size(); }

  // For readers.

  /// The latest complete write to the key.
  [[nodiscard]] std::optional<Logged> find(std::string_view key, std::uint32_t hash) const noexcept;
  /// The latest up to `last`, for a reader whose writes have been kept.
  [[nodiscard]] std::optional<Logged> find_as_of(std::string_view key, std::uint32_t hash,
                                                 Sequence last) const noexcept;
  /// Whether any of the keys has a write after `last`, complete or not.
  [[nodiscard]] bool has_write_after(Sequence last, const KeyInterval& keys) const noexcept;

  /// A copy of part of one range.
  struct Slice {
    std::vector<Entry> entries;  ///< Ascending, one for each key.
    std::string_view low;
    std::optional<std::string_view> high;

    // For `is_current`.
    const Range* range = nullptr;
    std::uint32_t size = 0;
    Sequence rearranged = 0;
  };
  /// Which range to read, and which of its keys are wanted. A few beyond those may come too.
  struct Request {
    std::optional<std::string_view> key;  ///< It lies in the range. None: the last range.
    bool below = false;                   ///< The keys just below `key`, which is not empty, lie in the range instead.
    std::string_view least = {};
    std::optional<std::string_view> greatest = {};
    bool is_kept = false;  ///< The writes that it asks for have been kept, so a rearrangement since is no obstacle.
  };
  /// Copies what the range held after write `visible`. Returns false if it no longer can.
  [[nodiscard]] bool read(const Request& request, Sequence visible, Slice& slice) const;
  /// Whether the range has had no write since.
  [[nodiscard]] static bool is_current(const Slice& slice) noexcept;

  [[nodiscard]] Logged write_of(const Entry& entry) const noexcept { return write_at(entry.place, entry.erase); }

 private:
  [[nodiscard]] Logged write_at(std::uint32_t place, bool erase) const noexcept {
    return {reinterpret_cast<const LogRecord*>(shared_.log + std::size_t{place} * 8), erase};
  }
  [[nodiscard]] std::size_t range_bytes() const noexcept;
  [[nodiscard]] std::size_t lists_bytes() const noexcept;
  [[nodiscard]] std::uint8_t* prints_of(const Range& range) const noexcept;
  [[nodiscard]] Entry* entries_of(const Range& range) const noexcept;
  [[nodiscard]] std::string_view key_of(const Entry& entry) const noexcept { return write_of(entry).record->key(); }

  [[nodiscard]] std::uint64_t await_version() const noexcept;
  [[nodiscard]] bool validate(std::uint64_t version) const noexcept;
  /// As `Fences::find`. Null if the version has changed.
  [[nodiscard]] Range* search(std::optional<std::string_view> key, bool below, std::uint64_t version) const noexcept;
  template <class F>
  [[nodiscard]] Range* search_to_add(std::string_view key, const F& is_unchanged) const noexcept;
  [[nodiscard]] Range& first_range();

  /// Calls `visit(slot)` for each entry that has the hash's print, newest first, until it returns true.
  template <class F>
  void find_slot(const Range& range, std::uint32_t hash, const F& visit) const;
  /// As `find`, or with `last` as `find_as_of`.
  [[nodiscard]] std::optional<Logged> look_up(std::string_view key, std::uint32_t hash,
                                              std::optional<Sequence> last) const noexcept;
  /// The latest write up to `last` that is kept behind the entry in this slot. Null too if the version has changed.
  [[nodiscard]] const Kept* kept_behind(const Range& range, std::size_t slot, Sequence last,
                                        std::uint64_t version) const noexcept;

  [[nodiscard]] bool have_same_key(const Entry& a, const Entry& b) const noexcept {
    return a.sort_word == b.sort_word && key_of(a) == key_of(b);
  }
  /// Sorts entries of which the first `sorted` are in order. Of those for one key the last comes first.
  void sort_all(std::vector<Entry>& entries, std::size_t sorted) const noexcept;
  /// The same, and it leaves only that one.
  void sort(std::vector<Entry>& entries, std::size_t sorted) const noexcept;
  [[nodiscard]] unsigned choose_ways(Range& range, Sequence now) const noexcept;
  /// Leaves the full range's last entry for each key in `sorting`, and in `kept` what is kept behind it.
  void sort_and_keep(const Range& range, ReadPoints& readers, Sequence now) noexcept;
  void rearrange(Range& range, std::span<Entry> entries, std::string_view next_key, Sequence now, bool alone,
                 ReadPoints* readers) noexcept;
  /// `kept` is empty, or as long as `entries`.
  void fill(Range& range, std::span<Entry> entries, std::span<const Kept* const> kept,
            std::optional<std::string_view> high, Sequence now) noexcept;

  Shared& shared_;
  std::atomic<std::uint64_t> version_ = 0;  // Odd while entries that readers may have seen are changing.
  Fences fences_;
  std::atomic<bool> wrote_last_range_ = false;  // Ascending keys then need no search.
};

}  // namespace pmtree::detail
