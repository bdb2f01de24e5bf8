#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <type_traits>
#include <variant>
#include <vector>

#include "pmtree/detail/engine/index_scanner.hpp"
#include "pmtree/detail/engine/viewpoint.hpp"
#include "pmtree/detail/history/undo_cursor.hpp"
#include "pmtree/detail/platform/key_interval.hpp"

namespace pmtree::detail {

/// Reads an index from a viewpoint, a record at a time. It reads a page of the live index, and then lays over it the
/// old values of that stretch, and a transaction's own writes. Once the snapshot has a copy, it goes on in that.
///
/// A transaction notes as read only the keys that it has passed, however far the page goes.
template <NodeLayout Layout>
class ViewScanner {
 public:
  using Key = typename Layout::Key;
  using Record = typename Layout::Record;

  ViewScanner(Viewpoint<Layout> viewpoint, Reading reading);

  [[nodiscard]] const Viewpoint<Layout>& viewpoint() const noexcept { return viewpoint_; }

  /// Returns whether there is a record. It gives none at or above `until`, or going backward none below it. `wanted` is
  /// a guess of how many will be read.
  [[nodiscard]] bool seek(const Start<Layout>& start, std::optional<Key> until, std::size_t wanted);
  /// There is a record.
  [[nodiscard]] bool next(std::size_t wanted) {
    if (rest_.size() <= 1 || viewpoint_.part() != nullptr) return next_in_general(wanted);
    rest_ = rest_.subspan(1);
    return true;
  }
  /// It lasts until the next call.
  [[nodiscard]] Record record() { return live_.whole(rest_.front()); }

  /// The present record, and as many of the following as need no call of `next`, up to `most` in all. The last of them
  /// becomes the present one. They lack their large values.
  [[nodiscard]] std::span<const Record> take_run(std::size_t most) noexcept {
    const Page run = rest_.first(viewpoint_.part() != nullptr ? 1 : std::min(most, rest_.size()));
    rest_ = rest_.subspan(run.size() - 1);
    return run;
  }
  [[nodiscard]] IndexScanner<Layout>& live() noexcept { return live_; }

 private:
  using Page = typename IndexScanner<Layout>::Page;
  struct Override {
    Record record;
    bool is_present;
    bool is_lost;

    [[nodiscard]] Key key() const noexcept { return record.key; }
  };

  [[nodiscard]] bool precedes(Key a, Key b) const noexcept { return forward_ ? a < b : b < a; }
  [[nodiscard]] bool is_past_until(Key key) const noexcept { return until_ && (key < *until_) != forward_; }

  [[nodiscard]] bool next_in_general(std::size_t wanted);
  [[nodiscard]] bool load(std::size_t wanted);
  [[nodiscard]] bool load_from_copy(std::size_t wanted);
  [[nodiscard]] bool load_past_gap(std::size_t wanted);
  [[nodiscard]] KeyInterval keys_ahead() const;
  /// Whether the key, which is not before the position, is in the stretch up to `last`, or with none up to `until_`.
  [[nodiscard]] bool is_within(Key key, const std::optional<Key>& last) const noexcept {
    return last ? !precedes(*last, key) : !is_past_until(key);
  }
  [[nodiscard]] Page seek_live(const Start<Layout>& start, std::size_t wanted);
  [[nodiscard]] bool may_have_old_values() const;
  void seek_old_values(const Epochs::Pin& pin);
  /// Makes a copy that lasts as long as the page.
  void add_override(Key key, const SharedValue& value);
  /// These fill `overrides_` for the stretch up to `last`, and bring that nearer if there are too many.
  void gather_old_values(std::optional<Key>& last);
  void gather_own_writes(std::optional<Key>& last);
  /// Room for a page of so many records.
  [[nodiscard]] Record* room_for(std::size_t records);
  [[nodiscard]] Page merge(Page live);
  /// Extends what the transaction has read up to the present record, or to the end.
  void note_progress();

  Viewpoint<Layout> viewpoint_;
  IndexScanner<Layout> live_;
  bool forward_ = true;
  std::optional<typename Layout::OwnedKey> until_;

  // Where the next page starts.
  std::optional<typename Layout::OwnedKey> from_;
  bool inclusive_ = true;
  bool follows_live_ = false;  // Right after the last page of `live_`.
  bool is_over_ = false;

  std::optional<std::size_t> rank_in_copy_;  // How many of its keys are below the position.

  UndoTree::Cursor history_;
  Epoch history_epoch_ = 0;  // In which it was at the position, or 0.

  // The page.
  struct Copies {
    std::array<std::byte, 8192> first;
    std::pmr::monotonic_buffer_resource memory{first.data(), first.size()};
    std::vector<SharedValue> large_values;
  };
  std::conditional_t<Layout::kFixedSize, std::monostate, Copies> copies_;
  // For the arrays below, which only grow.
  alignas(Override) std::array<std::byte, kSlots * (sizeof(Override) + 2 * sizeof(Record))> first_memory_;
  std::pmr::monotonic_buffer_resource memory_{first_memory_.data(), first_memory_.size()};
  std::pmr::vector<Override> overrides_{&memory_};  // In the order of travel.
  std::pmr::vector<Override> old_values_{&memory_};
  std::span<Record> merged_;
  Page rest_;  // From the present record on.

  KeyInterval* read_ = nullptr;  // The transaction's note of this scan.
  std::uint64_t edits_ = 0;      // The transaction's, when the page was read.
};

}  // namespace pmtree::detail
