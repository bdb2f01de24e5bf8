#include "pmtree/detail/spatial/search.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>
#include <unordered_map>

namespace pmtree::detail::spatial {
namespace {

static_assert(Tree::kAnyLevel < kLineBytes, "a level fits below a node's alignment");
constexpr Ref without_level(Ref pending) noexcept { return pending - pending % kLineBytes; }

constexpr unsigned kUsualSlots = kSlots * 3 / 4;
/// A node takes longer to fetch than to search, so a window query keeps this many on their way.
constexpr std::size_t kNodesAhead = 2;

/// An entry, by its place among the kept records, or a node.
struct Candidate {
  Distance distance;
  std::uint64_t place;
  unsigned level;
};

constexpr auto kNearer = [](const Candidate& a, const Candidate& b) { return a.distance < b.distance; };
constexpr auto kFarther = [](const Candidate& a, const Candidate& b) { return a.distance > b.distance; };

}  // namespace

std::span<const std::uint64_t> WindowSearch::next(Tree& tree) {
  const std::size_t returned = used_;
  const std::size_t node_words = kSlots * tree.space().record_words();
  std::size_t enough = std::max(4 * returned, first_words_.size() - node_words);
  bool repeating = false;
  {
    Epochs& epochs = tree.storage().epochs();
    const TreeBase::Pin pin(tree, tree.storage().participants().self());
    if (epoch_ == 0 || epochs.current() != epoch_) {
      repeating = epoch_ != 0;
      if (repeating) enough = SIZE_MAX;
      epoch_ = pin.epoch();
      start(tree);
    }
    while (!finished() && used_ < enough) {
      if (used_ + node_words > words_.size()) {
        require_room(tree.storage(), used_);
        make_room(node_words);
      }
      read_next_node(tree);
    }
  }
  if (repeating) drop_repeats(returned, tree.space().record_words());
  return words_.subspan(returned, used_ - returned);
}

void WindowSearch::start(Tree& tree) {
  pending_count_ = 0;
  if (const Ref root = tree.root(); root != 0) pending_[pending_count_++] = root | Tree::kAnyLevel;
}

void WindowSearch::read_next_node(Tree& tree) {
  const Space& space = tree.space();
  const Ref next = pending_[--pending_count_];
  // Memory is the limit. A node's header is fetched when it is queued, and the part that is usually in use a few turns
  // before its own. Asking the header how much that is would mean waiting for it.
  if (pending_count_ >= kNodesAhead) {
    const Ref later = without_level(pending_[pending_count_ - kNodesAhead]);
    prefetch(&tree.storage().at<Node>(later), space.layout().bytes_for(kUsualSlots));
  }
  for (;;) {
    const Seen seen = tree.see(without_level(next), next % kLineBytes);
    const Relation relation = seen.level == 0 ? relation_ : Relation::intersects;
    Slots slots = box_ == nullptr ? seen.slots : space.matching(*seen.node, seen.slots, relation, box_);
    if (seen.level == 0) {
      const std::uint64_t* const end = space.read(*seen.node, slots, &words_[used_]);
      if (!seen.still_valid()) continue;
      used_ = static_cast<std::size_t>(end - words_.data());
      return;
    }
    std::size_t count = pending_count_;
    for (; slots != 0; slots &= slots - 1) pending_[count++] = space.payload(*seen.node, lowest_bit(slots));
    if (!seen.still_valid()) continue;
    // Last first, which is the order in which they will be read.
    for (std::size_t at = count; at-- != pending_count_;) {
      const Ref child = tree.follow(seen.ref, pending_[at]);
      if (count - at <= kNodesAhead) tree.fetch(child);
      prefetch(&tree.storage().at<Node>(child));
      pending_[at] = child | (seen.level - 1);
    }
    pending_count_ = count;
    return;
  }
}

void WindowSearch::make_room(std::size_t words) {
  const std::size_t size = std::max(used_ + words, words_.size() * (more_words_ ? 2 : 6));
  auto larger = std::make_unique_for_overwrite<std::uint64_t[]>(size);
  std::copy_n(words_.data(), used_, larger.get());
  more_words_ = std::move(larger);
  words_ = {more_words_.get(), size};
}

/// Equal entries are told apart only by their number, so each one returned cancels one found again.
void WindowSearch::drop_repeats(std::size_t returned, std::size_t record_words) {
  const auto record_at = [&](std::size_t at) {
    return std::string_view(reinterpret_cast<const char*>(&words_[at]), 8 * record_words);
  };
  std::unordered_map<std::string_view, std::size_t> copies(returned / record_words);
  for (std::size_t at = 0; at < returned; at += record_words) ++copies[record_at(at)];
  std::size_t kept = returned;
  for (std::size_t at = returned; at < used_; at += record_words) {
    if (const auto found = copies.find(record_at(at)); found != copies.end() && found->second != 0) {
      --found->second;
    } else {
      std::memmove(&words_[kept], &words_[at], 8 * record_words);
      kept += record_words;
    }
  }
  used_ = kept;
}

// Best first: nodes are read in order of distance, until the nearest is no nearer than the last of `count` entries.
std::vector<std::uint64_t> find_nearest(Tree& tree, const void* point, std::size_t count) {
  const Space& space = tree.space();
  const std::size_t words = space.record_words();
  std::vector<Candidate> nodes;  // A heap, nearest on top.
  std::vector<Candidate> best;   // A heap, farthest on top.
  std::vector<std::uint64_t> kept;
  nodes.reserve(4 * kSlots);
  best.reserve(std::min<std::size_t>(count, 4 * kSlots));
  kept.reserve(best.capacity() * words);
  const auto wanted = [&](Distance distance) { return best.size() < count || distance < best.front().distance; };

  const TreeBase::Pin pin(tree, tree.storage().participants().self());
  if (const Ref root = tree.root(); root != 0 && count != 0) nodes.push_back({0, root, Tree::kAnyLevel});
  while (!nodes.empty() && wanted(nodes.front().distance)) {
    tree.fetch(nodes.front().place);
    if (nodes.front().level == 0 && nodes.size() > 2) {  // A leaf adds no node, so the next is already known.
      const Candidate& next = std::min(nodes[1], nodes[2], kNearer);
      if (wanted(next.distance)) prefetch(&tree.storage().at<Node>(next.place), space.layout().bytes_for(kUsualSlots));
    }
    const Seen seen = tree.see(nodes.front().place, nodes.front().level);
    std::array<Distance, kSlots> distances;
    NodeRecords records;
    space.measure(*seen.node, seen.slots, point, distances.data());
    Slots slots = 0;
    if (best.size() < count) {
      slots = seen.slots;
    } else {
      for (Slots rest = seen.slots; rest != 0; rest &= rest - 1) {
        slots |= Slots{distances[lowest_bit(rest)] < best.front().distance} << lowest_bit(rest);
      }
    }
    space.read(*seen.node, slots, records.data());
    if (!seen.still_valid()) continue;
    std::pop_heap(nodes.begin(), nodes.end(), kFarther);
    nodes.pop_back();

    for (const std::uint64_t* record = records.data(); slots != 0; slots &= slots - 1, record += words) {
      const Distance distance = distances[lowest_bit(slots)];
      if (seen.level != 0) {
        nodes.push_back({distance, tree.follow(seen.ref, record[words - 1]), seen.level - 1});
        std::push_heap(nodes.begin(), nodes.end(), kFarther);
      } else if (wanted(distance)) {
        if (best.size() < count) {
          best.push_back({0, kept.size(), 0});
          kept.resize(kept.size() + words);
        } else {
          std::pop_heap(best.begin(), best.end(), kNearer);
        }
        best.back().distance = distance;
        std::copy_n(record, words, &kept[best.back().place]);
        std::push_heap(best.begin(), best.end(), kNearer);
      }
    }
  }

  std::sort_heap(best.begin(), best.end(), kNearer);
  std::vector<std::uint64_t> sorted(kept.size());
  for (std::size_t at = 0; at < best.size(); ++at) std::copy_n(&kept[best[at].place], words, &sorted[at * words]);
  return sorted;
}

}  // namespace pmtree::detail::spatial
