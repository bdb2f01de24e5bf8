#pragma once

#include <span>
#include <variant>

#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

/// One tree's part of a change that may span several. The keys ascend strictly.
template <NodeLayout L>
struct TreeWrites {
  using Layout = L;

  Tree<Layout>* tree;
  std::span<const Write<Layout>> writes;
  bool are_cached = false;  ///< The keys have just been read, so a prefetch would only repeat their searches.
};

using AnyTreeWrites = std::variant<TreeWrites<WordLayout>, TreeWrites<PackedLayout>>;

[[nodiscard]] inline std::size_t count_writes(const AnyTreeWrites& part) {
  return std::visit([](const auto& own) { return own.writes.size(); }, part);
}

/// Calls `use(layout)` with an object of the layout that an index of this schema has.
template <class F>
decltype(auto) with_layout(const Schema& schema, const F& use) {
  return fits_words(schema.key_bytes, schema.value_bytes) ? use(WordLayout()) : use(PackedLayout());
}

}  // namespace pmtree::detail
