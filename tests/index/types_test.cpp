// Key codecs and value types.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "index/fixture.hpp"

namespace pmtree {
namespace {

/// Sorts newest first.
struct Release {
  std::uint16_t major;
  std::uint8_t minor;
  friend bool operator==(Release, Release) = default;
};

/// Its codec promises two bytes and writes one.
struct Miscounted {};

}  // namespace

template <>
struct KeyCodec<Release> {
  using Fields = KeyCodec<std::pair<std::uint16_t, std::uint8_t>>;
  static constexpr std::size_t size = Fields::size;
  static std::string name() { return "test.Release"; }
  static void encode(const Release& key, std::string& out) { Fields::encode({~key.major, ~key.minor}, out); }
  static Release decode(std::string_view bytes) {
    const auto [major, minor] = Fields::decode(bytes);
    return {static_cast<std::uint16_t>(~major), static_cast<std::uint8_t>(~minor)};
  }
};

template <>
struct KeyCodec<Miscounted> {
  static constexpr std::size_t size = 2;
  static std::string name() { return "test.Miscounted"; }
  static void encode(const Miscounted& /*key*/, std::string& out) { out += 'x'; }
  static Miscounted decode(std::string_view /*bytes*/) { return {}; }
};

namespace testing {
namespace {

using namespace std::string_literals;

enum class Level : std::int8_t { low = -1, high = 1 };

static_assert(EncodableKey<std::tuple<Level, std::pair<std::string, Release>>> && !EncodableKey<std::vector<int>>);

template <class T>
std::string hex(const T& key) {
  std::string digits;
  for (const char byte : encode_key(key)) digits += {"0123456789abcdef"[byte >> 4 & 15], "0123456789abcdef"[byte & 15]};
  return digits;
}

// Stores outlive programs, so these must never change.
TEST(KeyCodecs, KeepTheirFormat) {
  EXPECT_EQ(hex(std::uint64_t{0x0102030405060708}), "0102030405060708");
  EXPECT_EQ(hex(std::uint16_t{258}), "0102");
  EXPECT_EQ(hex(std::int32_t{-2}), "7ffffffe");
  EXPECT_EQ(hex(std::int8_t{1}), "81");
  EXPECT_EQ(hex(true), "01");
  EXPECT_EQ(hex(Level::low), "7f");
  EXPECT_EQ(hex(1.0), "bff0000000000000");
  EXPECT_EQ(hex(-1.0), "400fffffffffffff");
  EXPECT_EQ(hex(-2.0F), "3fffffff");
  EXPECT_EQ(hex(0.0F), "80000000");
  EXPECT_EQ(hex("a\0"s), "6100");
  EXPECT_EQ(hex(std::tuple("a\0"s, std::uint8_t{7}, "b\0"s)), "6100010000076200");
  EXPECT_EQ(hex(std::pair(std::pair("a"s, "b"s), "c"s)), "610001000162000063");

  EXPECT_EQ((KeyCodec<std::tuple<std::uint8_t, std::int64_t, float, Level>>::name()), "tuple(u8,i64,f32,i8)");
  EXPECT_EQ((KeyCodec<std::pair<std::tuple<double>, std::string>>::name()), "tuple(tuple(f64),bytes)");
}

/// Values that crowd around the extremes, and so are often equal or nearly so.
class Samples {
 public:
  template <std::integral T>
  void fill(T& number) {
    const std::uint64_t near = std::array{std::uint64_t{0}, detail::bit(8 * sizeof(T) - 1), random_()}[random_() % 3];
    number = static_cast<T>(near + random_() % 3 - 1);
  }
  template <std::floating_point T>
  void fill(T& number) {
    using Limits = std::numeric_limits<T>;
    const T any = std::ldexp(static_cast<T>(random_() % 1000), static_cast<int>(random_() % 200) - 100);
    number = std::array<T, 8>{
        0, Limits::denorm_min(), Limits::min(), 1, Limits::max(), Limits::infinity(), any, any}[random_() % 8];
    if (random_() % 2 == 0) number = -number;
  }
  void fill(std::string& text) {
    text.resize(random_() % 4);
    for (char& byte : text) byte = "\0\1\xff"[random_() % 3];
  }
  template <class... Fields>
  void fill(std::tuple<Fields...>& fields) {
    std::apply([this](Fields&... field) { (this->fill(field), ...); }, fields);
  }

