// A tuple is its fields in turn. One of fixed size, or the last, stands as it is. In any other, each zero byte becomes
// 00 01, and 00 00 ends it, so that a field sorts before every longer one that starts with it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace pmtree {
template <class T>
struct KeyCodec;
template <class Key, class Value>
class Index;
}  // namespace pmtree

namespace pmtree::detail {

/// The size of every encoded key of this type, or 0 if sizes vary.
template <class T>
[[nodiscard]] constexpr std::size_t fixed_key_bytes() noexcept {
  if constexpr (requires { KeyCodec<T>::size; }) {
    return KeyCodec<T>::size;
  } else {
    return 0;
  }
}

[[noreturn]] void fail_codec_size(std::string_view name, std::size_t promised, std::size_t encoded);
[[noreturn]] void fail_field_range(std::string_view name);
[[noreturn]] void fail_malformed_key();

/// Encodes `given` as a T. A number of another type must fit, and the codec must keep to its size.
template <class T, class Given>
void append_key(const Given& given, std::string& out) {
  static_assert(!(std::is_integral_v<T> && std::is_floating_point_v<Given>), "an integer field needs an integer");
  const std::size_t start = out.size();
  if constexpr (std::is_integral_v<T> && std::is_integral_v<Given>) {
    const auto own = static_cast<T>(given);
    if (std::cmp_not_equal(+own, +given)) fail_field_range(KeyCodec<T>::name());
    KeyCodec<T>::encode(own, out);
  } else {
    KeyCodec<T>::encode(given, out);
  }
  constexpr std::size_t kBytes = fixed_key_bytes<T>();
  if (kBytes != 0 && out.size() - start != kBytes) fail_codec_size(KeyCodec<T>::name(), kBytes, out.size() - start);
}

/// A codec with a size is never given bytes of another.
template <class T>
[[nodiscard]] T decode_whole_key(std::string_view bytes) {
  if (fixed_key_bytes<T>() != 0 && bytes.size() != fixed_key_bytes<T>()) fail_malformed_key();
  return KeyCodec<T>::decode(bytes);
}

/// Escapes and ends the field that starts at `start` and runs to the end of `out`.
void delimit_field(std::string& out, std::size_t start);
/// Takes a delimited field off the front of `bytes`.
[[nodiscard]] std::string take_delimited_field(std::string_view& bytes);

/// Whether the bytes of a tuple's first `Count` fields show where those end. A last field of variable size does not.
template <class Tuple, std::size_t Count>
concept EndsAfterFields =
    Count < std::tuple_size<Tuple>::value ||
    (Count == std::tuple_size<Tuple>::value && fixed_key_bytes<std::tuple_element_t<Count - 1, Tuple>>() != 0);

/// The way in to `encode_leading`, which is no part of a codec's public face.
struct LeadingFields {
  template <class Tuple, class... Leading>
  [[nodiscard]] static std::string encode(const Leading&... fields) {
    std::string bytes;
    KeyCodec<Tuple>::encode_leading(bytes, fields...);
    return bytes;
  }
};

template <class Tuple, class... Fields>
struct TupleCodec {
  static constexpr std::size_t size =
      ((fixed_key_bytes<Fields>() != 0) && ...) ? (fixed_key_bytes<Fields>() + ... + 0) : 0;

  static std::string name() {
    std::string names;
    ((names.append(names.empty() ? "" : ",").append(KeyCodec<Fields>::name())), ...);
    return "tuple(" + names + ")";
  }

  static void encode(const Tuple& key, std::string& out) {
    std::apply([&](const auto&... fields) { encode_leading(out, fields...); }, key);
  }

  static Tuple decode(std::string_view bytes) {
    return [&]<std::size_t... At>(std::index_sequence<At...>) {
      return Tuple{take_field<At>(bytes)...};  // Braces evaluate from left to right.
    }(std::index_sequence_for<Fields...>());
  }

 private:
  template <class Key, class Value>
  friend class pmtree::Index;
  friend LeadingFields;

  /// The bytes that every key with these first fields starts with.
  template <class... Leading>
  static void encode_leading(std::string& out, const Leading&... fields) {
    [&]<std::size_t... At>(std::index_sequence<At...>) {
      (append_field<At>(out, fields), ...);
    }(std::index_sequence_for<Leading...>());
  }

  template <std::size_t At>
  using Field = std::tuple_element_t<At, std::tuple<Fields...>>;
  template <std::size_t At>
  static constexpr bool kDelimited = fixed_key_bytes<Field<At>>() == 0 && At + 1 < sizeof...(Fields);

  template <std::size_t At, class Given>
  static void append_field(std::string& out, const Given& field) {
    [[maybe_unused]] const std::size_t start = out.size();
    append_key<Field<At>>(field, out);
    if constexpr (kDelimited<At>) delimit_field(out, start);
  }

  template <std::size_t At>
  static Field<At> take_field(std::string_view& bytes) {
    if constexpr (kDelimited<At>) {
      return KeyCodec<Field<At>>::decode(take_delimited_field(bytes));
    } else {
      constexpr std::size_t kBytes = fixed_key_bytes<Field<At>>();
      const std::string_view own = At + 1 < sizeof...(Fields) ? bytes.substr(0, kBytes) : bytes;
      bytes.remove_prefix(own.size());
      return decode_whole_key<Field<At>>(own);
    }
  }
};

}  // namespace pmtree::detail
