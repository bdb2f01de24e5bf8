#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "commands.hpp"
#include "pmtree/detail/engine/any_index.hpp"
#include "text/field_type.hpp"

namespace pmtree::cli {

/// The encoded keys that --from, --to and --prefix all admit.
class KeyRange {
 public:
  KeyRange(const Arguments& arguments, const FieldType& type);

  [[nodiscard]] static bool is_given(const Arguments& arguments) {
    return arguments.from || arguments.to || arguments.prefix;
  }

  /// These two leave the cursor where `holds` is false if the range has no key.
  void seek_first(detail::AnyIndex::Cursor& cursor) const { cursor.seek(from_); }
  void seek_last(detail::AnyIndex::Cursor& cursor) const;
  [[nodiscard]] bool holds(detail::AnyIndex::Cursor& cursor) const;

 private:
  std::string from_;
  std::optional<std::string> to_;  // Exclusive.
};

}  // namespace pmtree::cli