 private:
  std::mt19937_64 random_{1};
};

template <class T>
void expect_order_kept() {
  Samples samples;
  std::vector<T> keys(2000);
  for (T& key : keys) samples.fill(key);
  std::sort(keys.begin(), keys.end());
  bool kept = true;
  for (std::size_t at = 1; at < keys.size() && kept; ++at) {
    const std::string before = encode_key(keys[at - 1]);
    const std::string bytes = encode_key(keys[at]);
    kept = (keys[at - 1] == keys[at] ? before == bytes : before < bytes) && decode_key<T>(bytes) == keys[at];
    EXPECT_TRUE(kept) << KeyCodec<T>::name() << ": " << hex(keys[at - 1]) << " and " << hex(keys[at]);
  }
}

TEST(KeyCodecs, KeepTheOrderOfNumbers) {
  expect_order_kept<std::int8_t>();
  expect_order_kept<std::uint16_t>();
  expect_order_kept<std::int32_t>();
  expect_order_kept<std::int64_t>();
  expect_order_kept<std::uint64_t>();
  expect_order_kept<float>();
  expect_order_kept<double>();
}

TEST(KeyCodecs, KeepTheOrderOfTuples) {
  expect_order_kept<std::tuple<std::string, std::string>>();
  expect_order_kept<std::tuple<std::int8_t, std::string, float>>();
  expect_order_kept<std::tuple<std::tuple<std::string, std::string>, std::tuple<std::int8_t, std::string>>>();
}

TEST(KeyCodecs, RefuseBytesThatAreNoKey) {
  using Key = std::tuple<std::uint16_t, std::string, float>;
  const std::string whole = encode_key(Key(1, "a\0b"s, 2));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_EQ(code_of([&] { return decode_key<Key>(whole.substr(0, size)); }), Errc::corrupt) << size;
  }
  EXPECT_EQ(code_of([&] { return decode_key<Key>(whole + 'x'); }), Errc::corrupt);
  EXPECT_EQ(code_of([&] { return decode_key<std::uint16_t>("abc"); }), Errc::corrupt);
  std::string bad_escape = whole;
  bad_escape.at(whole.find("a\0\1b"s) + 2) = '\2';
  EXPECT_EQ(code_of([&] { return decode_key<Key>(bad_escape); }), Errc::corrupt);
}

static_assert(!EncodableKey<std::tuple<int, std::vector<int>>> && !EncodableKey<std::pair<std::vector<int>, int>>);

using Types = InFolder;

TEST_F(Types, FloatKeysHaveOneZeroAndNoNan) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  auto index = open<Index<double, std::int8_t>>();
  for (const double key : {1.5, kInfinity, -0.0, -kInfinity, -1e-310}) index.put(key, -1);
  EXPECT_FALSE(index.insert(0.0, 2));
  EXPECT_EQ(index.get(0.0), -1);
  for (const std::uint64_t bits : {0x7ff8000000000000U, 0xfff8000000000000U, 0x7ff0000000000001U}) {
    const auto nan = std::bit_cast<double>(bits);
    EXPECT_EQ(code_of([&] { index.put(nan, 0); }), Errc::invalid_argument);
    EXPECT_EQ(code_of([&] { return index.range(0, nan); }), Errc::invalid_argument);
    EXPECT_EQ(code_of([&] { return encode_key(std::pair(1, static_cast<float>(nan))); }), Errc::invalid_argument);
  }
  EXPECT_EQ(keys_in<double>(index.all()), (std::vector{-kInfinity, -1e-310, 0.0, 1.5, kInfinity}));
}

TEST_F(Types, APrefixOfATupleMatchesWholeFieldsButTheLast) {
  using Key = std::tuple<std::string, std::int16_t, std::string>;
  auto index = open<Index<Key, bool>>();
  std::vector<Key> keys;
  for (const std::string& first : {""s, "a"s, "a\0"s, "ab"s, "\xff"s}) {
    for (const std::int16_t second : std::array<std::int16_t, 4>{INT16_MIN, -1, 0, INT16_MAX}) {
      for (std::uint64_t third = 0; third < 120; ++third) keys.emplace_back(first, second, padded(third, 3));
    }
  }
  for (const Key& key : keys) index.put(key, true);
  const auto part = [&](std::ptrdiff_t from, std::ptrdiff_t count) {
    return std::vector(keys.begin() + from, keys.begin() + from + count);
  };
  EXPECT_TRUE(keys_in<Key>(index.prefix()) == keys);
  EXPECT_TRUE(keys_in<Key>(index.prefix("a")) == part(480, 480));
  EXPECT_TRUE(keys_in<Key>(index.prefix("a", -1).reversed()) == reversed(part(600, 120)));
  EXPECT_TRUE(keys_in<Key>(index.prefix("\xff", INT16_MAX)) == part(2280, 120));
  EXPECT_TRUE(keys_in<Key>(index.prefix("", INT16_MIN, "11")) == part(110, 10));
}

TEST_F(Types, AnEncodedPrefixMatchesWholeFields) {
  using Key = std::tuple<std::uint8_t, std::string, std::int16_t>;
  const std::vector names = {""s, "\0"s, "a"s, "a\0"s, "a\0\0"s, "a\0\1"s, "ann"s, "anna"s, "\xff"s};
  auto index = open<Index<std::string, bool>>();
  for (const std::string& name : names) {
    for (const Key& key : {Key(1, name, INT16_MIN), Key(1, name, 7), Key(2, name, 7)}) index.put(encode_key(key), true);
  }
  const auto starting_with = [&](const std::string& bytes) {
    std::vector<Key> keys;
    for (const std::string_view key : index.prefix(bytes).keys()) keys.push_back(decode_key<Key>(key));
    return keys;
  };
  for (const std::string& name : names) {
    EXPECT_EQ(starting_with(encode_prefix<Key>(1, name)), (std::vector{Key(1, name, INT16_MIN), Key(1, name, 7)}));
    EXPECT_EQ(starting_with(encode_prefix<Key>(2, name, 7)), std::vector{Key(2, name, 7)});
  }
  EXPECT_EQ(starting_with(encode_prefix<Key>(2)).size(), names.size());
  EXPECT_EQ(starting_with(encode_prefix<Key>()).size(), 3 * names.size());
  EXPECT_EQ(code_of([] { return encode_prefix<Key>(256); }), Errc::invalid_argument);

  // Stores hold the bytes of `encode_key`, so its last string stays open.
  EXPECT_EQ(starting_with(encode_key(std::pair(std::uint8_t{2}, "ann"s))),
            (std::vector{Key(2, "ann", 7), Key(2, "anna", 7)}));
  using Nested = std::pair<std::pair<bool, std::string>, std::string>;
  EXPECT_TRUE(encode_key(Nested({true, "ann"}, "x")).starts_with(encode_prefix<Nested>(std::pair(true, "ann"s))));
  EXPECT_FALSE(encode_key(Nested({true, "anna"}, "x")).starts_with(encode_prefix<Nested>(std::pair(true, "ann"s))));
}

template <class Key, class... Leading>
constexpr bool kHasPrefix = requires(const Leading&... leading) { encode_prefix<Key>(leading...); };
static_assert(kHasPrefix<std::pair<int, std::string>, int> &&
              kHasPrefix<std::pair<std::string, int>, std::string, int>);
static_assert(!kHasPrefix<std::pair<int, std::string>, int, std::string>);
static_assert(!kHasPrefix<std::pair<int, int>, int, int, int> && !kHasPrefix<std::string, std::string>);

TEST_F(Types, ATupleThatFitsAWordHasPrefixesToo) {
  using Key = std::pair<std::uint8_t, Release>;
  auto index = open<Index<Key, float>>();
  for (const Key& key : {Key(0, {0, 0}), Key(254, {0, 0}), Key(255, {1, 0}), Key(255, {2, 1}), Key(255, {2, 3})}) {
    index.put(key, 0.5F);
  }
  EXPECT_TRUE(keys_in<Key>(index.prefix(255)) == (std::vector<Key>{{255, {2, 3}}, {255, {2, 1}}, {255, {1, 0}}}));
  for (const int outside : {-1, 256}) EXPECT_EQ(code_of([&] { return index.prefix(outside); }), Errc::invalid_argument);
  EXPECT_TRUE(keys_in<Key>(index.prefix(254).reversed()) == (std::vector<Key>{{254, {0, 0}}}));
  EXPECT_TRUE(keys_in<Key>(index.prefix(255, Release{2, 1})) == (std::vector<Key>{{255, {2, 1}}}));
}

TEST_F(Types, ACodecThatMiscountsIsRefused) {
  auto index = open<Index<Miscounted, bool>>();
  EXPECT_EQ(code_of([&] { index.put({}, true); }), Errc::invalid_argument);
  EXPECT_EQ(code_of([] { return encode_key(std::pair(Miscounted(), "rest"s)); }), Errc::invalid_argument);
}

/// Trivially copyable, and no more: it can be neither default-constructed nor assigned.
template <std::size_t Size>
struct Blob {
  explicit Blob(std::int32_t seed) : bytes(make(seed)) {}
  Blob(const Blob&) = default;
  Blob& operator=(const Blob&) = delete;
  static std::array<std::uint8_t, Size> make(std::int32_t seed) {
    std::array<std::uint8_t, Size> made;
    for (std::uint8_t& byte : made) byte = static_cast<std::uint8_t>(seed++ * 7);
    return made;
  }
  friend bool operator==(const Blob&, const Blob&) = default;

