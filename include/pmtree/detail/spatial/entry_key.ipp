#include "pmtree/detail/spatial/entry_key.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace pmtree::detail::spatial {
namespace {

using Ordinals = std::array<std::uint32_t, 2 * kMaxDims>;

struct Cell {
  std::uint64_t halves = 0;  // From the top, a bit for each halving.
  unsigned depth = 0;

  [[nodiscard]] Cell half(bool upper) const noexcept { return {halves | (upper ? bit(63 - depth) : 0), depth + 1}; }
  [[nodiscard]] std::string first_key() const {
    return std::string(WordBytes(halves).first(8)) + static_cast<char>(depth);
  }
};

unsigned most_depth(unsigned dims) noexcept { return std::min(64U, 32 * dims); }

class Stretches {
 public:
  Stretches(const Space& space, const std::uint64_t* window, FunctionRef<bool(const KeyInterval&)> is_crowded,
            FunctionRef<bool(const KeyInterval&)> visit) noexcept
      : dims_(space.layout().dims), is_crowded_(is_crowded), visit_(visit) {
    space.ordinals(window, window_.data());
  }

  /// The cell meets the window.
  bool walk(Cell cell) {
    const std::uint64_t end = cell.depth != 0 ? cell.halves + bit(64 - cell.depth) : 0;
    KeyInterval keys = {cell.first_key(), end != 0 ? std::optional(Cell{end, 0}.first_key()) : std::nullopt};
    if (cell.depth == most_depth(dims_) || !is_crowded_(keys)) return visit_(keys);
    keys.high = cell.half(false).first_key();
    if (!visit_(keys)) return false;  // The boxes that lie across its middle.

    const unsigned axis = cell.depth % dims_;
    const std::uint32_t start = corner_[axis];
    const std::uint32_t middle = start + (std::uint32_t{1} << (31 - cell.depth / dims_));
    if (window_[axis] < middle && !walk(cell.half(false))) return false;
    corner_[axis] = middle;
    const bool goes_on = window_[dims_ + axis] < middle || walk(cell.half(true));
    corner_[axis] = start;
    return goes_on;
  }

 private:
  const unsigned dims_;
  FunctionRef<bool(const KeyInterval&)> is_crowded_;
  FunctionRef<bool(const KeyInterval&)> visit_;
  Ordinals window_ = {};
  Ordinals corner_ = {};  // The lowest of the cell in hand.
};

}  // namespace

EntryKey::EntryKey(const Space& space, const std::uint64_t* record) noexcept
    : size_(kCellBytes + 8 * std::size_t{space.record_words()}) {
  Record own;
  std::copy_n(record, space.record_words(), own.begin());
  space.normalize(own.data());
  Ordinals ordinals;
  space.ordinals(own.data(), ordinals.data());
  const unsigned dims = space.layout().dims;
  Cell cell = {0, most_depth(dims)};
  for (unsigned axis = 0; axis < dims; ++axis) {
    const auto shared = static_cast<unsigned>(std::countl_zero(ordinals[axis] ^ ordinals[dims + axis]));
    cell.depth = std::min(cell.depth, shared * dims + axis);
  }
  for (unsigned axis = 0; axis < dims; ++axis) {
    std::uint64_t rest = std::uint64_t{ordinals[axis]} << 32;
    for (unsigned at = axis; at < cell.depth; at += dims, rest <<= 1) cell.halves |= (rest & bit(63)) >> at;
  }
  *append_bytes(bytes_.data(), WordBytes(cell.halves).first(8)) = static_cast<char>(cell.depth);
  std::memcpy(&bytes_[kCellBytes], own.data(), size_ - kCellBytes);
}

Record record_in(std::string_view key) noexcept {
  Record record = {};
  key.remove_prefix(std::min(key.size(), EntryKey::kCellBytes));
  append_bytes(reinterpret_cast<char*>(record.data()), key.substr(0, sizeof record));
  return record;
}

bool is_entry_key(const Space& space, std::string_view key) noexcept {
  const Record record = record_in(key);
  return space.sound(record.data()) && EntryKey(space, record.data()).view() == key;
}

bool for_each_stretch(const Space& space, const std::uint64_t* window, FunctionRef<bool(const KeyInterval&)> is_crowded,
                      FunctionRef<bool(const KeyInterval&)> visit) {
  return window != nullptr ? Stretches(space, window, is_crowded, visit).walk({}) : visit({});
}

}  // namespace pmtree::detail::spatial
