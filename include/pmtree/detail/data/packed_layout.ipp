#include "pmtree/detail/data/packed_layout.hpp"

#include <algorithm>

namespace pmtree::detail {
namespace {

using Node = PackedLayout::Node;
using Record = PackedLayout::Record;

constexpr std::size_t kOverflows = PackedLayout::kOverflows;
constexpr std::size_t kLargestRecord = 2 + 2 * (kOverflows - 1);

/// Fewer records tell too little of the keys to come, and each that lacks the prefix has the node rebuilt.
constexpr std::size_t kLeastRecordsForPrefix = 16;
/// A new node gives up room for so many records rather than take one more block of the media.
constexpr std::size_t kSpareSlots = 3;
constexpr std::size_t kMostPadding = 32;

std::size_t total_bytes(std::span<const Record> records, std::size_t prefix_bytes) noexcept {
  std::size_t total = 0;
  for (const Record& record : records) total += PackedLayout::stored_bytes(record, prefix_bytes);
  return total;
}

char* write_record(char* to, const Record& record, std::size_t prefix_bytes) noexcept {
  const bool holds_key = record.key.size() < kOverflows;
  *to++ = static_cast<char>(holds_key ? record.key.size() - prefix_bytes : kOverflows);
  *to++ = static_cast<char>(record.overflow != 0 ? kOverflows : record.value.size());
  if (holds_key) to = append_short(to, record.key.substr(prefix_bytes));
  if (record.overflow == 0) return append_bytes(to, record.value);
  const std::uint64_t link = holds_key ? record.overflow : link_to_key(record.overflow, record.key);
  return append_bytes(to, {reinterpret_cast<const char*>(&link), sizeof link});
}

/// A slot takes the last few bytes of a block of the media if another like it would not fit there, and so dirty two.
std::size_t padded_end(const Node& node, std::size_t end, std::size_t bytes) noexcept {
  const std::size_t rest = -reinterpret_cast<std::uintptr_t>(node.heap() + end) % kMediaBytes;
  return rest < std::min(bytes, kMostPadding) ? std::min(end + rest, node.heap_bytes()) : end;
}

/// Whether the slot, and the record that it claims to hold, lie within the heap.
bool slot_is_sound(const Node& node, unsigned slot) noexcept {
  const std::size_t end = node.start(slot + 1);
  if (node.start(slot) + 2 > end || end > node.heap_bytes()) return false;
  const PackedLayout::Stored stored(node, slot);
  return node.start(slot) + stored.bytes().size() <= end &&
         (stored.key_overflows() ? stored.overflows() : node.prefix_bytes() + stored.suffix().size() < kOverflows);
}

std::uint64_t slot_checksum(const Node& node, unsigned slot, std::string_view suffix, std::string_view value,
                            std::uint8_t fingerprint, std::uint64_t salt) noexcept {
  const std::uint64_t seed = salt ^ (node.start(slot + 1) << 8 | fingerprint);
  return hash_bytes(value.data(), value.size(), hash_bytes(suffix.data(), suffix.size(), seed));
}

}  // namespace

std::uint64_t PackedLayout::checksum(const Node& node, unsigned slot, std::uint64_t salt) noexcept {
  // Only a record that lies wholly in its node is ever written under an intent.
  if (!slot_is_sound(node, slot) || Stored(node, slot).overflows()) return mix(salt);
  const Stored stored(node, slot);
  return slot_checksum(node, slot, stored.suffix(), stored.value(), node.fingerprints[slot], salt);
}

std::uint64_t PackedLayout::checksum(const Node& node, unsigned slot, const Record& record, std::uint8_t fingerprint,
                                     std::uint64_t salt) noexcept {
  return slot_checksum(node, slot, record.key.substr(node.prefix_bytes()), record.value, fingerprint, salt);
}

unsigned PackedLayout::place(Node& node, std::uint64_t occupied, const LookupKey& lookup,
                             const Record& record) noexcept {
  if (!has_start(record.key, node.prefix())) return kNoSlot;
  const std::size_t bytes = stored_bytes(record, node.prefix_bytes());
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
    node.ends[slot] = static_cast<std::uint16_t>(padded_end(node, node.start(slot) + bytes, bytes));
  }
  write_record(node.heap() + node.start(slot), record, node.prefix_bytes());
  node.fingerprints[slot] = lookup.fingerprint();
  return slot;
}

[[gnu::flatten]] void PackedLayout::flush_slot(const Persistence& persistence, const Node& node,
                                               unsigned slot) noexcept {
  flush_slots(persistence, node, bit(slot));
}

/// The ends come last, since reading a line that has just been flushed waits for the media.
void PackedLayout::flush_slots(const Persistence& persistence, const Node& node, std::uint64_t slots) noexcept {
  const unsigned first = lowest_bit(slots);
  const unsigned end = slots_cut(slots);
  for (; slots != 0; slots &= slots - 1) {
    const unsigned slot = lowest_bit(slots);
    persistence.flush(Site::packed_record, node.heap() + node.start(slot), node.start(slot + 1) - node.start(slot));
  }
  persistence.flush(Site::packed_fingerprint, &node.fingerprints, 1);
  persistence.flush(Site::slot_end, &node.ends[first], (end - first) * sizeof node.ends[0]);
}

