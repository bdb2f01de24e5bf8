// Inserts and erases within a leaf, and taking over abandoned locks.
#include "pmtree/detail/spatial/tree.hpp"

#include <unistd.h>

#include <new>
#include <string>

#include "pmtree/detail/data/slot_intent.hpp"
#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail::spatial {
namespace {

/// Of the record and its slot.
std::uint64_t checksum_of(const Space& space, unsigned slot, const std::uint64_t* record) noexcept {
  return hash_bytes(record, 8 * space.record_words(), slot);
}

}  // namespace

Schema schema_for(Shape shape) {
  const std::string coordinate = static_cast<char>(shape.number) + std::to_string(shape.bits);
  return {"rtree", "box(" + std::to_string(shape.dims) + "," + coordinate + ")", "u64", 8 * shape.box_words(), 8};
}

void require_room(const Storage& storage, std::size_t words) {
  const std::uint64_t given = storage.environment().most_entry_bytes;
  static const auto third_of_memory =
      static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)) / 3;
  if (words <= (given != 0 ? given : third_of_memory) / sizeof(Word)) return;
  fail(Errc::too_large, storage.path(), "so many entries of an R-tree would take over a third of this machine's memory",
       "insert them one by one, query smaller windows, or copy the closed store's files");
}

std::optional<Shape> shape_named(std::string_view key_type) {
  for (unsigned dims = 1; dims <= kMaxDims; ++dims) {
    for (const Number number : {Number::floating, Number::signed_integer, Number::unsigned_integer}) {
      for (unsigned bits = number == Number::floating ? 32 : 8; bits <= 64; bits *= 2) {
        if (const Shape shape = {dims, number, bits}; schema_for(shape).key_type == key_type) return shape;
      }
    }
  }
  return std::nullopt;
}

Shape shape_of(const Schema& schema, const std::filesystem::path& dir) {
  if (const auto shape = shape_named(schema.key_type); shape && schema_for(*shape) == schema) return *shape;
  fail(Errc::type_mismatch, dir, "the store is not an R-tree", "open it with the types that created it");
}

Slots committed_slots(const Space& space, const Node& node) noexcept {
  const Slots slots = node.slots();
  if (node.level() != 0) return slots;  // No checksum covers the intent, and only a leaf has one.
  return slots & static_cast<Slots>(SlotIntent(node.intent.load()).settle(slots, [&](unsigned slot) {
           Record record;
           space.read(node, slot_bit(slot), record.data());
           return checksum_of(space, slot, record.data());
         }));
}

std::vector<std::uint64_t> records_in_block(const Space& space, std::span<const std::byte> block) {
  std::vector<std::uint64_t> records;
  if (block.size() < space.layout().node_bytes()) return records;
  const auto& node = *reinterpret_cast<const Node*>(block.data());
  if (node.level() != 0 || node.retired.load() != 0) return records;
  for (Slots rest = committed_slots(space, node); rest != 0; rest &= rest - 1) {
    Record record;
    std::uint64_t* const end = space.read(node, slot_bit(lowest_bit(rest)), record.data());
    if (space.sound(record.data())) records.insert(records.end(), record.data(), end);
  }
  return records;
}

Tree::Tree(Storage& storage, Ref root, Shape shape)
    : TreeBase(storage, root, schema_for(shape)),
      space_(Space::of(shape)),
      node_bytes_(space_->layout().node_bytes()),
      words_(shape.record_words()) {}

Version Tree::wait_for(Ref block) {
  const auto& lock = storage_.at<VersionLock>(block);
  for (Backoff backoff;; backoff.wait()) {
    const Version version = lock.peek();
    if (!version.locked() || (storage_.is_frozen(version) && !is_torn(block))) return version;
    if (Locks locks(storage_); version.abandoned(storage_.generation()) && locks.take(block, version)) recover(block);
  }
}

bool Tree::is_torn(Ref block) const noexcept {
  return block != root_ref() && committed_slots(*space_, storage_.at<Node>(block)) != storage_.at<Node>(block).slots();
}

void Tree::recover(Ref block) {
  PMTREE_ASSERT(storage_.is_held(storage_.at<VersionLock>(block)), "a node changes only under its lock");
  const Persistence& persistence = storage_.persistence();
  if (is_torn(block) ||
      (block != root_ref() && node_checksum(*space_, storage_.at<Node>(block), block) == Checksum::torn)) {
    Node& node = storage_.at<Node>(block);
    const Slots slots = committed_slots(*space_, node);
    renew_checksum(block, slots);
    persistence.store(node.used, slots);
  } else if (persistence.syncs_files()) {
    return;  // Opening has made durable whatever the last process left.
  }
  persistence.persist(Site::spatial_abandoned, &storage_.at<char>(block),
                      block == root_ref() ? sizeof(Anchor) : node_bytes_);
}

