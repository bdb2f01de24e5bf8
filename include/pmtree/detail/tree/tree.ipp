#include "pmtree/detail/tree/tree.hpp"

#include <utility>

#include "pmtree/detail/data/node_validator.hpp"
#include "pmtree/detail/search/art_checksum.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/tree/attach_chain.hpp"
#include "pmtree/detail/tree/checked_locator.hpp"
#include "pmtree/detail/tree/forest.hpp"
#include "pmtree/detail/tree/restructure.hpp"

namespace pmtree::detail {
namespace {

/// A writer that walks further than this replays the logs itself, or ascending inserts would take quadratic time.
/// Where replay means syncing files, walking is the cheaper for longer.
constexpr std::uint64_t kMostHops = 4;
constexpr std::uint64_t kMostHopsOnFiles = 64;

constexpr std::size_t kNodesPerRangeStep = 256;

}  // namespace

template <NodeLayout Layout>
Tree<Layout>::Tree(Forest& forest, Ref root, Schema schema)
    : TreeBase(forest.storage(), root, std::move(schema)),
      art_(storage_.addresses(), index_root()),
      forest_(forest),
      orders_(forest.orders()) {}

template <NodeLayout Layout>
template <class F>
[[gnu::always_inline]] inline Ref Tree<Layout>::search_with_checks(Key key, const F& search) const {
  const Storage& storage = storage_;
  try {
    return search([&storage](Ref tagged) __attribute__((always_inline)) {
      if (!storage.verified().is_marked(untagged(tagged))) [[unlikely]] {
        trusted_art_node(storage, tagged);
      }
    });
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt) throw;
  }
  return art_.floor_around_damage(LookupKey(key).bytes(),
                                  [&](Ref tagged) { return is_trusted_art_node(storage, tagged); });
}

template <NodeLayout Layout>
void Tree<Layout>::note_checked_lookup(Participant& self) noexcept {
  if (storage_.note_checked_lookup(self)) mark_verified();
}

template <NodeLayout Layout>
Ref Tree<Layout>::checked_hint(Participant& self, Key key) {
  const Ref ref = search_with_checks(key, [&](const auto& check) { return art_.floor(key, check); });
  if constexpr (Layout::kFixedSize) {
    Layout::prefetch_for(storage_.at<Node>(ref), LookupKey(key));
  } else {
    Layout::prefetch_for(storage_.at<Node>(ref), {});  // It has no use for the key's hash.
  }
  static_cast<void>(node_at(ref));
  note_checked_lookup(self);
  return ref;
}

template <NodeLayout Layout>
void Tree<Layout>::checked_hint_all(Participant& self, std::span<const LookupKey> lookups,
                                    std::span<Art::Search> searches) {
  try {
    search_all(lookups, searches, [&](Ref tagged) { trusted_art_node(storage_, tagged); });
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt) throw;
    for (std::size_t at = 0; at < lookups.size(); ++at) searches[at].here = floor(lookups[at].key());
  }
  for (const Art::Search& search : searches.first(lookups.size())) {
    static_cast<void>(node_at(search.here));
    note_checked_lookup(self);
  }
}

template <NodeLayout Layout>
Ref Tree<Layout>::floor(Key key) const {
  if ((state() & kUnverified) == 0) return art_.floor(key);
  return search_with_checks(key, [&](const auto& check) { return art_.floor(key, check); });
}

template <NodeLayout Layout>
std::size_t Tree<Layout>::floor_and_following(Participant& self, Key key, std::span<Ref> nodes) {
  const LookupKey lookup(key);
  if ((state() & kUnverified) == 0) return art_.floor_and_following(lookup.bytes(), nodes);
  note_checked_lookup(self);
  std::size_t count = 1;
  nodes[0] = search_with_checks(key, [&](const auto& check) {
    count = art_.floor_and_following(lookup.bytes(), nodes, check);
    return nodes[0];
  });
  return count;
}

template <NodeLayout Layout>
Ref Tree<Layout>::last() const {
  return search_with_checks({}, [&](const auto& check) { return art_.last(check); });
}

