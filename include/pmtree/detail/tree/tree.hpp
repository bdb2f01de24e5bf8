// PACTree: the data layer, found through the search layer. The common paths are here, to be inlined into callers, so
// that the processor can overlap one lookup's cache misses with the next one's. The rest is compiled once for each
// layout.
//
// The ART gives a node whose anchor is at most the key. If the ART lags, that node is too far left, or dead; `walk`
// then follows the list. A record found in a node needs no check of bounds, since a dead node has none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "pmtree/detail/data/packed_layout.hpp"
#include "pmtree/detail/data/word_layout.hpp"
#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/search/art.hpp"
#include "pmtree/detail/storage/tree_base.hpp"
#include "pmtree/detail/tree/write.hpp"

namespace pmtree::detail {

class Forest;
class OrderCache;
template <NodeLayout Layout>
class CheckedLocator;

/// Whether the thread that restructures the tree has rivals.
enum class Role : std::uint8_t {
  shared_writer,  ///< One of many. Its nodes stay locked until its change is durable.
  /// Its writes are durable elsewhere already, so it locks its nodes only while it stores to them.
  sole_writer,
};

/// A hint that is kept between two pins.
struct KeptHint {
  Epoch epoch = 0;  ///< It is of use only while this is the current one. 0 never is.
  Ref node = 0;
};

/// Writers must be inside the store's write gate, or have paused it.
template <NodeLayout Layout>
class Tree : public TreeBase {
 public:
  using Key = typename Layout::Key;
  using LookupKey = typename Layout::LookupKey;
  using Node = typename Layout::Node;

  /// Opens the tree at `root`. It holds nothing but DRAM, and may be destroyed after its forest.
  Tree(Forest& forest, Ref root, Schema schema);

  // Reading. The caller is pinned.

  /// A trusted node from which to start looking. It also starts fetching that. The caller has read `state`.
  [[nodiscard, gnu::always_inline]] Ref hint(Participant& self, const LookupKey& lookup, State state) {
    if ((state & kUnverified) != 0) [[unlikely]] {
      return checked_hint(self, lookup.key());
    }
    const Ref ref = art_.floor(lookup.key());
    Layout::prefetch_for(storage_.at<Node>(ref), lookup);
    return ref;
  }
  [[nodiscard, gnu::always_inline]] Ref hint(Participant& self, const LookupKey& lookup) {
    return hint(self, lookup, state());
  }

  /// The same for a writer. A line that came shared would have to be asked for again, once the last write's fence is
  /// over.
  [[nodiscard, gnu::always_inline]] Ref hint_to_write(Participant& self, const LookupKey& lookup, State state) {
    if ((state & kUnverified) != 0) [[unlikely]] {
      return checked_hint(self, lookup.key());
    }
    const Ref ref = art_.floor(lookup.key());
    Layout::prefetch_for_write(storage_.at<Node>(ref), lookup);
    return ref;
  }

  /// `hint` for up to 64 keys, a level of the ART at a time.
  [[gnu::always_inline]] void hint_all(Participant& self, std::span<const LookupKey> lookups,
                                       std::span<Art::Search> searches) {
    (state() & kUnverified) != 0 ? checked_hint_all(self, lookups, searches)
                                 : search_all(lookups, searches, Art::Unchecked());
    prefetch_records(lookups, searches);
  }

  /// Calls `read(node, slot, seen)` on the key's record until it returns true, which it does by validating.
  /// `ref` is a hint.
  template <class Read>
  [[nodiscard, gnu::always_inline]] bool find(Participant& self, const LookupKey& lookup, Ref ref, const Read& read) {
    const Node& node = storage_.at<Node>(ref);
    Sighting found = {&node, node.lock.peek(), kNoSlot};
    if (!found.seen.locked()) [[likely]] {
      found.slot = Layout::find(storage_, node, lookup, found.seen);
      if (found.slot == kNoSlot && is_missing(node, lookup.key(), found.seen)) return false;
    }
    while (found.slot == kNoSlot || !read(*found.node, found.slot, found.seen)) [[unlikely]] {
      found = keep_looking(self, lookup.key(), ref);
      if (found.slot == kNoSlot) return false;
    }
    return true;
  }

  [[nodiscard, gnu::always_inline]] bool contains(Participant& self, const LookupKey& lookup, Ref ref) {
    return find(self, lookup, ref, [](const Node& node, unsigned, Version seen) { return node.lock.validate(seen); });
  }

  // Writing. The caller is not pinned.

