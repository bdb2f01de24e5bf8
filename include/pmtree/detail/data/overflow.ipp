#include "pmtree/detail/data/overflow.hpp"

#include <algorithm>
#include <utility>

#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/storage/block_writer.hpp"
#include "pmtree/detail/storage/heap.hpp"

namespace pmtree::detail {

namespace {

/// Calls `visit(part)` for each stretch of the value, while that returns true.
template <class F>
bool all_parts(const AddressMap& addresses, Ref first, const F& visit) {
  const OverflowPiece* piece = addresses.at<OverflowPiece>(first);
  if (piece->extent() != 0) return visit(std::string_view(addresses.at<char>(piece->extent()), piece->value_bytes));
  for (; visit(piece->value()); piece = addresses.at<OverflowPiece>(piece->next)) {
    if (piece->next == 0) return true;
  }
  return false;
}

}  // namespace

void fill_overflow(BlockWriter& writer, Block first, Ref extent, std::string_view key, std::string_view value) {
  const OverflowPiece piece = {extent != 0 ? extent | OverflowPiece::kExtent : 0,
                               static_cast<std::uint32_t>(key.size()), static_cast<std::uint32_t>(value.size())};
  writer.write(first.ref, first.kind.block_bytes,
               {{reinterpret_cast<const char*>(&piece), sizeof piece}, key, extent != 0 ? "" : value});
  if (extent != 0) writer.write(extent, extent_chunks(value.size()) * kChunkBytes, {value});
}

Ref write_overflow(AtomicUpdate& update, BlockWriter& writer, std::string_view key, std::string_view value) {
  if (key.size() + value.size() > OverflowPiece::kMostPayload) {
    if (const std::optional<Ref> extent = update.allocate_run(extent_chunks(value.size()))) {
      const Block first = update.allocate(Layer::overflow, sizeof(OverflowPiece) + key.size());
      fill_overflow(writer, first, *extent, key, value);
      return first.ref;
    }
  }
  const auto allocate = [&] {
    return update.allocate(Layer::overflow, std::min(kChunkBytes, sizeof(OverflowPiece) + key.size() + value.size()));
  };
  Block block = allocate();
  for (const Ref first = block.ref;;) {
    OverflowPiece piece = {0, static_cast<std::uint32_t>(key.size()), static_cast<std::uint32_t>(value.size())};
    const std::string_view own_key = std::exchange(key, {});
    const std::string_view part = value.substr(0, OverflowPiece::kMostPayload - own_key.size());
    value.remove_prefix(part.size());
    const Block next = value.empty() ? Block{0, block.kind} : allocate();
    piece.next = next.ref;
    writer.write(block.ref, block.kind.block_bytes,
                 {{reinterpret_cast<const char*>(&piece), sizeof piece}, own_key, part});
    if (value.empty()) return first;
    block = next;
  }
}

void adopt_overflow(AtomicUpdate& update, Ref first) {
  const Storage& storage = update.storage();
  PMTREE_ASSERT(storage.block_bytes(first, Layer::overflow) == 0, "a value is linked only once");
  for_each_overflow_block(storage.addresses(), first, [&](Ref block) { update.adopt(storage.heap().block_at(block)); });
}

void free_overflow(AtomicUpdate& update, Ref first) {
  for_each_overflow_block(update.storage().addresses(), first,
                          [&](Ref block) { update.free(block, Layer::overflow, block != first); });
}

void read_overflow(const AddressMap& addresses, Ref first, char* value) noexcept {
  all_parts(addresses, first, [&](std::string_view part) {
    value = append_bytes(value, part);
    return true;
  });
}

bool overflow_equals(const AddressMap& addresses, Ref first, std::string_view value) noexcept {
  return addresses.at<OverflowPiece>(first)->value_bytes == value.size() &&
         all_parts(addresses, first, [&](std::string_view part) {
           return std::exchange(value, value.substr(part.size())).starts_with(part);
         });
}

bool piece_is_sound(const OverflowPiece& piece, std::size_t block_bytes,
                    std::optional<std::size_t> remaining) noexcept {
  if (piece.extent() % kChunkBytes != 0) return false;
  if (remaining && (piece.extent() != 0 || piece.key_bytes != 0 || piece.value_bytes != *remaining)) return false;
  return piece.key_bytes <= kMaxKeyBytes && piece.value_bytes <= kMaxValueBytes &&
         sizeof piece + piece.key_bytes + piece.value().size() <= block_bytes &&
         (piece.next != 0) == (piece.value().size() < piece.value_bytes);
}

}  // namespace pmtree::detail
