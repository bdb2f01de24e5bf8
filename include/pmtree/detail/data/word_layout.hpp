#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "pmtree/detail/data/layout.hpp"
#include "pmtree/detail/platform/simd.hpp"

namespace pmtree::detail {

/// Nodes for keys and values of at most eight bytes each. A key is its encoded bytes as a big-endian number, padded on
/// the right. `low` is the anchor, and `high` the greatest key that the node covers.
/// layout.hpp says what each member is for.
struct WordLayout {
  using Key = std::uint64_t;
  using Value = std::uint64_t;
  using OwnedKey = Key;
  using OwnedValue = Value;
  static constexpr bool kFixedSize = true;

  struct Record {
    Key key;
    Value value;
  };

  struct Node : DataNode {
    struct Slot {
      Word key;
      Word value;
    };
    std::array<Slot, kSlots> slots;
  };
  static_assert(sizeof(Node) == 1152);
  static constexpr std::size_t kScanBytes = sizeof(Node);

  /// A record takes the first free slot from its key's home line on. That is no part of the format, but lets a lookup
  /// fetch the record's likely line together with the header, so that most take one cache miss instead of two.
  class LookupKey {
   public:
    LookupKey() = default;
    explicit LookupKey(Key key) noexcept
        : key_(key), bytes_(key), hash_(static_cast<std::uint32_t>((key ^ key >> 32) * 0x9e3779b97f4a7c15 >> 32)) {}
    [[nodiscard]] Key key() const noexcept { return key_; }
    [[nodiscard]] std::string_view bytes() const noexcept { return bytes_.first(8); }
    [[nodiscard]] std::uint8_t fingerprint() const noexcept { return static_cast<std::uint8_t>(hash_ >> 24); }
    [[nodiscard]] std::uint32_t hash() const noexcept { return hash_; }
    [[nodiscard]] unsigned home() const noexcept { return hash_ >> 18 & 60; }
    /// The first of `slots` from home on. There must be one.
    [[nodiscard]] unsigned nearest(std::uint64_t slots) const noexcept {
      return (lowest_bit(std::rotr(slots, static_cast<int>(home()))) + home()) % kSlots;
    }

   private:
    Key key_;
    WordBytes bytes_;
    std::uint32_t hash_;
  };

  [[gnu::always_inline]] static void prefetch_for(const Node& node, const LookupKey& lookup) noexcept {
    prefetch(&node, sizeof(DataNode));
    prefetch(&node.slots[lookup.home()], 2 * kLineBytes);
  }

  [[gnu::always_inline]] static void prefetch_for_write(const Node& node, const LookupKey& lookup) noexcept {
    prefetch_to_write(&node, sizeof(DataNode));
    prefetch_to_write(&node.slots[lookup.home()], 2 * kLineBytes);
  }

  [[gnu::always_inline]] static void prefetch_header(const Node& node, const LookupKey& lookup) noexcept {
    prefetch_for(node, lookup);
  }

  /// Its next likeliest lines, for a caller whose cache misses will overlap with no other lookup's.
  [[gnu::always_inline]] static void prefetch_record(const Node& node, const LookupKey& lookup,
                                                     std::size_t lines = 2) noexcept {
    prefetch(&node.slots[(lookup.home() + 8) % kSlots], lines * kLineBytes);
  }

  [[nodiscard, gnu::always_inline]] static unsigned find(const Storage& /*storage*/, const Node& node,
                                                         const LookupKey& lookup, Version /*seen*/) noexcept {
    return find(node, lookup);
  }
  [[nodiscard, gnu::always_inline]] static unsigned find(const Node& node, const LookupKey& lookup) noexcept {
    std::uint64_t matches = match_bytes(node.fingerprints.data(), lookup.fingerprint()) & node.bitmap.load();
    while (matches != 0) {
      const unsigned slot = lookup.nearest(matches);
      if (node.slots[slot].key.load() == lookup.key()) [[likely]] {
        return slot;
      }
      matches &= ~bit(slot);
    }
    return kNoSlot;
  }

  template <class Sink>
  [[nodiscard, gnu::always_inline]] static bool read_value(const Storage& /*storage*/, const Node& node, unsigned slot,
                                                           Version seen, Sink& sink) {
    sink.take(node.slots[slot].value.load());
    return node.lock.validate(seen);
  }

  [[nodiscard]] static bool covers(const Storage& /*storage*/, const Node& node, Key key) noexcept {
    return key <= node.high.load() && !node.dead();
  }