template <NodeLayout Layout>
bool Tree<Layout>::write(Participant& self, const Write<Layout>& write, const Condition<Layout>& condition,
                         KeptHint kept) {
  if (kept.epoch == 0 && (state() & (kUnverified | kChecksummed)) == 0) return write_plainly(self, write, condition);
  const Outcome outcome = [&] {
    const Epochs::Pin pin(storage_.epochs(), self);
    const bool is_good = state() == 0 && kept.epoch == storage_.epochs().current();
    return keep_trying(self, is_good ? kept.node : hint(self, LookupKey(write.key())), write, condition);
  }();
  return outcome == Outcome::written || (outcome != Outcome::refused && follow_up(self, outcome, write, condition));
}

/// A word is not updated in place here, since its line and the checksum's could reach the media apart.
template <NodeLayout Layout>
auto Tree<Layout>::write_with_checksum(Ref ref, const LookupKey& lookup, const Write<Layout>& write, unsigned old)
    -> Outcome {
  Node& node = node_at(ref);
  const Persistence& persistence = storage_.persistence();
  const auto intent_for = [&](unsigned slot, std::uint64_t after) {
    return checksum_word<Layout>(
        node, ref, {after, node.high.load(), ChecksumIntent::of(slot == kNoSlot && node.is_sorted(), slot, old)});
  };
  if (!write.erase) return put_in_free_slot(persistence, node, lookup, write.record, old, intent_for);
  persistence.store(node.intent, intent_for(kNoSlot, node.bitmap.load() & ~slot_bit(old)));
  return erase_slot(persistence, node, old);
}

template <NodeLayout Layout>
Version Tree<Layout>::await_unlock(Ref ref) {
  for (Backoff backoff;; backoff.wait()) {
    const Node& node = node_at(ref);
    const Version seen = node.lock.peek();
    if (!seen.locked()) return seen;
    if (storage_.is_frozen(seen) && settled_bitmap<Layout>(node, ref, storage_.id()) == node.bitmap.load()) return seen;
    if (seen.abandoned(storage_.generation())) settle(ref, seen);
  }
}

template <NodeLayout Layout>
void Tree<Layout>::settle(Ref ref, Version abandoned) {
  Node& node = node_at(ref);
  if (!storage_.try_lock(ref, node.lock, abandoned)) return;
  const Unlocker unlocker(storage_, node.lock);
  const Persistence& persistence = storage_.persistence();
  const std::uint64_t bitmap = settled_bitmap<Layout>(node, ref, storage_.id());
  const bool torn = bitmap != node.bitmap.load() ||
                    (node.has_checksum() && node_checksum<Layout>(node, ref, kChunkBytes) != Checksum::right);
  if (torn) {
    persistence.store(node.bitmap, bitmap);
    const NodeState state = {bitmap, node.high.load(), ChecksumIntent::of(false)};
    persistence.store(node.intent, node.has_checksum() ? checksum_word<Layout>(node, ref, state) : 0);
  }
  // Files were synced at open. In a cache, a killed writer may have left what is about to be read.
  if (torn || !persistence.syncs_files()) persistence.persist(Site::abandoned_node, &node, Layout::used_bytes(node));
}

template <NodeLayout Layout>
Ref Tree<Layout>::walk(Participant& self, Ref ref, Key key) const {
  std::int64_t hops = 0;
  for (Backoff backoff; !Layout::covers(storage_, node_at(ref), key); ++hops) {
    const Node& node = node_at(ref);
    const Ref next = node.next.load();
    if (next == DataNode::kDead) {
      if (hops != 0) backoff.wait();  // An atomic update may be between two of its steps.
      ref = node.prev.load();
    } else if (next != 0 && Layout::anchor(node_at(next)) <= key) {
      ref = next;
    } else {
      break;
    }
  }
  self.hops.add(hops);
  return ref;
}

template <NodeLayout Layout>
Ref Tree<Layout>::locate(Participant& self, Key key) const {
  if (locator_ == nullptr) return walk(self, floor(key), key);
  const auto no_replay = forest_.updater().hold();
  return locator_->locate(key);
}

template <NodeLayout Layout>
std::size_t Tree<Layout>::prefetch_for(std::span<const Write<Layout>> writes) const {
  constexpr std::size_t kAtOnce = 16;
  if ((state() & kUnverified) != 0 || has_locator()) return writes.size();  // No pointer may be followed unchecked.
  const std::size_t count = std::min(writes.size(), kAtOnce);
  std::array<LookupKey, kAtOnce> lookups;
  std::array<Art::Search, kAtOnce> searches;
  for (std::size_t at = 0; at < count; ++at) lookups[at] = LookupKey(writes[at].key());
  search_all(std::span(lookups).first(count), searches, Art::Unchecked());
  prefetch_records(std::span(lookups).first(count), searches);
  return count;
}

