#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pmtree/detail/data/layout.hpp"
#include "pmtree/detail/data/overflow.hpp"
#include "pmtree/detail/platform/simd.hpp"

namespace pmtree::detail {

/// Nodes for byte strings, with PFtree's packed records. layout.hpp says what each member is for.
///
/// The anchor follows the header, and the heap follows the anchor. Slots are cut from the heap in order: slot i is the
/// bytes from `ends[i - 1]` to `ends[i]`. A free slot below the highest one in use takes any record that fits, and the
/// slots above it are cut anew. So the bitmap alone says what is free, and nothing else has to agree with it.
///
/// A record is a key length, a value length, the key and the value. A length of 255 means that the bytes are in an
/// overflow chain, whose Ref then stands in the value's place. If the key overflows, so does the value, and the
/// Ref has the key's checksum in its spare bits.
///
/// A node may have a *prefix*, as PFtree's leaves do: some leading bytes of its anchor, with which all of its keys
/// start. Its records then hold only the rest of each key, the *suffix*. A key that lacks the prefix fits in no slot,
/// and so has the node rebuilt.
///
/// `low` holds the heap's size (upper half), the prefix's length (third byte) and the anchor's. `high` holds how many
/// bytes the next anchor shares with this one (16 bits) and its next six, which nearly always settle a bound without
/// reading the next node.
struct PackedLayout {
  using Key = std::string_view;
  using Value = std::string_view;
  using OwnedKey = std::string;
  using OwnedValue = std::string;
  static constexpr bool kFixedSize = false;
  static constexpr std::size_t kOverflows = 255;

  struct Record {
    Key key;
    Value value;  ///< Unused once there is a chain.
    Ref overflow = 0;
  };

  struct Node : DataNode {
    std::array<std::uint16_t, kSlots> ends;

    [[nodiscard]] std::size_t anchor_bytes() const noexcept { return static_cast<std::uint16_t>(low.load()); }
    [[nodiscard]] std::size_t prefix_bytes() const noexcept { return static_cast<std::uint8_t>(low.load() >> 16); }
    [[nodiscard]] std::string_view prefix() const noexcept { return {tail(), prefix_bytes()}; }
    [[nodiscard]] std::size_t heap_bytes() const noexcept { return low.load() >> 32; }
    [[nodiscard]] char* tail() const noexcept { return reinterpret_cast<char*>(const_cast<Node*>(this + 1)); }
    [[nodiscard]] char* heap() const noexcept { return tail() + anchor_bytes(); }
    /// Slot 64 starts where slot 63 ends.
    [[nodiscard]] std::size_t start(unsigned slot) const noexcept {
      return slot == 0 ? 0 : racy_load<std::uint16_t>(&ends[slot - 1]);
    }
  };
  static_assert(sizeof(Node) == 256);
  static constexpr std::size_t kScanBytes = 2048;
  static constexpr std::size_t kBlindValueBytes = 1024 + kLineBytes;

  /// A record in a node. Its lengths are read once, since they may be changing.
  class Stored {
   public:
    Stored(const Node& node, unsigned slot) noexcept
        : at_(node.heap() + node.start(slot)), lengths_(racy_load<std::array<std::uint8_t, 2>>(at_)) {}

    [[nodiscard]] bool key_overflows() const noexcept { return lengths_[0] == kOverflows; }
    [[nodiscard]] bool overflows() const noexcept { return lengths_[1] == kOverflows; }
    [[nodiscard]] Key suffix() const noexcept { return {at_ + 2, key_overflows() ? 0U : lengths_[0]}; }
    [[nodiscard]] Value value() const noexcept {
      return {at_ + 2 + suffix().size(), overflows() ? sizeof(Ref) : lengths_[1]};
    }
    /// The chain's Ref, with the checksum of a key that overflows.
    [[nodiscard]] std::uint64_t link() const noexcept { return overflows() ? racy_load<Ref>(value().data()) : 0; }
    [[nodiscard]] Ref overflow() const noexcept { return link() & kRefBits; }
    [[nodiscard]] std::string_view bytes() const noexcept { return {at_, 2 + suffix().size() + value().size()}; }

   private:
    const char* at_;
    std::array<std::uint8_t, 2> lengths_;
  };