  [[nodiscard]] static Key anchor(const Node& node) noexcept { return node.low.load(); }
  [[nodiscard]] static std::size_t block_bytes(const Node& /*node*/) noexcept { return sizeof(Node); }
  [[nodiscard]] static std::size_t used_bytes(const Node& /*node*/) noexcept { return sizeof(Node); }
  [[nodiscard]] static bool is_full(const Node& /*node*/, std::uint64_t bitmap) noexcept {
    return bitmap == UINT64_MAX;
  }
  [[nodiscard]] static constexpr bool overflows(const Node& /*node*/, unsigned /*slot*/) noexcept { return false; }
  [[nodiscard]] static constexpr Ref chain(const Node& /*node*/, unsigned /*slot*/) noexcept { return 0; }
  [[nodiscard]] static constexpr bool overflows(const Record& /*record*/) noexcept { return false; }

  // A node of words has no prefix.
  [[nodiscard]] static Record suffix_record(const Storage& /*storage*/, const Node& node, unsigned slot) noexcept {
    return {node.slots[slot].key.load(), node.slots[slot].value.load()};
  }
  [[nodiscard]] static auto suffix_reader(const Storage& /*storage*/, const Node& node) noexcept {
    return [&node](unsigned slot) { return node.slots[slot].key.load(); };
  }
  [[nodiscard]] static Record record(const Storage& storage, const Node& node, unsigned slot,
                                     char*& /*keys*/) noexcept {
    return suffix_record(storage, node, slot);
  }
  [[nodiscard]] static bool copy_out(const Storage& storage, const Node& node, const std::uint8_t* slots,
                                     std::ptrdiff_t step, std::span<Record> records, char* /*keys*/) noexcept {
    for (Record& own : records) own = suffix_record(storage, node, *std::exchange(slots, slots + step));
    return false;
  }
  [[nodiscard]] static std::optional<Key> suffix_of(const Node& /*node*/, Key key) noexcept { return key; }
  [[nodiscard]] static constexpr std::size_t prefix_bytes(const Node& /*node*/) noexcept { return 0; }
  [[nodiscard]] static constexpr std::size_t shared_suffix_bytes(const Node& /*node*/) noexcept { return 0; }
  [[nodiscard]] static constexpr std::size_t key_room(const Node& /*node*/) noexcept { return 0; }
  [[nodiscard]] static constexpr std::size_t prefix_for(Key /*anchor*/, std::span<const Record> /*records*/) noexcept {
    return 0;
  }

  [[nodiscard]] static bool value_equals(const Storage& /*storage*/, const Node& node, unsigned slot,
                                         Value value) noexcept {
    return node.slots[slot].value.load() == value;
  }

  [[nodiscard]] static std::uint64_t checksum(const Node& node, unsigned slot, std::uint64_t salt) noexcept {
    const Record stored = {node.slots[slot].key.load(), node.slots[slot].value.load()};
    return checksum(node, slot, stored, racy_load<std::uint8_t>(&node.fingerprints[slot]), salt);
  }
  [[nodiscard, gnu::always_inline]] static std::uint64_t checksum(const Node& /*node*/, unsigned /*slot*/,
                                                                  const Record& record, std::uint8_t fingerprint,
                                                                  std::uint64_t salt) noexcept {
    return mix(mix(record.key ^ salt) + record.value) ^ std::uint64_t{fingerprint} << 56;
  }

  [[nodiscard, gnu::always_inline]] static unsigned place(Node& node, std::uint64_t occupied, const LookupKey& lookup,
                                                          const Record& record) noexcept {
    if (occupied == UINT64_MAX) return kNoSlot;
    const unsigned slot = lookup.nearest(~occupied);
    node.slots[slot].key.store(record.key);
    node.slots[slot].value.store(record.value);
    node.fingerprints[slot] = lookup.fingerprint();
    return slot;
  }

  [[gnu::always_inline]] static void flush_slot(const Persistence& persistence, const Node& node,
                                                unsigned slot) noexcept {
    flush_record(persistence, node, slot);
    flush_fingerprints(persistence, node);
  }
  /// Flushes no line twice.
  static void flush_slots(const Persistence& persistence, const Node& node, std::uint64_t slots) noexcept {
    constexpr unsigned kInLine = kLineBytes / sizeof node.slots[0];
    while (slots != 0) {
      const unsigned first = lowest_bit(slots) / kInLine * kInLine;
      flush_record(persistence, node, first);
      slots &= ~((bit(kInLine) - 1) << first);
    }
    flush_fingerprints(persistence, node);
  }

