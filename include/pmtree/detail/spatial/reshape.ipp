// Changes to the tree's structure. Each is one atomic update, which sets a parent's slots, or the root.
#include <algorithm>
#include <cstring>

#include "pmtree/detail/spatial/partition.hpp"
#include "pmtree/detail/spatial/tree.hpp"
#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail::spatial {
namespace {

constexpr unsigned kMostMerged = kSlots * 3 / 4;
constexpr std::size_t kPacked = kSlots - 2;

/// Tells writers with stale pointers to start again. The node is locked, and its unlinking has committed.
void mark_retired(Node& node) noexcept {
  node.retired.store(1);
  node.birth.store(Node::kGone);
}

}  // namespace

void Tree::build(AtomicUpdate& update, unsigned level, std::span<const std::uint64_t> records, std::uint64_t* entry) {
  const auto count = static_cast<unsigned>(records.size() / words_);
  const Ref ref = update.allocate(Layer::data, node_bytes_, space_->layout().bytes_for(count)).ref;
  Node& node = storage_.at<Node>(ref);
  node = {};
  node.birth.store(word_hash(storage_.id() ^ owner(), (std::uint64_t{storage_.generation()} << 40) + ++births_) | 1);
  node.used.store(first_slots(count));
  node.tag.store(Node::kTag + level);
  node.owner.store(owner());
  // A version of this generation spares the first writer from marking the chunk again.
  node.lock.start_locked(storage_.generation());
  node.lock.unlock();
  for (unsigned slot = 0; slot < count; ++slot) space_->write(node, slot, &records[slot * words_]);
  if (storage_.writes_in_bulk()) node.checksum.store(checksum_for(*space_, node, ref, first_slots(count)));
  space_->bound(node, first_slots(count), entry);
  entry[words_ - 1] = link_to(ref);
}

void Tree::replace(AtomicUpdate& update, const Seen& parent, Slots removed, std::span<const std::uint64_t> added) {
  Slots slots = parent.slots;
  const auto add_to = [&](Node& node) {
    for (std::size_t at = 0; at < added.size(); at += words_) {
      const unsigned slot = lowest_bit(~slots);
      slots |= slot_bit(slot);
      space_->write(node, slot, &added[at]);
    }
  };
  if (ready_to_change_in_place(parent)) {
    add_to(*parent.node);
    const Layout& layout = space_->layout();
    for (Slots rest = slots & ~parent.slots; rest != 0; rest &= rest - 1) {
      const unsigned slot = lowest_bit(rest);
      update.flush(Site::spatial_link, parent.node->at(layout.box_of(slot)), layout.record_reach(slot));
    }
    update.set(parent.ref, parent.node->used, slots & ~removed);
  } else {
    rewrite(update, parent, [&](Node& node) {
      add_to(node);
      node.used.store(slots & ~removed);
    });
  }
  update.commit();
}

void Tree::commit_root(AtomicUpdate& update, Link root) {
  set_root_word(update, root_ref() + offsetof(Anchor, root), root);
  update.commit();
}

bool Tree::try_plant(Version anchor_version, const std::uint64_t* record, CommitPoint* point) {
  Locks locks(storage_);
  if (!locks.take(root_ref(), anchor_version)) return false;
  AtomicUpdate update(storage_);
  Record entry;
  build(update, 0, {record, words_}, entry.data());
  pass(point);
  commit_root(update, entry[words_ - 1]);
  return true;
}

/// Splits the full leaf, or first the highest of the full nodes directly above it.
void Tree::try_split(Version anchor_version, const Path& path) {
  unsigned level = 0;
  while (level < path.top && count_bits(path.nodes[level + 1].slots) >= kMostChildren) ++level;
  const Seen& full = path.nodes[level];
  const bool is_root = level == path.top;
  Locks locks(storage_);
  const bool has_parent = is_root ? locks.take(root_ref(), anchor_version)
                                  : locks.take(path.nodes[level + 1].ref, path.nodes[level + 1].version);
  if (!has_parent || !locks.take(full.ref, full.version)) return;
  storage_.persistence().reached(Moment::locked);

  NodeRecords records;
  const Slots by_position =
      choose_split(*space_, {records.data(), space_->read(*full.node, full.slots, records.data())});
  Slots side = 0;
  for (Slots rest = full.slots, position = 1; rest != 0; rest &= rest - 1, position <<= 1) {
    if ((by_position & position) != 0) side |= slot_bit(lowest_bit(rest));
  }

  AtomicUpdate update(storage_);
  std::array<std::uint64_t, 2 * std::tuple_size_v<Record>> halves;
  std::uint64_t* entry = halves.data();
  for (const Slots half : {side, full.slots & ~side}) {
    build(update, level, {records.data(), space_->read(*full.node, half, records.data())}, entry);
    entry += words_;
  }
  update.free(full.ref, Layer::data);
  if (is_root) {
    Record root;
    build(update, level + 1, {halves.data(), entry}, root.data());
    commit_root(update, root[words_ - 1]);
  } else {
    replace(update, path.nodes[level + 1], slot_bit(path.slots[level + 1]), {halves.data(), entry});
  }
  mark_retired(*full.node);
  storage_.participants().self().splits.add(1);
}