  std::array<std::uint8_t, Size> bytes;
};

class Values : public InFolder {
 protected:
  template <std::size_t Size>
  void expect_round_trip(std::int32_t count) {
    using Value = Blob<Size>;
    auto index = open<Index<std::int32_t, Value>>(std::to_string(Size));
    for (std::int32_t key = count; key-- > -count;) index.put(key, Value(0));
    bool same = true;
    for (std::int32_t key = -count; key < count; ++key) {
      same = same && index.compare_exchange(key, Value(0), Value(key)) && index.get(key) == Value(key);
    }
    std::int32_t next = -count;
    for (const auto& [key, value] : index.all()) same = same && key == next++ && value == Value(key);
    std::array<std::optional<Value>, 2> two;
    index.get_many(std::array{-1, count}, two);
    EXPECT_TRUE(same && next == count && two[0] == Value(-1) && !two[1]) << Size;
    expect_sound(index);
  }
};

TEST_F(Values, MayHaveAnySize) {
  expect_round_trip<3>(200);
  expect_round_trip<9>(200);
  expect_round_trip<255>(200);
  expect_round_trip<140000>(3);
}

TEST_F(Values, MayBeStringsOfAnyLengthBesideNumberKeys) {
  auto index = open<Index<std::int32_t, std::string>>();
  constexpr auto kPiece = static_cast<std::int32_t>(detail::OverflowPiece::kMostPayload);
  const std::array sizes = {0, 1, 254, 255, 256, kPiece - 1, kPiece, kPiece + 1, 2 * kPiece, 2 * kPiece + 1};
  const auto value = [](std::int32_t size) {
    std::string bytes(static_cast<std::size_t>(size), '\0');
    for (char& byte : bytes) byte = static_cast<char>(size-- % 251);
    return bytes;
  };
  for (const std::int32_t size : sizes) {
    index.put(size, value(size));
    index.put(-1, value(size));
    EXPECT_TRUE(index.get(-1) == value(size)) << size;
  }
  EXPECT_EQ(index.scan(0, 99, [&](std::int32_t size, std::string_view bytes) { return bytes == value(size); }), 10U);
  expect_sound(index);
}

TEST_F(Types, AStoreRefusesOtherTypesAndLosesNothing) {
  open<Index<std::int32_t, Blob<3>>>().put(1, Blob<3>(2));
  EXPECT_EQ(code_of([&] { return open<Index<std::int32_t, Blob<9>>>(); }), Errc::type_mismatch);
  EXPECT_EQ(code_of([&] { return open<Index<std::uint32_t, Blob<3>>>(); }), Errc::type_mismatch);
  EXPECT_EQ(code_of([&] { return open<Strings>(); }), Errc::type_mismatch);
  EXPECT_TRUE((open<Index<std::int32_t, Blob<3>>>().get(1) == Blob<3>(2)));
}

}  // namespace
}  // namespace testing
}  // namespace pmtree
