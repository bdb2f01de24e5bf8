#include "pmtree/detail/data/overflow.hpp"

#include "pmtree/detail/storage/atomic_update.hpp"

namespace pmtree::detail {

Ref write_overflow(AtomicUpdate& update, std::string_view key, std::string_view value) {
  Ref first = 0;
  Ref* link = &first;
  do {
    const std::string_view part = value.substr(0, OverflowPiece::kMostPayload - key.size());
    *link = update.allocate(Layer::overflow, sizeof(OverflowPiece) + key.size() + part.size()).ref;
    auto& piece = update.storage().at<OverflowPiece>(*link);
    piece = {0, static_cast<std::uint32_t>(key.size()), static_cast<std::uint32_t>(value.size())};
    append_bytes(append_bytes(reinterpret_cast<char*>(&piece + 1), key), part);
    link = &piece.next;
    key = {};
    value.remove_prefix(part.size());
  } while (!value.empty());
  return first;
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
