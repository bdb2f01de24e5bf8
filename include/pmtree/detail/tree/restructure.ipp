#include "pmtree/detail/tree/restructure.hpp"

#include <algorithm>
#include <utility>

#include "pmtree/detail/data/node_checksum.hpp"
#include "pmtree/detail/data/node_records.hpp"
#include "pmtree/detail/data/order_cache.hpp"
#include "pmtree/detail/tree/next_cut.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
Restructure<Layout>::Restructure(TreeUpdate& change, Tree<Layout>& tree)
    : tree_(tree),
      storage_(tree.storage()),
      change_(change),
      update_(change.atomic()),
      count_(tree.entries().own()),
      held_(tree, change.self(), change.role(), update_.scratch()),
      rewritten_(update_.scratch()),
      changed_(update_.scratch()),
      contents_{std::pmr::vector<Record>(update_.scratch()), std::pmr::vector<std::uint8_t>(update_.scratch())} {
  rewritten_.reserve(4);
  change.join(*this, tree.root_ref());
}

/// Writes into a slot that is free both now and after the atomic update. The caller flushes it.
template <NodeLayout Layout>
bool Restructure<Layout>::place(Node& node, std::uint64_t& occupied, const Record& record) {
  const unsigned slot = Layout::place(node, occupied, typename Layout::LookupKey(record.key), record);
  occupied |= slot_bit(slot);
  return slot != kNoSlot;
}

/// For puts to keys that the node has. A few words can be steps of the atomic update themselves, which flushes less
/// than new slots would, and splits no full node. Many would make its record long.
template <NodeLayout Layout>
bool Restructure<Layout>::try_in_place([[maybe_unused]] Ref ref,
                                       [[maybe_unused]] std::span<const Write<Layout>> writes) {
  if constexpr (Layout::kFixedSize) {
    constexpr std::size_t kMostInPlace = 2;
    if (writes.size() > kMostInPlace) return false;
    Node& node = node_at(ref);
    for (const Write<Layout>& write : writes) {
      const unsigned slot = Layout::find(storage_, node, WordLayout::LookupKey(write.key()), node.lock.peek());
      if (node.slots[slot].value.load() == write.record.value) continue;
      if (SlotIntent(node.intent.load()).covers(slot) || storage_.keeps_checksums()) rewritten_.push_back(ref);
      update_.set(ref, node.slots[slot].value, write.record.value);
    }
  }
  return Layout::kFixedSize;
}

template <NodeLayout Layout>
void Restructure<Layout>::flush_slots(const Node& node, std::uint64_t slots) {
  if (slots == 0) return;
  update_.note_flush();
  Layout::flush_slots(storage_.persistence(), node, slots);
}

template <NodeLayout Layout>
std::uint64_t Restructure<Layout>::slots_with_chains(const Node& node, std::uint64_t among) noexcept {
  std::uint64_t slots = 0;
  for (; among != 0; among &= among - 1) slots |= Layout::chain(node, lowest_bit(among)) != 0 ? among & -among : 0;
  return slots;
}

template <NodeLayout Layout>
void Restructure<Layout>::free_chains(const Node& node, std::uint64_t slots) {
  for (; slots != 0; slots &= slots - 1) {
    if (const Ref chain = Layout::chain(node, lowest_bit(slots))) free_overflow(update_, chain);
  }
}

template <NodeLayout Layout>
void Restructure<Layout>::set_bitmap(Ref ref, std::uint64_t bitmap) {
  rewritten_.push_back(ref);
  update_.set(ref, node_at(ref).bitmap, bitmap);
}

template <NodeLayout Layout>
void Restructure<Layout>::note_changed(Ref ref) {
  if (storage_.keeps_checksums()) {
    changed_.push_back(ref);
  } else if (storage_.at<DataNode>(ref).has_checksum()) {
    rewritten_.push_back(ref);
  }
}

