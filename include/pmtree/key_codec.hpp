#pragma once

#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

namespace pmtree {

/// Turns keys into bytes whose `memcmp` order is the keys' order. pmtree defines it for integers, enumerations,
/// `float`, `double`, `std::string`, and tuples and pairs of keys. Specialize it for a type of your own:
///
///     template <>
///     struct pmtree::KeyCodec<Date> {
///       static std::string name() { return "acme.Date"; }         // Recorded in the store.
///       static constexpr std::size_t size = 4;                    // Only if every key has this many bytes.
///       static void encode(const Date& date, std::string& out);   // Appends to `out`.
///       static Date decode(std::string_view bytes);
///     };
///
/// The easy way to write `encode` and `decode` is to hand a tuple of the fields to `encode_key` and `decode_key`.
/// Stores outlive programs: if the encoding ever changes, so must the name.
template <class T>
struct KeyCodec;

template <class T>
concept EncodableKey = requires(const T& key, std::string& out, std::string_view bytes) {
  { KeyCodec<T>::name() } -> std::convertible_to<std::string_view>;
  KeyCodec<T>::encode(key, out);
  { KeyCodec<T>::decode(bytes) } -> std::convertible_to<T>;
};

}  // namespace pmtree

#include "pmtree/detail/types/number_codec.hpp"
#include "pmtree/detail/types/tuple_codec.hpp"

namespace pmtree {

/// In numeric order. NaN is `invalid_argument`, and -0.0 is the same key as 0.0.
template <detail::Number T>
struct KeyCodec<T> : detail::NumberCodec<T> {};

template <>
struct KeyCodec<std::string> {
  static std::string name() { return "bytes"; }
  static void encode(std::string_view key, std::string& out) { out += key; }
  static std::string decode(std::string_view bytes) { return std::string(bytes); }
};

/// In the order of the first field, then the second, and so on.
template <EncodableKey... Fields>
struct KeyCodec<std::tuple<Fields...>> : detail::TupleCodec<std::tuple<Fields...>, Fields...> {};

template <EncodableKey First, EncodableKey Second>
struct KeyCodec<std::pair<First, Second>> : detail::TupleCodec<std::pair<First, Second>, First, Second> {};

/// The key's bytes. As string keys, they let keys of several types share one index, and so one batch.
/// Do not make a prefix by encoding a shorter tuple: one that ends in "ann" also matches "anna". Use `encode_prefix`.
template <EncodableKey T>
[[nodiscard]] std::string encode_key(const T& key) {
  std::string bytes;
  detail::append_key<T>(key, bytes);
  return bytes;
}

/// The bytes that start the `encode_key` of exactly those tuples or pairs of type T whose first fields equal `leading`.
/// A last field of variable size has no end to match, so it cannot be among them.
template <EncodableKey T, class... Leading>
  requires detail::EndsAfterFields<T, sizeof...(Leading)>
[[nodiscard]] std::string encode_prefix(const Leading&... leading) {
  return detail::LeadingFields::encode<T>(leading...);
}

/// The inverse of `encode_key`. Bytes of the wrong length or form for a T are `corrupt`.
template <EncodableKey T>
[[nodiscard]] T decode_key(std::string_view bytes) {
  return detail::decode_whole_key<T>(bytes);
}

}  // namespace pmtree
