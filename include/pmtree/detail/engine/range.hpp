#pragma once

#include <cstddef>
#include <iterator>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "pmtree/detail/engine/raw_cursor.hpp"
#include "pmtree/detail/index_fwd.hpp"
#include "pmtree/detail/types/encoding.hpp"

namespace pmtree::detail {

/// `Index::Range`: a single-pass view with a cursor inside it. Its iterators point at the view.
template <class Key, class Value, Reading What = Reading::records>
class Range : public std::ranges::view_base {
  using Encoding = detail::Encoding<Key, Value>;
  using Layout = typename Encoding::Layout;
  using Bound = std::optional<typename Layout::OwnedKey>;

 public:
  class iterator {
   public:
    using iterator_concept = std::input_iterator_tag;
    using value_type = std::conditional_t<What == Reading::keys, ViewOf<Key>, std::pair<ViewOf<Key>, ViewOf<Value>>>;
    using difference_type = std::ptrdiff_t;

    [[nodiscard]] value_type operator*() const {
      const auto& record = range_->cursor_.record();
      if constexpr (What == Reading::keys) {
        return Encoding::decode_key(record.key);
      } else {
        return {Encoding::decode_key(record.key), Encoding::decode_value(record.value)};
      }
    }
    iterator& operator++() {
      range_->cursor_.move(range_->direction_);
      return *this;
    }
    void operator++(int) { ++*this; }
    [[nodiscard]] bool operator==(std::default_sentinel_t /*end*/) const { return range_->at_end(); }

   private:
    friend Range;
    explicit iterator(const Range& range) noexcept : range_(&range) {}
    const Range* range_;
  };

  /// A copy has a cursor of its own. Without one, a named range could not be piped into a standard view.
  Range(const Range& other)
      : cursor_(other.cursor_.another(What)), from_(other.from_), to_(other.to_), direction_(other.direction_) {}
  Range& operator=(const Range& other) { return *this = Range(other); }
  Range(Range&&) noexcept = default;
  Range& operator=(Range&&) noexcept = default;

  /// Starts again, from the index as it is now.
  [[nodiscard]] iterator begin() const {
    const bool forward = direction_ == Direction::forward;
    cursor_.seek({direction_, forward ? from_ : to_, forward}, forward ? to_ : from_);
    return iterator(*this);
  }
  [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }

  /// The same entries, in the opposite order.
  [[nodiscard]] Range reversed() const {
    Range other = *this;
    other.direction_ = direction_ == Direction::forward ? Direction::backward : Direction::forward;
    return other;
  }

  /// The same keys, in the same order. It reads no value.
  [[nodiscard]] Range<Key, Value, Reading::keys> keys() const {
    Range<Key, Value, Reading::keys> other(cursor_.another(Reading::keys), from_, to_);
    other.direction_ = direction_;
    return other;
  }

 private:
  friend Index<Key, Value>;
  template <class, class, Reading>
  friend class Range;

  Range(RawCursor<Layout> cursor, Bound from, Bound to)
      : cursor_(std::move(cursor)), from_(std::move(from)), to_(std::move(to)) {}

  [[nodiscard]] bool at_end() const {
    if (!cursor_.valid()) return true;
    const typename Layout::Key key = cursor_.record().key;
    return direction_ == Direction::forward ? to_ && key >= *to_ : from_ && key < *from_;
  }

  mutable RawCursor<Layout> cursor_;
  Bound from_;
  Bound to_;
  Direction direction_ = Direction::forward;
};

}  // namespace pmtree::detail
