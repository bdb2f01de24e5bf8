#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <numeric>
#include <vector>

#include "index/stores.hpp"
#include "pmtree/rtree.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {

using Plane = RTree<2>;
using Ids = std::vector<std::uint64_t>;

template <class Tree = Plane>
Tree open_tree(const std::filesystem::path& dir, const Options& options = {.durability = Durability::process},
               detail::Probe* probe = nullptr) {
  return detail::RTreeAccess::open<Tree>(dir, options, single_threaded(probe));
}

template <class Tree>
typename Tree::Box everywhere() {
  using Limits = std::numeric_limits<typename Tree::Point::value_type>;
  typename Tree::Box box;
  box.min.fill(Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
  box.max.fill(Limits::has_infinity ? Limits::infinity() : Limits::max());
  return box;
}

/// A small box in the square from 0 to 1,000 that follows from the id.
inline Plane::Box box_for(std::uint64_t id) {
  const std::uint64_t bits = (id + 1) * (id + 1) * 0x9e3779b97f4a7c15;
  const auto x = static_cast<double>((bits >> 44) % 1000);
  const auto y = static_cast<double>((bits >> 24) % 1000);
  return {{x, y}, {x + static_cast<double>(id % 7), y + static_cast<double>(id % 5)}};
}

inline Ids ids_from(std::uint64_t first, std::uint64_t end) {
  Ids ids(end - first);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

inline std::vector<Plane::Entry> entries_for(const Ids& ids) {
  std::vector<Plane::Entry> entries;
  entries.reserve(ids.size());
  for (const std::uint64_t id : ids) entries.push_back({box_for(id), id});
  return entries;
}

inline void insert_all(Plane& tree, const Ids& ids) {
  for (const std::uint64_t id : ids) tree.insert(box_for(id), id);
}

/// Sorted.
inline Ids ids_in(const Plane& tree, const Plane::Box& window = everywhere<Plane>()) {
  Ids ids;
  tree.intersecting(window, [&](const Plane::Entry& entry) { ids.push_back(entry.id); });
  std::sort(ids.begin(), ids.end());
  return ids;
}

inline ::testing::AssertionResult is_sound(const CheckReport& report) {
  if (report.ok()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << report.problems.front();
}

}  // namespace pmtree::testing
