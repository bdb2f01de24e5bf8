// The nodes of an UndoTree. All that readers look at is atomic, so a read that races with a change gives values that
// are stale but safe, until the version is validated.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "pmtree/detail/concurrency/backoff.hpp"
#include "pmtree/detail/history/undo_tree.hpp"

namespace pmtree::detail {

/// Keys in ascending order. A leaf's are the newest records of their chains, and an inner node's are separators.
///
/// Each has a *word*: its eight bytes after a prefix that all the node's keys share. A search reads a key itself only
/// where the words are equal. The words that are not in use are all ones.
struct UndoTree::Node {
  static constexpr std::size_t kMostPrefix = 32;
  /// A leaf is swept when its records number this many more than twice what the last sweep left.
  static constexpr std::uint32_t kSlack = 32;

  static constexpr Time kNoCeiling = UINT64_MAX;

  explicit Node(std::uint8_t own_height) noexcept : height(own_height) {
    for (std::atomic<std::uint64_t>& unused : words) unused.store(UINT64_MAX, std::memory_order_relaxed);
  }

  class Guard {
   public:
    explicit Guard(Node& node) noexcept : lock_(&node.lock) {
      for (Backoff backoff; !node.try_lock(node.lock.peek());) backoff.wait();
    }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() {
      if (lock_ != nullptr) lock_->unlock();
    }
    /// A node that has been removed stays locked, which sends whoever meets it back to the root.
    void keep_locked() noexcept { lock_ = nullptr; }

   private:
    VersionLock* lock_;
  };

  [[nodiscard]] bool try_lock(Version seen) noexcept { return !seen.locked() && lock.try_lock(seen, seen.as_locked()); }

  [[nodiscard]] bool is_leaf() const noexcept { return height == 0; }
  [[nodiscard]] unsigned size() const noexcept { return count.load(std::memory_order_acquire); }
  [[nodiscard]] UndoRecord& at(unsigned place) const noexcept { return *keys[place].load(std::memory_order_acquire); }
  [[nodiscard]] std::uint64_t word(unsigned place) const noexcept {
    return words[place].load(std::memory_order_relaxed);
  }
  [[nodiscard]] std::size_t memory_bytes() const noexcept;

  /// As a rule it has none, and readers then keep its line.
  void lift_ceiling() noexcept {
    if (ceiling.load() != kNoCeiling) ceiling = kNoCeiling;
  }

  struct Position {
    unsigned place;  ///< How many keys are less.
    bool found;
  };
  /// It compares several words at a time, since the steps of a binary search would each wait for the last.
  [[nodiscard, gnu::always_inline]] unsigned words_below(std::uint64_t wanted) const noexcept {
    constexpr unsigned kGroup = 8;
    unsigned groups = 0;
#pragma GCC unroll 8
    for (unsigned last = kGroup - 1; last + 1 < kKeys; last += kGroup) groups += word(last) < wanted ? 1 : 0;
    unsigned below = groups * kGroup;
#pragma GCC unroll 8
    for (unsigned at = 0; at < kGroup; ++at) below += word(groups * kGroup + at) < wanted ? 1 : 0;
    return below;
  }
  [[nodiscard, gnu::always_inline]] Position search(std::string_view key) const noexcept {
    const unsigned size = this->size();
    const std::size_t skip = skipped.load(std::memory_order_relaxed);
    if (skip != 0 && size != 0) {
      const auto own = racy_load<decltype(prefix)>(&prefix);
      if (!has_start(key, {own.data(), skip})) return {key < std::string_view(own.data(), skip) ? 0 : size, false};
    }
    const std::uint64_t wanted = leading_word(key, skip);
    const unsigned first = std::min(words_below(wanted), size);
    if (first == size || word(first) != wanted) return {first, false};
    return search_among_equal(key, first, size);
  }
  /// The word at `first` is the key's.
  [[nodiscard]] Position search_among_equal(std::string_view key, unsigned first, unsigned size) const noexcept {
    const std::uint64_t wanted = word(first);
    unsigned end = first;
    while (end < size && word(end) == wanted) ++end;
    while (first < end) {
      const unsigned middle = (first + end) / 2;
      const int order = at(middle).key().compare(key);
      if (order == 0) return {middle, true};
      order < 0 ? first = middle + 1 : end = middle;
    }
    return {first, false};
  }

