#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ycsb/plan/word.hpp"

namespace disk {

/// "user" and up to 19 digits. Keys lie in arrays in the order of their use, so fetching one misses no cache.
class Key {
 public:
  /// The key that YCSB gives its `record`th record.
  static Key hashed(std::uint64_t record);
  /// Padded with zeros, so that keys sort as their numbers, which must be under 10^19.
  static Key ordered(std::uint64_t number) { return {number, kMaxDigits}; }

  [[nodiscard]] std::string_view view() const { return {bytes_.data(), size_}; }

 private:
  static constexpr std::string_view kPrefix = "user";
  static constexpr std::size_t kMaxDigits = 19;

  Key(std::uint64_t number, std::size_t min_digits);

  std::array<char, kPrefix.size() + kMaxDigits> bytes_{};
  std::uint8_t size_ = 0;
};

using Keys = std::span<const Key>;

/// The keys of `count` records from the `first` on, in YCSB's order of insertion, which is random.
std::vector<Key> hashed_keys(std::uint64_t first, std::size_t count);
std::vector<Key> shuffled(Keys keys, std::uint64_t seed);
std::vector<Key> sorted(Keys keys);

/// Gives each key a value: a slice of one pool of random bytes. Making or checking one costs next to nothing.
class Values {
 public:
  Values(std::size_t bytes, std::uint64_t seed);

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  [[nodiscard]] std::string_view of(std::string_view key) const {
    return {pool_.data() + (ycsb::tag_of(key) >> (64 - kOffsetBits)), bytes_};
  }

 private:
  static constexpr unsigned kOffsetBits = 14;

  std::size_t bytes_;
  std::string pool_;
};

/// The bytes of these keys and their values.
std::uint64_t data_bytes(Keys keys, const Values& values);

/// Counts the records that an engine shows it, and throws `WrongResult` at a wrong one.
class Checker {
 public:
  enum class Depth {
    ends,   ///< A value's size, first byte and last byte: for use while the clock runs.
    whole,  ///< Every byte, and that keys ascend.
  };

  Checker(const Values& values, Depth depth) : values_(values), depth_(depth) {}

  void see(std::string_view key, std::string_view value) {
    const std::string_view expected = values_.of(key);
    if (value.size() != expected.size() || value.front() != expected.front() || value.back() != expected.back())
        [[unlikely]] {
      fail(key);
    }
    if (depth_ == Depth::whole) [[unlikely]] {
      see_whole(key, value);
    }
    ++seen_;
  }

  [[nodiscard]] std::uint64_t seen() const { return seen_; }
  void expect_seen(std::uint64_t count) const;

 private:
  void see_whole(std::string_view key, std::string_view value);
  [[noreturn]] static void fail(std::string_view key);

  const Values& values_;
  Depth depth_;
  std::uint64_t seen_ = 0;
  std::string last_key_;
};

}  // namespace disk
