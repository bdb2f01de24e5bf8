// Small stores of both layouts, and records made from numbers.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "pmtree/index.hpp"
#include "support/errors.hpp"

namespace pmtree::testing {

using Words = Index<std::uint64_t, std::uint64_t>;
using Strings = Index<std::string, std::string>;

template <class Store>
using ModelOf = std::map<typename Store::key_type, typename Store::mapped_type>;

inline constexpr std::uint64_t kMiB = std::uint64_t{1} << 20;

/// The smallest pools, and no threads.
[[nodiscard]] inline detail::Environment small_environment(detail::Probe* probe = nullptr) {
  return {.probe = probe,
          .background = false,
          .huge_pages = false,
          .first_pool_bytes = 8 * kMiB,
          .largest_pool_bytes = 8 * kMiB};
}

/// The same, with pools as on a disk.
[[nodiscard]] inline detail::Environment sparse_environment(detail::Probe* probe = nullptr) {
  detail::Environment environment = small_environment(probe);
  environment.sparse_on_tmpfs = true;
  return environment;
}

template <class Store>
[[nodiscard]] Store open_small(const std::filesystem::path& dir, const Options& options = {},
                               const detail::Environment& environment = small_environment()) {
  return detail::open_index<typename Store::key_type, typename Store::mapped_type>(dir, options, environment);
}

/// Keys order as their numbers do.
template <class Store>
[[nodiscard]] typename Store::key_type key_for(std::uint64_t number) {
  if constexpr (std::is_same_v<Store, Words>) {
    return number;
  } else {
    return "key" + std::to_string(1'000'000'000 + number);
  }
}

/// Keys of 23 bytes, in no order.
[[nodiscard]] inline std::string random_key(std::uint64_t number) {
  constexpr std::uint64_t kLeast = 1'000'000'000'000'000'000;
  return "user" + std::to_string(kLeast + detail::mix(number + 1) % (9 * kLeast));
}

/// No byte of a string is zero.
template <class Store>
[[nodiscard]] typename Store::mapped_type value_for(std::uint64_t number, [[maybe_unused]] std::size_t bytes = 20) {
  if constexpr (std::is_same_v<Store, Words>) {
    return ~number;
  } else {
    return (std::to_string(number) + std::string(bytes, static_cast<char>('a' + number % 26))).substr(0, bytes);
  }
}

/// Puts the keys from `first` up to `end`, into the model too.
template <class Store>
void fill(Store& index, ModelOf<Store>& model, std::uint64_t first, std::uint64_t end, std::size_t value_bytes = 20) {
  for (std::uint64_t number = first; number < end; ++number) {
    index.put(key_for<Store>(number), value_for<Store>(number, value_bytes));
    model[key_for<Store>(number)] = value_for<Store>(number, value_bytes);
  }
}

template <class Store>
[[nodiscard]] ModelOf<Store> contents(const Store& index) {
  ModelOf<Store> model;
  for (const auto& [key, value] : index.all()) model.emplace_hint(model.end(), key, value);
  return model;
}

}  // namespace pmtree::testing
