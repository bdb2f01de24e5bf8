#include "pmtree/detail/data/packed_layout.hpp"

#include <algorithm>

namespace pmtree::detail {
namespace {

using Node = PackedLayout::Node;
using Record = PackedLayout::Record;

constexpr std::size_t kOverflows = PackedLayout::kOverflows;
constexpr std::size_t kLargestRecord = 2 + 2 * (kOverflows - 1);

std::size_t stored_bytes(const Record& record) noexcept {
  return 2 + (record.key.size() < kOverflows ? record.key.size() : 0) +
         (record.overflow != 0 ? sizeof(Ref) : record.value.size());
}

std::size_t stored_bytes(std::span<const Record> records) noexcept {
  std::size_t total = 0;
  for (const Record& record : records) total += stored_bytes(record);
  return total;
}

char* write_record(char* to, const Record& record) noexcept {
  *to++ = static_cast<char>(std::min(record.key.size(), kOverflows));
  *to++ = static_cast<char>(record.overflow != 0 ? kOverflows : record.value.size());
  if (record.key.size() < kOverflows) to = append_bytes(to, record.key);
  if (record.overflow == 0) return append_bytes(to, record.value);
  const std::uint64_t link =
      record.key.size() < kOverflows ? record.overflow : link_to_key(record.overflow, record.key);
  return append_bytes(to, {reinterpret_cast<const char*>(&link), sizeof link});
}

/// Whether the slot, and the record that it claims to hold, lie within the heap.
bool slot_is_sound(const Node& node, unsigned slot) noexcept {
  const std::size_t end = node.start(slot + 1);
  if (node.start(slot) + 2 > end || end > node.heap_bytes()) return false;
  const PackedLayout::Stored stored(node, slot);
  return node.start(slot) + stored.bytes().size() <= end && (stored.overflows() || !stored.key_overflows());
}

}  // namespace

std::uint64_t PackedLayout::checksum(const Node& node, unsigned slot, std::uint64_t salt) noexcept {
  // Only a record that lies wholly in its node is ever written under an intent.
  if (!slot_is_sound(node, slot) || Stored(node, slot).overflows()) return mix(salt);
  const Stored stored(node, slot);
  return checksum(node, slot, {stored.key(), stored.value()}, node.fingerprints[slot], salt);
}

std::uint64_t PackedLayout::checksum(const Node& node, unsigned slot, const Record& record, std::uint8_t fingerprint,
                                     std::uint64_t salt) noexcept {
  const std::uint64_t seed = salt ^ (node.start(slot + 1) << 8 | fingerprint);
  return hash_bytes(record.value.data(), record.value.size(), hash_bytes(record.key.data(), record.key.size(), seed));
}

unsigned PackedLayout::place(Node& node, std::uint64_t occupied, const LookupKey& lookup,
                             const Record& record) noexcept {
  const std::size_t bytes = stored_bytes(record);
  const unsigned cut = slots_cut(occupied);
  unsigned slot = kNoSlot;
  std::size_t room = SIZE_MAX;
  for (std::uint64_t holes = ~occupied & (slot_bit(cut) - 1); holes != 0 && room != bytes; holes &= holes - 1) {
    const unsigned hole = lowest_bit(holes);
    if (const std::size_t size = node.ends[hole] - node.start(hole); size >= bytes && size < room) {
      slot = hole;
      room = size;
    }
  }
  if (slot == kNoSlot) {
    if (cut == kSlots || node.start(cut) + bytes > node.heap_bytes()) return kNoSlot;
    slot = cut;
    node.ends[slot] = static_cast<std::uint16_t>(node.start(slot) + bytes);
  }
  write_record(node.heap() + node.start(slot), record);
  node.fingerprints[slot] = lookup.fingerprint();
  return slot;
}

void PackedLayout::flush_slot(const Persistence& persistence, const Node& node, unsigned slot) noexcept {
  persistence.flush(Site::packed_record, node.heap() + node.start(slot), node.start(slot + 1) - node.start(slot));
  persistence.flush(Site::packed_fingerprint, &node.fingerprints, 1);
  persistence.flush(Site::slot_end, &node.ends[slot], 1);
}

std::size_t PackedLayout::bytes_for(Key anchor, std::span<const Record> records, std::size_t slots) noexcept {
  const std::size_t heap = records.empty() ? 0 : stored_bytes(records) * slots / records.size();
  return std::max(kLeastNodeBytes, sizeof(Node) + anchor.size() + heap);
}

std::size_t PackedLayout::bytes_for(const Node& node, std::size_t slots) noexcept {
  const std::uint64_t bitmap = node.bitmap.load();
  const std::size_t heap = bitmap == 0 ? 0 : bytes_in(node, bitmap) * slots / count_bits(bitmap);
  return std::max(kLeastNodeBytes, sizeof(Node) + node.anchor_bytes() + heap);
}

std::size_t PackedLayout::written_for(Key anchor, std::span<const Record> records) noexcept {
  return sizeof(Node) + anchor.size() + stored_bytes(records);
}

void PackedLayout::fill(Node& node, std::size_t block_bytes, Key anchor, std::span<const Record> records) noexcept {
  const std::uint64_t heap_bytes = std::min(block_bytes - sizeof(Node) - anchor.size(), kSlots * kLargestRecord);
  node.low.store(heap_bytes << 32 | anchor.size());
  node.ends = {};  // A reader with an old bitmap may use any of them, and must stay near the node.
  char* const heap = append_bytes(node.tail(), anchor);
  char* end = heap;
  for (std::size_t slot = 0; slot < records.size(); ++slot) {
    end = write_record(end, records[slot]);
    node.ends[slot] = static_cast<std::uint16_t>(end - heap);
    node.fingerprints[slot] = LookupKey(records[slot].key).fingerprint();
  }
  node.bitmap.store(slot_bit(static_cast<unsigned>(records.size())) - 1);
}

std::uint64_t PackedLayout::bound(const Node& node, const Node* next) noexcept {
  if (next == nullptr) return 0;
  const std::uint64_t shared = common_prefix(anchor(node), anchor(*next));
  return shared << 48 | leading_word(anchor(*next), shared) >> 16;
}

bool PackedLayout::anchor_is_sound(const Node& node, std::size_t block_bytes) noexcept {
  return block_bytes >= kLeastNodeBytes && node.low.load() == (node.heap_bytes() << 32 | node.anchor_bytes()) &&
         sizeof(Node) + node.anchor_bytes() + node.heap_bytes() <= block_bytes;
}

bool PackedLayout::slots_are_sound(const Node& node, std::uint64_t bitmap) noexcept {
  for (unsigned slot = 0; slot < slots_cut(bitmap); ++slot) {
    if (node.start(slot) > node.start(slot + 1)) return false;
    if ((bitmap & bit(slot)) != 0 && !slot_is_sound(node, slot)) return false;
  }
  return true;
}

/// Free slots are left out, since they are written before the change that takes them commits.
std::uint64_t PackedLayout::hash_records(const Node& node, std::uint64_t bitmap, std::uint64_t seed) noexcept {
  seed = hash_bytes(node.tail(), node.anchor_bytes(), seed);
  while (bitmap != 0) {
    const unsigned first = lowest_bit(bitmap);
    const unsigned end = first + static_cast<unsigned>(std::countr_one(bitmap >> first));
    const std::size_t from = node.start(first);
    const std::size_t to = node.start(end);
    if (from > to || to > node.heap_bytes()) return ~seed;
    seed = hash_bytes(&node.ends[first], (end - first) * sizeof(std::uint16_t), seed + from);
    seed = hash_bytes(node.heap() + from, to - from, seed);
    bitmap &= ~(slot_bit(end) - 1);
  }
  return seed;
}

bool PackedLayout::may_cover(const Node& node, Key key) noexcept {
  if (node.next.load() == 0) return true;
  const std::uint64_t high = node.high.load();
  const std::size_t shared = high >> 48;
  return key.starts_with(anchor(node).substr(0, shared)) && leading_word(key, shared) >> 16 <= (high & (bit(48) - 1));
}

}  // namespace pmtree::detail
