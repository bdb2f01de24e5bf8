#include "pmtree/detail/follower/followed_index.hpp"

#include <algorithm>
#include <cstring>

#include "pmtree/detail/buffer/reserved_values.hpp"
#include "pmtree/detail/data/node_validator.hpp"
#include "pmtree/detail/search/art_checksum.hpp"

namespace pmtree::detail {

/// A value of several blocks may take longer to copy than a writer takes to reuse some other block. So the next attempt
/// goes on with it, if it finds the same one. The header has a checksum of the value, or else is older than the writer.
template <NodeLayout Layout>
struct FollowedIndex<Layout>::LongValue {
  Ref first = 0;
  OverflowPiece header = {};
  char* copy = nullptr;
  std::size_t done = 0;
};

template <NodeLayout Layout>
[[gnu::always_inline]] inline auto FollowedIndex<Layout>::see(Attempt& attempt, Ref ref) const -> Seen {
  const Storage& storage = attempt.storage();
  attempt.step();
  const bool is_trusted = storage.verified().is_marked(ref);
  if (!is_trusted && storage.room_at(ref) == 0) storage.fail_at(ref, "a pointer to a data node is damaged");
  const auto& node = storage.at<Node>(ref);
  const Version version = attempt.await_unlock(node.lock);
  if (!is_trusted) [[unlikely]] {
    verify_data_node<Layout>(storage, ref);
  }
  if (node.owner() != root_.owner()) [[unlikely]] {
    storage.fail_at(ref, "a data node is damaged");
  }
  return {&node, version};
}

template <NodeLayout Layout>
[[gnu::always_inline]] inline Ref FollowedIndex<Layout>::search(Attempt& attempt, const IndexRoot& root,
                                                                std::optional<Key> key) const {
  const Storage& storage = attempt.storage();
  const Art art(storage.addresses(), root);
  if (attempt.expects_damage()) [[unlikely]] {
    return art.floor_around_damage(KeyBytes(key.value_or(Key())).view(), [&](Ref tagged) {
      attempt.step();
      return is_trusted_art_node(storage, tagged);
    });
  }
  const auto check = [&](Ref tagged) __attribute__((always_inline)) {
    attempt.step();
    if (!storage.verified().is_marked(untagged(tagged))) [[unlikely]] {
      verify_art_node(storage, tagged);
    }
  };
  return key ? art.floor(*key, check) : art.last(check);
}

template <NodeLayout Layout>
auto FollowedIndex<Layout>::copy(const Attempt& attempt, Ref ref, Seen seen, std::vector<Line>& lines) const
    -> const Node* {
  const Storage& storage = attempt.storage();
  const std::size_t room = storage.room_at(ref);
  const std::size_t bytes = std::clamp(Layout::block_bytes(*seen.node), kLeastNodeBytes, kChunkBytes);
  lines.resize(std::max(lines.size(), bytes / kLineBytes + 2));  // A torn record's lengths may lie just past its end.
  racy_copy(lines.data(), seen.node, bytes);
  if (!seen.node->lock.validate(seen.version)) return nullptr;
  auto& node = *reinterpret_cast<Node*>(lines.data());
  if (!Layout::anchor_is_sound(node, std::min(bytes, room))) storage.fail_at(ref, "a data node is damaged");
  node.bitmap.store(slots_in_use<Layout>(node, ref, storage.id()));
  if (!Layout::slots_are_sound(node, node.bitmap.load())) storage.fail_at(ref, "a data node is damaged");
  return &node;
}

template <NodeLayout Layout>
template <class Take>
[[gnu::always_inline]] inline bool FollowedIndex<Layout>::find(Attempt& attempt, const IndexRoot& root, Key key,
                                                               const Take& take) const {
  const Storage& storage = attempt.storage();
  const typename Layout::LookupKey lookup(key);
  // The search comes first, so that its last cache miss overlaps the log's. It must then have missed no drain.
  const Sequence drained = attempt.log().drained();
  std::optional<CopiedWrites::Key> logged;
  if (!attempt.log().is_empty()) attempt.log().prefetch_for(logged.emplace(root_.owner(), lookup.bytes()));
  Ref ref = search(attempt, root, key);
  // It is only prefetched, since `ref` may be any word. Even so, a reference must be aligned.
  const Node& likely = *storage.addresses().template at<Node>(untagged(ref) & kRefBits);
  Layout::prefetch_for(likely, lookup);
  // The checks keep the next lookup from starting meanwhile, so a second miss in this node would be paid in full.
  if constexpr (Layout::kFixedSize) prefetch(&likely.slots, sizeof likely.slots);
  attempt.catch_up(lookup.hash() ^ salt_);
  if (!attempt.log().is_empty()) {
    if (!logged) logged.emplace(root_.owner(), lookup.bytes());
    if (const std::optional<Logged> write = attempt.log().find(*logged)) {
      if (!write->erase) take(to_write<Layout>(write->change()).record, write->record);
      return !write->erase;
    }
  }
  if (attempt.log().drained() != drained) attempt.give_up();

  for (std::vector<Line> lines;;) {
    auto [node, version] = see(attempt, ref);
    if (version.locked() && settled_bitmap<Layout>(*node, ref, storage.id()) != node->bitmap.load()) [[unlikely]] {
      node = copy(attempt, ref, {node, version}, lines);
      if (node == nullptr) continue;
    }
    if (const unsigned slot = Layout::find(storage, *node, lookup, version); slot != kNoSlot) [[likely]] {
      const typename Layout::Record record = Layout::suffix_record(storage, *node, slot);
      if (!node->lock.validate(version)) continue;
      take(record, nullptr);
      if (node->lock.validate(version)) return true;
      continue;
    }
    const bool covers = Layout::covers(storage, *node, key);
    const Ref onward = (node->dead() ? node->prev : node->next).load();
    if (!node->lock.validate(version)) continue;
    if (Layout::anchor(*node) > key) storage.fail_at(ref, "the search layer does not agree with the data layer");
    if (covers) return false;
    ref = onward;
  }
}

template <NodeLayout Layout>
OverflowPiece FollowedIndex<Layout>::header_of(const Attempt& attempt, Ref first, const LogRecord* write) {
  const Storage& storage = attempt.storage();
  const std::size_t room = storage.room_at(first);
  const OverflowPiece header = room != 0 ? racy_load<OverflowPiece>(&storage.at<char>(first)) : OverflowPiece{};
  if (!piece_is_sound(header, room, std::nullopt) ||
      (write != nullptr && header != first_piece_for(Logged{write, false}.change()))) {
    storage.fail_at(first, "an overflow record is damaged");
  }
  attempt.require_valid();  // Before anyone makes room for that size.
  return header;
}

template <NodeLayout Layout>
void FollowedIndex<Layout>::copy_long_value(const Attempt& attempt, Ref first, OverflowPiece header, Room room,
                                            LongValue& value) {
  const Storage& storage = attempt.storage();
  if (value.first != first || value.header != header) {
    // A damaged size could ask for a gigabyte of room, so the blocks must bear it out first.
    if (header.next() != 0 && !walk_value(storage, first, header, [](Ref, std::string_view) { return true; })) {
      storage.fail_at(first, "an overflow record is damaged");
    }
    value = {first, header, room(header.value_bytes), 0};
  }
  if (header.value_bytes > kMostBytesWithoutAsking && value.done == 0) read_value_ahead(storage, first, header, true);
  if (!header.has_checksum()) static_cast<void>(trusted_chain(storage, first));
  std::size_t end = 0;
  const bool is_whole = walk_value(storage, first, header, [&](Ref /*block*/, std::string_view part) {
    for (end += part.size(); value.done < end;) {
      const std::size_t bytes = std::min(end - value.done, kChunkBytes);
      racy_copy(value.copy + value.done, part.data() + part.size() - (end - value.done), bytes);
      attempt.require_valid();
      value.done += bytes;
    }
    return true;
  });
  if (is_whole && storage.verified().is_marked(first)) return;
  if (!is_whole || !matches_checksum(first, header, {value.copy, value.done})) {
    storage.fail_at(first, "an overflow record is damaged");
  }
  storage.verified().add(first);
}

/// A get of words is so short that the processor overlaps several, unless verifying makes it long. This one relies on
/// the writer's verification, and only makes sure that each pointer was read before any block was reused.
template <NodeLayout Layout>
[[gnu::always_inline]] inline Glimpse FollowedIndex<Layout>::glimpse_in_tree(std::uint64_t key,
                                                                             std::uint64_t reuses) const noexcept {
  const AddressMap& addresses = addresses_;
  const Beacon beacon = beacon_;
  const auto require_no_reuse = [beacon, reuses](Ref /*next*/) {
    thread_fence<std::memory_order_acquire>();
    if (beacon.reuses() != reuses) Attempt::give_up();
  };
  Ref ref = 0;
  try {
    ref = Art(addresses, *addresses.at<IndexRoot>(root_.ref())).floor(key, require_no_reuse);
    require_no_reuse(ref);
  } catch (const Follower::Overtaken&) {
    return {Glimpse::unsure};
  }
  const WordLayout::LookupKey lookup(key);
  const auto& node = *addresses.at<WordLayout::Node>(ref);
  WordLayout::prefetch_for(node, lookup);
  const Version version = node.lock.peek();
  const unsigned slot = WordLayout::find(node, lookup);
  if (slot == kNoSlot && !WordLayout::covers(follower_.storage(), node, key)) return {Glimpse::unsure};
  const Glimpse seen =
      slot != kNoSlot ? Glimpse{Glimpse::found, node.slots[slot].value.load()} : Glimpse{Glimpse::missing};
  if (version.locked() || !node.lock.validate(version) || beacon.reuses() != reuses) return {Glimpse::unsure};
  return seen;
}

template <NodeLayout Layout>
Glimpse FollowedIndex<Layout>::glimpse_through_log(std::uint64_t key, std::uint64_t reuses) const noexcept {
  const WordLayout::LookupKey lookup(key);
  const LogTail& log = follower_.log();
  if (log.is_behind(lookup.hash() ^ salt_)) return {Glimpse::unsure};
  if (!log.is_empty()) {
    if (log.is_revoked()) return {Glimpse::unsure};
    if (const std::optional<Logged> write = log.find({root_.owner(), lookup.bytes()})) {
      return write->erase ? Glimpse{Glimpse::missing}
                          : Glimpse{Glimpse::found, to_write<WordLayout>(write->change()).record.value};
    }
  }
  return glimpse_in_tree(key, reuses);
}

template <NodeLayout Layout>
Glimpse FollowedIndex<Layout>::glimpse(std::uint64_t key) const noexcept {
  if (!follower_.has_writer()) return {Glimpse::unsure};
  const std::uint64_t reuses = beacon_.reuses();
  if (reuses == trusted_reuses_.load(std::memory_order_acquire)) return glimpse_in_tree(key, reuses);
  if (reuses == trusted_reuses_with_log_.load(std::memory_order_acquire)) return glimpse_through_log(key, reuses);
  return {Glimpse::unsure};
}

template <NodeLayout Layout>
bool FollowedIndex<Layout>::get(Key key, std::uint64_t& value) const
  requires Layout::kFixedSize
{
  return follower_.read([&](Attempt& attempt) __attribute__((always_inline)) {
    const IndexRoot& root = root_.enter(attempt.storage());
    const bool found = find(attempt, root, key,
                            [&](const typename Layout::Record& record, const LogRecord*) { value = record.value; });
    root_.leave(attempt, root);
    if (attempt.reuses() != trusted_reuses_ && attempt.reuses() != trusted_reuses_with_log_ &&
        attempt.writer_has_verified() && !attempt.storage().pools().lacks_pools()) {
      const bool has_log = beacon_.visible() != Beacon::kNoLog;
      if (attempt.is_valid()) (has_log ? trusted_reuses_with_log_ : trusted_reuses_) = attempt.reuses();
    }
    return found;
  });
}

template <NodeLayout Layout>
bool FollowedIndex<Layout>::get(Key key, Room room) const
  requires(!Layout::kFixedSize)
{
  LongValue long_value;
  return follower_.read([&](Attempt& attempt) __attribute__((always_inline)) {
    const IndexRoot& root = root_.enter(attempt.storage());
    Ref chain = 0;
    const LogRecord* pointer = nullptr;
    const bool found = find(attempt, root, key, [&](const typename Layout::Record& record, const LogRecord* write) {
      chain = record.overflow;
      pointer = write;
      if (chain != 0) return;
      long_value.first = 0;
      char* const copy = room(record.value.size());
      if (!record.value.empty()) racy_copy(copy, record.value.data(), record.value.size());
    });
    if (found && chain != 0) {
      const OverflowPiece header = header_of(attempt, chain, pointer);
      if (header.next() == 0) long_value.first = 0;  // One block may be reused for another value with the same header.
      copy_long_value(attempt, chain, header, room, long_value);
      if (header.next() != 0 && root.state.load() == 0) return true;  // Hashing the copy needs no valid attempt.
    }
    root_.leave(attempt, root);
    return found;
  });
}

template <NodeLayout Layout>
bool FollowedIndex<Layout>::contains(Key key) const {
  return follower_.read([&](Attempt& attempt) {
    const IndexRoot& root = root_.enter(attempt.storage());
    const bool found = find(attempt, root, key, [](const typename Layout::Record&, const LogRecord*) {});
    root_.leave(attempt, root);
    return found;
  });
}

}  // namespace pmtree::detail