template <NodeLayout Layout>
void Restructure<Layout>::set_checksum(Ref ref, bool sorted) {
  Node& node = node_at(ref);
  const NodeState state = {update_.get(node.bitmap), update_.get(node.high), ChecksumIntent::of(sorted)};
  if constexpr (Layout::kFixedSize) {  // Its records may change by steps too.
    Node after;
    for (std::size_t at = 0; at < sizeof(Node) / sizeof(Word); ++at) {
      reinterpret_cast<Word*>(&after)[at].store(update_.get(reinterpret_cast<const Word*>(&node)[at]));
    }
    update_.set(ref, node.intent, checksum_word<Layout>(after, ref, state));
  } else {
    update_.set(ref, node.intent, checksum_word<Layout>(node, ref, state));
  }
}

/// Leaves the node with these slots, or unlinks it if that is none and its left neighbour is held.
template <NodeLayout Layout>
void Restructure<Layout>::shrink_to(Ref ref, std::uint64_t bitmap) {
  const Node& node = node_at(ref);
  if (bitmap == 0 && node.prev.load() != 0 && held_.holds_left_of(ref)) return unlink(ref);
  if (bitmap == node.bitmap.load()) return;
  if (count_bits(bitmap) < std::min(node.count(), Tree<Layout>::kSparse)) sparse_.emplace_back(Layout::anchor(node));
  set_bitmap(ref, bitmap);
}

template <NodeLayout Layout>
std::size_t Restructure<Layout>::edit(std::span<const Write<Layout>> writes, const Condition<Layout>& condition) {
  for (bool with_left = false;; with_left = true) {
    const Ref ref = held_.lock_covering(writes.front().key(), with_left);
    Node& node = node_at(ref);
    const std::uint64_t bitmap = node.bitmap.load();

    const bool is_alone = writes.size() == 1 || !Layout::covers(storage_, node, writes[1].key());
    if (!is_alone) held_.prefetch_whole(node);

    std::size_t count = 0;
    std::size_t puts = 0;
    std::uint64_t gone = 0;
    const bool covers_all = Layout::covers(storage_, node, writes.back().key());
    for (; count < writes.size() && (covers_all || Layout::covers(storage_, node, writes[count].key())); ++count) {
      const unsigned slot =
          Layout::find(storage_, node, typename Layout::LookupKey(writes[count].key()), node.lock.peek());
      if (count == 0 &&
          (condition.rules_out(slot != kNoSlot) ||
           (condition.kind == condition.equal && !Layout::value_equals(storage_, node, slot, condition.expected)))) {
        return 0;
      }
      gone |= slot_bit(slot);
      puts += writes[count].erase ? 0 : 1;
    }
    const auto own = writes.first(count);
    if (puts == count && count_bits(gone) == count && try_in_place(ref, own)) return count;

    std::uint64_t occupied = bitmap;
    std::size_t added_bytes = 0;
    const bool fits =
        puts <= kSlots - count_bits(bitmap) && std::all_of(own.begin(), own.end(), [&](const auto& write) {
          if (write.erase) return true;
          added_bytes += Layout::stored_bytes(write.record, Layout::prefix_bytes(node));
          return place(node, occupied, write.record);
        });
    // The flushes make the node slow to read, so they come last.
    const bool shortens = fits && puts != 0 && Layout::shortens(node, gone, added_bytes);
    const std::uint64_t chained = slots_with_chains(node, gone);
    // A packed node is rebuilt as a copy, which its left neighbour must then point to.
    const bool lacks_left = !fits && !Layout::kFixedSize && !held_.holds_left_of(ref);
    if (!lacks_left) free_chains(node, chained);
    flush_slots(node, occupied & ~bitmap);
    if (lacks_left) {
      held_.unlock_last();
      continue;
    }
    entries_added_ += static_cast<std::int64_t>(puts) - count_bits(gone);
    if (fits) {
      if (shortens) sparse_.emplace_back(Layout::anchor(node));
      shrink_to(ref, occupied & ~gone);
    } else {
      gather(node, bitmap & ~gone, own);
      const auto& slots = contents_.slots;
      const auto is_new = [](unsigned slot) { return slot == kNoSlot; };
      const bool appending = gone == 0 && std::is_partitioned(slots.rbegin(), slots.rend(), is_new);
      rebuild(ref, appending, !appending && gone == 0 && std::is_partitioned(slots.begin(), slots.end(), is_new));
    }
    return count;
  }
}

