#pragma once

#include <cstddef>
#include <filesystem>

#include "pmtree/detail/system/environment.hpp"
#include "pmtree/options.hpp"

namespace pmtree {

template <class Key, class Value>
class Index;
template <std::size_t Dims, class Coord = double>
class RTree;

namespace detail {

/// `Index::open`, in an environment of a test's or a benchmark's choosing.
template <class Key, class Value>
[[nodiscard]] Index<Key, Value> open_index(const std::filesystem::path& dir, const Options& options,
                                           const Environment& environment);

template <class Key, class Value>
[[nodiscard]] auto& engine_of(const Index<Key, Value>& index) {
  return *index.engine_;
}

}  // namespace detail
}  // namespace pmtree
