#pragma once

#include <optional>
#include <string_view>

#include "pmtree/detail/engine/raw_cursor.hpp"

namespace pmtree::detail {

/// A cursor that stays between two encoded keys: from `from`, up to but not including `to`.
template <NodeLayout Layout>
class RawRange {
 public:
  using Bound = std::optional<typename Layout::Key>;

  /// It keeps copies of the bounds.
  RawRange(RawCursor<Layout> cursor, Bound from, Bound to);
  /// The keys whose bytes start with `prefix`.
  RawRange(RawCursor<Layout> cursor, std::string_view prefix);
  /// The same keys, with a cursor of its own.
  RawRange(const RawRange& other, Reading reading);
  RawRange(RawRange&& other) noexcept;
  RawRange& operator=(RawRange&& other) noexcept;
  ~RawRange();

  void reverse() noexcept { direction_ = direction_ == Direction::forward ? Direction::backward : Direction::forward; }

  void restart();
  void advance() { cursor_.move(direction_); }
  [[nodiscard]] const typename Layout::Record& record() const { return cursor_.record(); }
  [[nodiscard]] bool at_end() const {
    if (!cursor_.valid()) return true;
    const typename Layout::Key key = cursor_.record().key;
    return direction_ == Direction::forward ? to_ && key >= *to_ : from_ && key < *from_;
  }

 private:
  RawCursor<Layout> cursor_;
  std::optional<typename Layout::OwnedKey> from_;
  std::optional<typename Layout::OwnedKey> to_;
  Direction direction_ = Direction::forward;
};

}  // namespace pmtree::detail