template <NodeLayout Layout>
Ref Tree<Layout>::walk_and_help(Participant& self, Ref ref, Key key) {
  const std::uint64_t before = self.hops.read();
  ref = walk(self, ref, key);
  const std::uint64_t most = storage_.persistence().syncs_files() ? kMostHopsOnFiles : kMostHops;
  if (self.hops.read() - before > most && storage_.environment().help_updater) forest_.updater().help();
  return ref;
}

template <NodeLayout Layout>
auto Tree<Layout>::keep_looking(Participant& self, Key key, Ref ref) -> Sighting {
  for (const LookupKey lookup(key);; ref = walk(self, ref, key)) {
    const Node& node = node_at(ref);
    const Version seen = await_version(ref);
    const unsigned slot = Layout::find(storage_, node, lookup, seen);
    if (slot != kNoSlot || is_missing(node, key, seen)) return {&node, seen, slot};
  }
}

template <NodeLayout Layout>
auto Tree<Layout>::keep_trying(Participant& self, Ref ref, const Write<Layout>& write,
                               const Condition<Layout>& condition) -> Outcome {
  for (const LookupKey lookup(write.key());;) {
    const Outcome outcome = try_write(storage_, ref, node_at(ref), await_version(ref), lookup, write, condition,
                                      storage_.keeps_checksums());
    if (outcome == Outcome::wrong_node) {
      ref = walk_and_help(self, ref, write.key());
    } else if (outcome != Outcome::raced) {
      return outcome;
    }
  }
}

template <NodeLayout Layout>
bool Tree<Layout>::follow_up(Participant& self, Outcome outcome, const Write<Layout>& write,
                             const Condition<Layout>& condition, KeptHint kept) {
  if (outcome == Outcome::needs_atomic_update) {
    outcome = reporting_memory(storage_.path(), [&] { return put_large(self, write, condition, kept); });
  }
  if (outcome == Outcome::refused) return false;
  if (outcome == Outcome::needs_atomic_update) return write_with(self, [&](AtomicUpdate&) { return write; }, condition);
  if (outcome == Outcome::sparse) merge_around(self, write.key());
  if (outcome == Outcome::filled && forest_.splits_early()) forest_.note_filled(*this, write.key());
  return true;
}

template <NodeLayout Layout>
bool Tree<Layout>::write_with(Participant& self, FunctionRef<Write<Layout>(AtomicUpdate&)> prepare,
                              const Condition<Layout>& condition) {
  std::vector<typename Layout::OwnedKey> sparse;
  const bool written = forest_.attempt([&](AtomicUpdate& update) {
    Write<Layout> write = prepare(update);
    BlockWriter writer(storage_, BlockWriter::kValueRunBytes);
    if (!write.erase) attach_chain(update, writer, write.record);
    writer.finish();
    TreeUpdate change(forest_, self, update, 1);
    Restructure<Layout> edit(change, *this);
    if (edit.edit({&write, 1}, condition) == 0 || condition.is_vetoed()) return false;
    change.commit();
    sparse = std::move(edit.sparse());
    return true;
  });
  merge_around(Role::shared_writer, self, sparse);
  return written;
}

template <NodeLayout Layout>
void Tree<Layout>::apply(Participant& self, std::span<const Write<Layout>> writes) {
  const AnyTreeWrites part = TreeWrites<Layout>{this, writes};
  forest_.apply(self, {&part, 1});
}

/// A node that will split counts double, so the shortest step takes two nodes or one split.
template <NodeLayout Layout>
std::size_t Tree<Layout>::writes_within(Participant& self, std::span<const Write<Layout>> writes, std::size_t& leaves,
                                        std::size_t most_leaves) {
  const Epochs::Pin pin(storage_.epochs(), self);
  std::size_t count = 0;
  while (count < writes.size()) {
    const Key first = writes[count].key();
    const Node& node = node_at(locate(self, first));
    const auto rest = writes.subspan(count);
    const auto covered = [&](const Write<Layout>& write) { return Layout::covers(storage_, node, write.key()); };
    const auto own = static_cast<std::size_t>(std::find_if_not(rest.begin() + 1, rest.end(), covered) - rest.begin());
    const std::size_t reached = leaves + (node.count() + own > kSlots ? 2 : 1);
    if (leaves != 0 && reached > most_leaves) break;
    leaves = reached;
    count += own;
  }
  return count;
}

