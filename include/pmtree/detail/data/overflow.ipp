#include "pmtree/detail/data/overflow.hpp"

#include <algorithm>
#include <utility>

#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/storage/block_writer.hpp"

namespace pmtree::detail {

Ref write_overflow(AtomicUpdate& update, BlockWriter& writer, std::string_view key, std::string_view value) {
  const auto allocate = [&] {
    return update.allocate(Layer::overflow, std::min(kChunkBytes, sizeof(OverflowPiece) + key.size() + value.size()));
  };
  Block block = allocate();
  for (const Ref first = block.ref;;) {
    OverflowPiece piece = {0, static_cast<std::uint32_t>(key.size()), static_cast<std::uint32_t>(value.size())};
    const std::string_view own_key = std::exchange(key, {});
    const std::string_view part = value.substr(0, OverflowPiece::kMostPayload - own_key.size());
    value.remove_prefix(part.size());
    const Block next = value.empty() ? Block{} : allocate();
    piece.next = next.ref;
    writer.write(block.ref, block.kind.block_bytes, {{reinterpret_cast<const char*>(&piece), sizeof piece}, own_key, part});
    if (value.empty()) return first;
    block = next;
  }
}

void free_overflow(AtomicUpdate& update, Ref first) {
  for (Ref piece = first; piece != 0; piece = update.storage().at<OverflowPiece>(piece).next) {
    update.free(piece, Layer::overflow);
  }
}

void read_overflow(const AddressMap& addresses, Ref first, char* value) noexcept {
  for (Ref at = first; at != 0; at = addresses.at<OverflowPiece>(at)->next) {
    value = append_bytes(value, addresses.at<OverflowPiece>(at)->value());
  }
}

bool overflow_equals(const AddressMap& addresses, Ref first, std::string_view value) noexcept {
  if (addresses.at<OverflowPiece>(first)->value_bytes != value.size()) return false;
  for (Ref at = first; at != 0; at = addresses.at<OverflowPiece>(at)->next) {
    const std::string_view part = addresses.at<OverflowPiece>(at)->value();
    if (!value.starts_with(part)) return false;
    value.remove_prefix(part.size());
  }
  return true;
}

bool piece_is_sound(const OverflowPiece& piece, std::size_t block_bytes,
                    std::optional<std::size_t> remaining) noexcept {
  if (remaining && (piece.key_bytes != 0 || piece.value_bytes != *remaining)) return false;
  return piece.key_bytes <= kMaxKeyBytes && piece.value_bytes <= kMaxValueBytes &&
         sizeof piece + piece.key_bytes + piece.value().size() <= block_bytes &&
         (piece.next != 0) == (piece.value().size() < piece.value_bytes);
}

}  // namespace pmtree::detail
