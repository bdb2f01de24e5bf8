#include "pmtree/detail/data/node_validator.hpp"

#include <algorithm>
#include <utility>

#include "pmtree/detail/data/packed_layout.hpp"
#include "pmtree/detail/data/word_layout.hpp"

namespace pmtree::detail {

std::span<const std::byte> StrictInspector::overflow_block(Ref /*holder*/, Ref ref) {
  const std::size_t bytes = storage_.block_bytes(ref, Layer::overflow);
  return {bytes != 0 ? &storage_.at<std::byte>(ref) : nullptr, bytes};
}

template <NodeLayout Layout>
void NodeValidator<Layout>::validate(Ref ref, const Node& node, std::uint64_t slots, std::optional<Key> next_anchor,
                                     const Visitor& visit) {
  keys_.clear();
  long_keys_.clear();
  const bool all_fit = Layout::slots_are_sound(node, slots);
  // While the keys ascend, one comparison shows that a key is in order, above the anchor, and not there twice.
  bool ascends = true;
  for (; slots != 0; slots &= slots - 1) {
    const unsigned slot = lowest_bit(slots);
    if (!all_fit && !Layout::slots_are_sound(node, bit(slot))) {
      inspector_.damaged(ref, "a data node's records overlap or overrun");
      continue;
    }
    const std::optional<Stored> stored = read(ref, node, slot, visit != nullptr);
    if (!stored) continue;
    const Key key = stored->record.key;
    const bool follows = ascends && !keys_.empty() && keys_.back() < key;
    if (!Layout::has_sizes(schema_, key, stored->value_bytes)) {
      inspector_.damaged(ref, "a record has the wrong length");
    } else if ((!follows && key < Layout::anchor(node)) || !Layout::may_cover(node, key) ||
               (next_anchor && key >= *next_anchor)) {
      inspector_.damaged(ref, "a key is in the wrong node");
    } else if (typename Layout::LookupKey(key).fingerprint() != node.fingerprints[slot]) {
      inspector_.damaged(ref, "a key does not match its fingerprint");
    } else {
      ascends = follows || keys_.empty();
      keys_.push_back(key);
      if (visit) visit(stored->record);
    }
  }
  if (ascends) return;
  if (!std::ranges::is_sorted(keys_)) {
    if (node.is_sorted()) inspector_.damaged(ref, "a sorted node's keys are out of order");
    // Unlike `std::sort`, a heap sort stays within its bounds if another process changes the keys.
    std::ranges::make_heap(keys_);
    std::ranges::sort_heap(keys_);
  }
  if (std::adjacent_find(keys_.begin(), keys_.end()) != keys_.end()) inspector_.damaged(ref, "a key occurs twice");
}

template <>
auto NodeValidator<WordLayout>::read(Ref /*ref*/, const Node& node, unsigned slot, bool /*with_value*/)
    -> std::optional<Stored> {
  return Stored{{node.slots[slot].key.load(), node.slots[slot].value.load()}, sizeof(Word)};
}

template <NodeLayout Layout>
bool NodeValidator<Layout>::read_extent(Ref holder, Ref extent, std::size_t value_bytes, bool with_value) {
  const std::size_t least_bytes = std::min(value_bytes, kChunkBytes);
  for (std::size_t done = 0; done < value_bytes; done += kChunkBytes) {
    const std::span<const std::byte> block = inspector_.extent_block(holder, extent + done, least_bytes);
    if (block.size() < least_bytes) {
      inspector_.damaged(holder, "the pointer to a long value is damaged");
      return false;
    }
    if (with_value)
      long_value_.append(reinterpret_cast<const char*>(block.data()), std::min(kChunkBytes, value_bytes - done));
  }
  return true;
}

/// Returns the size of the value. It ends, since each piece leaves less of the value to the next.
template <NodeLayout Layout>
std::optional<std::size_t> NodeValidator<Layout>::read_chain(Ref holder, Ref ref, bool holds_key, bool with_value) {
  constexpr std::size_t kOverflows = PackedLayout::kOverflows;
  long_value_.clear();
  std::size_t value_bytes = 0;
  for (std::optional<std::size_t> remaining; remaining != 0;) {
    const std::span<const std::byte> block = inspector_.overflow_block(holder, ref);
    if (block.size() < sizeof(OverflowPiece)) {
      inspector_.damaged(holder, "the pointer to an overflow record is damaged");
      return std::nullopt;
    }
    const auto piece = racy_load<OverflowPiece>(block.data());  // Another process may be changing the block.
    const std::string_view payload(reinterpret_cast<const char*>(block.data()) + sizeof piece,
                                   block.size() - sizeof piece);
    const bool starts_well =
        holds_key ? piece.key_bytes >= kOverflows : piece.key_bytes == 0 && piece.value_bytes >= kOverflows;
    if (!(remaining || starts_well) || !piece_is_sound(piece, block.size(), remaining)) {
      inspector_.damaged(ref, "an overflow record is damaged");
      return std::nullopt;
    }
    if (!remaining) value_bytes = piece.value_bytes;
    if (piece.key_bytes != 0) long_keys_.emplace_back(payload.substr(0, piece.key_bytes));
    if (piece.extent() != 0) {
      return read_extent(ref, piece.extent(), value_bytes, with_value) ? std::optional(value_bytes) : std::nullopt;
    }
    if (with_value) long_value_ += payload.substr(piece.key_bytes, piece.part_bytes());
    remaining = piece.value_bytes - piece.part_bytes();
    holder = std::exchange(ref, piece.next());
  }
  return value_bytes;
}

template <>
auto NodeValidator<PackedLayout>::read(Ref ref, const Node& node, unsigned slot, bool with_value)
    -> std::optional<Stored> {
  const PackedLayout::Stored stored(node, slot);
  Key key = stored.suffix();
  if (const Key prefix = node.prefix(); !prefix.empty()) {
    constexpr std::size_t kRoom = 2 * PackedLayout::kOverflows;  // For any lengths: another process may change them.
    joined_keys_.resize(kSlots * kRoom);
    char* const start = &joined_keys_[slot * kRoom];
    key = {start, append_bytes(append_bytes(start, prefix), key)};
  }
  if (!stored.overflows()) return Stored{{key, stored.value()}, stored.value().size()};
  const std::optional<std::size_t> value_bytes = read_chain(ref, stored.overflow(), stored.key_overflows(), with_value);
  if (!value_bytes) return std::nullopt;
  return Stored{{stored.key_overflows() ? long_keys_.back() : key, long_value_}, *value_bytes};
}

}  // namespace pmtree::detail