  class LookupKey {
   public:
    LookupKey() = default;
    explicit LookupKey(Key key) noexcept
        : key_(key), hash_(static_cast<std::uint32_t>(hash_bytes(key.data(), key.size()))) {}
    [[nodiscard]] Key key() const noexcept { return key_; }
    [[nodiscard]] std::string_view bytes() const noexcept { return key_; }
    [[nodiscard]] std::uint8_t fingerprint() const noexcept { return static_cast<std::uint8_t>(hash_); }
    [[nodiscard]] std::uint32_t hash() const noexcept { return hash_; }

   private:
    Key key_;
    std::uint32_t hash_;
  };

  [[gnu::always_inline]] static void prefetch_header(const Node& node, const LookupKey& /*lookup*/) noexcept {
    prefetch(&node, sizeof(Node) + kLineBytes);  // As far as the anchor.
  }
  /// Only the header says where a record is. But most short ones lie this near, and can arrive together with it.
  [[gnu::always_inline]] static void prefetch_for(const Node& node, const LookupKey& /*lookup*/) noexcept {
    prefetch(&node, 4 * kMediaBytes);
  }
  [[gnu::always_inline]] static void prefetch_for_write(const Node& node, const LookupKey& /*lookup*/) noexcept {
    prefetch_to_write(&node, sizeof(Node));
    prefetch(node.tail(), 4 * kMediaBytes - sizeof(Node));
  }

  /// Starts the second cache miss of a lookup, once the header has arrived. Returns false if the key is not here.
  [[gnu::always_inline]] static bool prefetch_record(const Node& node, const LookupKey& lookup,
                                                     std::size_t lines = 2) noexcept {
    const std::uint64_t matches = match_bytes(node.fingerprints.data(), lookup.fingerprint()) & node.bitmap.load();
    if (matches != 0) prefetch(node.heap() + node.start(lowest_bit(matches)), lines * kLineBytes);
    return matches != 0;
  }

  [[nodiscard, gnu::always_inline]] static unsigned find(const Storage& storage, const Node& node,
                                                         const LookupKey& lookup, Version seen) {
    const Key key = lookup.key();
    std::uint64_t matches = match_bytes(node.fingerprints.data(), lookup.fingerprint()) & node.bitmap.load();
    for (; matches != 0; matches &= matches - 1) {
      const unsigned slot = lowest_bit(matches);
      const char* const start = node.heap() + node.start(slot);
      prefetch(start);
      // A record of up to three lines then arrives at once, with its value.
      const char* const last = node.heap() + node.start(slot + 1) - 1;
      prefetch(std::min(start + kLineBytes, last));
      prefetch(last);
      if (!has_start(key, node.prefix())) break;
      const Stored stored(node, slot);
      if (stored.key_overflows()) [[unlikely]] {
        const std::uint64_t link = stored.link();
        if (!node.lock.validate(seen)) break;
        if (key.size() >= kOverflows && trusted_key(storage, link) == key) return slot;
      } else if (racy_equal(stored.suffix(), {key.data() + node.prefix_bytes(), key.size() - node.prefix_bytes()})) {
        return slot;
      }
    }
    return kNoSlot;
  }

  template <class Sink>
  [[nodiscard, gnu::always_inline]] static bool read_value(const Storage& storage, const Node& node, unsigned slot,
                                                           Version seen, Sink& sink) {
    const Stored stored(node, slot);
    const Ref chain = stored.overflow();
    if (!node.lock.validate(seen)) return false;
    if (chain != 0) {
      read_chain(storage, chain, sink);
      return true;
    }
    sink.take(stored.value());
    return node.lock.validate(seen);
  }

  template <class Sink>
  [[gnu::always_inline]] static void read_chain(const Storage& storage, Ref chain, Sink& sink) {
    if constexpr (requires { sink.take_chain(chain); }) {
      sink.take_chain(chain);
    } else {
      // Only the header tells the size. Lines that are fetched in vain cost less than a second wait.
      prefetch(&storage.at<char>(chain), kBlindValueBytes);
      const OverflowPiece& first = trusted_chain(storage, chain);
      if (first.value_bytes > kMostBytesWithoutAsking) read_value_ahead(storage, chain, first, true);
      if constexpr (requires { sink.take_settled(first.value()); }) {
        if (const Ref value = first.whole_value(chain))
          return sink.take_settled({&storage.at<char>(value), first.value_bytes});
      }
      read_overflow(storage, chain, sink.room(first.value_bytes));
    }
  }