template <NodeLayout Layout>
void Restructure<Layout>::edit_all(std::span<const Write<Layout>> writes, bool are_cached) {
  for (std::size_t prefetched = are_cached ? writes.size() : 0; !writes.empty();) {
    const std::size_t count = edit(writes);
    writes = writes.subspan(count);
    prefetched -= std::min(prefetched, count);
    // A write that had its node to itself suggests that the next ones will too.
    if (count == 1 && prefetched == 0 && writes.size() > 1) prefetched = tree_.prefetch_for(writes);
  }
}

/// Merges the `kept` records of the node with the puts among `writes`.
template <NodeLayout Layout>
void Restructure<Layout>::gather(const Node& node, std::uint64_t kept, std::span<const Write<Layout>> writes) {
  if constexpr (Layout::kFixedSize) held_.prefetch_whole(node);
  NodeRecords<Layout> old;
  old.read(storage_, node, kept);
  SlotOrder order;
  sort_slots<Layout>(old.by_slot(), kept, order);

  const unsigned old_count = count_bits(kept);
  auto& [records, slots] = contents_;
  records.clear();
  slots.clear();
  if (const std::size_t most = old_count + writes.size(); most > records.capacity()) {
    records.reserve(std::max(most, 2 * records.capacity()));  // Scratch memory is never given back.
    slots.reserve(records.capacity());
  }
  unsigned at = 0;
  const auto take_old = [&] {
    records.push_back(old[order.slots[at]]);
    slots.push_back(order.slots[at]);
  };
  for (const Write<Layout>& write : writes) {
    for (; at < old_count && old[order.slots[at]].key < write.key(); ++at) take_old();
    if (write.erase) continue;
    records.push_back(write.record);
    slots.push_back(kNoSlot);
  }
  for (; at < old_count; ++at) take_old();
  keys_ = old.release_keys();
}

/// Spreads the gathered records over the node, or its replacement, and as many new nodes as they need.
template <NodeLayout Layout>
void Restructure<Layout>::rebuild(Ref ref, bool appending, bool prepending) {
  const Node& node = node_at(ref);
  const Ref after = pending(node.next);

  const std::span<const Record> records = contents_.records;
  std::size_t done = next_cut<Layout>(records, appending, prepending);
  Ref left = ref;
  if constexpr (Layout::kFixedSize) {
    refill(ref, done);
  } else {
    left = create(Layout::anchor(node), records.first(done));
    link(pending(node.prev), left);
    drop(ref, left);
  }
  for (std::size_t count = 0; done < records.size(); done += count, ++splits_) {
    count = next_cut<Layout>(records.subspan(done), appending, prepending);
    const Ref right = create(Layout::separator(records[done - 1].key, records[done].key), records.subspan(done, count));
    link(left, right);
    left = right;
  }
  link(left, after);
  if (appending) appended_ = left;
}

/// Makes a node of words hold the first `count` gathered records. Those that find no free slot overwrite, as steps of
/// the atomic update, records that are leaving.
template <NodeLayout Layout>
void Restructure<Layout>::refill(Ref ref, std::size_t count) {
  if constexpr (Layout::kFixedSize) {
    Node& node = node_at(ref);
    const std::uint64_t before = node.bitmap.load();
    std::uint64_t occupied = before;
    std::uint64_t staying = 0;
    for (std::size_t at = 0; at < count; ++at) staying |= slot_bit(contents_.slots[at]);
    for (std::size_t at = 0; at < count; ++at) {
      const Record& record = contents_.records[at];
      if (contents_.slots[at] != kNoSlot || place(node, occupied, record)) continue;
      const WordLayout::LookupKey lookup(record.key);
      const unsigned slot = lookup.nearest(before & ~staying);
      staying |= bit(slot);
      update_.set(ref, node.slots[slot].key, record.key);
      update_.set(ref, node.slots[slot].value, record.value);
      Word& prints = reinterpret_cast<Word*>(&node.fingerprints)[slot / 8];
      const unsigned shift = slot % 8 * 8;
      update_.set(
          ref, prints,
          (update_.get(prints) & ~(std::uint64_t{0xff} << shift)) | std::uint64_t{lookup.fingerprint()} << shift);
    }
    flush_slots(node, occupied & ~before);
    set_bitmap(ref, staying | (occupied & ~before));
  }
}

