#include "pmtree/detail/tree/tree_free.hpp"

#include "pmtree/detail/data/node_checksum.hpp"
#include "pmtree/detail/data/node_validator.hpp"
#include "pmtree/detail/search/art_free.hpp"
#include "pmtree/detail/smo/tree_root.hpp"
#include "pmtree/detail/tree/tree_writes.hpp"

namespace pmtree::detail {
namespace {

/// A node may hold 64 large values, so each is a step of its own.
template <NodeLayout Layout>
void free_large_records(StepwiseFree& steps, Ref ref, typename Layout::Node& node, std::uint64_t slots) {
  // Only the slots with chains are kept. Another may be a killed run's last write, which only its intent protects.
  for (std::uint64_t rest = slots; rest != 0; rest &= rest - 1) {
    if (Layout::chain(node, lowest_bit(rest)) == 0) slots &= ~bit(lowest_bit(rest));
  }
  while (slots != 0) {
    const Ref first = Layout::chain(node, lowest_bit(slots));
    for_each_overflow_block(steps.storage(), first,
                            [&](Ref block) { steps.free(block, Layer::overflow, block != first); });
    slots &= slots - 1;
    // The intent is replaced too, or it could bring back a slot whose chain has been freed.
    const bool with_checksum = node.has_checksum();
    steps.set(
        ref, node.intent,
        with_checksum ? checksum_word<Layout>(node, ref, {slots, node.high.load(), ChecksumIntent::of(false)}) : 0);
    steps.set(ref, node.bitmap, slots);
    steps.end_step();
  }
}

template <NodeLayout Layout>
void free_data_nodes(StepwiseFree& steps, Ref root) {
  const Storage& storage = steps.storage();
  Word& head = storage.at<IndexRoot>(root).head;
  while (const Ref ref = steps.get(head)) {
    static_cast<void>(sound_node<Layout>(storage, ref, owner_for(root)));
    auto& node = trusted_node<Layout>(storage, ref);
    const std::uint64_t slots = slots_in_use<Layout>(node, ref, storage.id());
    if (!Layout::slots_are_sound(node, slots)) storage.fail_at(ref, "a data node is damaged");
    free_large_records<Layout>(steps, ref, node, slots);
    steps.free(ref, Layer::data);
    set_root_word(steps.update(), root, node.next.load());
    steps.end_step();
  }
}

}  // namespace

void free_tree(StepwiseFree& steps, const IndexInfo& info) {
  free_art(steps, art_word(info.root));
  with_layout(info.schema, [&]<class Layout>(Layout) { free_data_nodes<Layout>(steps, info.root); });
}

}  // namespace pmtree::detail