/// Carries a loss of entries up from the path's node at `level`. `key` has a box that touches that node's.
void Tree::tidy(Path& path, unsigned level, Record key) {
  while (level < path.top) {
    const Seen child = see(path.nodes[level].ref, level);
    if (is_retired(child)) break;  // Whoever replaced it has taken its bounds afresh.
    const Seen parent = see(path.nodes[level + 1].ref, level + 1);
    key[words_ - 1] = link_to(child.ref);
    if (is_retired(parent)) {
      if (!find(path, level + 1, key.data())) break;
      continue;
    }
    const std::optional<unsigned> slot = slot_holding(*parent.node, parent.slots, key[words_ - 1]);
    Record old_entry;
    if (slot) space_->read(*parent.node, slot_bit(*slot), old_entry.data());
    if (!parent.still_valid()) continue;
    if (!slot) break;
    const Tidied outcome = tidy_child(parent, *slot, child);
    if (outcome == Tidied::unchanged) break;
    if (outcome == Tidied::contended) continue;
    key = old_entry;
    ++level;
  }
  tidy_root();
}

Tree::Tidied Tree::tidy_child(const Seen& parent, unsigned slot, const Seen& child) {
  Record bounds;
  if (child.slots != 0) {
    space_->bound(*child.node, child.slots, bounds.data());
    // Most walks end here, and so lock nothing near the root.
    if (count_bits(child.slots) > kSparse &&
        space_->matching(*parent.node, slot_bit(slot), Relation::within, bounds.data()) != 0) {
      return parent.still_valid() && child.still_valid() ? Tidied::unchanged : Tidied::contended;
    }
  }
  Locks locks(storage_);
  if (!locks.take(parent.ref, parent.version) || !locks.take(child.ref, child.version)) return Tidied::contended;
  if (child.slots == 0) {
    AtomicUpdate update(storage_);
    update.free(child.ref, Layer::data);
    replace(update, parent, slot_bit(slot), {});
    mark_retired(*child.node);
    storage_.participants().self().merges.add(1);
    return Tidied::changed;
  }
  const bool shrunk = shrink_box(parent, slot, bounds);
  const bool merged = count_bits(child.slots) <= kSparse && try_merge(parent, slot, child, bounds);
  return shrunk || merged ? Tidied::changed : Tidied::unchanged;
}

/// Returns whether it did. In place it is never flushed, since the old box covers too.
bool Tree::shrink_box(const Seen& parent, unsigned slot, const Record& bounds) {
  if (ready_to_change_in_place(parent)) return space_->shrink(*parent.node, slot, bounds.data());
  bool shrunk = false;
  AtomicUpdate update(storage_);
  rewrite(update, parent, [&](Node& node) { shrunk = space_->shrink(node, slot, bounds.data()); });
  if (shrunk) update.commit();
  return shrunk;
}

/// Joins the child with the sibling that an insert of its box would go to. Parent and child are locked.
bool Tree::try_merge(const Seen& parent, unsigned slot, const Seen& child, const Record& bounds) {
  const Slots others = parent.slots & ~slot_bit(slot);
  if (others == 0 || count_bits(parent.slots) > kMostChildren) return false;
  const unsigned other = space_->choose(*parent.node, others, bounds.data()).slot;
  const Ref ref = follow(parent.ref, space_->payload(*parent.node, other));
  Node& sibling = trusted_node(storage_, *space_, ref);
  const Version version = sibling.lock.peek();
  const Slots slots = sibling.slots();
  if (version.locked() || sibling.level() != child.level || count_bits(slots) + count_bits(child.slots) > kMostMerged) {
    return false;
  }
  Locks locks(storage_);
  if (!locks.take(ref, version)) return false;

  NodeRecords records;
  std::uint64_t* const end = space_->read(sibling, slots, space_->read(*child.node, child.slots, records.data()));
  AtomicUpdate update(storage_);
  Record entry;
  try {
    build(update, child.level, {records.data(), end}, entry.data());
  } catch (const Error&) {
    storage_.health().require_writable();
    return false;  // The store cannot grow just now; the ancestors' boxes can still shrink.
  }
  update.free(child.ref, Layer::data);
  update.free(ref, Layer::data);
  replace(update, parent, slot_bit(slot) | slot_bit(other), {entry.data(), words_});
  mark_retired(*child.node);
  mark_retired(sibling);
  storage_.participants().self().merges.add(1);
  return true;
}