  [[nodiscard]] static bool covers(const Storage& storage, const Node& node, Key key) {
    const Ref next = node.next.load();
    if (next <= DataNode::kDead) return next == 0;
    const std::uint64_t high = node.high.load();
    const std::size_t shared = high >> 48;
    if (!has_start(key, anchor(node).substr(0, shared))) return false;
    const std::uint64_t own = leading_word(key, shared) >> 16;
    const std::uint64_t nexts = high & (bit(48) - 1);
    return own != nexts ? own < nexts : key < anchor(trusted_node<PackedLayout>(storage, next));
  }

  [[nodiscard]] static Key anchor(const Node& node) noexcept { return {node.tail(), node.anchor_bytes()}; }
  [[nodiscard]] static std::size_t block_bytes(const Node& node) noexcept {
    return sizeof(Node) + node.anchor_bytes() + node.heap_bytes();
  }
  [[nodiscard]] static std::size_t used_bytes(const Node& node) noexcept {
    return sizeof(Node) + node.anchor_bytes() + node.start(slots_cut(node.bitmap.load()));
  }
  [[nodiscard]] static bool is_full(const Node& node, std::uint64_t bitmap) noexcept {
    const unsigned cut = slots_cut(bitmap);
    const bool has_hole = (bitmap & (bitmap + 1)) != 0;
    return !has_hole && (cut == kSlots || node.start(cut) * (cut + 1) > node.heap_bytes() * cut);
  }
  [[nodiscard]] static bool overflows(const Node& node, unsigned slot) noexcept {
    return Stored(node, slot).overflows();
  }
  [[nodiscard]] static Ref chain(const Node& node, unsigned slot) noexcept { return Stored(node, slot).overflow(); }
  [[nodiscard]] static bool overflows(const Record& record) noexcept {
    return record.overflow != 0 || record.key.size() >= kOverflows || record.value.size() >= kOverflows;
  }

  [[nodiscard]] static Record suffix_record(const Storage& storage, const Node& node, unsigned slot) {
    const Stored stored(node, slot);
    const std::uint64_t link = stored.link();
    if (!stored.key_overflows()) [[likely]] {
      return {stored.suffix(), stored.value(), link & kRefBits};
    }
    const Key key = trusted_key(storage, link);
    return {key.substr(std::min(key.size(), node.prefix_bytes())), stored.value(), link & kRefBits};
  }
  [[nodiscard]] static auto suffix_reader(const Storage& storage, const Node& node) noexcept {
    return [&storage, &node, heap = node.heap()](unsigned slot) {
      const char* const start = heap + node.start(slot);
      const std::size_t bytes = static_cast<std::uint8_t>(start[0]);
      return bytes != kOverflows ? Key(start + 2, bytes) : suffix_record(storage, node, slot).key;
    };
  }
  [[nodiscard]] static std::optional<Key> suffix_of(const Node& node, Key key) noexcept {
    return key.starts_with(node.prefix()) ? std::optional(key.substr(node.prefix_bytes())) : std::nullopt;
  }
  [[nodiscard]] static std::size_t prefix_bytes(const Node& node) noexcept { return node.prefix_bytes(); }
  [[nodiscard]] static std::size_t shared_suffix_bytes(const Node& node) noexcept {
    return std::max<std::size_t>(node.high.load() >> 48, node.prefix_bytes()) - node.prefix_bytes();
  }

  [[nodiscard]] static std::size_t key_room(const Node& node) noexcept {
    if (node.prefix_bytes() == 0) return 0;
    return std::min(kSlots * node.prefix_bytes() + node.heap_bytes(), kSlots * kOverflows);
  }
  [[nodiscard, gnu::always_inline]] static Record record(const Storage& storage, const Node& node, unsigned slot,
                                                         char*& keys) {
    const Stored stored(node, slot);
    const std::uint64_t link = stored.link();
    Key key = stored.suffix();
    if (stored.key_overflows()) [[unlikely]] {
      key = trusted_key(storage, link);
    } else if (const Key prefix = node.prefix(); !prefix.empty()) {
      const char* const start = keys;
      keys = append_short(append_short(keys, prefix), key);
      key = {start, prefix.size() + key.size()};
    }
    return {key, stored.value(), link & kRefBits};
  }

  [[nodiscard]] static bool copy_out(const Storage& storage, const Node& node, const std::uint8_t* slots,
                                     std::ptrdiff_t step, std::span<Record> records, char* keys);

