#include "records.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "ycsb/engines/store.hpp"
#include "ycsb/input/text.hpp"
#include "ycsb/plan/generator.hpp"

namespace disk {

Key::Key(std::uint64_t number, std::size_t min_digits) {
  const auto written = fmt::format_to_n(bytes_.data(), bytes_.size(), "{}{:0{}}", kPrefix, number, min_digits);
  size_ = static_cast<std::uint8_t>(written.out - bytes_.data());
}

Key Key::hashed(std::uint64_t record) { return {ycsb::ycsb_hash(record), 1}; }

std::vector<Key> hashed_keys(std::uint64_t first, std::size_t count) {
  std::vector<Key> keys;
  keys.reserve(count);
  for (std::size_t i = 0; i < count; ++i) keys.push_back(Key::hashed(first + i));
  return keys;
}

std::vector<Key> shuffled(Keys keys, std::uint64_t seed) {
  std::vector<Key> result(keys.begin(), keys.end());
  std::ranges::shuffle(result, std::mt19937_64(seed));
  return result;
}

std::vector<Key> sorted(Keys keys) {
  std::vector<Key> result(keys.begin(), keys.end());
  std::ranges::sort(result, {}, &Key::view);
  return result;
}

Values::Values(std::size_t bytes, std::uint64_t seed)
    : bytes_(bytes), pool_(bytes + (std::size_t{1} << kOffsetBits), '\0') {
  std::mt19937_64 random(seed);
  for (char& byte : pool_) byte = static_cast<char>(random());
}

std::uint64_t data_bytes(Keys keys, const Values& values) {
  std::uint64_t bytes = 0;
  for (const Key& key : keys) bytes += key.view().size() + values.bytes();
  return bytes;
}

void Checker::expect_seen(std::uint64_t count) const {
  if (seen_ != count) throw ycsb::WrongResult(fmt::format("{} records where {} were expected", seen_, count));
}

void Checker::see_whole(std::string_view key, std::string_view value) {
  if (value != values_.of(key)) fail(key);
  if (key <= last_key_) throw ycsb::WrongResult("the key " + ycsb::quote(key) + " is out of order");
  last_key_ = key;
}

void Checker::fail(std::string_view key) { throw ycsb::WrongResult("a wrong value under " + ycsb::quote(key)); }

}  // namespace disk