  // The rest need the lock, or a node that nobody can reach yet.

  void set(unsigned place, std::uint64_t own_word, UndoRecord* record) noexcept {
    words[place].store(own_word, std::memory_order_relaxed);
    keys[place].store(record, std::memory_order_release);
  }
  void resize(unsigned size) noexcept {
    const unsigned before = this->size();
    count.store(size, std::memory_order_release);
    for (unsigned unused = size; unused < before; ++unused) words[unused].store(UINT64_MAX, std::memory_order_relaxed);
  }

  void insert(unsigned place, UndoRecord& record) noexcept {
    const std::string_view key = record.key();
    if (const std::string_view old(prefix.data(), skipped.load(std::memory_order_relaxed)); !key.starts_with(old)) {
      set_prefix(key.substr(0, common_prefix(key, old)));
    }
    const unsigned size = this->size();
    for (unsigned to = size; to > place; --to) set(to, word(to - 1), &at(to - 1));
    set(place, leading_word(key, skipped.load(std::memory_order_relaxed)), &record);
    resize(size + 1);
  }

  void erase(unsigned place) noexcept {
    for (; place + 1 < size(); ++place) set(place, word(place + 1), &at(place + 1));
    resize(size() - 1);
  }

  void set_prefix(std::string_view shared) noexcept {
    racy_copy(prefix.data(), shared.data(), shared.size());
    skipped.store(static_cast<std::uint8_t>(shared.size()), std::memory_order_relaxed);
    for (unsigned place = 0; place < size(); ++place) prefetch(&at(place) + 1);
    for (unsigned place = 0; place < size(); ++place) {
      set(place, leading_word(at(place).key(), shared.size()), &at(place));
    }
  }

  /// That reads every key, so it is done only once the words have lost half their use.
  void lengthen_prefix() noexcept {
    if (size() < 2 || std::countl_zero(word(0) ^ word(size() - 1)) < 32) return;
    const std::string_view first = at(0).key();
    const std::string_view last = at(size() - 1).key();
    const std::size_t skip = skipped.load(std::memory_order_relaxed);
    const std::size_t shared = std::min(common_prefix(first, last), kMostPrefix);
    if (shared > skip && std::max(first.size(), last.size()) > skip + 8) set_prefix(first.substr(0, shared));
  }

  VersionLock lock = {};
  std::atomic<std::uint32_t> count = 0;
  std::atomic<std::uint8_t> skipped = 0;   ///< The prefix's length.
  const std::uint8_t height;               ///< Above the leaves.
  std::atomic<Time> ceiling = kNoCeiling;  ///< At least each child's. A leaf gets one only under its lock.

  // A leaf's, under its lock.
  std::uint32_t records = 0;  ///< In all its chains.
  std::uint32_t sweep_at = kSlack;
  Time floor = 0;  ///< Its records are newer. If that is wrong, some are only kept for longer.

  std::array<char, kMostPrefix> prefix = {};
  std::array<std::atomic<std::uint64_t>, kKeys> words;
  std::array<std::atomic<UndoRecord*>, kKeys> keys = {};
};

/// It has one child more than keys. A child holds the keys from the separator before it up to the one after.
struct UndoTree::Inner : Node {
  using Node::Node;

  [[nodiscard]] Node& child(unsigned place) const noexcept { return *children[place].load(std::memory_order_acquire); }
  void set_child(unsigned place, Node& node) noexcept { children[place].store(&node, std::memory_order_release); }
  [[nodiscard, gnu::always_inline]] unsigned place_for(std::string_view key, bool below = false) const noexcept {
    const Position position = search(key);
    return position.place + (position.found && !below ? 1 : 0);
  }

  void take_ceiling_from_children() noexcept {
    Time highest = 0;
    for (unsigned place = 0; place <= size(); ++place) highest = std::max(highest, child(place).ceiling.load());
    ceiling = highest;
  }

  std::array<std::atomic<Node*>, kKeys + 1> children = {};
};

inline std::size_t UndoTree::Node::memory_bytes() const noexcept {
  return SlabHeap::malloc_bytes(is_leaf() ? sizeof(Node) : sizeof(Inner));
}

}  // namespace pmtree::detail
