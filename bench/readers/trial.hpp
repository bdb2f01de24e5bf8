#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <pmtree/index.hpp>
#include <ranges>
#include <string>
#include <vector>

#include "measuring.hpp"

namespace readers {

struct Settings {
  std::filesystem::path dir = ".";
  pmtree::Durability durability = pmtree::Durability::adr;
  std::size_t records = 1'000'000;

  [[nodiscard]] pmtree::Options options() const { return {.durability = durability, .emulate_pmem = true}; }
};

/// Nanoseconds for one operation.
using Figures = std::map<std::string, double>;

void measure_verification(const Settings& settings, Figures& figures);
void measure_processes(const Settings& settings, Figures& figures);

/// Integers, or YCSB's keys with values of 100 bytes. A value starts with its key, so any answer can be verified.
template <class T>
class Records {
 public:
  using Index = pmtree::Index<T, T>;
  static constexpr std::size_t kScanLength = 100;
  static constexpr std::string_view kName = std::is_integral_v<T> ? "int" : "string";

  explicit Records(std::size_t count) {
    for (std::uint64_t number = 1; number <= count; ++number) {
      if constexpr (std::is_integral_v<T>) {
        keys_.push_back(pmtree::detail::mix(number));
      } else {
        keys_.push_back("user" + std::to_string(pmtree::detail::mix(number) >> 1));
      }
    }
    std::ranges::sort(keys_);
  }

  [[nodiscard]] Index load(const std::filesystem::path& dir, const pmtree::Options& options) const {
    Index index = Index::open(dir, options);
    index.bulk_load(keys_ | std::views::transform([](const T& key) { return std::pair(key, value_for(key)); }));
    return index;
  }

  /// So many keys, at random among the least `span`.
  [[nodiscard]] std::vector<T> draw(bench::Draws& draws, std::size_t count, std::size_t span) const {
    std::vector<T> keys(count);
    std::ranges::generate(keys, [&] { return keys_[draws.below(span)]; });
    return keys;
  }

  // Each returns the nanoseconds for one call.

  static double get(const Index& index, const std::vector<T>& keys) {
    return time(keys, [&](const T& key) { verify(key, index.get(key).value()); });
  }
  static double scan(const Index& index, const std::vector<T>& keys) {
    return time(
        keys, [&](const T& from) { index.scan(from, kScanLength, [](auto key, auto value) { verify(key, value); }); });
  }
  static double put(Index& index, const std::vector<T>& keys) {
    return time(keys, [&](const T& key) { index.put(key, value_for(key)); });
  }

 private:
  static T value_for(T key) {
    if constexpr (!std::is_integral_v<T>) key.resize(100, '.');
    return key;
  }
  static void verify(typename Index::key_view key, typename Index::value_view value) {
    if constexpr (!std::is_integral_v<T>) value = value.substr(0, key.size());
    bench::require(key == value, "a value is wrong");
  }
  template <class F>
  static double time(const std::vector<T>& keys, const F& call) {
    return 1e9 * bench::seconds_of([&] { std::ranges::for_each(keys, call); }) / static_cast<double>(keys.size());
  }

  std::vector<T> keys_;
};

}  // namespace readers
