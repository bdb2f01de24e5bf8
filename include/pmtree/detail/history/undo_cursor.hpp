#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "pmtree/detail/history/undo_tree.hpp"

namespace pmtree::detail {

/// Goes in order through the keys that may have been written after some time, with a copy of one leaf's pointers. The
/// caller is pinned for every call. Under a new pin it must `seek` again, unless the epoch is still the same.
class UndoTree::Cursor {
 public:
  struct Start {
    bool forward;
    std::optional<std::string_view> key;  ///< None: at the very end.
    bool inclusive;
  };

  void seek(const UndoTree& tree, Time since, const Start& start) noexcept;
  /// Whether going on from here misses no record that is in the tree now.
  [[nodiscard]] bool is_current() const noexcept;

  /// The next key's newest record. Gives null, and stays where it is, if there is none or `is_within` rejects the key.
  template <class F>
  [[nodiscard, gnu::always_inline]] const UndoRecord* next(const F& is_within) {
    for (;; step()) {
      while (next_ < count_) {
        const UndoRecord* const record = records_[next_];
        if (!is_within(record->key())) return nullptr;
        if (++next_ == kFirstRecords - 1) fetch_rest();
        if (!record->has_changed_since(since_, UndoRecord::kNobody)) continue;
        is_stale_ = false;
        return record;
      }
      if (edge_ == nullptr || !is_within(edge_->key())) return nullptr;
    }
  }

  void prefetch_next_value() const noexcept {
    if (next_ < count_ && !records_[next_]->is_held()) records_[next_]->value.prefetch_start();
  }

 private:
  /// A seek prefetches so many. If few keys have changed, a scan needs no more.
  static constexpr unsigned kFirstRecords = 4;

  void read_leaf(std::optional<std::string_view> key, bool inclusive) noexcept;
  void step() noexcept;
  void prefetch_up_to(unsigned end) noexcept;
  void fetch_rest() noexcept;

  const UndoTree* tree_ = nullptr;
  Time since_ = 0;
  bool forward_ = true;

  const Node* leaf_ = nullptr;  // Null in an empty tree, and where an inner node is skipped whole.
  Version seen_ = {};
  const UndoRecord* edge_ = nullptr;  // The separator at which the leaf ends, if it is not the last.
  const Node* following_ = nullptr;
  bool is_stale_ = false;  // It has all of the leaf's records, and none so far was newer than `since_`.
  unsigned count_ = 0;
  unsigned next_ = 0;
  unsigned prefetched_ = 0;
  std::array<const UndoRecord*, kKeys> records_;
};

}  // namespace pmtree::detail
