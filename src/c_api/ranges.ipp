// Keys in order: range erases, scans, iterators and cursors.
#include <cstdint>
#include <exception>
#include <iterator>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "handles.ipp"
#include "pmtree.h"

struct pmtree_iterator {
  /// A range and the place in it. The place points at the range, so a pass must not move once it has begun.
  template <class Range>
  struct Pass {
    Range range;
    std::optional<typename Range::iterator> at = {};
  };
  using Records = Pass<StringIndex::Range>;
  using Keys = Pass<decltype(std::declval<StringIndex::Range>().keys())>;

  std::variant<Records, Keys> pass;
  /// A failed move leaves the range on no entry, which a later call would mistake for its end.
  std::exception_ptr failure = {};
};

struct pmtree_cursor {
  StringIndex::Cursor cursor;
};

namespace {

pmtree_iterator iterator_over(StringIndex::Range range, std::uint32_t flags) {
  if ((flags & ~std::uint32_t{PMTREE_ITERATE_REVERSED | PMTREE_ITERATE_KEYS_ONLY}) != 0) {
    throw Error(Errc::unsupported, "pmtree: a flag is set that this version does not know; use a newer library");
  }
  if ((flags & PMTREE_ITERATE_REVERSED) != 0) range = range.reversed();
  if ((flags & PMTREE_ITERATE_KEYS_ONLY) != 0) return {pmtree_iterator::Keys{range.keys()}};
  return {pmtree_iterator::Records{std::move(range)}};
}

/// Returns whether it is on a record.
template <class Pass>
bool advance(Pass& pass) {
  if (!pass.at) {
    pass.at = pass.range.begin();
  } else if (*pass.at != std::default_sentinel) {
    ++*pass.at;
  }
  return *pass.at != std::default_sentinel;
}

pmtree_status next_record(pmtree_iterator& iterator, pmtree_bytes* key, pmtree_bytes* value) {
  if (auto* const keys = std::get_if<pmtree_iterator::Keys>(&iterator.pass)) {
    return advance(*keys) ? give_record(**keys->at, "", key, value) : PMTREE_KEY_ABSENT;
  }
  auto& records = std::get<pmtree_iterator::Records>(iterator.pass);
  if (!advance(records)) return PMTREE_KEY_ABSENT;
  const auto [own_key, own_value] = **records.at;
  return give_record(own_key, own_value, key, value);
}

template <class Move>
pmtree_status move_cursor(pmtree_cursor* cursor, const Move& move) {
  return guarded([&] {
    move(required(cursor, "cursor")->cursor);
    return ok_or(PMTREE_KEY_ABSENT, cursor->cursor.valid());
  });
}

}  // namespace

pmtree_status pmtree_erase_range(pmtree_index* index, pmtree_bytes from, pmtree_bytes to, size_t* erased) {
  return guarded([&] {
    writing(index, [&](auto& in) {
      const auto count = in.erase_range(view_of(from), view_of(to));
      if (erased != nullptr) *erased = count;  // In a transaction, this conversion is the read.
    });
  });
}

pmtree_status pmtree_scan(const pmtree_index* index, pmtree_bytes from, size_t limit, pmtree_visitor visit,
                          void* context, size_t* visited) {
  return guarded([&] {
    required(visit, "visit");
    const auto pass_on = [&](std::string_view key, std::string_view value) {
      return visit(context, bytes_of(key), bytes_of(value));
    };
    const std::size_t count = reading(index, [&](const auto& in) { return in.scan(view_of(from), limit, pass_on); });
    if (visited != nullptr) *visited = count;
  });
}

pmtree_status pmtree_iterate_range(const pmtree_index* index, pmtree_bytes from, const pmtree_bytes* to, uint32_t flags,
                                   pmtree_iterator** iterator) {
  return create(iterator, [&] {
    return reading(index, [&](const auto& in) {
      return iterator_over(to != nullptr ? in.range(view_of(from), view_of(*to)) : in.range_from(view_of(from)), flags);
    });
  });
}

pmtree_status pmtree_iterate_prefix(const pmtree_index* index, pmtree_bytes prefix, uint32_t flags,
                                    pmtree_iterator** iterator) {
  return create(iterator, [&] {
    return reading(index, [&](const auto& in) { return iterator_over(in.prefix(view_of(prefix)), flags); });
  });
}

pmtree_status pmtree_iterator_next(pmtree_iterator* iterator, pmtree_bytes* key, pmtree_bytes* value) {
  return guarded([&] {
    if (required(iterator, "iterator")->failure) std::rethrow_exception(iterator->failure);
    try {
      return next_record(*iterator, key, value);
    } catch (const std::exception&) {
      iterator->failure = std::current_exception();
      throw;
    }
  });
}

void pmtree_iterator_destroy(pmtree_iterator* iterator) { delete iterator; }

pmtree_status pmtree_cursor_create(const pmtree_index* index, pmtree_cursor** cursor) {
  return create(cursor, [&] { return reading(index, [](const auto& in) { return in.cursor(); }); });
}

void pmtree_cursor_destroy(pmtree_cursor* cursor) { delete cursor; }

pmtree_status pmtree_cursor_seek(pmtree_cursor* cursor, pmtree_bytes key) {
  return move_cursor(cursor, [&](StringIndex::Cursor& at) { at.seek(view_of(key)); });
}

pmtree_status pmtree_cursor_seek_for_prev(pmtree_cursor* cursor, pmtree_bytes key) {
  return move_cursor(cursor, [&](StringIndex::Cursor& at) { at.seek_for_prev(view_of(key)); });
}

pmtree_status pmtree_cursor_seek_first(pmtree_cursor* cursor) {
  return move_cursor(cursor, [](StringIndex::Cursor& at) { at.seek_first(); });
}

pmtree_status pmtree_cursor_seek_last(pmtree_cursor* cursor) {
  return move_cursor(cursor, [](StringIndex::Cursor& at) { at.seek_last(); });
}

pmtree_status pmtree_cursor_next(pmtree_cursor* cursor) {
  return move_cursor(cursor, [](StringIndex::Cursor& at) { at.next(); });
}

pmtree_status pmtree_cursor_prev(pmtree_cursor* cursor) {
  return move_cursor(cursor, [](StringIndex::Cursor& at) { at.prev(); });
}

pmtree_status pmtree_cursor_get(const pmtree_cursor* cursor, pmtree_bytes* key, pmtree_bytes* value) {
  return guarded([&] {
    const StringIndex::Cursor& at = required(cursor, "cursor")->cursor;
    return at.valid() ? give_record(at.key(), at.value(), key, value) : PMTREE_KEY_ABSENT;
  });
}