bool PackedLayout::copy_out(const Storage& storage, const Node& node, const std::uint8_t* slots, std::ptrdiff_t step,
                            std::span<Record> records, char* keys) {
  // In steps of one size: GCC makes `rep movs` of a copy whose size fits a byte, and that is slow to start on Intel.
  const auto copy_and_more = [](char* to, const char* from, std::size_t bytes) {
    std::memcpy(to, from, kCopySlack);
    for (std::size_t at = kCopySlack; at < bytes; at += kCopySlack) std::memcpy(to + at, from + at, kCopySlack);
  };
  // Read once, since the compiler must assume that each key's bytes overwrite them.
  const char* const heap = node.heap();
  const std::string_view prefix = node.prefix();
  std::array<std::uint16_t, kSlots + 1> starts;
  starts[0] = 0;
  std::memcpy(&starts[1], &node.ends, sizeof node.ends);

  bool any_chain = false;
  const auto copy_all = [&](const auto& whole_key) {
    for (Record& own : records) {
      const unsigned slot = *std::exchange(slots, slots + step);
      const char* const start = heap + starts[slot];
      const Key suffix(start + 2, static_cast<std::uint8_t>(start[0]));
      const std::size_t value_bytes = static_cast<std::uint8_t>(start[1]);
      if (value_bytes != kOverflows) {
        own = {whole_key(suffix), {suffix.data() + suffix.size(), value_bytes}};
        continue;
      }
      any_chain = true;
      if (suffix.size() == kOverflows) [[unlikely]] {
        own = record(storage, node, slot, keys);
      } else {
        own = {whole_key(suffix), {}, racy_load<Ref>(suffix.data() + suffix.size()) & kRefBits};
      }
    }
  };
  const auto after_prefix = [&](Key suffix) {
    copy_and_more(keys + prefix.size(), suffix.data(), suffix.size());
    const std::size_t bytes = prefix.size() + suffix.size();
    return Key(std::exchange(keys, keys + bytes), bytes);
  };
  using Sixteen [[gnu::vector_size(16)]] = char;
  if (prefix.empty()) {
    copy_all([](Key suffix) { return suffix; });
  } else if (prefix.size() <= sizeof(Sixteen)) {
    Sixteen in_register;
    std::memcpy(&in_register, prefix.data(), sizeof in_register);
    copy_all([&](Key suffix) {
      std::memcpy(keys, &in_register, sizeof in_register);
      return after_prefix(suffix);
    });
  } else {
    copy_all([&](Key suffix) {
      copy_and_more(keys, prefix.data(), prefix.size());
      return after_prefix(suffix);
    });
  }
  return any_chain;
}

std::size_t PackedLayout::prefix_for(Key anchor, std::span<const Record> records) noexcept {
  if (records.size() < kLeastRecordsForPrefix) return 0;
  return common_prefix(anchor.substr(0, kOverflows - 1), records.back().key);
}

/// A node that is to fill up takes whole blocks of the media. Its header then lies in one, which a write dirties alone.
std::size_t PackedLayout::bytes_for(Key anchor, std::span<const Record> records, std::size_t slots,
                                    std::size_t prefix_bytes) noexcept {
  const bool fills_up = slots == kSlots;
  if (fills_up) slots = std::max(kSlots - kSpareSlots, records.size() + 1);
  const std::size_t heap = records.empty() ? 0 : total_bytes(records, prefix_bytes) * slots / records.size();
  return std::max(kLeastNodeBytes, round_up(sizeof(Node) + anchor.size() + heap, fills_up ? kMediaBytes : 1));
}

std::size_t PackedLayout::bytes_for(const Node& node, std::size_t slots) noexcept {
  const std::uint64_t bitmap = node.bitmap.load();
  const std::size_t heap = bitmap == 0 ? 0 : bytes_in(node, bitmap) * slots / count_bits(bitmap);
  return std::max(kLeastNodeBytes, sizeof(Node) + node.anchor_bytes() + heap);
}

std::size_t PackedLayout::written_for(Key anchor, std::span<const Record> records, std::size_t prefix_bytes) noexcept {
  return sizeof(Node) + anchor.size() + total_bytes(records, prefix_bytes);
}

void PackedLayout::fill(Node& node, std::size_t block_bytes, Key anchor, std::span<const Record> records,
                        std::size_t prefix_bytes) noexcept {
  const std::uint64_t heap_bytes = std::min(block_bytes - sizeof(Node) - anchor.size(), kSlots * kLargestRecord);
  node.low.store(heap_bytes << 32 | prefix_bytes << 16 | anchor.size());
  node.ends = {};  // A reader with an old bitmap may use any of them, and must stay near the node.
  char* const heap = append_bytes(node.tail(), anchor);
  char* end = heap;
  for (std::size_t slot = 0; slot < records.size(); ++slot) {
    end = write_record(end, records[slot], prefix_bytes);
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
  return block_bytes >= kLeastNodeBytes &&
         node.low.load() == (node.heap_bytes() << 32 | node.prefix_bytes() << 16 | node.anchor_bytes()) &&
         node.prefix_bytes() <= std::min(node.anchor_bytes(), kOverflows - 1) &&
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
  if (!key.starts_with(node.prefix())) return false;
  if (node.next.load() == 0) return true;
  const std::uint64_t high = node.high.load();
  const std::size_t shared = high >> 48;
  return key.starts_with(anchor(node).substr(0, shared)) && leading_word(key, shared) >> 16 <= (high & (bit(48) - 1));
}

}  // namespace pmtree::detail