template <NodeLayout Layout>
std::size_t Tree<Layout>::erase_range(Participant& self, Key from, std::optional<Key> to) {
  std::size_t erased = 0;
  std::optional<typename Layout::OwnedKey> next(from);
  const auto step = [&](std::size_t most_nodes, unsigned most_keys) {
    next = forest_.attempt([&](AtomicUpdate& update) {
      TreeUpdate change(forest_, self, update, most_nodes);
      Restructure<Layout> edit(change, *this);
      auto resume = edit.erase_range(*next, to, most_nodes, most_keys);
      change.commit();
      erased += static_cast<std::size_t>(-edit.entries_added());
      return resume;
    });
  };
  // A full store has no room for a long record, but always has room for one key's.
  for (std::size_t most_keys = kNodesPerRangeStep * kSlots; next;) {
    try {
      step(std::max<std::size_t>(1, most_keys / kSlots),
           static_cast<unsigned>(std::min<std::size_t>(most_keys, kSlots)));
      most_keys = std::min(2 * most_keys, kNodesPerRangeStep * kSlots);
    } catch (const Error& error) {
      if (error.code() != Errc::no_space || most_keys == 1) throw;
      most_keys = most_keys > kSlots ? kSlots : 1;
    }
  }
  merge_around(self, from);
  if (to) merge_around(self, *to);
  return erased;
}

/// The anchor of the left one of two neighbours around `key` that look small enough to merge, or of an oversized node.
template <NodeLayout Layout>
std::optional<typename Layout::OwnedKey> Tree<Layout>::find_merge(Participant& self, Key key) {
  const Epochs::Pin pin(storage_.epochs(), self);
  const Node& node = node_at(locate(self, key));
  const unsigned count = node.count();
  if (count >= kSparse) {
    return is_oversized<Layout>(node) ? std::optional(typename Layout::OwnedKey(Layout::anchor(node))) : std::nullopt;
  }
  const auto fits_with = [&](Ref other) {
    return other > DataNode::kDead && count + node_at(other).count() <= Restructure<Layout>::kMergeAtMost;
  };
  if (const Ref left = node.prev.load(); fits_with(left) || (left != 0 && count == 0)) {
    return typename Layout::OwnedKey(Layout::anchor(node_at(left)));
  }
  if (fits_with(node.next.load())) return typename Layout::OwnedKey(Layout::anchor(node));
  return std::nullopt;
}

template <NodeLayout Layout>
void Tree<Layout>::merge_around(Participant& self, Key key) {
  try {
    const typename Layout::OwnedKey own(key);
    merge_around(Role::shared_writer, self, {&own, 1});
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a sparse node is a sound one.
  }
}

template <NodeLayout Layout>
void Tree<Layout>::merge_around(Role role, Participant& self, std::span<const typename Layout::OwnedKey> keys) {
  try {
    for (bool merged = true; merged;) {
      std::vector<typename Layout::OwnedKey> lefts;
      for (const auto& key : keys) {
        if (auto left = find_merge(self, key)) lefts.push_back(std::move(*left));
      }
      if (lefts.empty()) return;
      AtomicUpdate update(storage_);
      TreeUpdate change(forest_, self, update, 3 * lefts.size(), role);
      Restructure<Layout> edit(change, *this);
      merged = false;
      for (const auto& left : lefts) merged = edit.merge_with_next(left) || merged;
      change.commit();
    }
  } catch (const std::exception&) {
    storage_.health().require_writable();
  }
}

template <NodeLayout Layout>
std::uint64_t Tree<Layout>::count_entries(Participant& self) {
  const Epochs::Pin pin(storage_.epochs(), self);
  std::uint64_t count = 0;
  Ref previous = 0;
  for (Ref ref = index_root().head.load(); ref != 0;) {
    const Node& node = node_at(ref);
    if (node.prev.load() != previous) storage_.fail_at(ref, "the list of data nodes is broken");
    count += count_bits(slots_in_use<Layout>(node, ref, storage_.id()));
    previous = std::exchange(ref, node.next.load());
  }
  return count;
}

}  // namespace pmtree::detail
