#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "pmtree/detail/data/node_checksum.hpp"
#include "pmtree/detail/data/node_validator.hpp"
#include "pmtree/detail/data/overflow.hpp"
#include "pmtree/detail/salvage/damaged_store.hpp"

namespace pmtree::detail {

/// Reads one tree's data nodes and their records out of a damaged store, trusting no pointer or length.
template <NodeLayout Layout>
class NodeReader final : Inspector {
 public:
  using Node = typename Layout::Node;

  /// `schema` must outlive it.
  NodeReader(DamagedStore& source, const Schema& schema) : source_(source), validator_(schema, *this) {}

  /// The node at `ref`, which lasts until the next call, or null if its header makes no sense.
  [[nodiscard]] const Node* load(Ref ref) {
    ref_ = ref;
    read_lines(ref, sizeof(Node));
    const Ref next = node().next.load();
    const auto may_be_link = [](Ref link) { return link == 0 || DamagedStore::room_at(link) != 0; };
    if (!Layout::anchor_is_sound(node(), DamagedStore::room_at(ref)) || !(node().dead() || may_be_link(next)) ||
        !may_be_link(node().prev.load()) || (next | node().low.load() | node().high.load()) == 0 ||
        has_noise_for_links()) {
      return nullptr;
    }
    if (const std::size_t bytes = Layout::block_bytes(node()); bytes != sizeof(Node)) read_lines(ref, bytes);
    return &node();
  }

  /// Calls `visit(record, doubtful)` for each sound record of the loaded node; `doubtful` is null, or a block of the
  /// record that may be damaged. Returns, for each record that is unreadable, the block that makes it so.
  template <class F>
  [[nodiscard]] std::vector<Ref> read_records(const F& visit) {
    damaged_.clear();
    const Ref own_doubt =
        source_.is_doubtful(ref_) || node_checksum<Layout>(node(), ref_, DamagedStore::room_at(ref_)) == Checksum::wrong
            ? ref_
            : 0;
    const std::uint64_t slots = slots_in_use<Layout>(node(), ref_, source_.store_id().value_or(0));
    validator_.validate(ref_, node(), slots, std::nullopt, [&](const typename Layout::Record& record) {
      Ref doubtful = std::exchange(doubtful_, 0);
      if (const Ref first = std::exchange(first_, 0);
          doubtful == 0 && first != 0 && fails_checksums(first, record, slots))
        doubtful = first;
      visit(record, doubtful != 0 ? doubtful : own_doubt);
    });
    return std::move(damaged_);
  }

 private:
  struct alignas(kLineBytes) Line {
    std::array<std::byte, kLineBytes> bytes;
  };

  [[nodiscard]] const Node& node() const noexcept { return *reinterpret_cast<const Node*>(lines_.data()); }

  /// A link's spare bits do not count, so any word passes for one unless its guard tells.
  [[nodiscard]] bool has_noise_for_links() const noexcept {
    const std::array guards = {node().next.guard(ref_ + offsetof(DataNode, next)),
                               node().prev.guard(ref_ + offsetof(DataNode, prev))};
    return std::ranges::count(guards, Checksum::wrong) != 0 && std::ranges::count(guards, Checksum::right) == 0;
  }

  /// A torn record's lengths may be read a little past the node's end.
  void read_lines(Ref ref, std::size_t bytes) {
    lines_.resize(bytes / kLineBytes + 2);
    source_.read(ref, std::as_writable_bytes(std::span(lines_)).first(bytes));
  }

  /// For a record whose chain starts at `first`.
  [[nodiscard]] bool fails_checksums([[maybe_unused]] Ref first, [[maybe_unused]] const typename Layout::Record& record,
                                     [[maybe_unused]] std::uint64_t slots) const {
    if constexpr (!Layout::kFixedSize) {
      const auto piece = source_.read<OverflowPiece>(first);
      if (piece.has_checksum() && !matches_checksum(first, piece, record.value)) return true;
      for (; piece.key_bytes != 0 && slots != 0; slots &= slots - 1) {
        const typename Layout::Stored stored(node(), lowest_bit(slots));
        if (stored.overflow() == first)
          return stored.link() != first && stored.link() != link_to_key(first, record.key);
      }
    }
    return false;
  }

  std::span<const std::byte> overflow_block(Ref holder, Ref ref) override {
    if (holder == ref_) first_ = ref;
    const auto piece = source_.read<OverflowPiece>(ref);
    const std::size_t claimed = sizeof piece + std::size_t{piece.key_bytes} + piece.value_bytes;
    return read_block(ref, piece.extent() != 0 ? claimed - piece.value_bytes : claimed);
  }
  std::span<const std::byte> extent_block(Ref /*holder*/, Ref ref, std::size_t bytes) override {
    return read_block(ref, bytes);
  }

  std::span<const std::byte> read_block(Ref ref, std::size_t bytes) {
    block_.resize(std::min(bytes, DamagedStore::room_at(ref)));
    source_.read(ref, block_);
    if (!block_.empty() && source_.is_doubtful(ref)) doubtful_ = ref;
    return block_;
  }

  void damaged(Ref where, std::string_view /*what*/) override {
    damaged_.push_back(where);
    doubtful_ = first_ = 0;
  }

  DamagedStore& source_;
  NodeValidator<Layout> validator_;
  Ref ref_ = 0;
  std::vector<Line> lines_;
  std::vector<std::byte> block_;
  std::vector<Ref> damaged_;
  // Of the chain of the record in hand.
  Ref first_ = 0;
  Ref doubtful_ = 0;
};

}  // namespace pmtree::detail
