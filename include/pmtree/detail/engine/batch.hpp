#pragma once

#include <span>
#include <variant>
#include <vector>

#include "pmtree/detail/engine/index_engine.hpp"

namespace pmtree::detail {

/// One index's part of a batch. The last write to a key wins.
template <NodeLayout Layout>
struct BatchPart {
  IndexEngine<Layout>* index;
  const WriteList<Layout>* writes;
};

using AnyBatchPart = std::variant<BatchPart<WordLayout>, BatchPart<PackedLayout>>;

/// Applies writes to any number of one store's indexes: all or nothing, after a crash and to readers. The parts come in
/// any order, and no index has two.
void apply_batch(std::span<const AnyBatchPart> parts);

}  // namespace pmtree::detail
