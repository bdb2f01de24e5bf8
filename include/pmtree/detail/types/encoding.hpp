// Between a caller's types and a layout's words or bytes.
#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "pmtree/detail/data/owned_sink.hpp"
#include "pmtree/detail/data/packed_layout.hpp"
#include "pmtree/detail/data/word_layout.hpp"
#include "pmtree/detail/storage/schema.hpp"
#include "pmtree/detail/tree/write.hpp"
#include "pmtree/key_codec.hpp"

namespace pmtree::detail {

template <class T>
inline constexpr bool kIsBytes = std::is_same_v<T, std::string>;

template <class T>
using ViewOf = std::conditional_t<kIsBytes<T>, std::string_view, T>;

/// Whether `fetch_add` applies.
template <class T>
inline constexpr bool kIsCounter = std::is_integral_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8;

[[noreturn]] void fail_value_size();

/// A counter's bytes as they are stored, padded with zeros.
template <class T>
[[nodiscard]] constexpr std::uint64_t counter_word(T value) noexcept {
  return static_cast<std::make_unsigned_t<T>>(value);
}
/// It wraps around, signed or not.
template <class T>
[[nodiscard]] constexpr T counter_sum(T a, T b) noexcept {
  return static_cast<T>(counter_word(a) + counter_word(b));
}

/// An empty `value_type` stands for plain bytes of that size.
[[nodiscard]] Schema index_schema(std::string_view key_type, std::uint32_t key_bytes, std::string_view value_type,
                                  std::uint32_t value_bytes);

template <class Key, class Value>
struct Encoding {
  static constexpr std::size_t kKeyBytes = fixed_key_bytes<Key>();
  static constexpr std::size_t kValueBytes = kIsBytes<Value> ? 0 : sizeof(Value);
  static constexpr bool kWords = fits_words(kKeyBytes, kValueBytes);
  /// False for an enumeration with a codec of its own.
  static constexpr bool kIsPlainNumber = requires { requires std::is_base_of_v<NumberCodec<Key>, KeyCodec<Key>>; };
  using Layout = std::conditional_t<kWords, WordLayout, PackedLayout>;

  [[nodiscard]] static Schema schema() {
    if constexpr (kIsBytes<Value> || Number<Value>) {
      return index_schema(KeyCodec<Key>::name(), kKeyBytes, KeyCodec<Value>::name(), kValueBytes);
    } else {
      return index_schema(KeyCodec<Key>::name(), kKeyBytes, {}, kValueBytes);
    }
  }

  /// The result converts to `Layout::Key`, and may own the bytes.
  [[nodiscard, gnu::always_inline]] static auto encode_key(const ViewOf<Key>& key) {
    if constexpr (kIsBytes<Key>) {
      return key;
    } else if constexpr (kIsPlainNumber && kWords) {
      return KeyCodec<Key>::to_word(key);
    } else {
      std::string bytes;
      append_key<Key>(key, bytes);
      if constexpr (kWords) {
        return leading_word(bytes);
      } else {
        return bytes;
      }
    }
  }
  using EncodedKey = decltype(encode_key(std::declval<ViewOf<Key>>()));

  [[nodiscard, gnu::always_inline]] static ViewOf<Key> decode_key(typename Layout::Key key) {
    if constexpr (kIsBytes<Key>) {
      return key;
    } else if constexpr (kIsPlainNumber && kWords) {
      return KeyCodec<Key>::from_word(key);
    } else if constexpr (kWords) {
      return KeyCodec<Key>::decode(WordBytes(key).first(kKeyBytes));
    } else {
      return KeyCodec<Key>::decode(key);
    }
  }

  /// The result may refer to `value`.
  [[nodiscard, gnu::always_inline]] static typename Layout::Value encode_value(const ViewOf<Value>& value) noexcept {
    if constexpr (kIsBytes<Value>) {
      return value;
    } else if constexpr (kWords) {
      std::uint64_t word = 0;
      std::memcpy(&word, std::addressof(value), kValueBytes);
      return word;
    } else {
      return {reinterpret_cast<const char*>(std::addressof(value)), kValueBytes};
    }
  }

  [[nodiscard, gnu::always_inline]] static ViewOf<Value> decode_value(typename Layout::Value value) {
    if constexpr (kIsBytes<Value>) {
      return value;
    } else {
      FixedSink sink;
      sink.take(value);
      return sink.result();
    }
  }

  /// Calls a scan's visitor, and returns whether the scan goes on.
  template <class F>
  [[nodiscard, gnu::always_inline]] static bool call(F& visit, const typename Layout::Record& record) {
    if constexpr (std::is_void_v<std::invoke_result_t<F&, ViewOf<Key>, ViewOf<Value>>>) {
      visit(decode_key(record.key), decode_value(record.value));
      return true;
    } else {
      return static_cast<bool>(visit(decode_key(record.key), decode_value(record.value)));
    }
  }

  // A lookup reads a value into a sink, perhaps more than once.

  class FixedSink {
   public:
    void take(std::uint64_t word) noexcept { std::memcpy(bytes_.data(), &word, kValueBytes); }
    void take(std::string_view bytes) { racy_copy(room(bytes.size()), bytes.data(), kValueBytes); }
    [[nodiscard]] char* room(std::size_t size) {
      if (size != kValueBytes) fail_value_size();
      return bytes_.data();
    }
    [[nodiscard]] Value result() const noexcept { return std::bit_cast<Value>(bytes_); }

   private:
    std::array<char, kValueBytes> bytes_;
  };

  using Sink = std::conditional_t<kIsBytes<Value>, OwnedSink<PackedLayout>, FixedSink>;
};

}  // namespace pmtree::detail