bool Tree::is_retired(const Seen& seen) const {
  if (seen.node->retired.load() == 0) return false;
  // A stray mark would have the caller start again for ever.
  if (storage_.block_bytes(seen.ref, Layer::data) != 0) storage_.fail_at(seen.ref, "a node's header is damaged");
  return true;
}

void Tree::insert(Participant& self, const std::uint64_t* record, CommitPoint* point) {
  OwnCounter& count = entries().own();
  retrying_when_full([&]() __attribute__((always_inline)) {
    const Epochs::Pin pin(storage_.epochs(), self);
    while (!try_insert(record, point)) cpu_relax();
    count.add(1);
  });
}

[[gnu::always_inline]] inline bool Tree::try_insert(const std::uint64_t* record, CommitPoint* point) {
  const SeenAnchor top = see_anchor();
  if (top.root == 0) return try_plant(top.version, record, point);
  Seen seen = see(top.root, kAnyLevel);
  if (!anchor().lock.validate(top.version)) return false;

  Path path;
  path.top = seen.level;
  unsigned highest_grown = 0;
  while (seen.level != 0) {
    const Seen& parent = path.nodes[seen.level] = seen;
    if (parent.slots == 0) [[unlikely]] {  // An erase has yet to unlink it, or was cut short.
      Record key = {};
      std::copy_n(record, words_, key.begin());
      tidy(path, parent.level, key);
      return false;
    }
    const Space::Choice choice = space_->choose(*parent.node, parent.slots, record);
    const Link link = space_->payload(*parent.node, choice.slot);
    if (!parent.still_valid()) return false;
    path.slots[parent.level] = choice.slot;
    if (!choice.covers) highest_grown = std::max(highest_grown, parent.level);
    const Ref child = follow(parent.ref, link);
    fetch(child);
    seen = see(child, parent.level - 1);
    if (!parent.still_valid()) return false;
  }
  path.nodes[0] = seen;
  if (seen.slots != first_slots(kSlots)) return try_commit(path, highest_grown, record, point);
  try_split(top.version, path);
  return false;
}

// The record shares the commit's fence, as slot_intent.hpp explains.
bool Tree::try_commit(const Path& path, unsigned highest_grown, const std::uint64_t* record, CommitPoint* point) {
  Locks locks(storage_);
  for (unsigned level = highest_grown + 1; level-- != 0;) {
    if (!locks.take(path.nodes[level].ref, path.nodes[level].version)) return false;
  }
  const Persistence& persistence = storage_.persistence();
  const Layout& layout = space_->layout();
  persistence.reached(Moment::locked);
  pass(point);
  for (unsigned level = 1; level <= highest_grown; ++level) {
    if (ready_to_change_in_place(path.nodes[level])) continue;
    insert_atomically(path, highest_grown, record);
    return true;
  }
  Node& leaf = *path.nodes[0].node;
  const unsigned slot = lowest_bit(~path.nodes[0].slots);
  space_->write(leaf, slot, record);
  for (unsigned level = 1; level <= highest_grown; ++level) {
    Node& node = *path.nodes[level].node;
    space_->grow(node, path.slots[level], record);
    persistence.flush(Site::spatial_growth, node.at(layout.box_of(path.slots[level])), layout.box_reach());
  }
  if (highest_grown != 0) persistence.fence(Site::spatial_growth);
  persistence.store(leaf.intent, SlotIntent(slot, kNoSlot, checksum_of(*space_, slot, record)).bits());
  renew_checksum(path.nodes[0].ref, path.nodes[0].slots | slot_bit(slot));
  persistence.store(leaf.used, path.nodes[0].slots | slot_bit(slot));
  persistence.flush(Site::spatial_record, leaf.at(layout.box_of(slot)), layout.record_reach(slot));
  persistence.persist(Site::spatial_insert, &leaf, sizeof leaf);
  return true;
}

void Tree::insert_atomically(const Path& path, unsigned highest_grown, const std::uint64_t* record) {
  AtomicUpdate update(storage_);
  rewrite(update, path.nodes[0], [&](Node& leaf) {
    const unsigned slot = lowest_bit(~leaf.slots());
    space_->write(leaf, slot, record);
    leaf.used.store(leaf.slots() | slot_bit(slot));
  });
  for (unsigned level = 1; level <= highest_grown; ++level) {
    rewrite(update, path.nodes[level], [&](Node& node) { space_->grow(node, path.slots[level], record); });
  }
  update.commit();
}

