// To the write log, the history and a transaction, an R-tree is an index from each entry to its number of copies. A
// write sets that number, so repeating it changes nothing, and all that they do for an index serves here too.
//
// A key starts with the entry's *cell*: the smallest that holds its box, among those that halving each axis in turn
// gives. So neighbours in space are mostly neighbours in key order, and a window's keys lie in a few stretches.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/platform/key_interval.hpp"
#include "pmtree/detail/spatial/space.hpp"

namespace pmtree::detail::spatial {

class EntryKey {
 public:
  /// Eight bytes of the cell's halvings, and one for their number. The record follows.
  static constexpr std::size_t kCellBytes = 9;

  EntryKey(const Space& space, const std::uint64_t* record) noexcept;
  [[nodiscard]] std::string_view view() const noexcept { return {bytes_.data(), size_}; }

 private:
  std::array<char, kCellBytes + sizeof(Record)> bytes_;
  std::size_t size_;
};

/// The key is one that `EntryKey` has made for this space.
[[nodiscard]] Record record_in(std::string_view key) noexcept;
/// Whether it is, whatever its bytes are.
[[nodiscard]] bool is_entry_key(const Space& space, std::string_view key) noexcept;

/// No copies are an erase, which has no value.
[[nodiscard]] inline std::uint64_t copies_in(std::string_view value) noexcept {
  std::uint64_t copies = 0;
  append_bytes(reinterpret_cast<char*>(&copies), value.substr(0, sizeof copies));
  return copies;
}

/// Calls `visit` on stretches of keys that hold all entries which meet the window, until it returns false. Returns
/// whether it never did. A null window meets all. A stretch is narrowed further while `is_crowded` says so. It
/// allocates nothing.
bool for_each_stretch(const Space& space, const std::uint64_t* window, FunctionRef<bool(const KeyInterval&)> is_crowded,
                      FunctionRef<bool(const KeyInterval&)> visit);

}  // namespace pmtree::detail::spatial
