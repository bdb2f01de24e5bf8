#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "pmtree/detail/platform/bytes.hpp"

namespace pmtree::detail {

template <class T>
concept Number =
    ((std::integral<T> || std::is_enum_v<T>) && sizeof(T) <= 8) || std::same_as<T, float> || std::same_as<T, double>;

[[noreturn]] void fail_nan_key();

/// Big-endian, with the sign bit flipped; a negative float has all its bits flipped.
template <Number T>
struct NumberCodec {
  static constexpr std::size_t size = sizeof(T);

  static std::string name() { return (std::floating_point<T> ? 'f' : kSigned ? 'i' : 'u') + std::to_string(8 * size); }

  static void encode(T key, std::string& out) { out += WordBytes(to_word(key)).first(size); }
  static T decode(std::string_view bytes) noexcept { return from_word(leading_word(bytes.substr(0, size))); }

 private:
  template <class Key, class Value>
  friend struct Encoding;

  using Plain = typename std::conditional_t<std::is_enum_v<T>, std::underlying_type<T>, std::type_identity<T>>::type;
  using FloatBits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

  static constexpr bool kSigned = std::is_signed_v<Plain>;
  static constexpr unsigned kPadding = 64 - 8 * size;
  static constexpr std::uint64_t kSign = bit(63);
  static constexpr std::uint64_t kInfinity = sizeof(T) == 4 ? 0x7f80000000000000 : 0x7ff0000000000000;

  /// The encoded bytes, from the top of a word down.
  static std::uint64_t to_word(T key) {
    if constexpr (std::floating_point<T>) {
      // By bits, since the caller may be compiled with -ffast-math.
      const std::uint64_t word = std::uint64_t{std::bit_cast<FloatBits>(key)} << kPadding;
      if ((word & ~kSign) > kInfinity) fail_nan_key();
      return word > kSign ? ~word >> kPadding << kPadding : word | kSign;
    } else {
      return static_cast<std::uint64_t>(key) << kPadding ^ (kSigned ? kSign : 0);
    }
  }

  static T from_word(std::uint64_t word) noexcept {
    if constexpr (std::floating_point<T>) {
      return std::bit_cast<T>(static_cast<FloatBits>(((word & kSign) != 0 ? word ^ kSign : ~word) >> kPadding));
    } else {
      return static_cast<T>(static_cast<Plain>((word ^ (kSigned ? kSign : 0)) >> kPadding));
    }
  }
};

}  // namespace pmtree::detail