  /// Returns whether the condition held.
  bool write(Participant& self, const Write<Layout>& write, const Condition<Layout>& condition, KeptHint kept = {});
  /// The same, for a tree that is neither unverified nor checksummed.
  [[gnu::always_inline]] bool write_plainly(Participant& self, const Write<Layout>& write,
                                            const Condition<Layout>& condition) {
    const bool needs_a_block = !write.erase && condition.kind == condition.none && Layout::overflows(write.record);
    const Outcome outcome = needs_a_block ? Outcome::needs_atomic_update : write_within_node(self, write, condition);
    if (outcome == Outcome::written) [[likely]] {
      return true;
    }
    const KeptHint kept = needs_a_block ? look_ahead(self, write.key()) : KeptHint();
    // Calls get copies. One that saw the originals would keep them in memory, and their constants from being folded.
    return outcome != Outcome::refused &&
           follow_up(self, outcome, Write<Layout>(write), Condition<Layout>(condition), kept);
  }

  /// All or nothing, after a crash and to readers. The keys ascend strictly.
  void apply(Participant& self, std::span<const Write<Layout>> writes);

  /// A shorter way for a few puts to keys that a tree of words has. Returns false if it has neither changed anything
  /// nor asked the commit point, which may be null.
  [[nodiscard]] bool try_to_overwrite(Participant& self, std::span<const Write<Layout>> writes, CommitPoint* point);

  /// A write with more steps in its atomic update. `prepare` adds those, and returns the write. It may be called twice.
  bool write_with(Participant& self, FunctionRef<Write<Layout>(AtomicUpdate&)> prepare,
                  const Condition<Layout>& condition = {});

  /// Erases from `from` up to `to`, or to the end, in ascending steps that are each atomic. Returns the count.
  std::size_t erase_range(Participant& self, Key from, std::optional<Key> to);

  /// Writers are paused.
  [[nodiscard]] std::uint64_t count_entries(Participant& self);

  // For the tree's own parts.

  /// Below this many records a node looks for a neighbour to merge with.
  static constexpr unsigned kSparse = 16;

  [[nodiscard]] Forest& forest() const noexcept { return forest_; }
  [[nodiscard]] const Art& art() const noexcept { return art_; }
  // These three are as the ART's, but verify its nodes if need be. Damage there only gives a node further left.
  [[nodiscard]] Ref floor(Key key) const;
  [[nodiscard]] std::size_t floor_and_following(Participant& self, Key key, std::span<Ref> nodes);
  [[nodiscard]] Ref last() const;
  [[nodiscard]] OrderCache& orders() const noexcept { return orders_; }
  /// Throws `corrupt` if it is damaged.
  [[nodiscard, gnu::always_inline]] Node& node_at(Ref ref) const { return trusted_node<Layout>(storage_, ref); }

  /// The node's version, once nobody holds its lock.
  [[nodiscard, gnu::always_inline]] Version await_version(Ref ref) {
    const Version seen = node_at(ref).lock.peek();
    if (seen.locked()) [[unlikely]] {
      return await_unlock(ref);
    }
    return seen;
  }

  /// From a node whose anchor is at most `key`, the node that seems to cover it. It waits for no lock and validates
  /// nothing, but the result's anchor is at most `key` too.
  [[nodiscard]] Ref walk(Participant& self, Ref ref, Key key) const;
  /// Searches and then walks, unless a locator has been set to do that with checks.
  [[nodiscard]] Ref locate(Participant& self, Key key) const;
  void locate_with(CheckedLocator<Layout>* locator) noexcept { locator_ = locator; }
  [[nodiscard]] bool has_locator() const noexcept { return locator_ != nullptr; }

  /// Starts the cache misses of the first few writes together, and returns how many those are.
  std::size_t prefetch_for(std::span<const Write<Layout>> writes) const;

  /// How many of `writes` can be taken before they reach more than `most_leaves` nodes, counting on from `leaves`.
  /// The first node is always taken.
  [[nodiscard]] std::size_t writes_within(Participant& self, std::span<const Write<Layout>> writes, std::size_t& leaves,
                                          std::size_t most_leaves);
  /// Merges the sparse nodes at these ascending keys with their neighbours. The write that called for it is done, so
  /// only a failed sync is thrown.
  void merge_around(Role role, Participant& self, std::span<const typename Layout::OwnedKey> keys);

 private:
  enum class Outcome : std::uint8_t { refused, written, sparse, filled, needs_atomic_update, raced, wrong_node };

  /// Where a record was, in a version that has yet to be validated.
  struct Sighting {
    const Node* node;
    Version seen;
    unsigned slot;
  };

  template <class C>
  void search_all(std::span<const LookupKey> lookups, std::span<Art::Search> searches, const C& check) const {
    std::fill_n(searches.begin(), lookups.size(), art_.start());
    for (std::uint64_t going = slot_bit(static_cast<unsigned>(lookups.size())) - 1; going != 0;) {
      for (std::uint64_t rest = going; rest != 0; rest &= rest - 1) {
        const unsigned at = lowest_bit(rest);
        Art::Search& search = searches[at];
        if (is_inner(search.here)) art_.step(search, lookups[at].bytes(), check);
        if (is_inner(search.here)) {
          art_.prefetch_step(search, lookups[at].bytes());
        } else {
          Layout::prefetch_header(storage_.at<Node>(search.here), lookups[at]);
          going &= ~bit(at);
        }
      }
    }
  }

