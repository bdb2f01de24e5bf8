// The write buffer and its log hold keys and values as bytes, whatever the tree's layout.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/tree/write.hpp"

namespace pmtree::detail {

/// The number of a write. The log gives them out in order, from 1.
using Sequence = std::uint64_t;

/// Stands in the log for a large value that was written straight to where it will stay. Its blocks are only reserved
/// until a drain links them.
struct ValuePointer {
  Ref first;                   ///< The overflow block.
  Ref extent;                  ///< Null if the value lies in that.
  std::uint16_t first_lines;   ///< The first block's size.
  std::uint16_t extent_lines;  ///< That of each of the extent's.
  std::uint32_t value_bytes;
  std::uint64_t checksum;  ///< Of the value.
};
static_assert(sizeof(ValuePointer) == 32);

struct Change {
  std::string_view key;
  std::string_view value;
  bool erase = false;
  Owner owner = 0;
  bool by_pointer = false;  ///< `value` holds a ValuePointer.

  [[nodiscard]] ValuePointer pointer() const noexcept {
    ValuePointer own;
    std::memcpy(&own, value.data(), sizeof own);
    return own;
  }
};

/// A key's bytes, in the same order as the keys.
class KeyBytes {
 public:
  explicit KeyBytes(std::uint64_t key) noexcept : word_(key), bytes_(word_.first(8)) {}
  explicit KeyBytes(std::string_view key) noexcept : word_(0), bytes_(key) {}
  KeyBytes(const KeyBytes&) = delete;
  KeyBytes& operator=(const KeyBytes&) = delete;

  [[nodiscard]] std::string_view view() const noexcept { return bytes_; }

 private:
  WordBytes word_;
  std::string_view bytes_;
};

template <NodeLayout Layout>
[[nodiscard]] Write<Layout> to_write(const Change& change) noexcept {
  if constexpr (!Layout::kFixedSize) {
    if (change.by_pointer) return {{change.key, {}, change.pointer().first}};
  }
  return {{Layout::key_from_bytes(change.key), Layout::value_from_bytes(change.value)}, change.erase};
}

}  // namespace pmtree::detail
