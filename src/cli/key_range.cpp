#include "key_range.hpp"

#include <algorithm>

#include "pmtree/detail/platform/bytes.hpp"
#include "store.hpp"

namespace pmtree::cli {

KeyRange::KeyRange(const Arguments& arguments, const FieldType& type) {
  const auto bound = [&](const std::string& argument) { return type.parse_start(text_of(arguments, argument)); };
  if (arguments.from) from_ = bound(*arguments.from);
  if (arguments.to) to_ = bound(*arguments.to);
  if (arguments.prefix) {
    const std::string prefix = bound(*arguments.prefix);
    from_ = std::max(from_, prefix);
    if (const auto end = detail::end_of_prefix(prefix)) to_ = std::min(to_.value_or(*end), *end);
  }
}

void KeyRange::seek_last(detail::AnyIndex::Cursor& cursor) const {
  if (!to_) return cursor.seek_last();
  cursor.seek_for_prev(*to_);
  if (cursor.valid() && cursor.key() >= *to_) cursor.prev();
}

bool KeyRange::holds(detail::AnyIndex::Cursor& cursor) const {
  return cursor.valid() && cursor.key() >= from_ && (!to_ || cursor.key() < *to_);
}

}  // namespace pmtree::cli
