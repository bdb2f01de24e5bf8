#include "pmtree/detail/data/overflow.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/storage/block_writer.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/storage/read_around.hpp"
#include "pmtree/detail/storage/verifier.hpp"

namespace pmtree::detail {

namespace {

constexpr std::string_view kOverflowIsDamaged = "an overflow record is damaged";

/// Calls `visit(part)` for each stretch of the value, while that returns true.
template <class F>
bool all_parts(const Storage& storage, Ref first, const F& visit) {
  const OverflowPiece* piece = &trusted_chain(storage, first);
  if (piece->extent() != 0) return visit(std::string_view(&storage.at<char>(piece->extent()), piece->value_bytes));
  for (; visit(piece->value()); piece = &storage.at<OverflowPiece>(piece->next())) {
    if (piece->next() == 0) return true;
  }
  return false;
}

/// A value's hash is that of its last part, and each part's seeds the next.
std::uint64_t hash_part(std::string_view part, std::uint64_t hash = 0) noexcept {
  return hash_bytes(part.data(), part.size(), hash);
}

void read_part_ahead(const Storage& storage, OverflowPiece header, Ref block, std::string_view part) noexcept {
  if (part.size() <= kMostBytesWithoutAsking) return;
  const Ref start = header.extent() != 0 ? header.extent() : storage.ref_within(block, part.data());
  storage.pools()[pool_of(start)].read_ahead({offset_of(start), offset_of(start) + part.size()});
}

std::string_view bytes_of(const OverflowPiece& piece) noexcept {
  return {reinterpret_cast<const char*>(&piece), sizeof piece};
}

/// Of a value that lies in a chain of pieces.
std::uint64_t hash_pieces(std::size_t key_bytes, std::string_view value) noexcept {
  std::uint64_t hash = 0;
  for (std::size_t at = 0, most = OverflowPiece::kMostPayload - key_bytes; at < value.size();
       at += std::exchange(most, OverflowPiece::kMostPayload)) {
    hash = hash_part(value.substr(at, most), hash);
  }
  return hash;
}

Ref write_pieces(AtomicUpdate& update, BlockWriter& writer, std::string_view key, std::string_view value) {
  const std::uint64_t hash = hash_pieces(key.size(), value);
  const auto allocate = [&] {
    return update.allocate(Layer::overflow, std::min(kChunkBytes, sizeof(OverflowPiece) + key.size() + value.size()));
  };
  Block block = allocate();
  for (const Ref first = block.ref;;) {
    OverflowPiece piece = OverflowPiece::of(0, key.size(), value.size());
    const std::string_view own_key = std::exchange(key, {});
    const std::string_view part = value.substr(0, piece.part_bytes());
    value.remove_prefix(part.size());
    const Block next = value.empty() ? Block{0, block.kind} : allocate();
    piece.link = next.ref;
    if (block.ref == first) piece = piece.with_checksum(first, hash);
    writer.write(block.ref, block.kind.block_bytes, {bytes_of(piece), own_key}, part);
    if (value.empty()) return first;
    block = next;
  }
}

}  // namespace

std::size_t extent_block_bytes(const Storage& storage, std::size_t key_bytes, std::size_t value_bytes) noexcept {
  if (key_bytes + value_bytes > OverflowPiece::kMostPayload) return kChunkBytes;
  const std::size_t block_bytes = std::bit_ceil(value_bytes);
  const bool is_pushed_out =
      key_bytes == 0 && block_bytes > kPageBytes && sizeof(OverflowPiece) + value_bytes > block_bytes;
  return is_pushed_out && storage.writes_in_bulk() ? block_bytes : 0;
}

void fill_overflow(BlockWriter& writer, Block first, OverflowPiece piece, std::string_view key,
                   std::string_view value) {
  if (piece.extent() == 0) return writer.write(first.ref, first.kind.block_bytes, {bytes_of(piece), key}, value);
  writer.write_in_place(first.ref, {bytes_of(piece), key});
  writer.write(piece.extent(), std::min(std::bit_ceil(value.size()), extent_chunks(value.size()) * kChunkBytes), {},
               value);
}

Ref write_overflow(AtomicUpdate& update, BlockWriter& writer, std::string_view key, std::string_view value) {
  Ref extent = 0;
  if (const std::size_t bytes = extent_block_bytes(update.storage(), key.size(), value.size()); bytes == kChunkBytes) {
    extent = update.allocate_run(extent_chunks(value.size())).value_or(0);
    if (extent == 0) return write_pieces(update, writer, key, value);
  } else if (bytes != 0) {
    extent = update.allocate(Layer::overflow, bytes).ref;
  }
  const Block first =
      update.allocate(Layer::overflow, sizeof(OverflowPiece) + key.size() + (extent != 0 ? 0 : value.size()));
  OverflowPiece piece = first_piece(extent, key.size(), value.size());
  if (extent != 0 || update.storage().writes_in_bulk()) piece = piece.with_checksum(first.ref, hash_part(value));
  fill_overflow(writer, first, piece, key, value);
  return first.ref;
}

bool matches_checksum(Ref first, OverflowPiece header, std::string_view value) noexcept {
  const bool is_whole = header.whole_value(first) != 0;
  return header == header.with_checksum(first, is_whole ? hash_part(value) : hash_pieces(header.key_bytes, value));
}

bool walk_value(const Storage& storage, Ref first, OverflowPiece header,
                FunctionRef<bool(Ref, std::string_view)> visit) {
  std::optional<std::size_t> remaining;
  for (Ref ref = first; piece_is_sound(header, storage.room_at(ref), remaining);) {
    if (const Ref extent = header.extent()) {
      const Ref last = extent + (extent_chunks(header.value_bytes) - 1) * kChunkBytes;
      return storage.room_at(extent) != 0 && storage.room_at(last) != 0 &&
             visit(ref, {&storage.at<char>(extent), header.value_bytes});
    }
    if (!visit(ref, {&storage.at<char>(ref) + sizeof header + header.key_bytes, header.part_bytes()})) return false;
    remaining = header.value_bytes - header.part_bytes();
    ref = header.next();
    if (storage.room_at(ref) == 0) return ref == 0;
    header = racy_load<OverflowPiece>(&storage.at<char>(ref));
  }
  return false;
}

Checksum key_checksum(const Storage& storage, std::uint64_t link) noexcept {
  const Ref first = link & kRefBits;
  const std::size_t room = storage.room_at(first);
  if (room == 0) return Checksum::wrong;
  const std::string_view key = storage.at<OverflowPiece>(first).key();
  if (key.size() <= kLineBytes || sizeof(OverflowPiece) + key.size() > room) return Checksum::wrong;
  if (link == first) return Checksum::absent;
  return link == link_to_key(first, key) ? Checksum::right : Checksum::wrong;
}

Checksum value_checksum(const Storage& storage, Ref first) noexcept {
  if (storage.room_at(first) == 0) return Checksum::wrong;
  const auto header = racy_load<OverflowPiece>(&storage.at<char>(first));
  std::uint64_t hash = 0;
  const bool is_whole = walk_value(storage, first, header, [&](Ref block, std::string_view part) {
    if (!header.has_checksum()) return true;
    read_part_ahead(storage, header, block, part);
    hash = hash_part(part, hash);
    return true;
  });
  if (is_whole && !header.has_checksum() && header.extent() == 0) return Checksum::absent;  // An extent always has one.
  return is_whole && header == header.with_checksum(first, hash) ? Checksum::right : Checksum::wrong;
}

void verify_key(const Storage& storage, std::uint64_t link) {
  const Ref first = link & kRefBits;
  require_intact(storage, first, key_checksum(storage, link), kOverflowIsDamaged);
  storage.verified().add(first + kLineBytes);
}

void verify_value(const Storage& storage, Ref first) {
  const Checksum checksum = value_checksum(storage, first);
  require_intact(storage, first, checksum, kOverflowIsDamaged);
  const auto ask_seals = [&](Ref block, std::string_view /*part*/) {
    require_intact(storage, block, Checksum::absent, kOverflowIsDamaged);
    return true;
  };
  if (checksum == Checksum::absent && !walk_value(storage, first, storage.at<OverflowPiece>(first), ask_seals)) {
    storage.fail_at(first, kOverflowIsDamaged);
  }
  storage.verified().add(first);
}

const OverflowPiece& trusted_headers(const Storage& storage, Ref first) {
  if (!storage.verified().has(first) && storage.block_bytes(first, Layer::overflow) != 0) {
    Pool& pool = storage.pools()[pool_of(first)];
    const auto& piece = storage.at<OverflowPiece>(first);
    if (storage.pools().ask_seal(pool, pool.chunk_at(offset_of(first))) == Checksum::right &&
        piece.whole_value(first) != 0)
      return piece;
  }
  return trusted_chain(storage, first);
}

void adopt_overflow(AtomicUpdate& update, Ref first) {
  const Storage& storage = update.storage();
  PMTREE_ASSERT(storage.block_bytes(first, Layer::overflow) == 0, "a value is linked only once");
  for_each_overflow_block(storage, first, [&](Ref block) { update.adopt(storage.heap().block_at(block)); });
}

void free_overflow(AtomicUpdate& update, Ref first) {
  for_each_overflow_block(update.storage(), first,
                          [&](Ref block) { update.free(block, Layer::overflow, block != first); });
}

namespace {

/// Apart from its caller, which seldom needs it, and would save registers for it at each value of a scan.
[[gnu::noinline]] void ask_for_value(const Storage& storage, Ref first, OverflowPiece header, bool is_copied,
                                     ColdPageSampler& sampler) noexcept {
  constexpr std::size_t kMostHandedOutBytes = std::size_t{4} << 20;  // Whoever gets it may read only a part.
  if (storage.verified().has(first)) {
    // A scan may have read its two ends.
    const Ref start = header.extent() != 0 ? header.extent() : first;
    if (!sampler.finds_cold(storage, start + std::min<std::size_t>(header.value_bytes, kChunkBytes) / 2)) return;
  }
  std::size_t left = is_copied ? SIZE_MAX : kMostHandedOutBytes;
  static_cast<void>(walk_value(storage, first, header, [&](Ref block, std::string_view part) {
    read_part_ahead(storage, header, block, part.substr(0, left));
    left -= std::min(left, part.size());
    return left != 0;
  }));
}

}  // namespace

void read_value_ahead(const Storage& storage, Ref first, OverflowPiece header, bool is_copied) noexcept {
  constexpr std::uint32_t kCopiedBytesForARead = 2 << 10;  // A long copy hides the cost of asking.
  thread_local ColdPageSampler sampler;
  if (!storage.verified().has(first) || sampler.is_due(is_copied ? header.value_bytes / kCopiedBytesForARead : 1))
    ask_for_value(storage, first, header, is_copied, sampler);
}

void read_value_early(const Storage& storage, Ref first, ReadAround& around) noexcept {
  around.note(storage, first);
  // Only so small a block is worth waiting for: it lies among many others, and holds no value itself.
  if (const std::size_t bytes = storage.block_bytes(first, Layer::overflow); bytes == 0 || bytes > kLineBytes) return;
  const auto header = racy_load<OverflowPiece>(&storage.at<char>(first));
  if (header.extent() != 0) around.note(storage, header.extent());
}

void read_overflow(const Storage& storage, Ref first, char* value) {
  all_parts(storage, first, [&](std::string_view part) {
    value = append_bytes(value, part);
    return true;
  });
}

bool overflow_equals(const Storage& storage, Ref first, std::string_view value) {
  return trusted_chain(storage, first).value_bytes == value.size() &&
         all_parts(storage, first, [&](std::string_view part) {
           return std::exchange(value, value.substr(part.size())).starts_with(part);
         });
}

bool piece_is_sound(const OverflowPiece& piece, std::size_t block_bytes,
                    std::optional<std::size_t> remaining) noexcept {
  const std::size_t into_chunk = piece.extent() % kChunkBytes;
  if (into_chunk % kLineBytes != 0 || (into_chunk != 0 && into_chunk + piece.value_bytes > kChunkBytes)) return false;
  if (piece.next() == OverflowPiece::kExtent) return false;
  if (remaining && (piece.extent() != 0 || piece.key_bytes != 0 || piece.value_bytes != *remaining)) return false;
  return piece.value_bytes <= kMaxValueBytes && sizeof piece + piece.key_bytes + piece.part_bytes() <= block_bytes &&
         (piece.next() != 0) == (piece.part_bytes() < piece.value_bytes);
}

}  // namespace pmtree::detail
