#include "pmtree/detail/tree/tree.hpp"

#include <utility>

#include "pmtree/detail/data/order_cache.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/tree/checked_locator.hpp"
#include "pmtree/detail/tree/early_splitter.hpp"
#include "pmtree/detail/tree/restructure.hpp"
#include "pmtree/detail/tree/tree_audit.hpp"

namespace pmtree::detail {
namespace {

/// A writer that walks further than this replays the logs itself, or ascending inserts would take quadratic time.
/// Where replay means syncing files, walking is the cheaper for longer.
constexpr std::uint64_t kMostHops = 4;
constexpr std::uint64_t kMostHopsOnFiles = 64;

constexpr std::size_t kNodesPerRangeStep = 256;

template <NodeLayout Layout>
std::string spell_anchor(const Storage& storage, Ref ref) {
  return Layout::spell(Layout::anchor(sound_node<Layout>(storage, ref)));
}

/// Gives a put that is too large for a node its chain. Done before locking, since it may copy a gigabyte.
template <NodeLayout Layout>
void attach_chain(AtomicUpdate& update, Write<Layout>& write) {
  if constexpr (!Layout::kFixedSize) {
    auto& [key, value, chain] = write.record;
    if (write.erase || !Layout::overflows(write.record)) return;
    chain = write_overflow(update, key.size() >= Layout::kOverflows ? key : std::string_view(), value);
  }
}

bool is_no_space(const Error& error) noexcept { return error.code() == Errc::no_space; }

}  // namespace

template <NodeLayout Layout>
Tree<Layout>::Tree(Storage& storage)
    : storage_(storage),
      art_(storage.addresses(), tree_root(storage).art),
      orders_(std::make_unique<OrderCache>(storage)),
      splitter_(std::make_unique<EarlySplitter<Layout>>(*this)) {
  if (storage.is_new()) {
    AtomicUpdate update(storage);
    const Ref head = create_node<Layout>(update, Key(), {});
    node_at(head).lock.unlock();
    update.set(Storage::kClientRoot, tree_root(storage).head, head);
    update.set(Storage::kClientRoot, tree_root(storage).art, head);
    update.commit();
    storage.finish_creation();
  }
  updater_ = std::make_unique<Updater>(storage, &spell_anchor<Layout>,
                                       [this](const std::stop_token& stop) { return splitter_->split_noted(stop); });
}

template <NodeLayout Layout>
Tree<Layout>::~Tree() {
  updater_->stop();  // Its thread uses the whole tree.
}

template <NodeLayout Layout>
void Tree<Layout>::close() {
  updater_->stop();
  updater_->help();  // What it cannot replay stays in the logs.
}

template <NodeLayout Layout>
std::uint64_t Tree<Layout>::updater_lag() const noexcept {
  return updater_->log().lag();
}

template <NodeLayout Layout>
void Tree<Layout>::catch_up() {
  updater_->catch_up();
}

template <NodeLayout Layout>
Version Tree<Layout>::await_unlock(Ref ref) {
  for (Backoff backoff;; backoff.wait()) {
    const Node& node = node_at(ref);
    const Version seen = node.lock.peek();
    if (!seen.locked()) return seen;
    if (storage_.is_frozen(seen) && settled_bitmap(node, storage_.id()) == node.bitmap.load()) return seen;
    if (seen.abandoned(storage_.generation())) settle(ref, seen);
  }
}

template <NodeLayout Layout>
void Tree<Layout>::note_filled(Key key) noexcept {
  if (splits_early_) splitter_->note(key);
}

template <NodeLayout Layout>
void Tree<Layout>::settle(Ref ref, Version abandoned) {
  Node& node = node_at(ref);
  if (!storage_.try_lock(ref, node.lock, abandoned)) return;
  const Unlocker unlocker(storage_, node.lock);
  const Persistence& persistence = storage_.persistence();
  const std::uint64_t bitmap = settled_bitmap(node, storage_.id());
  const bool torn = bitmap != node.bitmap.load();
  if (torn) {
    persistence.store(node.bitmap, bitmap);
    persistence.store(node.intent, 0);
  }
  // Files were synced at open. In a cache, a killed writer may have left what is about to be read.
  if (torn || !persistence.syncs_files()) persistence.persist(Site::abandoned_node, &node, Layout::used_bytes(node));
}

template <NodeLayout Layout>
Ref Tree<Layout>::walk(Participant& self, Ref ref, Key key) const noexcept {
  std::int64_t hops = 0;
  for (Backoff backoff; !Layout::covers(storage_.addresses(), node_at(ref), key); ++hops) {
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
  return locator_ != nullptr ? locator_->locate(key) : walk(self, art_.floor(key), key);
}

template <NodeLayout Layout>
Ref Tree<Layout>::walk_and_help(Participant& self, Ref ref, Key key) noexcept {
  const std::uint64_t before = self.hops.read();
  ref = walk(self, ref, key);
  const std::uint64_t most = storage_.persistence().syncs_files() ? kMostHopsOnFiles : kMostHops;
  if (self.hops.read() - before > most && storage_.environment().help_updater) updater_->help();
  return ref;
}

/// Runs `change(update)`, a second time if it lacked space that the updater or readers were only holding up.
template <NodeLayout Layout>
template <class F>
auto Tree<Layout>::restructure(const F& change) {
  const auto attempt = [&] {
    AtomicUpdate update(storage_);
    return change(update);
  };
  return reporting_memory(storage_.path(), [&] {
    try {
      return attempt();
    } catch (const Error& error) {
      if (!is_no_space(error)) throw;
    }
    catch_up();
    storage_.reclaim();
    return attempt();
  });
}

template <NodeLayout Layout>
bool Tree<Layout>::write_by_atomic_update(Participant& self, const Write<Layout>& write,
                                          const Condition<Layout>& condition) {
  bool sparse = false;
  const bool written = restructure([&](AtomicUpdate& update) {
    Write<Layout> own = write;
    attach_chain(update, own);
    Restructure<Layout> change(*this, self, update, 1);
    if (change.edit({&own, 1}, condition) == 0) return false;
    change.commit();
    sparse = !change.sparse().empty();
    return true;
  });
  if (sparse) merge_around(self, write.key());
  return written;
}

template <NodeLayout Layout>
void Tree<Layout>::apply(Participant& self, std::span<const Write<Layout>> writes) {
  apply_as(Role::shared_writer, self, writes);
}

template <NodeLayout Layout>
std::size_t Tree<Layout>::apply_first(Participant& self, std::span<const Write<Layout>> writes,
                                      std::size_t most_leaves) {
  const std::size_t count = writes_within(self, writes, most_leaves);
  apply_as(Role::sole_writer, self, writes.first(count));
  return count;
}

/// A node that will split counts double, so the shortest step takes two nodes or one split.
template <NodeLayout Layout>
std::size_t Tree<Layout>::writes_within(Participant& self, std::span<const Write<Layout>> writes,
                                        std::size_t most_leaves) {
  const Epochs::Pin pin(storage_.epochs(), self);
  std::size_t count = 0;
  for (std::size_t leaves = 0; count < writes.size();) {
    const Key first = writes[count].key();
    const Node& node = node_at(locate(self, first));
    const auto rest = writes.subspan(count);
    const auto covered = [&](const Write<Layout>& write) {
      return Layout::covers(storage_.addresses(), node, write.key());
    };
    const auto own = static_cast<std::size_t>(std::find_if_not(rest.begin() + 1, rest.end(), covered) - rest.begin());
    leaves += node.count() + own > kSlots ? 2 : 1;
    if (count != 0 && leaves > most_leaves) break;
    count += own;
  }
  return count;
}

template <NodeLayout Layout>
void Tree<Layout>::apply_as(Role role, Participant& self, std::span<const Write<Layout>> writes) {
  if (writes.empty()) return;
  const auto sparse = restructure([&](AtomicUpdate& update) {
    std::span<const Write<Layout>> rest = writes;
    std::vector<Write<Layout>> with_chains;
    if (std::any_of(rest.begin(), rest.end(), [](const auto& write) { return Layout::overflows(write.record); })) {
      with_chains.assign(rest.begin(), rest.end());
      for (Write<Layout>& write : with_chains) attach_chain(update, write);
      rest = with_chains;
    }
    // As a rule a write replaces a node by two at most.
    Restructure<Layout> change(*this, self, update, 3 * writes.size(), role);
    while (!rest.empty()) rest = rest.subspan(change.edit(rest));
    change.commit();
    return std::move(change.sparse());
  });
  merge_around(role, self, sparse);
  // Readers do not help, and would otherwise walk through all the new nodes.
  if (writes.size() > kMostHopsOnFiles * kSlots / 2 && storage_.environment().help_updater) updater_->help();
}

template <NodeLayout Layout>
std::size_t Tree<Layout>::erase_range(Participant& self, Key from, std::optional<Key> to) {
  std::size_t erased = 0;
  std::optional<typename Layout::OwnedKey> next(from);
  const auto step = [&](std::size_t most_nodes, unsigned most_keys) {
    next = restructure([&](AtomicUpdate& update) {
      Restructure<Layout> change(*this, self, update, most_nodes);
      auto resume = change.erase_range(*next, to, most_nodes, most_keys);
      change.commit();
      erased += static_cast<std::size_t>(-change.entries_added());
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
      if (!is_no_space(error) || most_keys == 1) throw;
      most_keys = most_keys > kSlots ? kSlots : 1;
    }
  }
  merge_around(self, from);
  if (to) merge_around(self, *to);
  return erased;
}

/// The anchor of the left one of two neighbours around `key` that look small enough to merge.
template <NodeLayout Layout>
std::optional<typename Layout::OwnedKey> Tree<Layout>::find_merge(Participant& self, Key key) {
  const Epochs::Pin pin(storage_.epochs(), self);
  const Node& node = node_at(locate(self, key));
  const unsigned count = node.count();
  if (count >= kSparse) return std::nullopt;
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
  merge_around(Role::shared_writer, self, std::span(&key, 1));
}

/// The keys ascend. The write that called for it is done, so only a failed sync is the caller's concern.
template <NodeLayout Layout>
template <class Keys>
void Tree<Layout>::merge_around(Role role, Participant& self, const Keys& keys) {
  try {
    for (bool merged = true; merged;) {
      std::vector<typename Layout::OwnedKey> lefts;
      for (const auto& key : keys) {
        if (auto left = find_merge(self, key)) lefts.push_back(std::move(*left));
      }
      if (lefts.empty()) return;
      AtomicUpdate update(storage_);
      Restructure<Layout> change(*this, self, update, 3 * lefts.size(), role);
      merged = false;
      for (const auto& left : lefts) merged = change.merge_with_next(left) || merged;
      change.commit();
    }
  } catch (const std::exception&) {
    storage_.health().require_writable();
  }
}

template <NodeLayout Layout>
std::uint64_t Tree<Layout>::count_entries(Participant& self) {
  const Epochs::Pin pin(storage_.epochs(), self);
  std::uint64_t entries = 0;
  Ref previous = 0;
  for (Ref ref = tree_root(storage_).head.load(); ref != 0;) {
    const Node& node = sound_node<Layout>(storage_, ref);
    if (node.prev.load() != previous) storage_.fail_at(ref, "the list of data nodes is broken");
    entries += count_bits(node.lock.peek().locked() ? settled_bitmap(node, storage_.id()) : node.bitmap.load());
    previous = std::exchange(ref, node.next.load());
  }
  return entries;
}

template <NodeLayout Layout>
CheckReport Tree<Layout>::check() {
  return audit_tree(*this);
}

}  // namespace pmtree::detail
