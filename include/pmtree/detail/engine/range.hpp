#pragma once

#include <cstddef>
#include <iterator>
#include <ranges>
#include <string_view>
#include <utility>

#include "pmtree/detail/engine/raw_range.hpp"
#include "pmtree/detail/index_fwd.hpp"
#include "pmtree/detail/types/encoding.hpp"

namespace pmtree::detail {

/// `Index::Range`: a single-pass view with a cursor inside it. Its iterators point at the view.
template <class Key, class Value, Reading What = Reading::records>
class Range : public std::ranges::view_base {
  using Encoding = detail::Encoding<Key, Value>;
  using Layout = typename Encoding::Layout;

 public:
  class iterator {
   public:
    using iterator_concept = std::input_iterator_tag;
    using value_type = std::conditional_t<What == Reading::keys, ViewOf<Key>, std::pair<ViewOf<Key>, ViewOf<Value>>>;
    using difference_type = std::ptrdiff_t;

    [[nodiscard]] value_type operator*() const {
      const auto& record = range_->raw_.record();
      if constexpr (What == Reading::keys) {
        return Encoding::decode_key(record.key);
      } else {
        return {Encoding::decode_key(record.key), Encoding::decode_value(record.value)};
      }
    }
    iterator& operator++() {
      range_->raw_.advance();
      return *this;
    }
    void operator++(int) { ++*this; }
    [[nodiscard]] bool operator==(std::default_sentinel_t /*end*/) const { return range_->raw_.at_end(); }

   private:
    friend Range;
    explicit iterator(const Range& range) noexcept : range_(&range) {}
    const Range* range_;
  };

  /// A copy has a cursor of its own. Without one, a named range could not be piped into a standard view.
  Range(const Range& other) : raw_(other.raw_, What) {}
  Range& operator=(const Range& other) { return *this = Range(other); }
  Range(Range&&) noexcept = default;
  Range& operator=(Range&&) noexcept = default;

  /// Starts again, from the index as it is now.
  [[nodiscard]] iterator begin() const {
    raw_.restart();
    return iterator(*this);
  }
  [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }

  /// The same entries, in the opposite order.
  [[nodiscard]] Range reversed() const {
    Range other = *this;
    other.raw_.reverse();
    return other;
  }

  /// The same keys, in the same order. It reads no value.
  [[nodiscard]] Range<Key, Value, Reading::keys> keys() const {
    return Range<Key, Value, Reading::keys>(raw_, Reading::keys);
  }

 private:
  friend Index<Key, Value>;
  template <class, class, Reading>
  friend class Range;

  using Bound = typename RawRange<Layout>::Bound;

  Range(RawCursor<Layout>&& cursor, Bound from, Bound to) : raw_(std::move(cursor), from, to) {}
  Range(RawCursor<Layout>&& cursor, std::string_view prefix) : raw_(std::move(cursor), prefix) {}
  Range(const RawRange<Layout>& raw, Reading reading) : raw_(raw, reading) {}

  mutable RawRange<Layout> raw_;
};

}  // namespace pmtree::detail
