#include "pmtree/detail/follower/followed_rtree.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <queue>

#include "pmtree/detail/buffer/index_buffer.hpp"
#include "pmtree/detail/spatial/entry_key.hpp"
#include "pmtree/detail/spatial/tree.hpp"

namespace pmtree::detail {

/// An R-tree has no key to resume from, and a long query would never end before a busy writer reuses some block. So
/// once it has been overtaken, a walk notes each child's birth with its link. A node that still has it was not reused.
class FollowedRTree::Walk {
 public:
  struct Pending {
    Ref ref;
    unsigned level;
    std::uint64_t reuses;  // At which the link to it was sound.
    std::optional<std::uint64_t> birth;
  };

  Walk(const FollowedRTree& tree, Follower::Attempt& attempt)
      : tree_(tree), attempt_(attempt), storage_(attempt.storage()), root_(tree.root_.enter(storage_)) {}

  /// None in an empty tree.
  [[nodiscard]] std::optional<Pending> top() {
    const auto& anchor = storage_.at<spatial::Anchor>(tree_.root_.ref());
    for (;; attempt_.step()) {
      const Version version = attempt_.await_unlock(anchor.lock);
      const spatial::Link link = anchor.root.load();
      if (!anchor.lock.validate(version)) continue;
      const std::optional<Pending> found =
          link != 0 ? std::optional(follow(link, spatial::Tree::kAnyLevel)) : std::nullopt;
      tree_.root_.leave(attempt_, root_);
      return found;
    }
  }

  /// A sound private copy of the node, less any torn insert. It lasts until the next call. Of an inner node's slots,
  /// `choose(copy)` gives those whose children are wanted.
  template <class Choose>
  const spatial::Node& read(const Pending& pending, const Choose& choose) {
    const auto& node = storage_.at<spatial::Node>(pending.ref);
    for (;;) {
      attempt_.renew();
      attempt_.step();
      if (pending.reuses != attempt_.reuses() &&
          (pending.birth != node.birth.load() || node.level() >= spatial::kLevels)) {
        attempt_.give_up();
      }
      const Version version = attempt_.await_unlock(node.lock);
      static_cast<void>(spatial::trusted_node(storage_, tree_.space_, pending.ref));
      spatial::Node& copy = copy_.emplace(node, tree_.space_.layout().node_bytes()).node();
      if (!node.lock.validate(version) || !attempt_.is_valid()) continue;
      const std::uint64_t level = copy.level();
      if (level >= spatial::kLevels || (level != pending.level && pending.level != spatial::Tree::kAnyLevel) ||
          copy.owner.load() != tree_.root_.owner()) {
        storage_.fail_at(pending.ref, "a node's header is damaged");
      }
      if (version.locked()) copy.used.store(spatial::committed_slots(tree_.space_, copy));
      chosen_ = level != 0 ? choose(copy) : 0;
      for (spatial::Slots rest = chosen_; rest != 0; rest &= rest - 1) {
        children_[lowest_bit(rest)] =
            follow(tree_.space_.payload(copy, lowest_bit(rest)), static_cast<unsigned>(level - 1));
      }
      if (!attempt_.is_valid()) continue;
      tree_.root_.require_same(root_);
      return copy;
    }
  }

  /// Calls `visit(slot, child)` for each that was chosen of the node last read.
  template <class Visit>
  void for_each_child(const Visit& visit) const {
    for (spatial::Slots rest = chosen_; rest != 0; rest &= rest - 1)
      visit(lowest_bit(rest), children_[lowest_bit(rest)]);
  }

 private:
  [[nodiscard]] Pending follow(spatial::Link link, unsigned level) const {
    const Ref ref = spatial::target_of(link);
    if (storage_.room_at(ref) == 0) storage_.fail_at(tree_.root_.ref(), "a link to a node is damaged");
    Pending child = {ref, level, attempt_.reuses(), std::nullopt};
    const Word& birth = storage_.at<spatial::Node>(ref).birth;
    prefetch(&birth);
    if (const std::uint64_t own = attempt_.follows_overtaken() ? birth.load() : spatial::Node::kGone;
        own != spatial::Node::kGone) {
      child.birth = own;
    }
    return child;
  }

  const FollowedRTree& tree_;
  Follower::Attempt& attempt_;
  const Storage& storage_;
  const IndexRoot& root_;
  std::optional<spatial::NodeCopy> copy_;
  spatial::Slots chosen_ = 0;
  std::array<Pending, spatial::kSlots> children_;
};

namespace {

/// A part of space, in ordinals. An entry belongs to the one that has its lower corner.
class Region {
 public:
  explicit Region(const spatial::Space& space) noexcept : space_(&space) { high_.fill(UINT32_MAX); }