/// Children come before their parent, since a node that moves changes its slot. Writers that reshape the tree meanwhile
/// can make the walk miss nodes, which then merely stay.
bool Tree::relocate_next(Participant& self, Cursor& cursor) {
  const Epochs::Pin pin(storage_.epochs(), self);
  const SeenAnchor top = see_anchor();
  if (top.root == 0) return false;
  Path path;
  Seen seen = see(top.root, kAnyLevel);
  path.top = seen.level;
  for (;;) {
    path.nodes[seen.level] = seen;
    const Slots rest = seen.level == 0 ? 0 : seen.slots & ~first_slots(cursor[seen.level]);
    if (rest == 0) break;
    path.slots[seen.level] = lowest_bit(rest);
    const Link link = space_->payload(*seen.node, lowest_bit(rest));
    if (!seen.still_valid()) return true;
    seen = see(follow(seen.ref, link), seen.level - 1);
  }
  try {
    if (storage_.heap().is_vacating(seen.ref) && !try_relocate(top.version, path, seen.level)) return true;
  } catch (const Error& error) {
    if (error.code() != Errc::no_space) throw;
  }
  if (seen.level == path.top) return false;
  cursor[seen.level] = 0;
  cursor[seen.level + 1] = static_cast<std::uint8_t>(path.slots[seen.level + 1] + 1);
  return true;
}

/// Returns false if a rival came first.
bool Tree::try_relocate(Version anchor_version, const Path& path, unsigned level) {
  const Seen& own = path.nodes[level];
  const Seen* const parent = level != path.top ? &path.nodes[level + 1] : nullptr;
  if (own.slots == 0 || (parent != nullptr && count_bits(parent->slots) == kSlots)) return true;
  if (parent != nullptr && is_retired(*parent)) return false;
  Locks locks(storage_);
  const bool has_parent =
      parent != nullptr ? locks.take(parent->ref, parent->version) : locks.take(root_ref(), anchor_version);
  if (!has_parent || !locks.take(own.ref, own.version)) return false;

  NodeRecords records;
  Record entry;
  AtomicUpdate update(storage_);
  build(update, level, {records.data(), space_->read(*own.node, own.slots, records.data())}, entry.data());
  update.free(own.ref, Layer::data);
  if (parent != nullptr) {
    replace(update, *parent, slot_bit(path.slots[level + 1]), {entry.data(), words_});
  } else {
    commit_root(update, entry[words_ - 1]);
  }
  mark_retired(*own.node);
  return true;
}

/// Drops the root while it is empty, or has a single child.
void Tree::tidy_root() {
  for (;;) {
    const SeenAnchor top = see_anchor();
    if (top.root == 0) return;
    const Seen root = see(top.root, kAnyLevel);
    if (count_bits(root.slots) > (root.level == 0 ? 0 : 1)) return;
    Locks locks(storage_);
    if (!locks.take(root_ref(), top.version) || !locks.take(root.ref, root.version)) continue;
    AtomicUpdate update(storage_);
    update.free(root.ref, Layer::data);
    commit_root(update, root.slots == 0 ? 0 : space_->payload(*root.node, lowest_bit(root.slots)));
    mark_retired(*root.node);
    storage_.participants().self().merges.add(1);
  }
}

void Tree::bulk_load(std::span<const std::uint64_t> records, CommitPoint* point) {
  retrying_when_full([&] { load(records, point); });
}

void Tree::load(std::span<const std::uint64_t> records, CommitPoint* point) {
  storage_.health().require_writable();
  AtomicUpdate update(storage_);
  walk(root(), kAnyLevel, [&](const Seen& seen) {
    if (seen.level == 0 && seen.slots != 0) {
      fail(Errc::invalid_argument, storage_.path(), "bulk_load needs an empty tree", "insert the entries instead");
    }
    update.free(seen.ref, Layer::data);  // A crash can leave empty nodes.
  });
  if (records.empty()) return;

  Packer packer(*space_, records);
  // `capacity` is the number of entries that a child of this node may have beneath it.
  const auto pack = [&](const auto& self, Packer::Group group, unsigned level, std::size_t capacity,
                        std::uint64_t* entry) -> void {
    NodeRecords own;
    std::uint64_t* end = own.data();
    if (level == 0) {
      for (const Packer::Item& item : group) end = std::copy_n(&records[item.record * words_], words_, end);
    } else {
      std::vector<Packer::Group> parts;
      packer.divide(group, (group.size() + capacity - 1) / capacity, parts);
      for (const Packer::Group part : parts) {
        self(self, part, level - 1, capacity / kPacked, end);
        end += words_;
      }
    }
    build(update, level, {own.data(), end}, entry);
  };
  unsigned level = 0;
  std::size_t capacity = 1;
  for (; capacity * kPacked < packer.all().size(); capacity *= kPacked) ++level;
  Record entry;
  pack(pack, packer.all(), level, capacity, entry.data());

  Locks locks(storage_);
  while (!locks.take(root_ref(), unlocked_version(root_ref()))) cpu_relax();
  pass(point);
  commit_root(update, entry[words_ - 1]);
  entries().set(packer.all().size());
}

}  // namespace pmtree::detail::spatial
