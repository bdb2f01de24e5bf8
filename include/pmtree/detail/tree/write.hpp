#pragma once

#include <cstdint>
#include <string_view>

#include "pmtree/detail/concurrency/commit_point.hpp"
#include "pmtree/detail/data/layout.hpp"
#include "pmtree/detail/platform/bytes.hpp"

namespace pmtree::detail {

/// A layout's value as bytes. The result refers to `value`.
[[nodiscard]] inline std::string_view value_bytes(const std::uint64_t& value) noexcept {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}
[[nodiscard]] inline std::string_view value_bytes(std::string_view value) noexcept { return value; }

/// A put, or an erase of the record's key.
template <NodeLayout Layout>
struct Write {
  typename Layout::Record record;
  bool erase = false;

  [[nodiscard]] typename Layout::Key key() const noexcept { return record.key; }
};

/// What must be true of a key for a write to it to go ahead.
template <class Value>
struct BasicCondition {
  enum Kind : std::uint8_t { none, absent, present, equal };

  Kind kind = none;
  Value expected = {};           ///< For `equal`.
  CommitPoint* point = nullptr;  ///< Is asked if the rest holds.

  /// Whether the key's presence or absence alone rules the write out.
  [[nodiscard]] constexpr bool rules_out(bool found) const noexcept { return found ? kind == absent : kind >= present; }
  /// Asks the commit point. The caller has locked all that the write will change.
  [[nodiscard]] bool is_vetoed() const noexcept { return point != nullptr && !point->reached_under_locks(); }
};

template <NodeLayout Layout>
using Condition = BasicCondition<typename Layout::Value>;

}  // namespace pmtree::detail