  [[nodiscard]] bool can_halve() const noexcept { return halvings_ < 32 * space_->layout().dims; }
  /// Keeps one half, and returns the other.
  [[nodiscard]] Region halve() noexcept {
    const unsigned axis = halvings_++ % space_->layout().dims;
    Region upper = *this;
    high_[axis] = std::midpoint(low_[axis], high_[axis]);
    upper.low_[axis] = high_[axis] + 1;
    return upper;
  }

  /// Of a leaf's slots those that belong to it, and of an inner node's those that may lead to such.
  [[nodiscard]] spatial::Slots select(const spatial::Node& node, spatial::Slots slots) const noexcept {
    const unsigned dims = space_->layout().dims;
    for (spatial::Slots rest = halvings_ != 0 ? slots : 0; rest != 0; rest &= rest - 1) {
      const spatial::Slots slot = spatial::slot_bit(lowest_bit(rest));
      spatial::Record record;
      space_->read(node, slot, record.data());
      std::array<std::uint32_t, 2 * spatial::kMaxDims> corners;
      space_->ordinals(record.data(), corners.data());
      for (unsigned axis = 0; axis < dims; ++axis) {
        if (corners[axis] > high_[axis] || corners[node.level() != 0 ? dims + axis : axis] < low_[axis]) slots &= ~slot;
      }
    }
    return slots;
  }