  [[nodiscard]] static std::size_t bytes_for(Key /*anchor*/, std::span<const Record> /*records*/, std::size_t /*slots*/,
                                             std::size_t /*prefix_bytes*/ = 0) noexcept {
    return sizeof(Node);
  }
  [[nodiscard]] static std::size_t bytes_for(const Node& /*node*/, std::size_t /*slots*/) noexcept {
    return sizeof(Node);
  }
  [[nodiscard]] static constexpr std::size_t stored_bytes(const Record& /*record*/,
                                                          std::size_t /*prefix_bytes*/) noexcept {
    return 2 * sizeof(Word);
  }
  [[nodiscard]] static constexpr bool shortens(const Node& /*node*/, std::uint64_t /*gone*/,
                                               std::size_t /*added_bytes*/) noexcept {
    return false;
  }
  [[nodiscard]] static std::size_t written_for(Key /*anchor*/, std::span<const Record> /*records*/,
                                               std::size_t /*prefix_bytes*/ = 0) noexcept {
    return sizeof(Node);
  }

  static void fill(Node& node, std::size_t /*block_bytes*/, Key anchor, std::span<const Record> records,
                   std::size_t /*prefix_bytes*/ = 0) noexcept {
    std::uint64_t bitmap = 0;
    for (const Record& record : records) bitmap |= bit(place(node, bitmap, LookupKey(record.key), record));
    node.bitmap.store(bitmap);
    node.low.store(anchor);
  }

  [[nodiscard]] static std::uint64_t bound(const Node& /*node*/, const Node* next) noexcept {
    return next != nullptr ? anchor(*next) - 1 : UINT64_MAX;
  }

  [[nodiscard]] static std::size_t separator_bytes(Key left, Key right) noexcept {
    return static_cast<std::size_t>(std::countl_zero(left ^ right)) / 8 + 1;
  }
  [[nodiscard]] static Key separator(Key left, Key right) noexcept {
    return right & UINT64_MAX << (64 - 8 * separator_bytes(left, right));
  }

  [[nodiscard]] static Key key_from_bytes(std::string_view bytes) noexcept { return leading_word(bytes); }
  [[nodiscard]] static Value value_from_bytes(std::string_view bytes) noexcept {
    Value value = 0;
    append_bytes(reinterpret_cast<char*>(&value), bytes.substr(0, sizeof value));
    return value;
  }

  /// Without its trailing zeros.
  [[nodiscard]] static std::string spell(Key anchor) {
    return std::string(WordBytes(anchor).first(8 - static_cast<std::size_t>(std::countr_zero(anchor)) / 8));
  }

  [[nodiscard]] static constexpr std::size_t skippable(Key /*a*/, Key /*b*/) noexcept { return 0; }
  [[nodiscard]] static constexpr std::uint64_t sort_word(Key key, std::size_t /*skipped*/) noexcept { return key; }

  [[nodiscard]] static bool anchor_is_sound(const Node& /*node*/, std::size_t block_bytes) noexcept {
    return block_bytes >= sizeof(Node);
  }
  [[nodiscard]] static bool slots_are_sound(const Node& /*node*/, std::uint64_t /*bitmap*/) noexcept { return true; }
  [[nodiscard]] static std::uint64_t hash_records(const Node& node, std::uint64_t bitmap, std::uint64_t seed) noexcept {
    std::array<std::uint64_t, 2 * kSlots> words;
    std::size_t count = 0;
    for (; bitmap != 0; bitmap &= bitmap - 1) {
      words[count++] = node.slots[lowest_bit(bitmap)].key.load();
      words[count++] = node.slots[lowest_bit(bitmap)].value.load();
    }
    return count != 0 ? hash_bytes(words.data(), count * sizeof(Word), seed) : seed;
  }
  [[nodiscard]] static bool may_cover(const Node& node, Key key) noexcept { return key <= node.high.load(); }
  [[nodiscard]] static bool has_sizes(const Schema& schema, Key key, std::size_t /*value_bytes*/) noexcept {
    return schema.key_bytes == 8 || key << 8 * schema.key_bytes == 0;
  }

 private:
  [[gnu::always_inline]] static void flush_record(const Persistence& persistence, const Node& node,
                                                  unsigned slot) noexcept {
    persistence.flush(Site::word_record, &node.slots[slot], 1);
  }
  [[gnu::always_inline]] static void flush_fingerprints(const Persistence& persistence, const Node& node) noexcept {
    persistence.flush(Site::word_fingerprint, &node.fingerprints, 1);
  }
};
static_assert(NodeLayout<WordLayout>);

}  // namespace pmtree::detail
