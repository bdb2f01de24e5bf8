#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "plan/word.hpp"

namespace ycsb {

// Engines see keys and values as `std::uint64_t` or `std::string_view`.

template <class View>
inline constexpr bool kIsInteger = std::is_same_v<View, std::uint64_t>;

template <class View>
using Owned = std::conditional_t<kIsInteger<View>, std::uint64_t, std::string>;

inline std::string_view bytes_of(const std::uint64_t& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}
inline std::string_view bytes_of(std::string_view text) { return text; }

template <class View>
View from_bytes(std::string_view bytes) {
  if constexpr (kIsInteger<View>) {
    return bytes.size() == sizeof(View) ? load_word(bytes.data()) : 0;
  } else {
    return bytes;
  }
}

/// Wraps words in values, and finds them again.
template <class Value>
class Values;

template <>
class Values<std::uint64_t> {
 public:
  explicit Values(std::size_t /*bytes*/) {}
  static std::uint64_t make(std::uint64_t word) { return word; }
  static std::uint64_t word_in(std::uint64_t value) { return value; }
};

/// The word, fixed filler and, if there is room, the word again, which shows up a torn value.
template <>
class Values<std::string_view> {
 public:
  explicit Values(std::size_t bytes) : buffer_(bytes, '\0'), echo_(bytes >= 2 * kWord ? bytes - kWord : 0) {
    for (std::size_t i = 0; i < bytes; ++i) buffer_[i] = static_cast<char>(tag_of(i * i) >> 56);
  }

  /// Lasts until the next call.
  std::string_view make(std::uint64_t word) {
    std::memcpy(buffer_.data(), &word, kWord);
    std::memcpy(buffer_.data() + echo_, &word, kWord);
    return buffer_;
  }

  [[nodiscard]] std::uint64_t word_in(std::string_view value) const {
    if (value.size() != buffer_.size()) return kMalformed;
    const std::uint64_t word = load_word(value.data());
    return word == load_word(value.data() + echo_) ? word : kMalformed;
  }

 private:
  static constexpr std::size_t kWord = sizeof(std::uint64_t);
  static constexpr std::uint64_t kMalformed = kTagMask;

  std::string buffer_;
  std::size_t echo_;
};

}  // namespace ycsb
