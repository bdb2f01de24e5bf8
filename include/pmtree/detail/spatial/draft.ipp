#include "pmtree/detail/spatial/draft.hpp"

#include <algorithm>
#include <cstring>
#include <queue>

#include "pmtree/detail/spatial/partition.hpp"
#include "pmtree/detail/spatial/tree.hpp"

namespace pmtree::detail::spatial {
namespace {

bool must_split(const Node& node) noexcept {
  return count_bits(node.slots()) >= (node.level() == 0 ? kSlots : Tree::kMostChildren);
}

}  // namespace

Draft::Draft(Tree& base) : space_(base.space()), words_(space_.record_words()), base_(&base) {
  const Ref root = base.root();
  if (root == 0) return;
  root_ = link_to(root);
  top_ = base.see(root, Tree::kAnyLevel).level;
}

const Node& Draft::look_at(Child child, unsigned level) const {
  return is_stored(child) ? *base_->see(base_->follow(base_->root_ref(), child), level).node : node_of(child);
}

auto Draft::make_node(unsigned level) -> Child {
  const std::size_t bytes = round_up(space_.layout().node_bytes(), kLineBytes);
  arena_.reserve(bytes);
  const auto own = std::bit_cast<Child>(std::memset(arena_.take(bytes), 0, bytes));
  PMTREE_ASSERT(!is_stored(own), "no address has the top bit");
  node_of(own).tag.store(Node::kTag + level);
  ++nodes_;
  return own;
}

/// Its links are checked, since a damaged one could pass for a node of the draft.
auto Draft::copy_of(Child child, unsigned level) -> Child {
  if (!is_stored(child)) return child;
  const Node& stored = look_at(child, level);
  for (Slots rest = level != 0 ? stored.slots() : 0; rest != 0; rest &= rest - 1) {
    static_cast<void>(base_->follow(target_of(child), space_.payload(stored, lowest_bit(rest))));
  }
  const Child own = make_node(level);
  copied_.push_back(target_of(child));
  racy_copy(&node_of(own), &stored, space_.layout().node_bytes());
  return own;
}

Node& Draft::own_child(Node& parent, unsigned slot) {
  const Child own = copy_of(space_.payload(parent, slot), static_cast<unsigned>(parent.level() - 1));
  std::memcpy(parent.at(space_.layout().payload_of(slot)), &own, sizeof own);
  return node_of(own);
}

Node& Draft::own_root() { return node_of(root_ = root_ != 0 ? copy_of(root_, top_) : make_node(top_ = 0)); }

void Draft::add(Node& node, const std::uint64_t* record) const noexcept {
  const unsigned slot = lowest_bit(~node.slots());
  space_.write(node, slot, record);
  node.used.store(node.slots() | slot_bit(slot));
}

void Draft::add_child(Node& parent, Child child) const noexcept {
  Record entry;
  space_.bound(node_of(child), node_of(child).slots(), entry.data());
  entry[words_ - 1] = child;
  add(parent, entry.data());
}

/// The child is the draft's own, and the parent has room.
void Draft::split(Node& parent, unsigned slot) {
  const Child full = space_.payload(parent, slot);
  Node& node = node_of(full);
  const Child other = make_node(static_cast<unsigned>(node.level()));
  NodeRecords records;
  const std::span<const std::uint64_t> all(records.data(), space_.read(node, node.slots(), records.data()));
  const Slots side = choose_split(space_, all);
  node.used.store(0);
  for (unsigned at = 0; at < all.size() / words_; ++at) {
    add((side & slot_bit(at)) != 0 ? node_of(other) : node, &all[std::size_t{at} * words_]);
  }
  parent.used.store(parent.slots() & ~slot_bit(slot));
  add_child(parent, full);
  add_child(parent, other);
}

void Draft::insert(const std::uint64_t* record) {
  while (!try_insert(record)) {
  }
}

/// A full node is split on the way down, so its parent always has room. Erases may have left inner nodes empty.
bool Draft::try_insert(const std::uint64_t* record) {
  Node* node = &own_root();
  if (must_split(*node)) {
    const Child above = make_node(top_ + 1);
    add_child(node_of(above), std::exchange(root_, above));
    ++top_;
    node = &node_of(above);
  } else if (top_ != 0 && node->slots() == 0) {
    root_ = 0;
    return false;
  }
  while (node->level() != 0) {
    const Space::Choice choice = space_.choose(*node, node->slots(), record);
    Node& child = own_child(*node, choice.slot);
    prefetch(&child, space_.layout().node_bytes());
    if (child.level() != 0 && child.slots() == 0) {
      node->used.store(node->slots() & ~slot_bit(choice.slot));
      return false;
    }
    if (must_split(child)) {
      split(*node, choice.slot);
      return false;
    }
    if (!choice.covers) space_.grow(*node, choice.slot, record);
    node = &child;
  }
  add(*node, record);
  return true;
}

bool Draft::find(Child child, unsigned level, const std::uint64_t* record, Way& way) const {
  const Node& node = look_at(child, level);
  Slots slots = space_.matching(node, node.slots(), Relation::covers, record);
  if (level == 0) slots = space_.matching(node, slots, Relation::within, record);
  for (; slots != 0; slots &= slots - 1) {
    const std::uint64_t payload = space_.payload(node, way[level] = lowest_bit(slots));
    if (level != 0 && is_stored(child)) static_cast<void>(base_->follow(target_of(child), payload));
    if (level == 0 ? payload == record[words_ - 1] : find(payload, level - 1, record, way)) return true;
  }
  return false;
}

bool Draft::erase(const std::uint64_t* record) {
  Way way;
  if (root_ == 0 || !find(root_, top_, record, way)) return false;
  Node* node = &own_root();
  for (unsigned level = top_; level != 0; --level) node = &own_child(*node, way[level]);
  node->used.store(node->slots() & ~slot_bit(way[0]));
  return true;
}

void Draft::search(Relation relation, const std::uint64_t* box, Visit visit) const {
  if (root_ != 0) search_below(node_of(root_), relation, box, visit);
}

void Draft::search_below(const Node& node, Relation relation, const std::uint64_t* box, Visit visit) const {
  const bool is_leaf = node.level() == 0;
  const Slots slots = box != nullptr
                          ? space_.matching(node, node.slots(), is_leaf ? relation : Relation::intersects, box)
                          : node.slots();
  if (is_leaf) {
    NodeRecords records;
    if (slots != 0) visit({records.data(), space_.read(node, slots, records.data())});
    return;
  }
  std::array<const Node*, kSlots> children;
  std::size_t count = 0;
  for (Slots rest = slots; rest != 0; rest &= rest - 1) {
    prefetch(children[count++] = &node_of(space_.payload(node, lowest_bit(rest))));
  }
  for (std::size_t at = 0; at < count; ++at) {
    if (at == 0) prefetch(children[0], space_.layout().node_bytes());
    if (const Node* const next = at + 1 < count ? children[at + 1] : nullptr) {
      prefetch(next, space_.layout().bytes_for(static_cast<unsigned>(std::bit_width(next->slots() | 1))));
    }
    search_below(*children[at], relation, box, visit);
  }
}

Distance Draft::reach_of(const void* point, std::size_t count) const {
  using Candidate = std::pair<Distance, Child>;  // An entry has no child.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
  if (root_ != 0) queue.emplace(0, root_);
  while (!queue.empty()) {
    const auto [distance, child] = queue.top();
    queue.pop();
    if (child == 0) {
      if (count-- <= 1) return distance;
      continue;
    }
    const Node& node = node_of(child);
    std::array<Distance, kSlots> distances;
    space_.measure(node, node.slots(), point, distances.data());
    for (Slots rest = node.slots(); rest != 0; rest &= rest - 1) {
      queue.emplace(distances[lowest_bit(rest)], node.level() != 0 ? space_.payload(node, lowest_bit(rest)) : 0);
    }
  }
  return kInfinitelyFar;
}

/// Takes out the empty nodes under an inner one, and with `orphans` the sparse leaves too, whose records it appends.
void Draft::prune(Node& node, std::vector<std::uint64_t>* orphans) {
  for (Slots rest = node.slots(); rest != 0; rest &= rest - 1) {
    const Child own = space_.payload(node, lowest_bit(rest));
    if (is_stored(own)) continue;
    Node& child = node_of(own);
    if (child.level() != 0) {
      prune(child, orphans);
    } else if (orphans != nullptr && count_bits(child.slots()) <= Tree::kSparse) {
      NodeRecords records;
      orphans->insert(orphans->end(), records.data(), space_.read(child, child.slots(), records.data()));
      child.used.store(0);
    }
    if (child.slots() == 0) node.used.store(node.slots() & ~slot_bit(lowest_bit(rest)));
  }
}

Link Draft::store(Build build) {
  if (root_ != 0 && !is_stored(root_) && top_ != 0) {
    std::vector<std::uint64_t> orphans;
    prune(node_of(root_), &orphans);
    for (std::size_t at = 0; at < orphans.size(); at += words_) insert(&orphans[at]);
    if (top_ != 0) prune(node_of(root_), nullptr);
  }
  for (; root_ != 0 && !is_stored(root_); --top_) {
    const Node& root = node_of(root_);
    if (root.slots() == 0) return 0;
    if (top_ == 0 || count_bits(root.slots()) > 1) {
      Record entry;
      store_node(root, build, entry.data());
      return entry[words_ - 1];
    }
    root_ = space_.payload(root, lowest_bit(root.slots()));
  }
  return root_;
}

void Draft::store_node(const Node& node, Build build, std::uint64_t* entry) const {
  NodeRecords records;
  const std::span all(records.data(), space_.read(node, node.slots(), records.data()));
  for (std::size_t at = 0; node.level() != 0 && at < all.size(); at += words_) {
    if (const Child child = all[at + words_ - 1]; !is_stored(child)) store_node(node_of(child), build, &all[at]);
  }
  build(static_cast<unsigned>(node.level()), all, entry);
}

}  // namespace pmtree::detail::spatial