template <NodeLayout Layout>
Ref Restructure<Layout>::create(Key anchor, std::span<const Record> records) {
  const std::size_t prefix_bytes = Layout::prefix_for(anchor, records);
  return create(anchor, records, Layout::bytes_for(anchor, records, kSlots, prefix_bytes), prefix_bytes);
}

template <NodeLayout Layout>
Ref Restructure<Layout>::create(Key anchor, std::span<const Record> records, std::size_t block_bytes,
                                std::size_t prefix_bytes) {
  const Ref ref = create_node<Layout>(update_, tree_.owner(), anchor, records, block_bytes, prefix_bytes);
  if constexpr (!Layout::kFixedSize) node_at(ref).intent.store(SlotIntent::kSorted);
  tree_.orders().forget(ref);
  change_.log_created(ref);
  note_changed(ref);
  return ref;
}

/// Puts the gathered records, which fit in one node, in the place of one whose left neighbour is held.
template <NodeLayout Layout>
void Restructure<Layout>::replace(Ref ref, std::size_t block_bytes) {
  const Node& node = node_at(ref);
  const Ref copy = create(Layout::anchor(node), contents_.records, block_bytes, Layout::prefix_bytes(node));
  link(pending(node.prev), copy);
  link(copy, pending(node.next));
  drop(ref, copy);
}

/// Either may be null: the start or the end of the list.
template <NodeLayout Layout>
void Restructure<Layout>::link(Ref left, Ref right) {
  if (left == 0) {
    set_root_word(update_, tree_.root_ref(), right);
  } else {
    Node& node = node_at(left);
    update_.set(left, node.next, right);
    const std::uint64_t high = Layout::bound(node, right != 0 ? &node_at(right) : nullptr);
    if (high != node.high.load()) note_changed(left);
    update_.set(left, node.high, high);
  }
  if (right != 0) update_.set(right, node_at(right).prev, left);
}

/// `search_instead` is alive after this atomic update, so it cannot be freed before the dropped node is.
template <NodeLayout Layout>
void Restructure<Layout>::drop(Ref ref, Ref search_instead) {
  // With no slot in use an intent says nothing, so only a checksum has to be seen to.
  if (storage_.keeps_checksums() || node_at(ref).has_checksum()) rewritten_.push_back(ref);
  update_.set(ref, node_at(ref).bitmap, 0);
  update_.set(ref, node_at(ref).prev, search_instead);
  update_.set(ref, node_at(ref).next, DataNode::kDead);
  change_.log_dropped(ref);
}

template <NodeLayout Layout>
void Restructure<Layout>::unlink(Ref ref) {
  const Ref left = pending(node_at(ref).prev);
  link(left, pending(node_at(ref).next));
  drop(ref, left);
  ++merges_;
}

template <NodeLayout Layout>
std::optional<typename Layout::OwnedKey> Restructure<Layout>::erase_range(Key from, std::optional<Key> to,
                                                                          std::size_t most_nodes, unsigned most_keys) {
  for (Ref ref = held_.lock_covering(from, true);;) {
    const Node& node = node_at(ref);
    NodeRecords<Layout> records;
    records.read(storage_, node, node.bitmap.load());
    std::uint64_t gone = 0;
    for (std::uint64_t rest = node.bitmap.load(); rest != 0; rest &= rest - 1) {
      const unsigned slot = lowest_bit(rest);
      if (records[slot].key >= from && (!to || records[slot].key < *to)) gone |= bit(slot);
    }
    std::optional<Key> resume;
    if (count_bits(gone) > most_keys) {
      SlotOrder order;
      sort_slots<Layout>(records.by_slot(), gone, order);
      resume = records[order.slots[most_keys]].key;
      gone = 0;
      for (unsigned at = 0; at < most_keys; ++at) gone |= bit(order.slots[at]);
    }
    free_chains(node, gone);
    entries_added_ -= count_bits(gone);
    shrink_to(ref, node.bitmap.load() & ~gone);

    if (resume) return typename Layout::OwnedKey(*resume);
    ref = node.next.load();
    if (ref == 0 || (to && Layout::anchor(node_at(ref)) >= *to)) return std::nullopt;
    if (--most_nodes == 0) return typename Layout::OwnedKey(Layout::anchor(node_at(ref)));
    held_.lock(ref);
  }
}

