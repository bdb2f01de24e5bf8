#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <variant>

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

class ReadSet;
class RTreeWrite;

/// The same, with keys that ascend strictly.
template <NodeLayout Layout>
struct SortedPart {
  IndexEngine<Layout>* index;
  std::span<const Write<Layout>> writes;
};

using AnySortedPart = std::variant<SortedPart<WordLayout>, SortedPart<PackedLayout>>;

/// Applies them, unless any of `reads` has changed, and then returns what `WritePath::await_promise` needs. `reads` may
/// be null. It may reorder the parts, and the R-trees' writes.
[[nodiscard]] std::optional<std::uint64_t> submit_batch(StoreEngine& store, std::span<AnySortedPart> parts,
                                                        ReadSet* reads, std::span<RTreeWrite> rtrees = {});

}  // namespace pmtree::detail