  /// The searches have ended, at trusted nodes.
  void prefetch_records(std::span<const LookupKey> lookups, std::span<const Art::Search> searches) const noexcept {
    if constexpr (!Layout::kFixedSize) {
      for (std::size_t at = 0; at < lookups.size(); ++at)
        Layout::prefetch_record(storage_.at<Node>(searches[at].here), lookups[at]);
    }
  }

  /// For a key that was not found in `node`: whether it is in no other either.
  [[nodiscard, gnu::always_inline]] bool is_missing(const Node& node, Key key, Version seen) const {
    return Layout::covers(storage_, node, key) && node.lock.validate(seen);
  }

  /// Everything that takes one node's lock and, as a rule, one fence. The guards here are not const, since GCC would
  /// then keep them in memory.
  [[gnu::always_inline]] Outcome write_within_node(Participant& self, const Write<Layout>& write,
                                                   const Condition<Layout>& condition) {
    Storage& storage = storage_;  // The member would be loaded again after each atomic access.
    const LookupKey lookup(write.key());
    Epochs::Pin pin(storage.epochs(), storage.participants(), self);
    const Ref ref = art_.floor(lookup.key());
    Node& node = storage.at<Node>(ref);
    Layout::prefetch_for_write(node, lookup);
    if (const Version seen = node.lock.peek(); !seen.locked()) [[likely]] {
      const Outcome outcome = try_write(storage, ref, node, seen, lookup, write, condition, false);
      if (outcome != Outcome::raced && outcome != Outcome::wrong_node) return outcome;
    }
    return keep_trying(self, ref, Write<Layout>(write), Condition<Layout>(condition));
  }

  [[gnu::always_inline]] Outcome try_write(Storage& storage, Ref ref, Node& node, Version seen, const LookupKey& lookup,
                                           const Write<Layout>& write, const Condition<Layout>& condition,
                                           bool with_checksum) {
    // Locking waits for all earlier loads. So a packed record that is likely to be the key's is read under the lock,
    // where its cache miss overlaps the rest of this write, and the search of the next.
    const bool may_presume = !Layout::kFixedSize && !with_checksum && !condition.rules_out(true);
    bool is_presumed = false;
    if constexpr (!Layout::kFixedSize) is_presumed = may_presume && Layout::prefetch_record(node, lookup);
    unsigned old = may_presume ? kNoSlot : Layout::find(storage, node, lookup, seen);
    bool found = is_presumed || old != kNoSlot;
    if (!found && !Layout::covers(storage, node, lookup.key())) [[unlikely]] {
      return Outcome::wrong_node;
    }
    if (condition.rules_out(found)) return node.lock.validate(seen) ? Outcome::refused : Outcome::raced;
    if (Layout::kFixedSize && !found && node.bitmap.load() == UINT64_MAX) return Outcome::needs_atomic_update;
    if (!storage.try_lock(ref, node.lock, seen)) [[unlikely]] {
      return Outcome::raced;
    }

    Unlocker unlocker(storage, node.lock);
    const Persistence& persistence = storage.persistence();
    persistence.reached(Moment::locked);
    if (is_presumed) {
      old = Layout::find(storage, node, lookup, node.lock.peek());
      found = old != kNoSlot;
      if (!found && !Layout::covers(storage, node, lookup.key())) return Outcome::wrong_node;
      if (condition.rules_out(found)) return Outcome::refused;
    }
    if (condition.kind == condition.equal && !Layout::value_equals(storage, node, old, condition.expected)) {
      return Outcome::refused;
    }
    if (found && Layout::overflows(node, old)) return Outcome::needs_atomic_update;
    if (!write.erase && Layout::overflows(write.record)) return Outcome::needs_atomic_update;
    if (condition.is_vetoed()) return Outcome::refused;
    if (with_checksum) return write_with_checksum(ref, lookup, write, old);
    if (write.erase) {
      if (node.has_checksum()) [[unlikely]] {
        persistence.store(node.intent, node.intent.load() & SlotIntent::kSorted);
      }
      return erase_slot(persistence, node, old);
    }
    if constexpr (Layout::kFixedSize) {
      if (found) return update_in_place(persistence, node, old, write.record.value);
    }
    const auto intent_for = [&](unsigned slot, std::uint64_t /*after*/) __attribute__((always_inline)) {
      if (!persistence.reorders()) return std::uint64_t{0};
      return SlotIntent(slot, old, Layout::checksum(node, slot, write.record, lookup.fingerprint(), storage.id()))
          .bits();
    };
    return put_in_free_slot(persistence, node, lookup, write.record, old, intent_for);
  }