template <NodeLayout Layout>
bool Restructure<Layout>::split_if_full(Key newest) {
  const Ref ref = held_.lock_covering(newest, !Layout::kFixedSize);
  const Node& node = node_at(ref);
  if (!Layout::is_full(node, node.bitmap.load())) return false;
  gather(node, node.bitmap.load(), {});
  rebuild(ref, contents_.records.back().key == newest, contents_.records.front().key == newest);
  return true;
}

template <NodeLayout Layout>
bool Restructure<Layout>::merge_with_next(Key key) {
  if (held_.last() != 0) {
    const Node& last = node_at(held_.last());
    if (key < Layout::anchor(last) || Layout::covers(storage_, last, key)) return false;
  }
  const Ref left_ref = held_.lock_covering(key, !Layout::kFixedSize);
  Node& left = node_at(left_ref);
  const Ref right_ref = left.next.load();
  if (right_ref != 0) held_.lock(right_ref);
  if (right_ref == 0 || (node_at(right_ref).count() != 0 && left.count() + node_at(right_ref).count() > kMergeAtMost)) {
    if (is_oversized<Layout>(left)) {
      gather(left, left.bitmap.load(), {});
      replace(left_ref, Layout::bytes_for(left, kSlots));
    }
    return false;
  }
  const Node& right = node_at(right_ref);

  NodeRecords<Layout> rights;
  rights.read(storage_, right, right.bitmap.load());
  std::pmr::vector<Write<Layout>> moving(update_.scratch());
  moving.reserve(right.count());
  for (std::uint64_t rest = right.bitmap.load(); rest != 0; rest &= rest - 1) {
    moving.push_back({rights[lowest_bit(rest)]});
  }
  std::uint64_t occupied = left.bitmap.load();
  const bool fits = std::ranges::all_of(moving, [&](const auto& write) { return place(left, occupied, write.record); });
  flush_slots(left, occupied & ~left.bitmap.load());
  if (fits) {
    set_bitmap(left_ref, occupied);
    unlink(right_ref);
    return true;
  }
  // The slots suffice, and the bytes or the prefix do not. So both go into a copy that suits them.
  std::sort(moving.begin(), moving.end(), [](const auto& a, const auto& b) { return a.key() < b.key(); });
  gather(left, left.bitmap.load(), moving);
  rebuild(left_ref, false, false);
  unlink(right_ref);
  return true;
}

template <NodeLayout Layout>
void Restructure<Layout>::before_prepare() {
  if (!storage_.keeps_checksums()) return;
  for (const Ref ref : changed_) set_checksum(ref, node_at(ref).is_sorted());
  for (const Ref ref : rewritten_) set_checksum(ref, false);
}

template <NodeLayout Layout>
void Restructure<Layout>::before_stage() {
  // A later writer that finds no intent takes it that the media has none. So one is dropped only now that a fence is
  // certain to follow, and under its lock, which makes the next run flush the node if this one is killed first.
  for (const Ref ref : rewritten_) {
    if (!storage_.keeps_checksums()) {  // Or else a step of the atomic update replaces it.
      if (node_at(ref).intent.load() == 0) continue;
      held_.take_deferred_locks();
      storage_.persistence().store(node_at(ref).intent, 0);
    }
    update_.flush(Site::rewritten_node, &node_at(ref), 1);
  }
}

template <NodeLayout Layout>
void Restructure<Layout>::before_apply() {
  held_.take_deferred_locks();
  PMTREE_ASSERT(std::ranges::all_of(rewritten_, [&](Ref ref) { return storage_.is_held(node_at(ref).lock); }),
                "a node changes only under its lock");
}

template <NodeLayout Layout>
void Restructure<Layout>::after_apply() noexcept {
  if (change_.role() == Role::sole_writer) held_.unlock_all();
  if constexpr (Layout::kFixedSize) {
    // The next keys will go there, and some processors are slow to store to a line that was flushed unchanged.
    if (appended_ != 0) prefetch_to_write(&node_at(appended_).slots, sizeof(Node::slots));
  }
  count_.add(entries_added_);
  change_.self().splits.add(splits_);
  change_.self().merges.add(merges_);
}

}  // namespace pmtree::detail
