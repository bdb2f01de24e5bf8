#include "pmtree/detail/history/undo_tree.hpp"

#include <array>
#include <utility>

#include "pmtree/detail/history/undo_cursor.hpp"
#include "pmtree/detail/history/undo_node.hpp"

namespace pmtree::detail {

void UndoTree::DeleteNode::operator()(Node* node) const noexcept {
  node->is_leaf() ? delete node : delete static_cast<Inner*>(node);
}

void UndoTree::Garbage::free_records() noexcept {
  std::array<std::span<std::byte>, 64> blocks;
  while (!records.empty()) {
    std::size_t count = 0;
    for (; !records.empty() && count + 2 <= blocks.size(); records.pop_back()) {
      UndoRecord* const record = records.back().release();
      if (const std::span<std::byte> value = record->value.release_slab_block(); !value.empty()) {
        prefetch_to_write(value.data());
        blocks[count++] = value;
      }
      blocks[count++] = {reinterpret_cast<std::byte*>(record), sizeof(UndoRecord) + record->key_bytes};
      record->~UndoRecord();
    }
    SlabHeap::free(std::span(blocks).first(count));
  }
}

[[gnu::always_inline]] inline auto UndoTree::descend(std::optional<std::string_view> key, bool below,
                                                     Time least_ceiling) const noexcept -> Place {
  for (Backoff backoff;; backoff.wait()) {
    Place place = {root_.load(std::memory_order_acquire), {}, nullptr, nullptr};
    if (place.leaf == nullptr) return place;
    place.seen = place.leaf->lock.peek();
    bool is_sound = root_.load(std::memory_order_acquire) == place.leaf;
    while (is_sound && !place.seen.locked()) {
      if (place.leaf->is_leaf() || place.leaf->ceiling.load() < least_ceiling) return place;
      const auto& inner = static_cast<const Inner&>(*place.leaf);
      const unsigned size = inner.size();
      const unsigned at = key ? std::min(inner.place_for(*key, below), size) : size;
      if (at != 0) place.low = &inner.at(at - 1);
      if (at != size) place.high = &inner.at(at);
      place.before = at != 0 ? &inner.child(at - 1) : nullptr;
      place.after = at != size ? &inner.child(at + 1) : nullptr;
      place.leaf = &inner.child(at);
      prefetch(place.leaf, sizeof(Node));
      if (inner.height > 1) prefetch(place.leaf + 1, sizeof(Inner) - sizeof(Node));
      is_sound = inner.lock.validate(std::exchange(place.seen, place.leaf->lock.peek()));
    }
  }
}

/// It must not read the leaf, or whatever follows would wait for that. All leaves are equally deep.
auto UndoTree::prefetch_for(std::string_view key, bool to_push) const noexcept -> Hint {
  const Node* const root = root_.load(std::memory_order_acquire);
  if (root == nullptr || root->is_leaf()) return {};
  Hint hint = {root, root->lock.peek()};
  if (root_.load(std::memory_order_acquire) != root) return {};
  for (unsigned height = root->height; !hint.seen.locked(); --height) {
    const auto& inner = static_cast<const Inner&>(*hint.parent);
    Node& child = inner.child(inner.place_for(key));
    if (height == 1) {
      to_push ? prefetch_to_write(&child, sizeof(Node)) : prefetch(&child, sizeof(Node));
      return {&inner, hint.seen, &child};
    }
    prefetch(&child, sizeof(Node));
    prefetch(&child + 1, sizeof(Inner) - sizeof(Node));
    if (!inner.lock.validate(std::exchange(hint, {&child, child.lock.peek()}).seen)) break;
  }
  return {};
}

const UndoRecord* UndoTree::find(std::string_view key) const noexcept {
  for (;;) {
    const Place place = descend(key);
    if (place.leaf == nullptr) return nullptr;
    const Node::Position position = place.leaf->search(key);
    const UndoRecord* const record = position.found ? &place.leaf->at(position.place) : nullptr;
    if (place.leaf->lock.validate(place.seen)) return record;
  }
}

bool UndoTree::for_each(const KeyInterval& keys, bool forward, Time since,
                        FunctionRef<bool(const UndoRecord&)> visit) const {
  if (keys.high && *keys.high <= keys.low) return true;
  Cursor cursor;
  forward ? cursor.seek(*this, since, {true, keys.low, true}) : cursor.seek(*this, since, {false, keys.high, false});
  const auto is_within = [&](std::string_view key) {
    return forward ? !keys.high || key < *keys.high : key >= keys.low;
  };
  while (const UndoRecord* const record = cursor.next(is_within)) {
    if (!visit(*record)) return false;
  }
  return true;
}

void UndoTree::Cursor::seek(const UndoTree& tree, Time since, const Start& start) noexcept {
  tree_ = &tree;
  since_ = since;
  forward_ = start.forward;
  read_leaf(start.key, start.inclusive);
  prefetch_up_to(kFirstRecords);
}

void UndoTree::Cursor::step() noexcept {
  if (is_stale_) tree_->try_to_cap(records_[0]->key());
  read_leaf(edge_->key(), forward_);
  fetch_rest();
}

void UndoTree::Cursor::read_leaf(std::optional<std::string_view> key, bool inclusive) noexcept {
  if (forward_ && !key) key.emplace(), inclusive = true;
  for (next_ = prefetched_ = 0;;) {
    const Place place = tree_->descend(key, !forward_ && !inclusive, since_ + 1);
    leaf_ = place.leaf != nullptr && place.leaf->is_leaf() ? place.leaf : nullptr;
    seen_ = place.seen;
    edge_ = forward_ ? place.high : place.low;
    following_ = forward_ ? place.after : place.before;
    count_ = 0;
    is_stale_ = false;
    if (leaf_ != nullptr && leaf_->ceiling.load() > since_) {
      const unsigned size = leaf_->size();
      const auto [less, found] = key ? leaf_->search(*key) : Node::Position{size, false};
      const unsigned boundary = std::min(less + (found && forward_ != inclusive ? 1 : 0), size);
      count_ = forward_ ? size - boundary : boundary;
      for (unsigned at = 0; at < count_; ++at) records_[at] = &leaf_->at(forward_ ? boundary + at : boundary - 1 - at);
      is_stale_ = count_ != 0 && count_ == size;
    }
    if (place.leaf == nullptr || place.leaf->lock.validate(seen_)) return;
  }
}

void UndoTree::Cursor::prefetch_up_to(unsigned end) noexcept {
  const auto fetch = [](const UndoRecord* record) {
    prefetch(record);
    prefetch(reinterpret_cast<const char*>(record + 1) + 7);
  };
  for (; prefetched_ < std::min(end, count_); ++prefetched_) fetch(records_[prefetched_]);
  if (end > count_ && edge_ != nullptr) fetch(edge_);
}

void UndoTree::Cursor::fetch_rest() noexcept {
  prefetch_up_to(kKeys + 1);
  if (following_ != nullptr) prefetch(std::exchange(following_, nullptr), sizeof(Node));
}

bool UndoTree::Cursor::is_current() const noexcept { return leaf_ != nullptr && leaf_->lock.validate(seen_); }

void UndoTree::try_to_cap(std::string_view key) const noexcept {
  const std::unique_lock alone(restructuring_, std::try_to_lock);
  const auto cap = [&](const auto& recur, Node& node) -> bool {
    if (!node.is_leaf()) {
      auto& inner = static_cast<Inner&>(node);
      if (!recur(recur, inner.child(inner.place_for(key)))) return false;
      inner.take_ceiling_from_children();
      return inner.ceiling != Node::kNoCeiling;
    }
    const Node::Guard guard(node);
    Time highest = 0;
    for (unsigned at = 0; at < node.size(); ++at) {
      if (node.at(at).is_held()) return false;
      highest = std::max(highest, node.at(at).last_stamp());
    }
    node.ceiling = highest;
    return true;
  };
  if (alone && !is_empty()) cap(cap, *root_.load());
}

[[gnu::always_inline]] inline auto UndoTree::try_to_push(Node& leaf, Version seen, UndoRecord& record) noexcept
    -> std::optional<Push> {
  const auto [at, found] = leaf.search(record.key());
  if (found && leaf.at(at).is_held()) return Push::held;
  if (!leaf.try_lock(seen)) return std::nullopt;
  const bool is_crowded =
      leaf.ceiling.load() != Node::kNoCeiling || leaf.records >= leaf.sweep_at || (!found && leaf.size() == kKeys);
  if (!is_crowded) {
    record.older.store(found ? &leaf.at(at) : nullptr, std::memory_order_relaxed);
    found ? leaf.set(at, leaf.word(at), &record) : leaf.insert(at, record);
    ++leaf.records;
    if (const Time stamp = record.stamp.load(std::memory_order_relaxed); stamp != 0)
      leaf.floor = std::min(leaf.floor, stamp - 1);
  }
  leaf.lock.unlock();
  return is_crowded ? Push::crowded : found ? Push::on_top : Push::first;
}

auto UndoTree::push(UndoRecord& record, const Hint* hint) noexcept -> Push {
  for (;; hint = nullptr) {
    Place place = {hint != nullptr ? hint->leaf : nullptr, {}, nullptr, nullptr};
    if (place.leaf != nullptr) place.seen = place.leaf->lock.peek();
    if (place.leaf == nullptr || place.seen.locked() || !hint->parent->lock.validate(hint->seen)) {
      place = descend(record.key());
    }
    if (place.leaf == nullptr) return Push::crowded;
    if (const std::optional<Push> outcome = try_to_push(*place.leaf, place.seen, record)) return *outcome;
  }
}

/// A record answers for the times from the next older one's stamp up to its own. Taking out one that nobody asks leaves
/// every other answer as it was, so readers may be inside the chain.
void UndoTree::sweep_locked(Node& leaf, Sweep& sweep) const {
  const Horizon& horizon = sweep.horizon;
  const unsigned size = leaf.size();
  const Time copied_before = copies_ != nullptr ? copies_->copied_before().load() : 0;
  const std::optional<Time> oldest = horizon.oldest_from(copied_before);
  // A snapshot that is older than all of them needs each key's only record, and they need not be read.
  const bool all_are_needed = size != 0 && leaf.records == size && oldest && *oldest <= leaf.floor;
  if (!all_are_needed || !sweep.needed.empty()) {
    std::vector<UndoRecord::Owned>& garbage = sweep.garbage.records;
    garbage.reserve(garbage.size() + leaf.records);
    for (unsigned at = 0; at < size; ++at) prefetch(&leaf.at(at));
    leaf.floor = horizon.now;

    const auto is_needed = [&](const UndoRecord& record) {
      if (record.is_held()) return true;
      sweep.examined_bytes += record.memory_bytes();
      const Time stamp = record.stamp.load();
      if (stamp == 0 || stamp > horizon.now) return stamp != 0;
      const UndoRecord* const older = record.older.load();
      const Time from = std::max(older != nullptr ? older->last_stamp() : 0, copied_before);
      const std::optional<std::size_t> reader = horizon.newest_within(from, stamp);
      if (!reader) return false;
      leaf.floor = std::min(leaf.floor, stamp - 1);
      if (!sweep.needed.empty()) sweep.needed[*reader] += record.memory_bytes() + leaf.memory_bytes() / leaf.records;
      return true;
    };

    unsigned kept = 0;
    const std::size_t garbage_before = garbage.size();
    for (unsigned at = 0; at < size; ++at) {
      std::atomic<UndoRecord*> newest = &leaf.at(at);
      for (std::atomic<UndoRecord*>* link = &newest; UndoRecord* const record = link->load();) {
        if (is_needed(*record)) {
          link = &record->older;
          continue;
        }
        link->store(record->older.load(), std::memory_order_release);
        sweep.freed_bytes += record->memory_bytes();
        garbage.emplace_back(record);
      }
      if (newest != nullptr) leaf.set(kept++, leaf.word(at), newest);
    }
    leaf.resize(kept);
    leaf.records -= static_cast<std::uint32_t>(garbage.size() - garbage_before);
  } else {
    sweep.examined_bytes += size * SlabHeap::block_bytes(sizeof(UndoRecord));
  }
  sweep.examined_bytes += leaf.memory_bytes();
  leaf.sweep_at = 2 * leaf.records + Node::kSlack;
}

void UndoTree::make_room(std::string_view key, Sweep& sweep) {
  const std::lock_guard alone(restructuring_);
  if (is_empty()) {
    auto* const leaf = new Node(0);
    leaf->floor = sweep.horizon.now;
    root_.store(leaf, std::memory_order_release);
    sweep.allocated_bytes += leaf->memory_bytes();
    sweep.planted = true;
    return;
  }
  Node* node = root_.load();
  for (; !node->is_leaf(); node = &static_cast<Inner*>(node)->child(static_cast<Inner*>(node)->place_for(key))) {
    node->lift_ceiling();
  }
  node->lift_ceiling();
  {
    Node& leaf = *node;
    const Node::Guard guard(leaf);
    sweep_locked(leaf, sweep);
    if (leaf.size() <= kKeys / 4 * 3) return;
  }
  while (!split_towards(key, sweep)) {
  }
}

bool UndoTree::split_towards(std::string_view key, Sweep& sweep) {
  Inner* parent = nullptr;
  unsigned place = 0;
  Node* node = root_.load();
  while (!node->is_leaf() && node->size() < kKeys) {
    parent = static_cast<Inner*>(node);
    place = parent->place_for(key);
    node = &parent->child(place);
  }
  split(parent, place, *node, sweep);
  return node->is_leaf();
}

/// `node` is at `place` in `parent`, which has room, or else is the root.
void UndoTree::split(Inner* parent, unsigned place, Node& node, Sweep& sweep) {
  std::unique_ptr<Inner> new_root(parent == nullptr ? new Inner(static_cast<std::uint8_t>(node.height + 1)) : nullptr);
  std::unique_ptr<Node, DeleteNode> right(node.is_leaf() ? new Node(0) : new Inner(node.height));
  if (parent == nullptr) (parent = new_root.get())->set_child(0, node);
  const Node::Guard parents_guard(*parent);
  const Node::Guard guard(node);
  const unsigned size = node.size();
  const unsigned half = size / 2;
  UndoRecord& separator =
      node.is_leaf() ? *UndoRecord::make(sweep.heap, node.at(half).key(), 0).release() : node.at(half);

  // Nothing below fails.
  const unsigned first = node.is_leaf() ? half : half + 1;
  right->prefix = node.prefix;
  right->skipped = node.skipped.load();
  for (unsigned at = first; at < size; ++at) right->set(at - first, node.word(at), &node.at(at));
  right->resize(size - first);
  node.resize(half);
  if (node.is_leaf()) {
    right->records = right->size();
    for (unsigned at = 0; node.records != size && at < right->size(); ++at) {
      for (const UndoRecord* older = right->at(at).older; older != nullptr; older = older->older) ++right->records;
    }
    node.records -= right->records;
    right->floor = node.floor;
    for (Node* const leaf : {&node, right.get()}) leaf->sweep_at = 2 * leaf->records + Node::kSlack;
    sweep.allocated_bytes += separator.own_bytes();
    sweep.new_keys += kKeys / 3 * 2;
  } else {
    for (unsigned at = first; at <= size; ++at) {
      static_cast<Inner&>(*right).set_child(at - first, static_cast<Inner&>(node).child(at));
    }
    for (Node* const inner : {&node, right.get()}) static_cast<Inner*>(inner)->take_ceiling_from_children();
  }
  node.lengthen_prefix();
  right->lengthen_prefix();

  sweep.allocated_bytes += right->memory_bytes() + (new_root != nullptr ? new_root->memory_bytes() : 0);
  for (unsigned at = parent->size(); at > place; --at) parent->set_child(at + 1, parent->child(at));
  parent->set_child(place + 1, *right.release());
  parent->insert(place, separator);
  parent->lengthen_prefix();
  if (new_root != nullptr) root_.store(new_root.release(), std::memory_order_release);
}

bool UndoTree::sweep_leaf(std::string& key, Sweep& sweep) {
  const std::lock_guard alone(restructuring_);
  const Place place = descend(key);
  if (place.leaf == nullptr) return false;
  {
    const Node::Guard guard(*place.leaf);
    sweep_locked(*place.leaf, sweep);
  }
  if (place.leaf->size() == 0) remove_if_empty(key, sweep);
  if (place.high != nullptr) key = place.high->key();
  return place.high != nullptr;
}

/// The ancestors that have no other child go with it, and a neighbour takes over its keys.
void UndoTree::remove_if_empty(std::string_view key, Sweep& sweep) {
  Inner* parent = nullptr;  // The lowest that stays.
  unsigned place = 0;
  std::vector<Node*> doomed = {root_.load()};
  while (!doomed.back()->is_leaf()) {
    auto* const inner = static_cast<Inner*>(doomed.back());
    const unsigned at = inner->place_for(key);
    if (inner->size() != 0) {
      parent = inner;
      place = at;
      doomed.clear();
    }
    doomed.push_back(&inner->child(at));
  }
  sweep.garbage.nodes.reserve(sweep.garbage.nodes.size() + doomed.size());
  sweep.garbage.records.reserve(sweep.garbage.records.size() + 1);

  Node::Guard guard(*doomed.back());
  if (doomed.back()->size() != 0) return;
  guard.keep_locked();
  if (parent == nullptr) {
    root_.store(nullptr, std::memory_order_release);
  } else {
    const Node::Guard parents_guard(*parent);
    const unsigned separator = place == 0 ? 0 : place - 1;
    sweep.freed_bytes += sweep.garbage.records.emplace_back(&parent->at(separator))->own_bytes();
    for (; place < parent->size(); ++place) parent->set_child(place, parent->child(place + 1));
    parent->erase(separator);
  }
  for (Node* const node : doomed) sweep.freed_bytes += sweep.garbage.nodes.emplace_back(node)->memory_bytes();
}

void UndoTree::clear() noexcept {
  const auto destroy = [](const auto& recur, Node* node) -> void {
    for (unsigned at = 0; !node->is_leaf() && at <= node->size(); ++at) {
      recur(recur, &static_cast<Inner*>(node)->child(at));
    }
    for (unsigned at = 0; at < node->size(); ++at) {
      for (UndoRecord* record = &node->at(at); record != nullptr;) {
        record = UndoRecord::Owned(record)->older.load();
      }
    }
    DeleteNode()(node);
  };
  detach();
  if (detached_ != nullptr) destroy(destroy, std::exchange(detached_, nullptr));
}

}  // namespace pmtree::detail