  /// `intent_for(slot, bitmap)` gives the intent word for a record that has been placed.
  template <class F>
  [[gnu::always_inline]] Outcome put_in_free_slot(const Persistence& persistence, Node& node, const LookupKey& lookup,
                                                  typename Layout::Record record, unsigned old, const F& intent_for) {
    PMTREE_ASSERT(storage_.is_held(node.lock), "a node changes only under its lock");
    OwnCounter& count = entries().own();
    const std::uint64_t bitmap = node.bitmap.load();
    const unsigned slot = Layout::place(node, bitmap, lookup, record);
    if (slot == kNoSlot) return Outcome::needs_atomic_update;
    const std::uint64_t after = (bitmap | bit(slot)) & ~slot_bit(old);
    persistence.store(node.intent, intent_for(slot, after));
    persistence.store(node.bitmap, after);
    const bool filled = Layout::is_full(node, after);  // Before the flushes, which make the node slow to read.
    const bool shortened =
        Layout::shortens(node, slot_bit(old), Layout::stored_bytes(record, Layout::prefix_bytes(node)));
    count.add(old == kNoSlot ? 1 : 0);
    Layout::flush_slot(persistence, node, slot);
    persistence.persist(Site::node_commit, &node, 1);
    return filled ? Outcome::filled : shortened ? Outcome::sparse : Outcome::written;
  }

  [[gnu::always_inline]] Outcome update_in_place(const Persistence& persistence, WordLayout::Node& node, unsigned slot,
                                                 std::uint64_t value) {
    PMTREE_ASSERT(storage_.is_held(node.lock), "a node changes only under its lock");
    if (SlotIntent(node.intent.load()).covers(slot)) [[unlikely]] {
      persistence.store(node.intent, 0);
      persistence.persist(Site::intent_dropped, &node, 1);
    }
    persistence.store(node.slots[slot].value, value);
    persistence.persist(Site::value_in_place, &node.slots[slot], 1);
    return Outcome::written;
  }

  [[gnu::always_inline]] Outcome erase_slot(const Persistence& persistence, Node& node, unsigned slot) {
    PMTREE_ASSERT(storage_.is_held(node.lock), "a node changes only under its lock");
    OwnCounter& count = entries().own();
    const std::uint64_t bitmap = node.bitmap.load() & ~slot_bit(slot);
    persistence.store(node.bitmap, bitmap);
    count.add(slot != kNoSlot ? -1 : 0);
    persistence.persist(Site::node_erase, &node, 1);
    return count_bits(bitmap) < kSparse ? Outcome::sparse : Outcome::written;
  }

  // Only a first attempt is inlined: around a loop, the compiler would set aside what the next turn needs.
  /// Gives `kNoSlot` only if the key is missing.
  [[nodiscard]] Sighting keep_looking(Participant& self, Key key, Ref ref);
  [[nodiscard]] Outcome keep_trying(Participant& self, Ref ref, const Write<Layout>& write,
                                    const Condition<Layout>& condition);
  /// Does what `outcome` calls for, unpinned. Returns whether the condition held.
  bool follow_up(Participant& self, Outcome outcome, const Write<Layout>& write, const Condition<Layout>& condition,
                 KeptHint kept = {});

  /// Starts the cache misses of a `put_large`. It takes no lock and copies no struct, since either would wait for the
  /// last write's fences.
  [[nodiscard]] KeptHint look_ahead(Participant& self, Key key);
  /// Gives `needs_atomic_update`, having changed nothing, unless the put is of the usual kind.
  [[nodiscard]] Outcome put_large(Participant& self, const Write<Layout>& write, const Condition<Layout>& condition,
                                  KeptHint kept);
  [[nodiscard]] Outcome write_with_checksum(Ref ref, const LookupKey& lookup, const Write<Layout>& write, unsigned old);
  [[nodiscard]] Ref checked_hint(Participant& self, Key key);
  void checked_hint_all(Participant& self, std::span<const LookupKey> lookups, std::span<Art::Search> searches);
  void note_checked_lookup(Participant& self) noexcept;
  /// Returns `search(check)`, or if that meets damage a node whose anchor is at most `key`.
  template <class F>
  [[nodiscard]] Ref search_with_checks(Key key, const F& search) const;

  [[nodiscard]] Version await_unlock(Ref ref);
  void settle(Ref ref, Version abandoned);
  [[nodiscard]] Ref walk_and_help(Participant& self, Ref ref, Key key);
  void merge_around(Participant& self, Key key);
  [[nodiscard]] std::optional<typename Layout::OwnedKey> find_merge(Participant& self, Key key);

  Art art_;
  Forest& forest_;
  OrderCache& orders_;
  CheckedLocator<Layout>* locator_ = nullptr;
};

}  // namespace pmtree::detail
