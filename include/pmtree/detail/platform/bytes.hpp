// Hashes and small helpers over byte strings. The hashes are part of the format.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace pmtree::detail {

/// XXH3, 64 bits.
[[nodiscard, gnu::pure]] std::uint64_t hash_bytes(const void* bytes, std::size_t size, std::uint64_t seed = 0) noexcept;

/// A bijection in which every input bit reaches every output bit (the SplitMix64 finalizer).
[[nodiscard]] constexpr std::uint64_t mix(std::uint64_t bits) noexcept {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/// The eight bytes from `at` on as a big-endian number, padded with zeros, so that numbers order as strings do.
[[nodiscard]] inline std::uint64_t leading_word(std::string_view bytes, std::size_t at = 0) noexcept {
  std::uint64_t word = 0;
  if (at + 8 <= bytes.size()) {
    std::memcpy(&word, bytes.data() + at, 8);
    return __builtin_bswap64(word);
  }
  for (unsigned shift = 56; at < bytes.size(); ++at, shift -= 8) {
    word |= std::uint64_t{static_cast<std::uint8_t>(bytes[at])} << shift;
  }
  return word;
}

/// The inverse of `leading_word`.
class WordBytes {
 public:
  WordBytes() = default;
  explicit WordBytes(std::uint64_t word) noexcept : big_endian_(__builtin_bswap64(word)) {}
  [[nodiscard]] std::string_view first(std::size_t count) const noexcept {
    return {reinterpret_cast<const char*>(&big_endian_), count};
  }

 private:
  std::uint64_t big_endian_;
};

[[nodiscard]] inline std::size_t common_prefix(std::string_view a, std::string_view b) noexcept {
  const std::size_t most = std::min(a.size(), b.size());
  for (std::size_t at = 0; at < most; at += 8) {
    if (const std::uint64_t difference = leading_word(a, at) ^ leading_word(b, at); difference != 0) {
      return std::min(most, at + static_cast<std::size_t>(__builtin_clzll(difference)) / 8);
    }
  }
  return most;
}

/// The least byte string above every one that starts with `prefix`, if there is one.
[[nodiscard]] inline std::optional<std::string> end_of_prefix(std::string prefix) {
  while (!prefix.empty() && prefix.back() == '\xff') prefix.pop_back();
  if (prefix.empty()) return std::nullopt;
  prefix.back() = static_cast<char>(static_cast<unsigned char>(prefix.back()) + 1);
  return prefix;
}

/// Copies `bytes`, whose pointer may be null when it is empty, and returns the end of the copy.
inline char* append_bytes(char* to, std::string_view bytes) noexcept {
  if (!bytes.empty()) std::memcpy(to, bytes.data(), bytes.size());
  return to + bytes.size();
}

/// The same without a call, which for a few bytes would cost more than the copy.
[[gnu::always_inline]] inline char* append_short(char* to, std::string_view bytes) noexcept {
  const char* const from = bytes.data();
  const std::size_t size = bytes.size();
  if (size >= 8) {
    for (std::size_t at = 0; at + 8 < size; at += 8) {
      std::memcpy(to + at, from + at, 8);
      asm("");  // Or the compiler would make the loop a call.
    }
    std::memcpy(to + size - 8, from + size - 8, 8);
  } else if (size >= 4) {
    std::memcpy(to, from, 4);
    std::memcpy(to + size - 4, from + size - 4, 4);
  } else if (size != 0) {
    to[0] = from[0];
    to[size / 2] = from[size / 2];
    to[size - 1] = from[size - 1];
  }
  return to + size;
}

[[nodiscard]] constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t step) noexcept {
  return (value + step - 1) / step * step;
}

[[nodiscard]] constexpr std::uint64_t bit(unsigned index) noexcept { return std::uint64_t{1} << index; }

/// The index of the lowest set bit. There must be one.
[[nodiscard]] constexpr unsigned lowest_bit(std::uint64_t bits) noexcept {
  return static_cast<unsigned>(__builtin_ctzll(bits));
}

/// Spelled out because, without -m flags, std::popcount is a library call on x86-64.
[[nodiscard]] constexpr unsigned count_bits(std::uint64_t bits) noexcept {
  bits -= bits >> 1 & 0x5555555555555555;
  bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
  return static_cast<unsigned>(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

}  // namespace pmtree::detail
