// The data layer is a doubly linked list of 64-slot nodes, and is the truth about what the index holds. A node covers
// the keys from its anchor, which never changes, up to the next node's. The first node's anchor is the least key.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "pmtree/detail/concurrency/version_lock.hpp"
#include "pmtree/detail/data/slot_intent.hpp"
#include "pmtree/detail/storage/guarded_word.hpp"
#include "pmtree/detail/storage/index_root.hpp"

namespace pmtree::detail {

using NodeLink = GuardedWord<kRefBits>;

/// How every data node starts; a layout says what follows. All of it is durable but the lock. `bitmap` commits a
/// record, and only atomic updates change the other words.
struct alignas(kLineBytes) DataNode {
  static constexpr Ref kDead = 1;                 ///< In `next`: the node has been unlinked.
  static constexpr std::uint64_t kUnindexed = 1;  ///< In `flags`: the store was too full for the ART to learn of it.

  VersionLock lock;
  Word bitmap;  ///< The slots in use. A dead node has none.
  Word intent;  ///< A SlotIntent.
  NodeLink next;
  NodeLink prev;  ///< Belongs to the left neighbour's lock. In a dead node: where to search instead.
  Word low;       ///< The layout's account of the anchor.
  Word high;      ///< The layout's account of the next node's anchor.
  Word flags;     ///< The Owner, and in its low bits the flags. Belongs to the updater.
  std::array<std::uint8_t, kSlots> fingerprints;

  [[nodiscard]] bool dead() const noexcept { return next.load() == kDead; }
  [[nodiscard]] Owner owner() const noexcept { return flags.load() & ~kUnindexed; }
  [[nodiscard]] bool unindexed() const noexcept { return (flags.load() & kUnindexed) != 0; }
  [[nodiscard]] bool is_sorted() const noexcept { return SlotIntent(intent.load()).is_sorted(); }
  [[nodiscard]] bool has_checksum() const noexcept { return SlotIntent(intent.load()).has_node_checksum(); }
  [[nodiscard]] unsigned count() const noexcept { return count_bits(bitmap.load()); }

  // For a node that nobody can reach yet, and that is to lie at `own`.
  void set_next(Ref own, Ref to) noexcept { next.store(own + offsetof(DataNode, next), to); }
  void set_prev(Ref own, Ref to) noexcept { prev.store(own + offsetof(DataNode, prev), to); }
};
static_assert(sizeof(DataNode) == 2 * kLineBytes);

inline constexpr std::size_t kLeastNodeBytes = 1024;

}  // namespace pmtree::detail
