// What the tree asks of a node layout. It is written once against this, and compiled for WordLayout and PackedLayout.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pmtree/detail/data/data_node.hpp"
#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {

/// A `Key` or `Value` may only point to its bytes; the owned kinds hold them. A `LookupKey` is a key with what is
/// derived from it once for each operation. `kFixedSize` says that every record has one size and lies wholly in its
/// node.
template <class L>
concept LayoutTypes = std::derived_from<typename L::Node, DataNode> && std::totally_ordered<typename L::Key> &&
                      requires(const typename L::Record& record, const typename L::LookupKey& lookup) {
                        { L::kFixedSize } -> std::convertible_to<bool>;
                        // A usual node's size, which is what a scan prefetches.
                        { L::kScanBytes } -> std::convertible_to<std::size_t>;
                        requires std::constructible_from<typename L::OwnedKey, decltype(record.key)>;
                        requires std::constructible_from<typename L::OwnedValue, decltype(record.value)>;
                        requires std::constructible_from<typename L::LookupKey, typename L::Key>;
                        { lookup.key() } -> std::same_as<typename L::Key>;
                        { lookup.bytes() } -> std::same_as<std::string_view>;  // They sort as the keys do.
                        { lookup.fingerprint() } -> std::same_as<std::uint8_t>;
                        { lookup.hash() } -> std::same_as<std::uint32_t>;
                      };

/// What `read_value` may ask of the sink that receives a value: to take a word, to copy bytes that may be changing, or
/// to give room for a large value. Only the last such call counts. A sink may offer two shortcuts for a large value:
/// `take_settled(bytes)`, of bytes that are not changing, and `take_chain(ref)`, to read it later.
struct AnySink {
  void take(std::uint64_t word);
  void take(std::string_view bytes);
  char* room(std::size_t size);
};

/// Reading a node that a writer may be changing. A result counts only once the node's version has been validated. The
/// node is trusted. Any other block that these need is verified first, so they may throw `corrupt`.
template <class L>
concept ReadsOptimistically =
    requires(const Storage& storage, const typename L::Node& node, const typename L::LookupKey& lookup,
             typename L::Key key, Version seen, unsigned slot, std::uint64_t bitmap, AnySink& sink) {
      // Both start a lookup's cache misses. The second may fetch less, for one of many whose misses overlap anyway.
      L::prefetch_for(node, lookup);
      L::prefetch_for_write(node, lookup);
      L::prefetch_header(node, lookup);
      // The key's slot, or `kNoSlot`.
      { L::find(storage, node, lookup, seen) } -> std::same_as<unsigned>;
      // Hands the value to `sink`, or returns false if the node has changed.
      { L::read_value(storage, node, slot, seen, sink) } -> std::same_as<bool>;
      // Whether `key`, which is not below the anchor, belongs in this node.
      { L::covers(storage, node, key) } -> std::same_as<bool>;
      { L::anchor(node) } -> std::same_as<typename L::Key>;
      { L::block_bytes(node) } -> std::same_as<std::size_t>;
      { L::used_bytes(node) } -> std::same_as<std::size_t>;
      // The block that a copy would need to hold so many records like the node's.
      { L::bytes_for(node, std::size_t{kSlots}) } -> std::same_as<std::size_t>;
      // Whether one more record like the others would be unlikely to fit.
      { L::is_full(node, bitmap) } -> std::same_as<bool>;
      // Whether the record continues outside the node, and the first block of its chain there, or null.
      { L::overflows(node, slot) } -> std::same_as<bool>;
      { L::chain(node, slot) } -> std::same_as<Ref>;
    };

/// `copy_out` may read so many bytes past its node, and write so many past its keys.
inline constexpr std::size_t kCopySlack = 32;

