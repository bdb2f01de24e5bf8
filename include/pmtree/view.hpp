// An index as a snapshot or a transaction sees it. `pmtree/index.hpp` includes this.
#pragma once

#include "pmtree/index.hpp"

namespace pmtree {

/// From `Index::at`. Its calls mean what they do on an Index, but all show one instant. It is cheap to make, and keeps
/// the snapshot alive, as do its cursors and ranges. A View of a snapshot is safe from any thread.
///
/// Once the snapshot has expired, reading throws `expired`. Once the index is dropped, it throws `closed`.
template <class Key, class Value>
class Index<Key, Value>::View {
 public:
  [[nodiscard, gnu::always_inline]] std::optional<Value> get(const key_view& key) const {
    const auto encoded = Encoding::encode_key(key);
    auto& engine = viewpoint_.engine();
    if (viewpoint_.is_copied()) {
      if constexpr (Layout::kFixedSize) {
        const auto [word, is_present] = viewpoint_.copied_word(encoded);
        return is_present ? std::optional<Value>(Encoding::decode_value(word)) : std::nullopt;
      } else {
        return copy_of(viewpoint_.copied_value(encoded));
      }
    }
    typename Encoding::Sink sink;
    if constexpr (!Layout::kFixedSize) {  // The processor overlaps a lookup of words with the history's by itself.
      if (const auto old = viewpoint_.settled_value(engine, encoded)) return copy_of(*old);
    }
    const bool found = engine.get(encoded, sink, viewpoint_.listed(), viewpoint_.part() != nullptr);
    if (!viewpoint_.is_present_state(engine, encoded)) {
      if (const auto other = viewpoint_.override_of(encoded)) return copy_of(*other);
    }
    return found ? std::optional<Value>(sink.result()) : std::nullopt;
  }

  template <class F>
  bool read(const key_view& key, F&& visit) const;

  [[nodiscard]] bool contains(const key_view& key) const {
    const auto encoded = Encoding::encode_key(key);
    auto& engine = viewpoint_.engine();
    const bool found = !viewpoint_.is_copied() && engine.contains(encoded, viewpoint_.listed());
    const auto other = viewpoint_.override_of(encoded);
    return other ? other->is_present() : found;
  }

  void get_many(std::span<const key_view> keys, std::span<std::optional<Value>> results) const;

  template <class F>
  std::size_t scan(const key_view& from, std::size_t limit, F&& visit) const;

  [[nodiscard]] Cursor cursor() const { return Cursor(detail::RawCursor<Layout>(viewpoint_)); }
  [[nodiscard]] Range range(const key_view& from, const key_view& to) const {
    return between(Encoding::encode_key(from), Encoding::encode_key(to));
  }
  [[nodiscard]] Range range_from(const key_view& from) const { return between(Encoding::encode_key(from), {}); }
  [[nodiscard]] Range all() const { return between({}, {}); }
  template <class... Leading>
  [[nodiscard]] Range prefix(const Leading&... leading) const {
    return Range(detail::RawCursor<Layout>(viewpoint_), encode_prefix(leading...));
  }

 private:
  friend Index;
  friend Edit;

  explicit View(detail::Viewpoint<Layout> viewpoint) noexcept : viewpoint_(std::move(viewpoint)) {}

  [[nodiscard]] static std::optional<Value> copy_of(const detail::SharedValue& value);
  [[nodiscard]] Range between(Bound from, Bound to) const {
    return Range(detail::RawCursor<Layout>(viewpoint_), from, to);
  }

  detail::Viewpoint<Layout> viewpoint_;
};

/// From `Index::in`: a View that sees the transaction's own writes, and makes them. A cursor or range sees those made
/// before each of its steps.
///
/// Whatever the transaction learns through it must still hold at the commit: the keys that it asks for, present or not,
/// and for a scan, cursor or range every key from where it starts to where it stops.
template <class Key, class Value>
class Index<Key, Value>::Edit : public View {
 public:
  void put(const key_view& key, const value_view& value) const {
    Edits::put(this->viewpoint_, {Encoding::encode_key(key), Encoding::encode_value(value)});
  }
  /// These three read the key.
  bool insert(const key_view& key, const value_view& value) const { return put_if(!this->contains(key), key, value); }
  bool update(const key_view& key, const value_view& value) const { return put_if(this->contains(key), key, value); }
  Value fetch_add(const key_view& key, Value delta) const
    requires detail::kIsCounter<Value>
  {
    const Value old = this->get(key).value_or(0);
    put(key, detail::counter_sum(old, delta));
    return old;
  }

  /// Whether the key was present.
  Erased<bool> erase(const key_view& key) const {
    return Erased<bool>(Edits::erase(this->viewpoint_, Encoding::encode_key(key)));
  }
  /// How many keys there were. Each counts as a write of the transaction.
  Erased<std::size_t> erase_range(const key_view& from, const key_view& to) const {
    return Erased<std::size_t>(
        Edits::erase_range(this->viewpoint_, Encoding::encode_key(from), Encoding::encode_key(to)));
  }

 private:
  friend Index;
  using Edits = detail::Edits<Layout>;

  explicit Edit(detail::Viewpoint<Layout> viewpoint) noexcept : View(std::move(viewpoint)) {}

  [[nodiscard]] bool put_if(bool condition, const key_view& key, const value_view& value) const {
    if (condition) put(key, value);
    return condition;
  }
};

}  // namespace pmtree

#include "pmtree/detail/view_impl.hpp"