  [[nodiscard]] static bool value_equals(const Storage& storage, const Node& node, unsigned slot, Value value) {
    const Stored stored(node, slot);
    return stored.overflows() ? overflow_equals(storage, stored.overflow(), value) : stored.value() == value;
  }

  [[nodiscard]] static std::uint64_t checksum(const Node& node, unsigned slot, std::uint64_t salt) noexcept;
  [[nodiscard]] static std::uint64_t checksum(const Node& node, unsigned slot, const Record& record,
                                              std::uint8_t fingerprint, std::uint64_t salt) noexcept;

  /// A record that overflows must have its chain.
  [[nodiscard]] static unsigned place(Node& node, std::uint64_t occupied, const LookupKey& lookup,
                                      const Record& record) noexcept;
  static void flush_slot(const Persistence& persistence, const Node& node, unsigned slot) noexcept;
  /// There is at least one.
  static void flush_slots(const Persistence& persistence, const Node& node, std::uint64_t slots) noexcept;
  [[nodiscard]] static std::size_t stored_bytes(const Record& record, std::size_t prefix_bytes) noexcept {
    return 2 + (record.key.size() < kOverflows ? record.key.size() - prefix_bytes : 0) +
           (record.overflow != 0 ? sizeof(Ref) : record.value.size());
  }
  [[nodiscard]] static bool shortens(const Node& node, std::uint64_t gone, std::size_t added_bytes) noexcept {
    return gone != 0 && 3 * added_bytes < bytes_in(node, gone);
  }

  [[nodiscard]] static std::size_t prefix_for(Key anchor, std::span<const Record> records) noexcept;
  /// Leaves room to fill so many slots with records of the same mean size.
  [[nodiscard]] static std::size_t bytes_for(Key anchor, std::span<const Record> records, std::size_t slots,
                                             std::size_t prefix_bytes = 0) noexcept;
  [[nodiscard]] static std::size_t bytes_for(const Node& node, std::size_t slots) noexcept;
  [[nodiscard]] static std::size_t written_for(Key anchor, std::span<const Record> records,
                                               std::size_t prefix_bytes = 0) noexcept;
  static void fill(Node& node, std::size_t block_bytes, Key anchor, std::span<const Record> records,
                   std::size_t prefix_bytes = 0) noexcept;
  [[nodiscard]] static std::uint64_t bound(const Node& node, const Node* next) noexcept;

  [[nodiscard]] static std::size_t separator_bytes(Key left, Key right) noexcept {
    return common_prefix(left, right) + 1;
  }
  [[nodiscard]] static Key separator(Key left, Key right) noexcept {
    return right.substr(0, separator_bytes(left, right));
  }
  [[nodiscard]] static Key key_from_bytes(std::string_view bytes) noexcept { return bytes; }
  [[nodiscard]] static Value value_from_bytes(std::string_view bytes) noexcept { return bytes; }
  [[nodiscard]] static std::string spell(Key anchor) { return std::string(anchor); }
  [[nodiscard]] static std::size_t skippable(Key a, Key b) noexcept { return common_prefix(a, b); }
  [[nodiscard]] static std::uint64_t sort_word(Key key, std::size_t skipped) noexcept {
    return leading_word(key, skipped);
  }

  [[nodiscard]] static bool anchor_is_sound(const Node& node, std::size_t block_bytes) noexcept;
  [[nodiscard]] static bool slots_are_sound(const Node& node, std::uint64_t bitmap) noexcept;
  [[nodiscard]] static std::uint64_t hash_records(const Node& node, std::uint64_t bitmap, std::uint64_t seed) noexcept;
  [[nodiscard]] static bool may_cover(const Node& node, Key key) noexcept;
  [[nodiscard]] static bool has_sizes(const Schema& schema, Key key, std::size_t value_bytes) noexcept {
    return (schema.key_bytes == 0 || key.size() == schema.key_bytes) &&
           (schema.value_bytes == 0 || value_bytes == schema.value_bytes);
  }

 private:
  [[nodiscard]] static std::size_t bytes_in(const Node& node, std::uint64_t slots) noexcept {
    std::size_t total = 0;
    for (; slots != 0; slots &= slots - 1) total += Stored(node, lowest_bit(slots)).bytes().size();
    return total;
  }
  [[nodiscard]] static unsigned slots_cut(std::uint64_t occupied) noexcept {
    return kSlots - static_cast<unsigned>(std::countl_zero(occupied));
  }
};
static_assert(NodeLayout<PackedLayout>);

}  // namespace pmtree::detail
