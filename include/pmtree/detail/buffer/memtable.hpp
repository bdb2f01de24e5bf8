// One index's buffered writes, in key order. It holds no keys or values: each entry points to a record of the log.
//
// The keys are divided into ranges, each with a small array to which a write is appended without a search. A range that
// fills is sorted, loses its superseded entries, and is split if it is still more than half full. Nothing is ever
// removed or freed until the whole memtable is.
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

namespace pmtree::detail {

class Memtable {
  struct Range;

 public:
  struct Entry {
    std::uint64_t sort_word;  ///< Eight bytes of the key, after some that its whole range shares.
    std::uint32_t place;      ///< Of the record in the log, in words.
    std::uint16_t age;        ///< Orders the writes to one key during a sort.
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
    std::vector<Entry> sorting;  // The writer's scratch.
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
  [[nodiscard]] std::size_t make_room(std::size_t writes);
  /// `alone`: room was made for this write only. `hint` may be null, or out of date.
  /// Returns true if the key is greater than any before it, provided that those ascended too.
  bool add(const Logged& write, std::uint32_t hash, bool alone, Hint* hint = nullptr) noexcept;
  /// Turns the latest write to the key, which is there, into an erase. `point` may be null, and must not refuse.
  void revoke(std::string_view key, CommitPoint* point) noexcept;
  /// Appends every write. Those to one key are in the order in which they were made.
  void append_all(std::vector<Logged>& writes) const;
  [[nodiscard]] std::size_t ranges() const noexcept { return fences_.size(); }

  // For readers.

  /// The latest complete write to the key.
  [[nodiscard]] std::optional<Logged> find(std::string_view key, std::uint32_t hash) const noexcept;

  /// Starts the cache misses of a `find` and an `add` in three steps, so that the caller can wait for others between
  /// them. A write meanwhile only makes it fetch the wrong lines.
  class Lookahead {
   public:
    /// `memtable` may be null.
    Lookahead(const Memtable* memtable, std::string_view key) noexcept;
    void fetch_entries(std::uint32_t hash) noexcept;
    void fetch_record() const noexcept;

   private:
    const Memtable* memtable_;
    const Range* range_ = nullptr;
    const Entry* match_ = nullptr;
  };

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
  };
  /// Copies what the range held after write `visible`. Returns false if it no longer can.
  [[nodiscard]] bool read(const Request& request, Sequence visible, Slice& slice) const;
  /// Whether the range has had no write since.
  [[nodiscard]] static bool is_current(const Slice& slice) noexcept;

  [[nodiscard]] Logged write_of(const Entry& entry) const noexcept {
    return {reinterpret_cast<const LogRecord*>(shared_.log + std::size_t{entry.place} * 8), entry.erase};
  }

 private:
  [[nodiscard]] std::size_t range_bytes() const noexcept;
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

  /// Sorts entries of which the first `sorted` are in order, and keeps the last for each key.
  void sort(std::vector<Entry>& entries, std::size_t sorted) const noexcept;
  [[nodiscard]] unsigned choose_ways(Range& range, Sequence now) const noexcept;
  void rearrange(Range& range, std::span<Entry> entries, std::string_view next_key, Sequence now, bool alone) noexcept;
  void fill(Range& range, std::span<Entry> entries, std::optional<std::string_view> high, Sequence now) noexcept;

  Shared& shared_;
  std::atomic<std::uint64_t> version_ = 0;  // Odd while entries that readers may have seen are changing.
  Fences fences_;
  std::atomic<bool> wrote_last_range_ = false;  // Ascending keys then need no search.
};

}  // namespace pmtree::detail
