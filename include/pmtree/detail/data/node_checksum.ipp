#include "pmtree/detail/data/node_checksum.hpp"

#include <array>
#include <optional>

#include "pmtree/detail/data/node_validator.hpp"
#include "pmtree/detail/storage/verifier.hpp"

namespace pmtree::detail {
namespace {

/// Whether the node agrees with its neighbours, and its records with it. A neighbour's link to it changes only once
/// it is trusted.
template <NodeLayout Layout>
bool is_well_formed(const Storage& storage, Ref ref) {
  const Owner owner = storage.at<DataNode>(ref).owner();
  const auto& node = sound_node<Layout>(storage, ref, owner);
  const IndexInfo info = read_index_info(storage, root_of(owner));
  const auto& root = storage.at<IndexRoot>(info.root);
  if (root.dropped()) return true;  // It is being taken apart.
  const auto neighbour = [&](Ref link) { return link != 0 ? &sound_node<Layout>(storage, link, owner) : nullptr; };
  const auto* const left = neighbour(node.prev.load());
  if (node.dead()) {
    return node.bitmap.load() == 0 && left != nullptr && left != &node && Layout::anchor(*left) <= Layout::anchor(node);
  }
  const auto* const right = neighbour(node.next.load());
  if ((left != nullptr ? left->next.load() : root.head.load()) != ref) return false;
  if (right != nullptr && (right->prev.load() != ref || Layout::anchor(*right) <= Layout::anchor(node))) return false;
  if (node.high.load() != Layout::bound(node, right)) return false;
  StrictInspector inspector(storage);
  NodeValidator<Layout>(info.schema, inspector)
      .validate(ref, node, slots_in_use<Layout>(node, ref, storage.id()),
                right != nullptr ? std::optional(Layout::anchor(*right)) : std::nullopt);
  return true;
}

}  // namespace

template <NodeLayout Layout>
std::uint64_t checksum_word(const typename Layout::Node& node, Ref ref, NodeState state) noexcept {
  struct Header {
    std::array<std::uint64_t, 5> words;
    std::array<std::uint8_t, kSlots> fingerprints;
  } header = {{state.bitmap, node.low.load(), state.high, node.owner(), state.intent.without_checksum()},
              node.fingerprints};
  for (std::uint64_t free = ~state.bitmap; free != 0; free &= free - 1) header.fingerprints[lowest_bit(free)] = 0;
  return state.intent.with(Layout::hash_records(node, state.bitmap, hash_bytes(&header, sizeof header, ref)));
}

template <NodeLayout Layout>
Checksum node_checksum(const typename Layout::Node& node, Ref ref, std::size_t room) noexcept {
  if (!Layout::anchor_is_sound(node, room)) return Checksum::wrong;
  const Checksum next = node.next.guard(ref + offsetof(DataNode, next));
  const Checksum prev = node.prev.guard(ref + offsetof(DataNode, prev));
  if (next == Checksum::wrong || prev == Checksum::wrong) return Checksum::wrong;
  if (!node.has_checksum()) return Checksum::absent;
  const bool locked = node.lock.peek().locked();
  const std::uint64_t word = node.intent.load();
  const ChecksumIntent intent(word);
  const std::uint64_t bitmap = locked ? intent.done(node.bitmap.load()) : node.bitmap.load();
  if (word == checksum_word<Layout>(node, ref, {bitmap, node.high.load(), intent})) {
    if (!Layout::slots_are_sound(node, bitmap)) return Checksum::wrong;  // Writes rely on the free ones' sizes too.
    return next == Checksum::right && prev == Checksum::right ? Checksum::right
                                                              : Checksum::absent;  // Links of format 1.
  }
  return locked && intent.can_tear() ? Checksum::torn : Checksum::wrong;
}

template <class Layout>
void verify_data_node(const Storage& storage, Ref ref) {
  const auto checksum = [&](std::size_t room) {
    const auto& node = storage.at<typename Layout::Node>(ref);
    return is_plausible(storage, node.lock.peek()) ? node_checksum<Layout>(node, ref, room) : Checksum::wrong;
  };
  verify_node(storage, ref, "a data node is damaged", checksum, [&] { return is_well_formed<Layout>(storage, ref); });
}

}  // namespace pmtree::detail
