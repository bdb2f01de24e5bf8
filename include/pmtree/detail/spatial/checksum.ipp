// The checksums of R-tree nodes. Where they are kept, only a leaf's slots change in place. Otherwise a copy is changed,
// and the words that differ are steps of an atomic update.
#include <algorithm>

#include "pmtree/detail/spatial/tree.hpp"
#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/storage/verifier.hpp"

namespace pmtree::detail::spatial {
namespace {

bool is_well_formed(const Storage& storage, const Space& space, Ref ref) {
  const auto is_node = [&](Ref block) {
    return storage.block_bytes(block, Layer::data) >= space.layout().node_bytes();
  };
  if (!is_node(ref)) return false;
  const auto& node = storage.at<Node>(ref);
  if (node.retired.load() != 0 || node.used.load() > first_slots(kSlots)) return false;
  for (Slots rest = committed_slots(space, node); rest != 0; rest &= rest - 1) {
    Record entry;
    space.read(node, slot_bit(lowest_bit(rest)), entry.data());
    if (!space.sound(entry.data())) return false;
    if (node.level() != 0 && !is_node(target_of(entry[space.record_words() - 1]))) return false;
  }
  return true;
}

}  // namespace

std::uint64_t checksum_for(const Space& space, const Node& node, Ref ref, Slots slots) noexcept {
  std::array<std::uint64_t, 4 + kSlots * std::tuple_size_v<Record>> words;
  std::ranges::copy(std::array{std::uint64_t{slots}, node.tag.load(), node.birth.load(), node.owner.load()},
                    words.begin());
  const std::uint64_t* const end = space.read(node, slots, &words[4]);
  return hash_bytes(words.data(), static_cast<std::size_t>(end - words.data()) * sizeof(Word), ref) | 1;
}

Checksum node_checksum(const Space& space, const Node& node, Ref ref) noexcept {
  if (node.level() >= kLevels || node.used.load() > first_slots(kSlots)) return Checksum::wrong;
  if (node.checksum.load() == 0) return Checksum::absent;
  if (node.checksum.load() == checksum_for(space, node, ref, node.slots())) return Checksum::right;
  return node.level() == 0 && node.lock.peek().locked() ? Checksum::torn : Checksum::wrong;
}

void verify_node(const Storage& storage, const Space& space, Ref ref) {
  const auto checksum = [&](std::size_t room) {
    const auto& node = storage.at<Node>(ref);
    const bool may_be_sound = room >= space.layout().node_bytes() && is_plausible(storage, node.lock.peek());
    return may_be_sound ? node_checksum(space, node, ref) : Checksum::wrong;
  };
  detail::verify_node(storage, ref, "a node is damaged", checksum, [&] { return is_well_formed(storage, space, ref); });
}

bool Tree::ready_to_change_in_place(const Seen& seen) {
  PMTREE_ASSERT(storage_.is_held(seen.node->lock), "a node changes only under its lock");
  if (storage_.keeps_checksums()) return false;
  if (seen.node->checksum.load() != 0) [[unlikely]] {
    AtomicUpdate update(storage_);
    update.set(seen.ref, seen.node->checksum, 0);
    update.commit();
  }
  return true;
}

void Tree::renew_checksum(Ref ref, Slots slots) {
  Node& leaf = storage_.at<Node>(ref);
  if (storage_.keeps_checksums() || leaf.checksum.load() != 0) [[unlikely]] {
    storage_.persistence().store(leaf.checksum,
                                 storage_.keeps_checksums() ? checksum_for(*space_, leaf, ref, slots) : 0);
  }
}

void Tree::rewrite(AtomicUpdate& update, const Seen& seen, FunctionRef<void(Node&)> change) {
  NodeCopy copy(*seen.node, node_bytes_);
  Node& after = copy.node();
  change(after);
  after.intent.store(0);
  after.checksum.store(checksum_for(*space_, after, seen.ref, after.slots()));
  for (std::size_t offset = sizeof(VersionLock); offset < node_bytes_; offset += sizeof(Word)) {
    Word& word = *reinterpret_cast<Word*>(seen.node->at(offset));
    const auto value = racy_load<std::uint64_t>(after.at(offset));
    if (value != word.load()) update.set(seen.ref, word, value);
  }
}

}  // namespace pmtree::detail::spatial
