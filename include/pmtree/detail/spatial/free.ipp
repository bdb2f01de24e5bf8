// Frees a dropped R-tree from its leaves up.
#include "pmtree/detail/spatial/tree.hpp"
#include "pmtree/detail/storage/stepwise_free.hpp"

namespace pmtree::detail::spatial {
namespace {

/// The caller clears the link, and ends the step. Levels are checked, so it ends.
void free_subtree(StepwiseFree& steps, const Space& space, Owner owner, Ref ref, unsigned expected_level) {
  const Storage& storage = steps.storage();
  if (storage.block_bytes(ref, Layer::data) < space.layout().node_bytes()) {
    storage.fail_at(ref, "a link to a node is damaged");
  }
  Node& node = trusted_node(storage, space, ref);
  const std::uint64_t level = node.level();
  if (level >= kLevels || (expected_level != Tree::kAnyLevel && level != expected_level) ||
      node.owner.load() != owner) {
    storage.fail_at(ref, "a node's header is damaged");
  }
  for (Slots rest = level == 0 ? 0 : node.slots(); rest != 0;) {
    const Ref child = target_of(space.payload(node, lowest_bit(rest)));
    free_subtree(steps, space, owner, child, static_cast<unsigned>(level - 1));
    rest &= rest - 1;
    steps.set(ref, node.used, rest);
    if (node.checksum.load() != 0) steps.set(ref, node.checksum, checksum_for(space, node, ref, rest));
    steps.end_step();
  }
  steps.free(ref, Layer::data);
}

}  // namespace

void free_tree(StepwiseFree& steps, const IndexInfo& info) {
  const Storage& storage = steps.storage();
  const Word& root = storage.at<Anchor>(info.root).root;
  if (root.load() == 0) return;
  const auto space = Space::of(shape_of(info.schema, storage.path()));
  free_subtree(steps, *space, owner_for(info.root), target_of(root.load()), Tree::kAnyLevel);
  set_root_word(steps.update(), info.root + offsetof(Anchor, root), 0);
}

}  // namespace pmtree::detail::spatial