/// Reading and writing a node that is locked, that nobody can reach yet, or that is a private copy.
template <class L>
concept EditsNodes = requires(
    const Storage& storage, const Persistence& persistence, typename L::Node& node, const typename L::LookupKey& lookup,
    const typename L::Record& record, std::span<const typename L::Record> records, typename L::Key anchor,
    unsigned slot, std::uint64_t occupied, std::uint64_t salt, std::size_t block_bytes, std::size_t slots,
    std::size_t prefix_bytes, char*& keys, const std::uint8_t* order, std::span<typename L::Record> page) {
  // All of a node's keys may start with a prefix that it stores once. `record` then puts the key together at `keys`,
  // and moves that on. `key_room` is enough for all of the node's.
  { L::record(storage, node, slot, keys) } -> std::same_as<typename L::Record>;
  { L::key_room(node) } -> std::same_as<std::size_t>;
  // The same for many, from a private copy: the slots at `order`, going up or down. Returns whether any has a chain.
  { L::copy_out(storage, node, order, std::ptrdiff_t{1}, page, keys) } -> std::same_as<bool>;
  { L::prefix_bytes(node) } -> std::same_as<std::size_t>;
  // A record, and a key, without the prefix. Suffixes sort as their keys do. None if the key has another start.
  { L::suffix_record(storage, node, slot) } -> std::same_as<typename L::Record>;
  { L::suffix_of(node, anchor) } -> std::same_as<std::optional<typename L::Key>>;
  // A function that gives a slot's suffix, and is quicker for many.
  { L::suffix_reader(storage, node)(slot) } -> std::same_as<typename L::Key>;
  // How many leading bytes the suffixes of all keys that the node covers have in common.
  { L::shared_suffix_bytes(node) } -> std::same_as<std::size_t>;
  { L::value_equals(storage, node, slot, record.value) } -> std::same_as<bool>;
  { L::overflows(record) } -> std::same_as<bool>;
  // For a SlotIntent. The salt is the store's id, so that no pattern in users' data can make torn records pass.
  { L::checksum(node, slot, salt) } -> std::same_as<std::uint64_t>;
  // The same for a record that has just been placed, without waiting to read it back.
  { L::checksum(node, slot, record, lookup.fingerprint(), salt) } -> std::same_as<std::uint64_t>;
  // Writes the record into a slot outside `occupied` and returns that slot, or `kNoSlot` if it fits in none.
  { L::place(node, occupied, lookup, record) } -> std::same_as<unsigned>;
  L::flush_slot(persistence, node, slot);
  L::flush_slots(persistence, node, std::uint64_t{1});
  // What a record takes in a node whose prefix has that length.
  { L::stored_bytes(record, std::size_t{}) } -> std::same_as<std::size_t>;
  // Whether records of so many bytes take much less room than those in these slots, which they replace. To read the
  // new ones back instead would be to wait for their lines.
  { L::shortens(node, occupied, std::size_t{}) } -> std::same_as<bool>;
  // The length of the prefix that suits a new node with these ascending records.
  { L::prefix_for(anchor, records) } -> std::same_as<std::size_t>;
  // The block that a new node should get if it is to hold `slots` such records, and how much of it `fill` writes.
  { L::bytes_for(anchor, records, slots, prefix_bytes) } -> std::same_as<std::size_t>;
  { L::written_for(anchor, records, prefix_bytes) } -> std::same_as<std::size_t>;
  // Sets up everything in a new node but its lock, its links and `high`.
  L::fill(node, block_bytes, anchor, records, prefix_bytes);
  // The `high` of the first node when the second, which may be null, follows it.
  { L::bound(node, &node) } -> std::same_as<std::uint64_t>;
};

/// Choosing anchors, and sorting keys.
template <class L>
concept ComparesKeys = requires(typename L::Key left, typename L::Key right, std::size_t skipped) {
  // The shortest byte string that is above `left` and at most `right`, and its length.
  { L::separator(left, right) } -> std::same_as<typename L::Key>;
  { L::separator_bytes(left, right) } -> std::same_as<std::size_t>;
  // The key that these encoded bytes are, or that they start.
  { L::key_from_bytes(std::string_view()) } -> std::same_as<typename L::Key>;
  // The value that is stored as these bytes.
  { L::value_from_bytes(std::string_view()) } -> std::same_as<typename L::Value>;
  // An anchor's bytes in the ART.
  { L::spell(left) } -> std::same_as<std::string>;
  // How many leading bytes that two keys share may be skipped, and a number that sorts as the next bytes of a key do.
  { L::skippable(left, right) } -> std::same_as<std::size_t>;
  { L::sort_word(left, skipped) } -> std::same_as<std::uint64_t>;
};

/// What node_validator.hpp asks. All of it is safe whatever the node's bytes are, if asked in this order.
template <class L>
concept ChecksNodes = requires(const typename L::Node& node, std::size_t block_bytes, std::uint64_t bitmap,
                               typename L::Key key, const Schema& schema, std::size_t value_bytes) {
  // Whether the anchor, and then the slots in `bitmap`, can be read without leaving the block.
  { L::anchor_is_sound(node, block_bytes) } -> std::same_as<bool>;
  { L::slots_are_sound(node, bitmap) } -> std::same_as<bool>;
  // A hash of the anchor and of the records in `bitmap`, as they lie in the node.
  { L::hash_records(node, bitmap, std::uint64_t{0}) } -> std::same_as<std::uint64_t>;
  // Whether the key has the node's prefix, and lies below the next node's anchor as far as `high` tells.
  { L::may_cover(node, key) } -> std::same_as<bool>;
  // Whether a record could be of the schema's types.
  { L::has_sizes(schema, key, value_bytes) } -> std::same_as<bool>;
};

template <class L>
concept NodeLayout = LayoutTypes<L> && ReadsOptimistically<L> && EditsNodes<L> && ComparesKeys<L> && ChecksNodes<L>;

/// Comes to trust the node at `ref`, or throws `corrupt`. node_checksum.ipp defines it.
template <class Layout>
void verify_data_node(const Storage& storage, Ref ref);

template <class Layout>
[[nodiscard, gnu::always_inline]] inline typename Layout::Node& trusted_node(const Storage& storage, Ref ref) {
  if (!storage.verified().has_node(ref)) [[unlikely]] {
    verify_data_node<Layout>(storage, ref);
  }
  return storage.at<typename Layout::Node>(ref);
}

/// Whether the node's records have become so much shorter that a copy would take less than half its block.
template <NodeLayout Layout>
[[nodiscard]] bool is_oversized(const typename Layout::Node& node) noexcept {
  return 2 * Layout::bytes_for(node, kSlots) < Layout::block_bytes(node);
}

}  // namespace pmtree::detail
