#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "pmtree/detail/buffer/index_buffer.hpp"
#include "pmtree/detail/data/overflow.hpp"
#include "pmtree/detail/follower/followed_root.hpp"
#include "pmtree/detail/follower/glimpse.hpp"
#include "pmtree/detail/search/art.hpp"

namespace pmtree::detail {

/// Point reads of an ordered index that a writer in another process may be changing. Any thread may call it.
template <NodeLayout Layout>
class FollowedIndex {
 public:
  using Key = typename Layout::Key;
  using Node = typename Layout::Node;
  using Attempt = Follower::Attempt;
  /// Gives a place for a value of that size. Only the last call counts.
  using Room = FunctionRef<char*(std::size_t)>;

  FollowedIndex(Follower& follower, const IndexInfo& info)
      : follower_(follower),
        root_(info),
        salt_(salt_for(root_.owner())),
        addresses_(follower.storage().addresses()),
        beacon_(follower.beacon()) {}

  [[nodiscard]] bool get(Key key, Room room) const
    requires(!Layout::kFixedSize);
  [[nodiscard]] bool get(Key key, std::uint64_t& value) const
    requires Layout::kFixedSize;
  /// For an index of words. The caller is pinned, and must `get` the key if this is unsure.
  [[nodiscard]] Glimpse glimpse(std::uint64_t key) const noexcept;
  [[nodiscard]] bool contains(Key key) const;

  // For the scanner.

  [[nodiscard]] Follower& follower() const noexcept { return follower_; }
  [[nodiscard]] const FollowedRoot& root() const noexcept { return root_; }

  /// A node, in a version that has yet to be validated.
  struct Seen {
    const Node* node;
    Version version;
  };
  [[nodiscard]] Seen see(Attempt& attempt, Ref ref) const;
  /// A node whose anchor is at most the key, or with no key a late one.
  [[nodiscard]] Ref search(Attempt& attempt, const IndexRoot& root, std::optional<Key> key) const;

  struct alignas(kLineBytes) Line {
    std::array<std::byte, kLineBytes> bytes;
  };
  /// A sound private copy of the node, less any torn write. Null if the node has changed.
  [[nodiscard]] const Node* copy(const Attempt& attempt, Ref ref, Seen seen, std::vector<Line>& lines) const;

  /// The first piece of a chain. `write` is the record of the log that points to it, if one does.
  [[nodiscard]] static OverflowPiece header_of(const Attempt& attempt, Ref first, const LogRecord* write);

 private:
  struct LongValue;

  /// Calls `take(record, write)` on the key's record, and returns whether there is one. `write` is the log's, or null.
  /// Only the last call counts.
  template <class Take>
  [[nodiscard]] bool find(Attempt& attempt, const IndexRoot& root, Key key, const Take& take) const;
  [[nodiscard]] Glimpse glimpse_in_tree(std::uint64_t key, std::uint64_t reuses) const noexcept;
  [[nodiscard, gnu::noinline]] Glimpse glimpse_through_log(std::uint64_t key, std::uint64_t reuses) const noexcept;
  static void copy_long_value(const Attempt& attempt, Ref first, OverflowPiece header, Room room, LongValue& value);

  Follower& follower_;
  FollowedRoot root_;
  std::uint32_t salt_;
  // A glimpse has these at hand, since each load that it saves lets the processor start the next get sooner.
  const AddressMap& addresses_;
  const Beacon beacon_;
  // While a live writer's beacon shows one of these, every pointer from the root is sound and leads into a mapped pool.
  // The second is for a writer that has a write log.
  mutable std::atomic<std::uint64_t> trusted_reuses_ = 0;
  mutable std::atomic<std::uint64_t> trusted_reuses_with_log_ = 0;
};

}  // namespace pmtree::detail
