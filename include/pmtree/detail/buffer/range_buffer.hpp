#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmtree/detail/buffer/change.hpp"

namespace pmtree::detail {

/// What some buffered writes cost now, and may cost the tree when they are drained.
struct BufferUsage {
  std::int64_t memory_bytes = 0;
  std::int64_t node_bytes = 0;  ///< The nodes that they might split.
  std::int64_t record_bytes = 0;
};

/// The latest write to each buffered key of one range. Everything but `version` and the lock needs the lock.
class RangeBuffer {
 public:
  struct Entry {
    std::uint64_t sort_word;  // The key's next eight bytes after those that the whole range shares.
    Sequence sequence;
    std::uint32_t offset;
    std::uint32_t value_bytes;
    std::uint32_t hash;
    std::uint16_t key_bytes;
    std::uint16_t node_lines : 15;  // The size of the node that it was bound for.
    std::uint16_t erase : 1;
  };

  /// How its last two splits went, for LodgeTree's hotness-aware multiple split. Time is counted in writes.
  struct SplitHistory {
    Sequence last = 0;
    Sequence interval = 0;
    unsigned ways = 2;
  };

  // A spin lock, since a batch holds thousands and only ever tries for them.
  [[nodiscard]] bool try_lock() noexcept { return !locked_.exchange(true, std::memory_order_acquire); }
  void unlock() noexcept { locked_.store(false, std::memory_order_release); }

  /// Changes with every write to the range, and whenever its bounds do.
  [[nodiscard]] std::uint64_t version() const noexcept { return version_.load(std::memory_order_acquire); }

  [[nodiscard]] const std::string& low() const noexcept { return low_; }
  [[nodiscard]] const std::optional<std::string>& high() const noexcept { return high_; }
  [[nodiscard]] bool covers(std::string_view key) const noexcept {
    return in_use_ && key >= low_ && (!high_ || key < *high_);
  }
  /// Whether it covers the keys just below `key`, or with none, the greatest.
  [[nodiscard]] bool covers_below(std::optional<std::string_view> key) const noexcept {
    return in_use_ && (key ? *key > low_ && (!high_ || *key <= *high_) : !high_);
  }

  [[nodiscard]] std::size_t size() const noexcept { return contents_.entries.size(); }
  [[nodiscard]] BufferUsage usage() const noexcept;
  [[nodiscard]] SplitHistory& history() noexcept { return history_; }

  [[nodiscard]] Entry* find(std::string_view key, std::uint32_t hash) noexcept;
  [[nodiscard]] Change change(const Entry& entry) const noexcept {
    const char* const key = contents_.bytes.data() + entry.offset;
    return {{key, entry.key_bytes}, {key + entry.key_bytes, entry.value_bytes}, entry.erase != 0};
  }

  /// After this, writing that many more entries and bytes cannot fail. It moves entries.
  void make_room(std::size_t entries, std::size_t bytes);
  /// `old` is the key's entry, if it has one.
  void write(Entry* old, const Change& change, std::uint32_t hash, Sequence sequence, std::size_t node_bytes) noexcept;

  [[nodiscard]] std::span<const Entry> sorted();

  /// A range's entries, apart from the range, so that they can be prepared before anything changes.
  struct Contents {
    std::vector<Entry> entries;
    std::vector<char> prints;  // A byte of each entry's hash.
    std::vector<char> bytes;
    std::size_t sorted = 0;  // So many entries at the front are in order.
  };
  /// Copies some of its own entries, which are in order.
  [[nodiscard]] Contents copy(std::span<const Entry> entries) const;
  void replace(Contents contents) noexcept;
  void assign(std::string low, std::optional<std::string> high, Contents contents) noexcept;
  void set_high(std::optional<std::string> high, Contents contents) noexcept;
  /// Takes it out of use. The object stays, since threads that looked it up may still try its lock.
  void retire() noexcept;

 private:
  void touch() noexcept { version_.store(version() + 1, std::memory_order_release); }

  std::atomic<bool> locked_ = false;
  bool in_use_ = false;
  std::atomic<std::uint64_t> version_ = 0;
  Contents contents_;
  std::size_t shared_bytes_ = 0;
  std::int64_t node_bytes_ = 0;
  std::string low_;
  std::optional<std::string> high_;
  SplitHistory history_;
};

}  // namespace pmtree::detail