 private:
  const spatial::Space* space_;
  unsigned halvings_ = 0;
  std::array<std::uint32_t, spatial::kMaxDims> low_ = {};
  std::array<std::uint32_t, spatial::kMaxDims> high_;
};

}  // namespace

// A merge replaces the nodes up to the root, so births do not save a walk from a writer that commits often. One that
// keeps being overtaken goes through space in ever smaller regions, each with its own attempts.
template <class Restart, class Visit>
void FollowedRTree::search(spatial::Relation relation, const std::uint64_t* box, const Restart& restart,
                           const Visit& visit) const {
  Region region(space_);
  std::vector<Region> later;
  const auto matching = [&](const spatial::Node& node, spatial::Relation wanted) {
    return region.select(node, box != nullptr ? space_.matching(node, node.slots(), wanted, box) : node.slots());
  };
  for (unsigned whole_tries = 2;; whole_tries = 1) {
    unsigned tries = 0;
    follower_.read([&](Follower::Attempt& attempt) {
      restart(tries != 0);
      if (tries++ >= whole_tries && attempt.follows_overtaken() && region.can_halve()) later.push_back(region.halve());
      Walk walk(*this, attempt);
      std::vector<Walk::Pending> stack;
      if (const std::optional<Walk::Pending> top = walk.top()) stack.push_back(*top);
      while (!stack.empty()) {
        const spatial::Node& node = walk.read(
            stack.back(), [&](const spatial::Node& inner) { return matching(inner, spatial::Relation::intersects); });
        stack.pop_back();
        walk.for_each_child([&](unsigned /*slot*/, const Walk::Pending& child) { stack.push_back(child); });
        if (node.level() == 0) visit(node, matching(node, relation));
      }
    });
    if (later.empty()) return;
    region = later.back();
    later.pop_back();
  }
}

std::vector<std::uint64_t> FollowedRTree::search(spatial::Relation relation, const std::uint64_t* box) const {
  std::vector<std::uint64_t> records;
  std::size_t kept = 0;
  search(
      relation, box, [&](bool is_retry) { records.resize(kept = is_retry ? kept : records.size()); },
      [&](const spatial::Node& leaf, spatial::Slots slots) {
        const std::size_t before = records.size();
        spatial::require_room(follower_.storage(), before);
        records.resize(before + count_bits(slots) * space_.record_words());
        space_.read(leaf, slots, records.data() + before);
      });
  return records;
}

bool FollowedRTree::has_logged() const {
  return follower_.read([&](Follower::Attempt& attempt) {
    attempt.catch_up();
    bool any = false;
    attempt.log().for_each_memtable(root_.owner(), [&](const Memtable& /*memtable*/) { any = true; });
    return any;
  });
}

void FollowedRTree::gather_logged(spatial::Relation relation, const std::uint64_t* box,
                                  spatial::Recounts& recounts) const {
  Memtable::Slice slice;
  const auto gather = [&](const Memtable& memtable, Sequence drained) {
    // Returns where the keys go on, unless they end in this range.
    const auto read = [&](std::string_view from, const KeyInterval& keys) {
      [[maybe_unused]] const bool is_read = memtable.read({from, false, from, keys.high}, UINT64_MAX, slice);
      PMTREE_ASSERT(is_read, "a copy of the log takes no writes while it is read");
      return slice.high && (!keys.high || *slice.high < *keys.high) ? slice.high : std::nullopt;
    };
    const auto take = [&](const KeyInterval& keys) {
      for (std::optional<std::string_view> from = keys.low; from;) {
        from = read(*from, keys);
        for (const Memtable::Entry& entry : slice.entries) {
          const Logged write = memtable.write_of(entry);
          const spatial::Record record = spatial::record_in(write.record->key());
          if (write.record->sequence <= drained || (box != nullptr && !space_.stands_in(relation, record.data(), box)))
            continue;
          recounts.add(record.data(), spatial::Recount::to(copies_after(write)), write.record->sequence);
        }
      }
      return true;
    };
    spatial::for_each_stretch(
        space_, box, [&](const KeyInterval& keys) { return read(keys.low, keys).has_value(); }, take);
  };
  // A copy of the log is private, so no reuse of a block can spoil this.
  follower_.read([&](Follower::Attempt& attempt) {
    attempt.catch_up();
    const Sequence drained = attempt.log().drained();
    attempt.log().for_each_memtable(root_.owner(), [&](const Memtable& memtable) { gather(memtable, drained); });
  });
}

std::uint64_t FollowedRTree::count(spatial::Recounts& recounts) const {
  recounts.index();
  std::uint64_t count = 0;
  std::uint64_t kept = 0;
  search(
      spatial::Relation::intersects, nullptr, [&](bool is_retry) { count = kept = is_retry ? kept : count; },
      [&](const spatial::Node& leaf, spatial::Slots slots) {
        count += count_bits(slots);
        for (; slots != 0 && !recounts.empty(); slots &= slots - 1) {
          spatial::Record record;
          space_.read(leaf, spatial::slot_bit(lowest_bit(slots)), record.data());
          count -= recounts.takes(record.data()) ? 1 : 0;
        }
      });
  return count;
}

std::vector<std::uint64_t> FollowedRTree::nearest_of_all(const void* point, std::size_t count) const {
  const std::size_t words = space_.record_words();
  const std::vector<std::uint64_t> all = search(spatial::Relation::intersects, nullptr);
  std::vector<std::pair<spatial::Distance, const std::uint64_t*>> ranked;
  for (std::size_t at = 0; at < all.size(); at += words)
    ranked.emplace_back(space_.distance_to(&all[at], point), &all[at]);
  const std::span first = std::span(ranked).first(std::min(count, ranked.size()));
  std::partial_sort(ranked.data(), first.data() + first.size(), ranked.data() + ranked.size());
  std::vector<std::uint64_t> nearest;
  for (const auto& [distance, record] : first) nearest.insert(nearest.end(), record, record + words);
  return nearest;
}

// Nodes and entries share one queue, and come out of it nearest first. That cannot go by regions, so a walk that is
// too long for the writer's pace gives way to a search of everything.
std::vector<std::uint64_t> FollowedRTree::nearest(const void* point, std::size_t count) const {
  struct Candidate {
    spatial::Distance distance;
    bool is_node;
    std::size_t place;  // Among the nodes, or the words of the entries.
    bool operator<(const Candidate& other) const noexcept {
      return distance != other.distance ? distance > other.distance : is_node && !other.is_node;
    }
  };
  const std::size_t words = space_.record_words();
  constexpr unsigned kMostTries = 16;
  unsigned tries = 0;
  auto found = follower_.read([&](Follower::Attempt& attempt) -> std::optional<std::vector<std::uint64_t>> {
    if (attempt.follows_overtaken() && ++tries > kMostTries) return std::nullopt;
    Walk walk(*this, attempt);
    std::priority_queue<Candidate> queue;
    std::vector<Walk::Pending> nodes;
    std::vector<std::uint64_t> entries;
    std::vector<std::uint64_t> nearest;
    const auto add_node = [&](spatial::Distance distance, const Walk::Pending& node) {
      queue.push({distance, true, nodes.size()});
      nodes.push_back(node);
    };
    if (const std::optional<Walk::Pending> top = walk.top()) add_node(0, *top);
    while (!queue.empty() && nearest.size() / words < count) {
      const Candidate next = queue.top();
      queue.pop();
      if (!next.is_node) {
        nearest.insert(nearest.end(), &entries[next.place], &entries[next.place] + words);
        continue;
      }
      const spatial::Node& node =
          walk.read(nodes[next.place], [](const spatial::Node& inner) { return inner.slots(); });
      std::array<spatial::Distance, spatial::kSlots> distances;
      space_.measure(node, node.slots(), point, distances.data());
      walk.for_each_child([&](unsigned slot, const Walk::Pending& child) { add_node(distances[slot], child); });
      for (spatial::Slots rest = node.level() == 0 ? node.slots() : 0; rest != 0; rest &= rest - 1) {
        queue.push({distances[lowest_bit(rest)], false, entries.size()});
        entries.resize(entries.size() + words);
        space_.read(node, spatial::slot_bit(lowest_bit(rest)), &entries[entries.size() - words]);
      }
    }
    return nearest;
  });
  return found ? std::move(*found) : nearest_of_all(point, count);
}

}  // namespace pmtree::detail
