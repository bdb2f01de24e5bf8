#include "pmtree/detail/smo/replayer.hpp"

#include <algorithm>
#include <memory_resource>
#include <optional>
#include <unordered_set>

#include "pmtree/detail/data/data_node.hpp"

namespace pmtree::detail {
namespace {

/// Where fences are cheap, a record is kept within its lane. As a rule the change that passes this adds a dozen words.
constexpr std::size_t kLaneRecordWords = 46;

/// A cut is divided if it has enough changes for so many parts.
constexpr std::size_t kLeastParts = 4;

}  // namespace

/// One thread's series of atomic updates.
class Replayer::Updates {
 public:
  explicit Updates(Storage& storage) : storage_(storage), update_(storage) {}

  [[nodiscard]] AtomicUpdate& current() noexcept { return *update_; }
  void commit() {
    update_->commit();
    update_.emplace(storage_);
  }

 private:
  Storage& storage_;
  std::optional<AtomicUpdate> update_;
};

void Replayer::lead(bool waits) {
  if (log_.lag() == 0) return;
  const SmoLog::Cut cut = log_.cut(waits);
  if (!cut.entries.empty()) {
    storage_.health().require_writable();
    std::vector<Change> changes = changes_of(cut.entries);
    // On files the syncs would take the time, and each part would add its own.
    const bool syncs = storage_.persistence().syncs_files();
    if (!syncs && changes.size() >= kLeastParts * storage_.environment().replay_part_changes) divide(changes);
    Updates updates(storage_);
    for (Change& change : changes) {
      change.subtree.reset();
      if (!change.is_done) change.is_done = replay(updates, change);
    }
    if (!syncs) updates.commit();
    retire(updates, cut);
  }
  SmoLog::consume(cut);
}

/// The inserts come first, so that an anchor which only gets another node never leaves its ART.
auto Replayer::changes_of(std::span<const Ref> entries) const -> std::vector<Change> {
  std::vector<Change> changes;
  std::vector<Change> removals;
  const Round indexed = tree_root(storage_).indexed.load();
  for (const Ref place : entries) {
    const auto& entry = storage_.at<SmoEntry>(place);
    if (entry.round.load() <= indexed) continue;
    const std::span<const Ref> logged = log_.nodes_of(entry);
    for (const Ref node : logged)
      ((node & SmoEntry::kDropped) != 0 ? removals : changes).push_back({node, logged.size() > entry.nodes.size()});
  }
  if (removals.empty()) return changes;
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<Ref> dropped(removals.size(), &memory);
  for (const Change& removal : removals) dropped.insert(removal.logged);
  std::erase_if(changes, [&](const Change& change) { return dropped.contains(change.logged | SmoEntry::kDropped); });
  changes.insert(changes.end(), removals.begin(), removals.end());
  return changes;
}

/// If that takes several atomic updates, an entry that is left may name a node which has been freed. So the first of
/// them sets `indexed`, and each strikes out its own entries.
void Replayer::retire(Updates& updates, const SmoLog::Cut& cut) const {
  TreeRoot& root = tree_root(storage_);
  const std::size_t most_words = storage_.environment().replay_record_words;
  std::vector<Ref> step;  // The entries whose blocks the current update frees.
  for (const Ref place : cut.entries) {
    const auto& entry = storage_.at<SmoEntry>(place);
    const std::span<const Ref> logged = log_.nodes_of(entry);
    const auto is_dropped = [](Ref node) { return (node & SmoEntry::kDropped) != 0; };
    const bool has_list = (entry.nodes[0] & SmoEntry::kList) != 0;
    const auto own = static_cast<std::size_t>(std::ranges::count_if(logged, is_dropped)) + (has_list ? 1 : 0);
    if (own == 0) continue;
    if (updates.current().record_words() + own + 2 * step.size() > most_words) {
      for (const Ref done : step) updates.current().set(done, storage_.at<SmoEntry>(done).round, 0);
      updates.current().set(Storage::kClientRoot, root.indexed, std::max(cut.last, root.indexed.load()));
      updates.commit();
      step.clear();
    }
    for (const Ref node : logged) {
      if (is_dropped(node)) updates.current().free(node & ~SmoEntry::kDropped, Layer::data);
    }
    if (has_list) updates.current().free(entry.nodes[0] & ~SmoEntry::kList, Layer::log);
    step.push_back(place);
  }
  updates.current().set(Storage::kClientRoot, root.replayed, cut.last);
  updates.commit();
}

void Replayer::divide(std::vector<Change>& changes) {
  const auto share = [&](std::size_t count, FunctionRef<void(std::size_t)> task) {
    const DivisibleWork divisible(storage_.environment());
    parts_.lead(count, task);
  };
  const std::size_t count = changes.size() / storage_.environment().replay_part_changes;
  share(count, [&](std::size_t part) {
    AtomicUpdate unused(storage_);
    for (std::size_t at = changes.size() * part / count; at < changes.size() * (part + 1) / count; ++at) {
      const Place place = place_of_(storage_, changes[at].logged & ~SmoEntry::kDropped);
      changes[at].subtree = ArtEditor(unused, art_word(place.index_root)).subtree_for(place.anchor);
    }
  });

  std::vector<std::vector<Change*>> parts(count);
  for (Change& change : changes) {
    if (change.subtree) parts[change.subtree->link.hash() % count].push_back(&change);
  }
  share(count, [&](std::size_t part) {
    Updates updates(storage_);
    for (Change* const change : parts[part]) change->is_done = replay(updates, *change);
    updates.commit();
  });
}

bool Replayer::replay(Updates& updates, const Change& change) const {
  storage_.persistence().reached(Moment::replaying);
  AtomicUpdate& update = updates.current();
  const Ref node = change.logged & ~SmoEntry::kDropped;
  const Place place = place_of_(storage_, node);
  ArtEditor art =
      change.subtree ? ArtEditor(update, change.subtree->link) : ArtEditor(update, art_word(place.index_root));
  const std::string_view anchor = std::string_view(place.anchor).substr(change.subtree ? change.subtree->depth : 0);
  auto& data = storage_.at<DataNode>(node);
  if (change.logged != node) {
    // Damage to a stamp can bring back an old entry, whose block may hold another node by now.
    if (!data.dead()) storage_.fail_at(node, "the log of structural changes is damaged");
    if (change.subtree && !art.is_branched()) return false;
    art.remove(anchor, node);
  } else {
    // The ART is only a hint: a node that it lacks costs its readers one step from the left.
    const bool indexed = art.insert(anchor, node, place.buckets);
    if (!indexed || data.unindexed()) update.set(node, data.flags, data.owner() | (indexed ? 0 : DataNode::kUnindexed));
  }
  // Syncs, and the changes of a whole batch, are worth a long record.
  const bool is_long = storage_.persistence().syncs_files() || change.is_of_batch;
  if (update.record_words() > (is_long ? storage_.environment().replay_record_words : kLaneRecordWords))
    updates.commit();
  return true;
}

}  // namespace pmtree::detail
