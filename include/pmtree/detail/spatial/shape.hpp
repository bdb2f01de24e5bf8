// What an R-tree's boxes are made of, as a value, so that one compiled tree serves every type.
//
// The tree takes and gives entries as records: the lower corner, the upper corner, then the id. A record is a whole
// number of 64-bit words.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace pmtree::detail::spatial {

inline constexpr unsigned kMaxDims = 8;

enum class Number : char { floating = 'f', signed_integer = 'i', unsigned_integer = 'u' };

template <class T>
concept Coordinate = std::is_same_v<T, float> || std::is_same_v<T, double> ||
                     (std::is_integral_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8);

/// How a coordinate is stored: integers of under 32 bits are widened.
template <Coordinate T>
using Stored =
    std::conditional_t<(sizeof(T) >= 4), T, std::conditional_t<std::is_signed_v<T>, std::int32_t, std::uint32_t>>;

struct Shape {
  unsigned dims;
  Number number;
  unsigned bits;  ///< Of the caller's coordinate type.

  template <std::size_t Dims, Coordinate T>
  [[nodiscard]] static constexpr Shape of() noexcept {
    constexpr Number kInteger = std::is_signed_v<T> ? Number::signed_integer : Number::unsigned_integer;
    return {Dims, std::is_floating_point_v<T> ? Number::floating : kInteger, 8 * sizeof(T)};
  }

  [[nodiscard]] constexpr unsigned stored_bytes() const noexcept { return bits == 64 ? 8 : 4; }
  [[nodiscard]] constexpr unsigned box_words() const noexcept { return dims * stored_bytes() / 4; }
  [[nodiscard]] constexpr unsigned record_words() const noexcept { return box_words() + 1; }
};

/// How an entry's box stands to a query's.
enum class Relation : std::uint8_t { intersects, within, covers };

}  // namespace pmtree::detail::spatial
