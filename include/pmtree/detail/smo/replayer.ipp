#include "pmtree/detail/smo/replayer.hpp"

#include <optional>

#include "pmtree/detail/data/data_node.hpp"

namespace pmtree::detail {
namespace {

/// Within this size a record can be written even in a full store.
constexpr std::size_t kMostRecordWords = 8192;

/// Where fences are cheap, a record is kept within its lane. The change that passes this adds a dozen words at most.
constexpr std::size_t kLaneRecordWords = 46;

/// A round is divided if it has enough changes for so many parts.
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

void Replayer::lead() {
  // Bounded, so that busy writers cannot keep the caller here.
  for (const std::uint64_t target = log_.head() + log_.lag(); log_.head() < target && log_.pending(0) != nullptr;)
    replay_round();
}

/// Replays as many entries as one atomic update can retire.
void Replayer::replay_round() {
  storage_.health().require_writable();
  std::vector<Change> changes;
  std::size_t count = 0;
  for (const SmoEntry* entry = nullptr; (entry = log_.pending(count)) != nullptr; ++count) {
    const std::span<const Ref> logged = log_.nodes_of(*entry);
    if (count != 0 && changes.size() + logged.size() + count >= SmoEntry::kMostListed) break;
    for (const Ref node : logged) changes.push_back({node, logged.size() > entry->nodes.size()});
  }

  // On files the syncs would take the time, and each part would add its own.
  const bool syncs = storage_.persistence().syncs_files();
  if (!syncs && changes.size() >= kLeastParts * storage_.environment().replay_part_changes) divide(changes);
  Updates updates(storage_);
  for (Change& change : changes) {
    change.subtree.reset();
    if (!change.is_done) change.is_done = replay(updates, change);
  }

  if (!syncs || updates.current().record_words() + changes.size() + count > kMostRecordWords) updates.commit();
  AtomicUpdate& update = updates.current();
  for (const Change& change : changes) {
    if ((change.logged & SmoEntry::kDropped) != 0) update.free(change.logged & ~SmoEntry::kDropped, Layer::data);
  }
  for (std::size_t ahead = 0; ahead < count; ++ahead) {
    const Ref first = log_.pending(ahead)->nodes[0];
    if ((first & SmoEntry::kList) != 0) update.free(first & ~SmoEntry::kList, Layer::log);
  }
  update.set(Storage::kClientRoot, tree_root(storage_).replayed, log_.pending(count - 1)->sequence.load());
  update.commit();
  log_.consume(count);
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
      const auto [index_root, anchor] = place_of_(storage_, changes[at].logged & ~SmoEntry::kDropped);
      changes[at].subtree = ArtEditor(unused, art_word(index_root)).subtree_for(anchor);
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

/// A removal that is put off may come after a later insert of its anchor. It then finds another node, and does nothing.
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
    // Damage to a number can bring back an old entry, whose block may hold another node by now.
    if (!data.dead()) storage_.fail_at(node, "the log of structural changes is damaged");
    if (change.subtree && !art.is_branched()) return false;
    art.remove(anchor, node);
  } else {
    // The ART is only a hint: a node that it lacks costs its readers one step from the left.
    const bool indexed = art.insert(anchor, node);
    if (!indexed || data.unindexed()) update.set(node, data.flags, data.owner() | (indexed ? 0 : DataNode::kUnindexed));
  }
  // Syncs, and the changes of a whole batch, are worth a long record.
  const bool is_long = storage_.persistence().syncs_files() || change.is_of_batch;
  if (update.record_words() > (is_long ? kMostRecordWords : kLaneRecordWords)) updates.commit();
  return true;
}

}  // namespace pmtree::detail
