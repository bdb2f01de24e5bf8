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

struct Change {
  std::string_view key;
  std::string_view value;
  bool erase = false;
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
  if constexpr (Layout::kFixedSize) {
    std::uint64_t value = 0;
    append_bytes(reinterpret_cast<char*>(&value), change.value.substr(0, sizeof value));
    return {{leading_word(change.key), value}, change.erase};
  } else {
    return {{change.key, change.value}, change.erase};
  }
}

}  // namespace pmtree::detail