bool Tree::erase(Participant& self, const std::uint64_t* record, CommitPoint* point) {
  OwnCounter& count = entries().own();
  const Epochs::Pin pin(storage_.epochs(), self);
  storage_.health().require_writable();
  Path path;
  Record rest;
  for (;;) {
    if (!find(path, 0, record)) return false;
    const Seen& leaf = path.nodes[0];
    Locks locks(storage_);
    if (is_retired(leaf) || !locks.take(leaf.ref, leaf.version)) continue;
    storage_.persistence().reached(Moment::locked);
    pass(point);
    const Slots slots = leaf.slots & ~slot_bit(path.slots[0]);
    renew_checksum(leaf.ref, slots);
    storage_.persistence().store(leaf.node->used, slots);
    storage_.persistence().persist(Site::spatial_erase, leaf.node, sizeof(Node));
    count.add(-1);
    if (count_bits(slots) <= kSparse) break;
    space_->bound(*leaf.node, slots, rest.data());
    if (space_->covers(rest.data(), record)) return true;
    break;
  }
  // The entry is gone, so only a failed sync may still be reported. An untidy tree is a sound one.
  try {
    std::copy_n(record, words_, rest.begin());
    tidy(path, 0, rest);
  } catch (const Error& error) {
    if (error.code() == Errc::io) throw;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }
  return true;
}

/// Finds the node at `level` that holds the record: in a leaf exactly, and higher up its link under a box that touches
/// the record's. Like any reader's, the path may hold retired nodes.
bool Tree::find(Path& path, unsigned level, const std::uint64_t* record) {
  const Ref ref = root();
  if (ref == 0) return false;
  const Seen top = see(ref, kAnyLevel);
  path.top = top.level;
  return top.level >= level && find_below(path, top, level, record);
}

bool Tree::find_below(Path& path, const Seen& start, unsigned level, const std::uint64_t* record) {
  for (Seen seen = start;; seen = see(seen.ref, seen.level)) {
    path.nodes[seen.level] = seen;
    const Node& node = *seen.node;
    Slots slots = space_->matching(node, seen.slots, level == 0 ? Relation::covers : Relation::intersects, record);
    if (seen.level == level) {
      if (level == 0) slots = space_->matching(node, slots, Relation::within, record);
      const std::optional<unsigned> slot = slot_holding(node, slots, record[words_ - 1]);
      if (!seen.still_valid()) continue;
      path.slots[level] = slot.value_or(0);
      return slot.has_value();
    }
    std::array<Link, kSlots> links;
    unsigned count = 0;
    for (; slots != 0; slots &= slots - 1) links[count++] = space_->payload(node, lowest_bit(slots));
    if (!seen.still_valid()) continue;
    for (const Link link : std::span(links).first(count)) {
      const Ref child = follow(seen.ref, link);
      fetch(child);
      if (find_below(path, see(child, seen.level - 1), level, record)) return true;
    }
    return false;
  }
}

std::optional<unsigned> Tree::slot_holding(const Node& node, Slots slots, std::uint64_t payload) const {
  for (; slots != 0; slots &= slots - 1) {
    if (space_->payload(node, lowest_bit(slots)) == payload) return lowest_bit(slots);
  }
  return std::nullopt;
}

std::uint64_t Tree::count_entries() {
  std::uint64_t count = 0;
  walk(root(), kAnyLevel, [&](const Seen& seen) {
    if (seen.level == 0) count += count_bits(seen.slots);
  });
  return count;
}

std::uint64_t Tree::copies_of(const std::uint64_t* record) {
  const Ref ref = root();
  return ref != 0 ? copies_below(ref, kAnyLevel, record) : 0;
}

std::uint64_t Tree::copies_below(Ref ref, unsigned level, const std::uint64_t* record) {
  std::array<std::uint64_t, kSlots> payloads;
  for (;;) {
    const Seen seen = see(ref, level);
    Slots slots = space_->matching(*seen.node, seen.slots, Relation::covers, record);
    if (seen.level == 0 && slots != 0) slots = space_->matching(*seen.node, slots, Relation::within, record);
    std::size_t count = 0;
    for (; slots != 0; slots &= slots - 1) payloads[count++] = space_->payload(*seen.node, lowest_bit(slots));
    if (!seen.still_valid()) continue;
    std::uint64_t copies = 0;
    for (const std::uint64_t payload : std::span(payloads).first(count)) {
      if (seen.level == 0) {
        copies += payload == record[words_ - 1] ? 1 : 0;
        continue;
      }
      const Ref child = follow(ref, payload);
      fetch(child);
      copies += copies_below(child, seen.level - 1, record);
    }
    return copies;
  }
}

}  // namespace pmtree::detail::spatial
